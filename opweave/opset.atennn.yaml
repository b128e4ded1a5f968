# Pooling

- schema: aten::avg_pool1d(Tensor self, int[1] kernel_size, int[1] stride=[], int[1] padding=[0], bool ceil_mode=False, bool count_include_pad=True) -> Tensor
  composite: pooling.average_1d
  accepts: floats
  samples:
    - {self: [2, 3, 8], kernel_size: [3]}
    - {self: [3, 8], kernel_size: [3], stride: [2], padding: [1], ceil_mode: true, count_include_pad: false}

- schema: aten::avg_pool2d(Tensor self, int[2] kernel_size, int[2] stride=[], int[2] padding=0, bool ceil_mode=False, bool count_include_pad=True, int? divisor_override=None) -> Tensor
  composite: pooling.average_2d
  accepts: numbers
  samples:
    - {self: [2, 3, 6, 5], kernel_size: [2, 2]}
    - {self: [3, 6, 7], kernel_size: [3, 2], stride: [2, 3], padding: [1, 1], ceil_mode: true}
    - {self: [1, 2, 5, 5], kernel_size: [3], stride: [1], padding: [1], divisor_override: 4}
  errors:
    - {self: [1, 4, 4], kernel_size: [2, 2], padding: [2, 0], raises: ValueError}
    - {self: [1, 4, 4], kernel_size: [5, 2], raises: ValueError}
    - {self: [4, 4], kernel_size: [2, 2], raises: ValueError}

- schema: aten::avg_pool3d(Tensor self, int[3] kernel_size, int[3] stride=[], int[3] padding=0, bool ceil_mode=False, bool count_include_pad=True, int? divisor_override=None) -> Tensor
  composite: pooling.average_3d
  accepts: numbers
  samples:
    - {self: [2, 4, 5, 6], kernel_size: [2, 3, 2], stride: [2, 1, 3], padding: [1, 1, 0], count_include_pad: false}

- schema: aten::avg_pool2d_backward(Tensor grad_output, Tensor self, int[2] kernel_size, int[2] stride, int[2] padding, bool ceil_mode, bool count_include_pad, int? divisor_override) -> Tensor
  composite: pooling.average_2d_backward
  accepts: floats
  out: none
  samples:
    - {grad_output: [2, 3, 2], self: [2, 6, 5], kernel_size: [2, 2], stride: [], padding: [0], ceil_mode: false, count_include_pad: true, divisor_override: null}
    - {grad_output: [1, 2, 4, 3], self: [1, 2, 6, 7], kernel_size: [3, 2], stride: [2, 3], padding: [1, 1], ceil_mode: true, count_include_pad: false, divisor_override: null}

- schema: aten::avg_pool3d_backward(Tensor grad_output, Tensor self, int[3] kernel_size, int[3] stride, int[3] padding, bool ceil_mode, bool count_include_pad, int? divisor_override) -> Tensor
  composite: pooling.average_3d_backward
  accepts: floats
  out: none
  samples:
    - {grad_output: [2, 3, 5, 2], self: [2, 4, 5, 6], kernel_size: [2, 3, 2], stride: [2, 1, 3], padding: [1, 1, 0], ceil_mode: false, count_include_pad: true, divisor_override: null}

- schema: aten::max_pool1d_with_indices(Tensor self, int[1] kernel_size, int[1] stride=[], int[1] padding=[0], int[1] dilation=[1], bool ceil_mode=False) -> (Tensor, Tensor)
  composite: pooling.maximum_1d
  accepts: numbers
  samples:
    - {self: [2, 3, 9], kernel_size: [3], stride: [2], padding: [1], dilation: [2]}

- schema: aten::max_pool2d_with_indices(Tensor self, int[2] kernel_size, int[2] stride=[], int[2] padding=0, int[2] dilation=1, bool ceil_mode=False) -> (Tensor, Tensor)
  composite: pooling.maximum_2d
  accepts: numbers
  samples:
    - {self: [2, 3, 6, 5], kernel_size: [2, 2]}
    - {self: [3, 6, 7], kernel_size: [3, 2], stride: [2, 3], padding: [1, 1], dilation: [1, 2], ceil_mode: true}
  errors:
    - {self: [1, 4, 4], kernel_size: [2, 2], stride: [0, 1], raises: ValueError}
    - {self: [1, 4, 0, 4], kernel_size: [2, 2], raises: ValueError}

