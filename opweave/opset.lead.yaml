# Convolution

# Windows over the last axes: (..., *extents) becomes (..., *places, *size).
- schema: opweave::windows(Tensor(a) self, SymInt[] size, int[] stride, int[] dilation) -> Tensor(a)
  tags: [view]
  shape: contractions.windows_shape
  index: contractions.windows_index
  samples:
    - {self: [2, 7, 6], size: [3, 2], stride: [2, 1], dilation: [1, 2]}
  errors:
    - {self: [3], size: [4], stride: [1], dilation: [1], raises: ValueError}

# The sum over `dim` of the broadcast product.
- schema: opweave::contract(Tensor self, Tensor other, int[] dim) -> Tensor
  tags: [contraction]
  shape: contractions.contract_shape
  decomposition: contractions.contract
  samples:
    - {self: [3, 1, 5, 2], other: [6, 5, 2], dim: [-1, 2]}

- schema: aten::convolution(Tensor input, Tensor weight, Tensor? bias, SymInt[] stride, SymInt[] padding, SymInt[] dilation, bool transposed, SymInt[] output_padding, SymInt groups) -> Tensor
  composite: convolution.convolution
  accepts: numbers
  samples:
    - {input: [2, 4, 7, 6], weight: [6, 2, 3, 2], bias: [6], stride: [2, 1], padding: [1, 0], dilation: [1, 2], transposed: false, output_padding: [0], groups: 2}
    - {input: [1, 4, 5], weight: [4, 3, 3], bias: null, stride: [2], padding: [1], dilation: [1], transposed: true, output_padding: [1], groups: 1}
  errors:
    - {input: [1, 3, 5], weight: [4, 2, 3], bias: null, stride: [1], padding: [0], dilation: [1], transposed: false, output_padding: [0], groups: 1, raises: ValueError}

- schema: aten::convolution_backward(Tensor grad_output, Tensor input, Tensor weight, SymInt[]? bias_sizes, SymInt[] stride, SymInt[] padding, SymInt[] dilation, bool transposed, SymInt[] output_padding, SymInt groups, bool[3] output_mask) -> (Tensor, Tensor, Tensor)
  composite: convolution.convolution_backward
  accepts: floats
  samples:
    - {grad_output: [2, 6, 4, 4], input: [2, 4, 7, 6], weight: [6, 2, 3, 2], bias_sizes: [6], stride: [2, 1], padding: [1, 0], dilation: [1, 2], transposed: false, output_padding: [0], groups: 2, output_mask: [true, true, true]}
