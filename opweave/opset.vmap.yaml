# Batching rules and autocast policies

- extends: aten._softmax
  batching: along
  autocast: float32

- extends: aten._log_softmax
  batching: along
  autocast: float32

- extends: aten.cumsum
  batching: along
  autocast: float32

- extends: aten.cumprod
  batching: along
  autocast: float32

- extends: aten.argsort.stable
  batching: along

- extends: opweave.argtopk
  batching: along

- extends: aten._fft_c2c
  batching: along

- extends: aten._fft_r2c
  batching: along
  autocast: float32

- extends: aten._fft_c2r
  batching: along

- extends: aten.constant_pad_nd
  batching: leading

- extends: opweave.pair
  batching: leading

- extends: opweave.windows
  batching: leading

- extends: aten.linalg_cholesky
  batching: leading
  autocast: float32

- extends: aten.linalg_eigh
  batching: leading
  autocast: float32

- extends: aten.linalg_eigvalsh
  batching: leading
  autocast: float32

- extends: aten.linalg_eig
  batching: leading
  autocast: float32

- extends: aten.linalg_eigvals
  batching: leading
  autocast: float32

- extends: aten.linalg_qr
  batching: products.qr
  autocast: float32

- extends: aten.linalg_svd
  batching: leading
  autocast: float32

- extends: aten.linalg_svdvals
  batching: leading
  autocast: float32

- extends: aten.linalg_det
  batching: leading
  autocast: float32

- extends: aten.linalg_slogdet
  batching: leading
  autocast: float32

- extends: aten.linalg_inv
  batching: leading
  autocast: float32

- extends: aten.complex
  batching: pointwise

- extends: aten.angle
  batching: pointwise

- extends: opweave.draw
  batching: rules.draw

- extends: opweave.write
  batching: none

- extends: aten.resize_
  batching: none

- extends: aten.slice.Tensor
  batching: layouts.axes

- extends: aten.select.int
  batching: layouts.axes

- extends: aten.unsqueeze
  batching: layouts.axes

- extends: aten.squeeze.dims
  batching: layouts.axes

- extends: opweave.reverse
  batching: layouts.axes

- extends: aten.diagonal
  batching: layouts.axes

- extends: aten.alias
  batching: layouts.of_stack

- extends: aten.detach
  batching: layouts.of_stack

- extends: aten.sym_storage_offset
  batching: layouts.of_stack

- extends: aten.real
  batching: layouts.of_stack

- extends: aten.imag
  batching: layouts.of_stack

- extends: aten.conj
  batching: layouts.of_stack

- extends: aten.resolve_conj
  batching: layouts.of_stack

- extends: aten.view_as_real
  batching: layouts.of_stack

- extends: aten.clone
  batching: layouts.copy

- extends: aten._to_copy
  batching: layouts.copy

- extends: aten.index.Tensor
  batching: indexes.index

- extends: opweave.index_fault
  batching: indexes.index_fault

- extends: opweave.label_fault
  batching: indexes.index_fault

- extends: aten.linalg_solve
  batching: products.solve
  autocast: float32

- extends: aten.linalg_solve_triangular
  batching: products.solve_triangular
  autocast: float32

- extends: aten.permute
  batching: layouts.permute

- extends: aten.expand
  batching: layouts.expand

- extends: aten.view
  batching: layouts.view

- extends: aten.as_strided
  batching: layouts.as_strided

- extends: opweave.strided
  batching: layouts.strided

- extends: aten.view_as_complex
  batching: layouts.view_as_complex

- extends: aten.copy_
  batching: layouts.copy_

- extends: aten.repeat
  batching: layouts.repeat

- extends: aten.cat
  batching: layouts.cat

- extends: aten.index_put_
  batching: indexes.index_put_

- extends: opweave.gather
  batching: indexes.gather

- extends: opweave.scatter
  batching: indexes.scatter

- extends: opweave.fault_if
  batching: indexes.fault_if

- extends: opweave.wrap_index
  batching: indexes.wrap_index

- extends: aten.matmul
  batching: products.matmul

- extends: opweave.contract
  batching: products.contract

- extends: aten.convolution
  batching: products.convolution
  autocast: half

- extends: aten.mm
  autocast: half

- extends: aten.bmm
  autocast: half

- extends: aten.addmm
  autocast: half

- extends: aten.baddbmm
  autocast: half

- extends: aten.scaled_dot_product_attention
  batching: layers.attention
  autocast: half

- extends: aten._scaled_dot_product_flash_attention_for_cpu
  autocast: half

- extends: aten.acos
  autocast: float32

- extends: aten.asin
  autocast: float32

- extends: aten.cosh
  autocast: float32

- extends: aten.sinh
  autocast: float32

- extends: aten.tan
  autocast: float32

- extends: aten.exp
  autocast: float32

- extends: aten.expm1
  autocast: float32

- extends: aten.log
  autocast: float32

- extends: aten.log10
  autocast: float32

- extends: aten.log2
  autocast: float32

- extends: aten.log1p
  autocast: float32

- extends: aten.reciprocal
  autocast: float32

- extends: aten.rsqrt
  autocast: float32

- extends: aten.pow.Tensor_Tensor
  autocast: float32

- extends: aten.softplus
  autocast: float32

- extends: aten.native_layer_norm
  autocast: float32

- extends: aten.native_group_norm
  autocast: float32

- extends: aten._cdist_forward
  autocast: float32

- extends: aten._pdist_forward
  autocast: float32

- extends: aten.logsumexp
  autocast: float32

- extends: aten.sum.dim_IntList
  autocast: float32

- extends: opweave.prod
  autocast: float32

- extends: aten.linalg_vector_norm
  batching: layers.vector_norm
  autocast: float32

- extends: aten.upsample_nearest1d.vec
  autocast: float32

- extends: aten.upsample_nearest2d.vec
  autocast: float32

- extends: aten.upsample_nearest3d.vec
  autocast: float32

- extends: aten._upsample_nearest_exact1d.vec
  autocast: float32

- extends: aten._upsample_nearest_exact2d.vec
  autocast: float32

- extends: aten._upsample_nearest_exact3d.vec
  autocast: float32

- extends: aten.upsample_linear1d.vec
  autocast: float32

- extends: aten.upsample_bilinear2d.vec
  autocast: float32

- extends: aten.upsample_bicubic2d.vec
  autocast: float32

- extends: aten.upsample_trilinear3d.vec
  autocast: float32

- extends: aten.addcdiv
  autocast: widest

- extends: aten.addcmul
  autocast: widest

- extends: aten.atan2
  autocast: widest

- extends: aten.linalg_cross
  autocast: widest

- extends: aten.grid_sampler_2d
  autocast: widest

- extends: aten.scatter_add
  autocast: widest

- extends: aten.max.dim
  batching: along

- extends: aten.min.dim
  batching: along

- extends: aten.embedding
  batching: layers.embedding

- extends: aten.max_pool1d_with_indices
  batching: layers.pooling

- extends: aten.max_pool2d_with_indices
  batching: layers.pooling

- extends: aten.max_pool3d_with_indices
  batching: layers.pooling

- extends: aten.adaptive_max_pool1d
  batching: layers.pooling

- extends: aten.adaptive_max_pool2d
  batching: layers.pooling

- extends: aten.adaptive_max_pool3d
  batching: layers.pooling

- extends: opweave.blas_matmul
  batching: none  # recorded below every key