- schema: aten::max_pool3d_with_indices(Tensor self, int[3] kernel_size, int[3] stride=[], int[3] padding=0, int[3] dilation=1, bool ceil_mode=False) -> (Tensor, Tensor)
  composite: pooling.maximum_3d
  accepts: numbers
  samples:
    - {self: [2, 4, 5, 6], kernel_size: [2, 3, 2], stride: [2, 1, 3], padding: [1, 1, 0]}

- schema: aten::max_pool2d_with_indices_backward(Tensor grad_output, Tensor self, int[2] kernel_size, int[2] stride, int[2] padding, int[2] dilation, bool ceil_mode, Tensor indices) -> Tensor
  composite: pooling.maximum_2d_backward
  accepts: floats
  out: none
  samples:
    - {grad_output: [1, 2, 2], self: [1, 4, 3], kernel_size: [3, 3], stride: [2, 2], padding: [1, 1], dilation: [1, 1], ceil_mode: false, indices: {values: [[[4, 4], [9, 4]]], dtype: int64}}

- schema: aten::max_pool3d_with_indices_backward(Tensor grad_output, Tensor self, int[3] kernel_size, int[3] stride, int[3] padding, int[3] dilation, bool ceil_mode, Tensor indices) -> Tensor
  composite: pooling.maximum_3d_backward
  accepts: floats
  out: none
  samples:
    - {grad_output: [1, 1, 1, 2], self: [1, 2, 2, 3], kernel_size: [2, 2, 2], stride: [1, 1, 1], padding: [0], dilation: [1], ceil_mode: false, indices: {values: [[[[7, 11]]]], dtype: int64}}

- schema: aten::adaptive_avg_pool1d(Tensor self, int[1] output_size) -> Tensor
  composite: adaptive_pooling.average_1d
  accepts: floats
  samples:
    - {self: [2, 3, 7], output_size: [3]}
    - {self: [3, 2], output_size: [6]}

- schema: aten::_adaptive_avg_pool2d(Tensor self, SymInt[2] output_size) -> Tensor
  composite: adaptive_pooling.average_2d
  accepts: floats
  samples:
    - {self: [2, 3, 4, 5], output_size: [1, 1]}
    - {self: [3, 7, 3], output_size: [5, 4]}
  errors:
    - {self: [3, 4, 4], output_size: [-1, 2], raises: ValueError}

- schema: aten::_adaptive_avg_pool3d(Tensor self, SymInt[3] output_size) -> Tensor
  composite: adaptive_pooling.average_3d
  accepts: floats
  samples:
    - {self: [2, 4, 5, 3], output_size: [2, 3, 4]}

- schema: aten::_adaptive_avg_pool2d_backward(Tensor grad_output, Tensor self) -> Tensor
  composite: adaptive_pooling.average_2d_backward
  accepts: floats
  samples:
    - {grad_output: [2, 3, 1, 2], self: [2, 3, 4, 6]}
    - {grad_output: [3, 5, 4], self: [3, 7, 3]}

- schema: aten::_adaptive_avg_pool3d_backward(Tensor grad_output, Tensor self) -> Tensor
  composite: adaptive_pooling.average_3d_backward
  accepts: floats
  samples:
    - {grad_output: [2, 2, 3, 6], self: [2, 4, 5, 3]}

- schema: aten::adaptive_max_pool1d(Tensor self, int[1] output_size) -> (Tensor, Tensor)
  composite: adaptive_pooling.maximum_1d
  accepts: floats
  samples:
    - {self: [2, 3, 7], output_size: [3]}

