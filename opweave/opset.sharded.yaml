# Collectives, among some ranks of an MPI job. Pieces lie along the first axis

- schema: opweave::all_reduce(Tensor self, int[] ranks) -> Tensor
  tags: [collective]
  shape: external.collectives.all_reduce_shape
  external: external.collectives.all_reduce
  flops: none
  batching: none
  derivative: none
  oracle: none
  out: none
  samples:
    - {self: [3, 2], ranks: [0]}
  errors:
    - {self: [3], ranks: [], raises: ValueError}

- schema: opweave::all_gather(Tensor self, int[] sizes, int[] ranks) -> Tensor
  tags: [collective]
  shape: external.collectives.all_gather_shape
  external: external.collectives.all_gather
  flops: none
  batching: none
  derivative: none
  oracle: none
  out: none
  samples:
    - {self: [3, 2], sizes: [3], ranks: [0]}
  errors:
    - {self: [3], sizes: [2], ranks: [0], raises: ValueError}

- schema: opweave::reduce_scatter(Tensor self, int[] sizes, int[] ranks) -> Tensor
  tags: [collective]
  shape: external.collectives.reduce_scatter_shape
  external: external.collectives.reduce_scatter
  flops: none
  batching: none
  derivative: none
  oracle: none
  out: none
  samples:
    - {self: [3, 2], sizes: [3], ranks: [0]}
  errors:
    - {self: [3], sizes: [2], ranks: [0], raises: ValueError}

- schema: opweave::all_to_all(Tensor self, int[] sizes, int[] ranks) -> Tensor
  tags: [collective]
  shape: external.collectives.all_to_all_shape
  external: external.collectives.all_to_all
  flops: none
  batching: none
  derivative: none
  oracle: none
  out: none
  samples:
    - {self: [3, 2], sizes: [3], ranks: [0]}
  errors:
    - {self: [3], sizes: [1, 2], ranks: [0], raises: ValueError}

# Rules for nested and sharded tensors

- extends: aten.add.Tensor
  sharding: rules.linear

- extends: aten.sub.Tensor
  sharding: rules.linear

- extends: aten.neg
  sharding: rules.linear

- extends: aten.clone
  sharding: rules.linear
  nesting: rules.on_values

- extends: aten.alias
  sharding: rules.linear
  nesting: rules.on_values

- extends: aten._to_copy
  nesting: rules.on_values
  sharding: rules.pointwise

- extends: aten.detach
  nesting: rules.on_values

- extends: aten.rand_like
  nesting: rules.on_values

- extends: aten.randn_like
  nesting: rules.on_values

- extends: aten.native_dropout
  nesting: rules.on_values

- extends: aten.full_like
  nesting: rules.on_values
  sharding: rules.like

- extends: aten.zeros_like
  nesting: rules.on_values
  sharding: rules.like

- extends: aten.ones_like
  nesting: rules.on_values
  sharding: rules.like

- extends: aten.empty_like
  nesting: rules.on_values
  sharding: rules.like

- extends: opweave.wrap_index
  sharding: rules.pointwise

- extends: opweave.label_fault
  sharding: rules.fault

- extends: aten.copy_
  nesting: rules.copy_
  sharding: rules.copy_

- extends: aten.matmul
  nesting: rules.matmul
  sharding: rules.matmul

- extends: aten.embedding
  nesting: rules.embedding
  sharding: rules.embedding

- extends: aten.embedding_dense_backward
  sharding: rules.embedding_backward

- extends: opweave.contract
  sharding: rules.contract

- extends: aten.cat
  nesting: rules.cat
  sharding: rules.along

- extends: aten.native_layer_norm
  nesting: rules.layer_norm

- extends: aten.scaled_dot_product_attention
  nesting: attention.attention

- extends: aten.view
  nesting: views.view
  sharding: views.reshape

- extends: aten.unsqueeze
  nesting: views.unsqueeze
  sharding: views.reshape

- extends: aten.permute
  nesting: views.permute
  sharding: views.permute

- extends: aten.expand
  nesting: views.expand
  sharding: views.expand

- extends: aten.squeeze.dims
  nesting: views.squeeze
  sharding: views.reshape

- extends: aten.select.int
  nesting: views.select
  sharding: views.along

- extends: aten.slice.Tensor
  nesting: views.sliced
  sharding: views.along

- extends: opweave.reverse
  sharding: views.along

- extends: aten.mean.dim
  nesting: reductions.mean
  sharding: reductions.total

- extends: aten.var.correction
  nesting: reductions.variance
  sharding: reductions.variance

- extends: aten.std.correction
  nesting: reductions.variance
  sharding: reductions.variance

- extends: aten._softmax
  nesting: reductions.along
  sharding: rules.along

- extends: aten._log_softmax
  nesting: reductions.along
  sharding: rules.along

- extends: aten.cumsum
  nesting: reductions.along
  sharding: rules.along

- extends: aten.cumprod
  nesting: reductions.along
  sharding: rules.along

- extends: aten.sum.dim_IntList
  sharding: reductions.total

- extends: opweave.prod
  sharding: reductions.twice

- extends: aten.amax
  sharding: reductions.twice

- extends: aten.amin
  sharding: reductions.twice

- extends: aten.any.dims
  sharding: reductions.twice

- extends: aten.all.dims
  sharding: reductions.twice

- extends: aten.logsumexp
  sharding: reductions.twice

- extends: aten.gather
  sharding: rules.along

- extends: aten.scatter_add
  sharding: rules.along

- extends: aten.slice_scatter
  sharding: rules.along

- extends: aten.argsort.stable
  sharding: rules.along

- extends: opweave.argtopk
  sharding: rules.along

- extends: aten.select_scatter
  sharding: rules.select_scatter

- extends: aten.constant_pad_nd
  sharding: rules.pad

- extends: aten.convolution
  sharding: rules.convolution

- extends: aten.convolution_backward
  sharding: rules.convolution_backward

- extends: aten.avg_pool2d
  sharding: rules.images

- extends: aten.avg_pool2d_backward
  sharding: rules.images

- extends: aten.max_pool2d_with_indices
  sharding: rules.images

- extends: aten.max_pool2d_with_indices_backward
  sharding: rules.images

- extends: aten.addcmul
  nesting: rules.by_parts

- extends: aten.addcdiv
  nesting: rules.by_parts

- extends: aten.lerp.Scalar
  nesting: rules.by_parts

- extends: aten.lerp.Tensor
  nesting: rules.by_parts

- extends: aten.nan_to_num
  nesting: rules.by_parts

- extends: aten.sgn
  nesting: rules.by_parts

- extends: aten.real
  nesting: rules.by_parts

- extends: aten.conj
  nesting: rules.by_parts

- extends: aten.linalg_vector_norm
  nesting: rules.by_parts
