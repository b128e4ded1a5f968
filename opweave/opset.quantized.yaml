# Quantized tensors

- schema: aten::_int_mm(Tensor self, Tensor mat2) -> Tensor
  composite: products.int_mm
  flops: flops.matmul
  samples:
    - {self: {shape: [17, 24], dtype: int8}, mat2: {shape: [24, 8], dtype: int8}}
    - {self: {shape: [3, 37], dtype: int8}, mat2: {shape: [37, 21], dtype: int8}}
  errors:
    - {self: {shape: [3, 4], dtype: int32}, mat2: {shape: [4, 5], dtype: int8}, raises: TypeError}

- extends: aten.matmul
  dispatch: {quantized: quantized.products.matmul}

- extends: aten.embedding
  dispatch: {quantized: quantized.moves.embedding}

- extends: aten.permute
  dispatch: {quantized: quantized.moves.permute}

- extends: aten._to_copy
  dispatch: {quantized: quantized.moves.to_copy}

- extends: aten.clone
  dispatch: {quantized: quantized.moves.same}

- extends: aten.alias
  dispatch: {quantized: quantized.moves.same}

- extends: aten.detach
  dispatch: {quantized: quantized.moves.same}