- schema: aten::adaptive_max_pool2d(Tensor self, int[2] output_size) -> (Tensor, Tensor)
  composite: adaptive_pooling.maximum_2d
  accepts: floats
  samples:
    - {self: [2, 3, 4, 6], output_size: [1, 2]}
    - {self: [3, 7, 3], output_size: [5, 4]}

- schema: aten::adaptive_max_pool3d(Tensor self, int[3] output_size) -> (Tensor, Tensor)
  composite: adaptive_pooling.maximum_3d
  accepts: floats
  samples:
    - {self: [2, 4, 5, 3], output_size: [2, 3, 6]}

- schema: aten::col2im(Tensor self, SymInt[2] output_size, int[2] kernel_size, int[2] dilation, int[2] padding, int[2] stride) -> Tensor
  composite: pooling.col2im
  samples:
    - {self: [2, 8, 12], output_size: [4, 5], kernel_size: [2, 2], dilation: [1, 1], padding: [0, 0], stride: [1, 1]}
    - {self: [6, 9], output_size: [5, 6], kernel_size: [3, 2], dilation: [1, 2], padding: [1, 1], stride: [2, 2]}
  errors:
    - {self: [4, 5], output_size: [4, 5], kernel_size: [2, 2], dilation: [1, 1], padding: [0, 0], stride: [1, 1], raises: ValueError}

# Normalisation

- schema: aten::_native_batch_norm_legit(Tensor input, Tensor? weight, Tensor? bias, Tensor(a!) running_mean, Tensor(b!) running_var, bool training, float momentum, float eps) -> (Tensor, Tensor, Tensor)
  composite: norms.batch_norm
  accepts: floats
  samples:
    - {input: [4, 3, 5], weight: [3], bias: [3], running_mean: [3], running_var: {shape: [3], low: 0.5, high: 2}, training: true, momentum: 0.1, eps: 0.001}
    - {input: [4, 3], weight: null, bias: null, running_mean: [3], running_var: {shape: [3], low: 0.5, high: 2}, training: false, momentum: 0.1, eps: 0.001}
  errors:
    - {input: [4, 3], weight: [4], bias: null, running_mean: [3], running_var: [3], training: true, momentum: 0.1, eps: 0.001, raises: ValueError}

- schema: aten::_native_batch_norm_legit.no_stats(Tensor input, Tensor? weight, Tensor? bias, bool training, float momentum, float eps) -> (Tensor, Tensor, Tensor)
  composite: norms.batch_norm_no_stats
  accepts: floats
  samples:
    - {input: [4, 3, 2, 2], weight: null, bias: [3], training: true, momentum: 0.1, eps: 0.001}

- schema: aten::_native_batch_norm_legit_no_training(Tensor input, Tensor? weight, Tensor? bias, Tensor running_mean, Tensor running_var, float momentum, float eps) -> (Tensor, Tensor, Tensor)
  composite: norms.batch_norm_no_training
  accepts: floats
  samples:
    - {input: [2, 3, 2, 4], weight: [3], bias: [3], running_mean: [3], running_var: {shape: [3], low: 0.5, high: 2}, momentum: 0.1, eps: 0.001}

- schema: aten::_native_batch_norm_legit_functional(Tensor input, Tensor? weight, Tensor? bias, Tensor running_mean, Tensor running_var, bool training, float momentum, float eps) -> (Tensor, Tensor, Tensor, Tensor running_mean_out, Tensor running_var_out)
  composite: norms.batch_norm_functional
  accepts: floats
  samples:
    - {input: [4, 3, 5], weight: [3], bias: [3], running_mean: [3], running_var: {shape: [3], low: 0.5, high: 2}, training: true, momentum: 0.1, eps: 0.001}
    - {input: [4, 3], weight: null, bias: null, running_mean: [3], running_var: {shape: [3], low: 0.5, high: 2}, training: false, momentum: 0.1, eps: 0.001}

