# Sparse matrices

- extends: aten.matmul
  dispatch: {sparse: sparse.products.matmul}

- extends: aten.sum.dim_IntList
  dispatch: {sparse: sparse.products.total}

- extends: aten.add.Tensor
  dispatch: {sparse: sparse.pointwise.add}

- extends: aten.sub.Tensor
  dispatch: {sparse: sparse.pointwise.sub}

- extends: aten.mul.Tensor
  dispatch: {sparse: sparse.pointwise.mul}

- extends: aten.div.Tensor
  dispatch: {sparse: sparse.pointwise.div}

- extends: aten.pow.Tensor_Tensor
  dispatch: {sparse: sparse.pointwise.power}

- extends: aten._to_copy
  dispatch: {sparse: sparse.pointwise.to_copy}

- extends: aten.abs
  dispatch: {sparse: sparse.pointwise.absolute}

- extends: aten.round
  dispatch: {sparse: sparse.pointwise.round_even}

- extends: aten.clone
  dispatch: {sparse: sparse.pointwise.clone}

- extends: aten.permute
  dispatch: {sparse: sparse.pointwise.permute}

- extends: aten.alias
  dispatch: {sparse: sparse.pointwise.alias}

- extends: aten.detach
  dispatch: {sparse: sparse.pointwise.detach}

- extends: aten.neg
  dispatch: {sparse: sparse.pointwise.neg}

- extends: aten.sign
  dispatch: {sparse: sparse.pointwise.sign}

- extends: aten.square
  dispatch: {sparse: sparse.pointwise.square}

- extends: aten.sqrt
  dispatch: {sparse: sparse.pointwise.sqrt}

- extends: aten.floor
  dispatch: {sparse: sparse.pointwise.floor}

- extends: aten.ceil
  dispatch: {sparse: sparse.pointwise.ceil}

- extends: aten.trunc
  dispatch: {sparse: sparse.pointwise.trunc}

- extends: aten.relu
  dispatch: {sparse: sparse.pointwise.relu}

- extends: aten.isnan
  dispatch: {sparse: sparse.pointwise.isnan}

- extends: aten.isinf
  dispatch: {sparse: sparse.pointwise.isinf}

- extends: aten.sin
  dispatch: {sparse: sparse.pointwise.sin}

- extends: aten.tan
  dispatch: {sparse: sparse.pointwise.tan}

- extends: aten.asin
  dispatch: {sparse: sparse.pointwise.asin}

- extends: aten.atan
  dispatch: {sparse: sparse.pointwise.atan}

- extends: aten.sinh
  dispatch: {sparse: sparse.pointwise.sinh}

- extends: aten.tanh
  dispatch: {sparse: sparse.pointwise.tanh}

- extends: aten.asinh
  dispatch: {sparse: sparse.pointwise.asinh}

- extends: aten.atanh
  dispatch: {sparse: sparse.pointwise.atanh}

- extends: aten.expm1
  dispatch: {sparse: sparse.pointwise.expm1}

- extends: aten.log1p
  dispatch: {sparse: sparse.pointwise.log1p}

- extends: aten.erf
  dispatch: {sparse: sparse.pointwise.erf}