- schema: aten::native_batch_norm_backward(Tensor grad_out, Tensor input, Tensor? weight, Tensor? running_mean, Tensor? running_var, Tensor? save_mean, Tensor? save_invstd, bool train, float eps, bool[3] output_mask) -> (Tensor, Tensor, Tensor)
  composite: norms.batch_norm_backward
  accepts: floats
  samples:
    - {grad_out: [4, 3, 5], input: [4, 3, 5], weight: [3], running_mean: null, running_var: null, save_mean: [3], save_invstd: {shape: [3], low: 0.5, high: 2}, train: true, eps: 0.001, output_mask: [true, true, true]}
    - {grad_out: [4, 3], input: [4, 3], weight: null, running_mean: [3], running_var: {shape: [3], low: 0.5, high: 2}, save_mean: [0], save_invstd: [0], train: false, eps: 0.001, output_mask: [true, false, false]}

- schema: aten::native_layer_norm(Tensor input, SymInt[] normalized_shape, Tensor? weight, Tensor? bias, float eps) -> (Tensor, Tensor, Tensor)
  composite: norms.layer_norm
  accepts: floats
  samples:
    - {input: [2, 3, 5], normalized_shape: [5], weight: [5], bias: [5], eps: 0.001}
    - {input: [3, 5], normalized_shape: [3, 5], weight: null, bias: null, eps: 0.1}
  errors:
    - {input: [3, 5], normalized_shape: [3], weight: null, bias: null, eps: 0.1, raises: ValueError}

- schema: aten::native_layer_norm_backward(Tensor grad_out, Tensor input, SymInt[] normalized_shape, Tensor mean, Tensor rstd, Tensor? weight, Tensor? bias, bool[3] output_mask) -> (Tensor, Tensor, Tensor)
  composite: norms.layer_norm_backward
  accepts: floats
  samples:
    - {grad_out: [2, 3, 5], input: [2, 3, 5], normalized_shape: [5], mean: [2, 3, 1], rstd: [2, 3, 1], weight: [5], bias: [5], output_mask: [true, true, true]}
    - {grad_out: [3, 5], input: [3, 5], normalized_shape: [3, 5], mean: [1, 1], rstd: [1, 1], weight: null, bias: null, output_mask: [true, false, false]}

- schema: aten::native_group_norm(Tensor input, Tensor? weight, Tensor? bias, SymInt N, SymInt C, SymInt HxW, int group, float eps) -> (Tensor, Tensor, Tensor)
  composite: norms.group_norm
  accepts: floats
  samples:
    - {input: [2, 6, 2, 2], weight: [6], bias: [6], N: 2, C: 6, HxW: 4, group: 3, eps: 0.001}
    - {input: [3, 4], weight: null, bias: null, N: 3, C: 4, HxW: 1, group: 1, eps: 0.1}
  errors:
    - {input: [3, 4], weight: null, bias: null, N: 3, C: 4, HxW: 1, group: 3, eps: 0.1, raises: ValueError}

- schema: aten::native_group_norm_backward(Tensor grad_out, Tensor input, Tensor mean, Tensor rstd, Tensor? weight, SymInt N, SymInt C, SymInt HxW, int group, bool[3] output_mask) -> (Tensor, Tensor, Tensor)
  composite: norms.group_norm_backward
  accepts: floats
  samples:
    - {grad_out: [2, 6, 4], input: [2, 6, 4], mean: [2, 3], rstd: [2, 3], weight: [6], N: 2, C: 6, HxW: 4, group: 3, output_mask: [true, true, true]}

# Resampling

- schema: aten::upsample_nearest1d.vec(Tensor input, SymInt[]? output_size, float[]? scale_factors) -> Tensor
  composite: resampling.nearest_1d
  out: none
  samples:
    - {input: [2, 3, 5], output_size: [7], scale_factors: null}

- schema: aten::upsample_nearest2d.vec(Tensor input, SymInt[]? output_size, float[]? scale_factors) -> Tensor
  composite: resampling.nearest_2d
  samples:
    - {input: [2, 3, 4, 5], output_size: null, scale_factors: [2.0, 3.0]}
    - {input: [1, 2, 4, 5], output_size: null, scale_factors: [1.7, 0.6]}
  errors:
    - {input: [1, 2, 4, 5], output_size: null, scale_factors: null, raises: ValueError}

- schema: aten::upsample_nearest3d.vec(Tensor input, SymInt[]? output_size, float[]? scale_factors) -> Tensor
  composite: resampling.nearest_3d
  out: none
  samples:
    - {input: [1, 2, 3, 4, 5], output_size: [5, 4, 3], scale_factors: null}

- schema: aten::_upsample_nearest_exact1d.vec(Tensor input, SymInt[]? output_size, float[]? scale_factors) -> Tensor
  composite: resampling.nearest_exact_1d
  out: none
  samples:
    - {input: [2, 3, 5], output_size: [7], scale_factors: null}

- schema: aten::_upsample_nearest_exact2d.vec(Tensor input, SymInt[]? output_size, float[]? scale_factors) -> Tensor
  composite: resampling.nearest_exact_2d
  out: none
  samples:
    - {input: [2, 3, 4, 5], output_size: null, scale_factors: [2.0, 3.0]}
    - {input: [1, 2, 4, 5], output_size: null, scale_factors: [1.7, 0.6]}
  errors:
    - {input: [1, 2, 4, 5], output_size: null, scale_factors: null, raises: ValueError}

- schema: aten::_upsample_nearest_exact3d.vec(Tensor input, SymInt[]? output_size, float[]? scale_factors) -> Tensor
  composite: resampling.nearest_exact_3d
  out: none
  samples:
    - {input: [1, 2, 3, 4, 5], output_size: [5, 4, 3], scale_factors: null}

- schema: aten::upsample_linear1d.vec(Tensor input, SymInt[]? output_size, bool align_corners, float[]? scale_factors) -> Tensor
  composite: resampling.linear
  accepts: floats
  out: none
  samples:
    - {input: [2, 3, 5], output_size: [7], align_corners: false, scale_factors: null}

- schema: aten::upsample_bilinear2d.vec(Tensor input, SymInt[]? output_size, bool align_corners, float[]? scale_factors) -> Tensor
  composite: resampling.bilinear
  accepts: floats
  samples:
    - {input: [2, 3, 4, 5], output_size: [7, 3], align_corners: true, scale_factors: null}
    - {input: [1, 2, 4, 5], output_size: null, align_corners: false, scale_factors: [1.7, 0.6]}
  errors:
    - {input: [1, 2, 4, 5], output_size: [0, 3], align_corners: true, scale_factors: null, raises: ValueError}

- schema: aten::upsample_bicubic2d.vec(Tensor input, SymInt[]? output_size, bool align_corners, float[]? scale_factors) -> Tensor
  composite: resampling.bicubic
  accepts: floats
  out: none
  samples:
    - {input: [2, 3, 4, 5], output_size: [7, 3], align_corners: true, scale_factors: null}
    - {input: [1, 2, 4, 5], output_size: null, align_corners: false, scale_factors: [1.7, 0.6]}
  errors:
    - {input: [1, 2, 4, 5], output_size: [0, 3], align_corners: true, scale_factors: null, raises: ValueError}

- schema: aten::upsample_trilinear3d.vec(Tensor input, SymInt[]? output_size, bool align_corners, float[]? scale_factors) -> Tensor
  composite: resampling.trilinear
  accepts: floats
  out: none
  samples:
    - {input: [1, 2, 3, 4, 5], output_size: [5, 4, 3], align_corners: false, scale_factors: null}

- schema: aten::grid_sampler_2d(Tensor input, Tensor grid, int interpolation_mode, int padding_mode, bool align_corners) -> Tensor
  composite: resampling.grid_sampler_2d
  accepts: floats
  samples:
    - {input: [2, 3, 4, 5], grid: {shape: [2, 3, 6, 2], low: -1.6, high: 1.6}, interpolation_mode: 0, padding_mode: 0, align_corners: false}
    - {input: [2, 3, 4, 5], grid: {shape: [2, 3, 6, 2], low: -1.6, high: 1.6}, interpolation_mode: 1, padding_mode: 1, align_corners: true}
    - {input: [2, 3, 4, 5], grid: {shape: [2, 3, 6, 2], low: -1.6, high: 1.6}, interpolation_mode: 2, padding_mode: 2, align_corners: false}
  errors:
    - {input: [2, 3, 4, 5], grid: [2, 3, 6, 3], interpolation_mode: 0, padding_mode: 0, align_corners: false, raises: ValueError}

# Padding

- schema: aten::constant_pad_nd(Tensor self, SymInt[] pad, Scalar value=0) -> Tensor
  tags: [moves]
  shape: padding.constant_shape
  decomposition: padding.constant
  samples:
    - {self: [3, 4], pad: [1, 2]}
    - {self: [2, 3, 4], pad: [-1, 2, 3, -2], value: 5}
    - {self: [3, 4], pad: [-1, 0, 0, -2]}
  errors:
    - {self: [3], pad: [1], raises: ValueError}
    - {self: [3], pad: [-4, 2], raises: ValueError}

- schema: aten::reflection_pad1d(Tensor self, SymInt[2] padding) -> Tensor
  composite: pads.reflection_1d
  samples:
    - {self: [2, 3, 4], padding: [3, 1]}
    - {self: [3, 4], padding: [-2, 3]}
  errors:
    - {self: [3, 4], padding: [4, 0], raises: ValueError}

- schema: aten::reflection_pad2d(Tensor self, SymInt[4] padding) -> Tensor
  composite: pads.reflection_2d
  samples:
    - {self: [2, 3, 4], padding: [1, 2, 2, 0]}

- schema: aten::reflection_pad3d(Tensor self, SymInt[6] padding) -> Tensor
  composite: pads.reflection_3d
  samples:
    - {self: [1, 2, 3, 4, 3], padding: [1, 2, 0, -1, 2, 1]}

- schema: aten::replication_pad1d(Tensor self, SymInt[2] padding) -> Tensor
  composite: pads.replication_1d
  samples:
    - {self: [2, 3, 4], padding: [3, 1]}
    - {self: [3, 4], padding: [-2, 3]}
  errors:
    - {self: [4], padding: [1, 1], raises: ValueError}

- schema: aten::replication_pad2d(Tensor self, SymInt[4] padding) -> Tensor
  composite: pads.replication_2d
  samples:
    - {self: [2, 3, 4], padding: [1, 2, 2, 0]}

- schema: aten::replication_pad3d(Tensor self, SymInt[6] padding) -> Tensor
  composite: pads.replication_3d
  samples:
    - {self: [1, 2, 3, 4, 3], padding: [1, 2, 0, -1, 2, 1]}

# Embeddings and distances

- schema: aten::embedding(Tensor weight, Tensor indices, SymInt padding_idx=-1, bool scale_grad_by_freq=False, bool sparse=False) -> Tensor
  composite: embeddings.embedding
  samples:
    - {weight: [5, 3], indices: {shape: [2, 4], below: 5}}
    - {weight: [5, 3], indices: {shape: [], below: 5}, padding_idx: 2}
  errors:
    - {weight: [5], indices: {shape: [2], below: 5}, raises: ValueError}

- schema: aten::embedding_dense_backward(Tensor grad_output, Tensor indices, SymInt num_weights, SymInt padding_idx, bool scale_grad_by_freq) -> Tensor
  composite: embeddings.dense_backward
  accepts: floats
  samples:
    - {grad_output: [2, 4, 3], indices: {shape: [2, 4], below: 5}, num_weights: 5, padding_idx: -1, scale_grad_by_freq: false}
    - {grad_output: [9, 3], indices: {shape: [9], below: 3}, num_weights: 4, padding_idx: 1, scale_grad_by_freq: true}

- schema: aten::_embedding_bag(Tensor weight, Tensor indices, Tensor offsets, bool scale_grad_by_freq=False, int mode=0, bool sparse=False, Tensor? per_sample_weights=None, bool include_last_offset=False, int padding_idx=-1) -> (Tensor, Tensor, Tensor, Tensor)
  composite: embeddings.bag
  accepts: floats
  samples:
    - {weight: [5, 3], indices: {shape: [7], below: 5}, offsets: {values: [0, 3, 3, 5], dtype: int64}, mode: 1}
    - {weight: [5, 3], indices: {shape: [7], below: 5}, offsets: {values: [0, 3, 3, 5], dtype: int64}, mode: 2, padding_idx: 1}
    - {weight: [5, 3], indices: {shape: [7], below: 5}, offsets: {values: [0, 3, 3, 5], dtype: int64}, per_sample_weights: [7], padding_idx: 2}
  errors:
    - {weight: [5, 3], indices: {shape: [7], below: 5}, offsets: {values: [0, 3, 3, 5], dtype: int64}, mode: 3, raises: ValueError}

- schema: aten::_cdist_forward(Tensor x1, Tensor x2, float p, int? compute_mode) -> Tensor
  composite: distances.cdist
  accepts: floats
  samples:
    - {x1: [4, 3], x2: [5, 3], p: 2.0, compute_mode: null}
    - {x1: [2, 1, 4, 3], x2: [3, 2, 3], p: 1.5, compute_mode: 2}
    - {x1: [4, 3], x2: [5, 3], p: .inf, compute_mode: null}
  errors:
    - {x1: [4, 3], x2: [5, 3], p: -1.0, compute_mode: null, raises: ValueError}

- schema: aten::_pdist_forward(Tensor self, float p=2.) -> Tensor
  composite: distances.pdist
  accepts: floats
  samples:
    - {self: [6, 3]}
    - {self: [4, 5], p: 1.0}
  errors:
    - {self: [6], raises: ValueError}

# Activations

- schema: aten::hardtanh(Tensor self, Scalar min_val=-1, Scalar max_val=1) -> Tensor
  tags: [pointwise]
  accepts: numbers
  decomposition: activations.hardtanh

- schema: aten::hardsigmoid(Tensor self) -> Tensor
  tags: [pointwise]
  accepts: floats
  decomposition: activations.hardsigmoid

- schema: aten::hardswish(Tensor self) -> Tensor
  tags: [pointwise]
  accepts: floats
  decomposition: activations.hardswish

- schema: aten::mish(Tensor self) -> Tensor
  tags: [pointwise]
  accepts: floats
  decomposition: activations.mish

- schema: aten::silu(Tensor self) -> Tensor
  tags: [pointwise]
  accepts: floats
  decomposition: activations.silu

- schema: aten::softplus(Tensor self, Scalar beta=1, Scalar threshold=20) -> Tensor
  tags: [pointwise]
  accepts: floats
  decomposition: activations.softplus
  in_place: none

# Random numbers

# What dispatch keys see of any draw. The distribution is "uniform", "normal", or "bits" for any int64.
- schema: opweave::draw(SymInt[] size, str distribution, *, Generator? generator=None, ScalarType? dtype=None, Device? device=None) -> Tensor
  tags: [random]
  dispatch: {plain: bit_generator.draw}
  oracle: none
  samples:
    - {size: [3, 4], distribution: uniform}

# What a draw records. Element `i`, in row-major order, depends only on the seed and on `counter + i`.
- schema: opweave::threefry(SymInt[] size, Scalar seed, Scalar counter, str distribution, *, ScalarType? dtype=None, Device? device=None) -> Tensor
  shape: random_bits.threefry_shape
  decomposition: random_bits.threefry
  oracle: none
  samples:
    - {size: [3, 4], seed: 1, counter: 2, distribution: bits}
    - {size: [5], seed: 1, counter: 2, distribution: normal}
  errors:
    - {size: [5], seed: 1, counter: 2, distribution: normal, dtype: int32, raises: TypeError}

# Raises `IndexError(message)` when something that depends on it is read, if `self` is true.
- schema: opweave::fault_if(Tensor self, str message) -> Tensor
  shape: checks.fault_shape
  decomposition: checks.fault
  fault: checks.fault_message
  oracle: none
  samples:
    - {self: {values: false, dtype: bool}, message: wrong}

- schema: aten::rand(SymInt[] size, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  tags: [random]
  composite: draws.rand
  out: none
  samples:
    - {size: [3, 4]}
    - {size: [], dtype: float64}
  errors:
    - {size: [3], dtype: int64, raises: TypeError}

- schema: aten::rand.generator(SymInt[] size, *, Generator? generator, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  tags: [random]
  composite: draws.rand_from
  out: none
  samples:
    - {size: [3, 4], generator: null}

- schema: aten::rand_like(Tensor self, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None, MemoryFormat? memory_format=None) -> Tensor
  tags: [random]
  composite: draws.rand_like
  out: none
  samples:
    - {self: [3, 4]}

- schema: aten::randn(SymInt[] size, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  tags: [random]
  composite: draws.randn
  out: none
  samples:
    - {size: [3, 4]}
    - {size: [], dtype: float64}
  errors:
    - {size: [3], dtype: int64, raises: TypeError}

- schema: aten::randn.generator(SymInt[] size, *, Generator? generator, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  tags: [random]
  composite: draws.randn_from
  out: none
  samples:
    - {size: [3, 4], generator: null}

- schema: aten::randn_like(Tensor self, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None, MemoryFormat? memory_format=None) -> Tensor
  tags: [random]
  composite: draws.randn_like
  out: none
  samples:
    - {self: [3, 4]}

- schema: aten::randint(SymInt high, SymInt[] size, *, ScalarType? dtype=4, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  tags: [random]
  composite: draws.randint
  out: none
  samples:
    - {high: 5, size: [3, 4]}
  errors:
    - {high: 0, size: [3], raises: ValueError}
    - {high: 300, size: [3], dtype: uint8, raises: ValueError}

- schema: aten::randint.low(SymInt low, SymInt high, SymInt[] size, *, ScalarType? dtype=4, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  tags: [random]
  composite: draws.randint_between
  out: none
  samples:
    - {low: -3, high: 5, size: [3, 4], dtype: int32}

- schema: aten::randint.low_generator(SymInt low, SymInt high, SymInt[] size, *, Generator? generator, ScalarType? dtype=4, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  tags: [random]
  composite: draws.randint_from
  out: none
  samples:
    - {low: -3, high: 5, size: [3], generator: null}

- schema: aten::randperm(SymInt n, *, ScalarType? dtype=4, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  tags: [random]
  composite: draws.randperm
  out: none
  samples:
    - {n: 7}
    - {n: 0}
  errors:
    - {n: -1, raises: ValueError}

- schema: aten::randperm.generator(SymInt n, *, Generator? generator, ScalarType? dtype=4, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  tags: [random]
  composite: draws.randperm_from
  out: none
  samples:
    - {n: 7, generator: null}

- schema: aten::bernoulli(Tensor self, *, Generator? generator=None) -> Tensor
  tags: [random]
  composite: draws.bernoulli
  accepts: floats
  samples:
    - {self: {shape: [3, 4], low: 0, high: 1}}

- schema: aten::bernoulli.p(Tensor self, float p, *, Generator? generator=None) -> Tensor
  tags: [random]
  composite: draws.bernoulli_with
  out: float_out
  in_place: float
  samples:
    - {self: [3, 4], p: 0.3}
  errors:
    - {self: [3, 4], p: 1.5, raises: ValueError}

- schema: aten::native_dropout(Tensor input, float p, bool? train) -> (Tensor, Tensor)
  tags: [random]
  composite: draws.dropout
  accepts: floats
  samples:
    - {input: [3, 4], p: 0.3, train: true}
    - {input: [3, 4], p: 0.3, train: false}
  errors:
    - {input: [3, 4], p: -0.1, train: true, raises: ValueError}

- schema: aten::native_dropout_backward(Tensor grad_output, Tensor mask, float scale) -> Tensor
  composite: draws.dropout_backward
  accepts: floats
  samples:
    - {grad_output: [3, 4], mask: {shape: [3, 4], dtype: bool}, scale: 2.5}
