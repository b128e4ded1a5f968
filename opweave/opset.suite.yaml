# Samples and oracles

- extends: aten.add.Tensor
  samples: [{}, {alpha: 2}, {other: 2}]

- extends: aten.sub.Tensor
  samples: [{}, {alpha: 2}]

- extends: aten.div.Tensor_mode
  samples: [{rounding_mode: null}, {rounding_mode: floor}, {rounding_mode: trunc}]
  errors:
    - {self: [3], other: [3], rounding_mode: up, raises: ValueError}

# The sign of NaN is NaN, as in the Array API. PyTorch's is 0.
- extends: aten.sign
  oracle: numpy.sign

- extends: aten.gelu
  samples:
    - {self: [3, 19]}
    - {self: [3, 19], approximate: tanh}

- extends: opweave.prod
  oracle: internal.prod

- extends: aten._softmax
  samples:
    - {self: [3, 19], dim: -1, half_to_float: false}
    - {self: [4, 3, 5], dim: 1, half_to_float: false}

- extends: aten._log_softmax
  samples:
    - {self: [3, 19], dim: -1, half_to_float: false}
    - {self: [4, 3, 5], dim: 1, half_to_float: false}

- extends: aten.repeat
  samples:
    - {self: [3, 4], repeats: [2, 1, 3]}
  errors:
    - {self: [3, 4], repeats: [2], raises: ValueError}

- extends: opweave.label_fault
  oracle: none
  samples:
    - {self: {shape: [7], below: 4}, size: [4]}
  errors:
    - {self: {values: [0, -1], dtype: int64}, size: [4], raises: IndexError}

- extends: aten.full
  samples:
    - {size: [3, 4], fill_value: 1.5}
    - {size: [], fill_value: 2, dtype: int16}

- extends: opweave.iota
  oracle: internal.iota
  samples:
    - {size: [3, 4]}

- extends: aten.clone
  samples:
    - {self: [3, 4]}
    - {self: [3, 4], memory_format: contiguous_format}

- extends: aten._to_copy
  samples:
    - {self: [3, 4], dtype: float64}
    - {self: [3, 4], dtype: bool}

- extends: aten.cat
  samples:
    - {tensors: [[3, 4], [2, 4]]}
    - {tensors: [[3, 4], [3, 1], [3, 2]], dim: -1}
  errors:
    - {tensors: [[3, 4], [2, 5]], raises: ValueError}

- extends: aten.slice.Tensor
  samples:
    - {self: [3, 9], dim: 1, start: 1, end: -1, step: 2}
    - {self: [3, 4], start: -2}

- extends: aten.select.int
  samples:
    - {self: [3, 4], dim: 1, index: -2}
  errors:
    - {self: [3, 4], dim: 0, index: 3, raises: IndexError}

- extends: aten.permute
  samples:
    - {self: [2, 3, 4], dims: [2, 0, -2]}

- extends: aten.expand
  samples:
    - {self: [3, 1], size: [2, -1, 4]}

- extends: aten.view
  tags: [view, reads_layout]
  samples:
    - {self: [3, 4], size: [2, -1, 3]}

- extends: aten.unsqueeze
  samples:
    - {self: [3, 4], dim: -2}

- extends: aten.squeeze.dims
  samples:
    - {self: [3, 1, 4, 1], dim: [0, -1]}

- extends: opweave.reverse
  oracle: numpy.flip
  samples:
    - {self: [3, 4], dim: 1}

- extends: opweave.strided
  tags: [view, reads_layout]
  oracle: internal.strided
  samples:
    - {self: [20], size: [3, 4], stride: [5, -1], offset: 4}

- extends: opweave.write
  oracle: none

- extends: aten.cumsum
  samples:
    - {self: [3, 19], dim: -1}
    - {self: [4, 3], dim: 0, dtype: float64}

- extends: aten.cumprod
  samples:
    - {self: [3, 5], dim: -1}
    - {self: [4, 3], dim: 0, dtype: float64}

- extends: aten.matmul
  samples:
    - {self: [3, 4], other: [4, 5]}
    - {self: [2, 1, 3, 4], other: [3, 4, 5]}
    - {self: [4], other: [2, 4, 5]}
  errors:
    - {self: [3, 4], other: [3, 4], raises: ValueError}

- extends: opweave.gather
  oracle: internal.gather
  samples:
    - {self: [6, 5], offsets: {shape: [2, 3], below: 10}, stride: [10, 1], start: 2}

- extends: opweave.scatter
  oracle: internal.scatter
  samples:
    - {self: [6, 5], offsets: {values: [4, 0, 9], dtype: int64}, values: [3], stride: [1], start: 2}
    - {self: [6, 5], offsets: {shape: [7], below: 3}, values: [7], stride: [0], start: 0, accumulate: true}
    - {self: [6, 5], offsets: {shape: [7], below: 3}, values: [7], stride: [0], start: 0, accumulate: true, fold: max}

- extends: opweave.index_fault
  oracle: none
  samples:
    - {self: {values: [3, -4], dtype: int64}, size: [4]}
  errors:
    - {self: {values: [0, 4], dtype: int64}, size: [4], raises: IndexError}

- extends: opweave.wrap_index
  oracle: internal.wrap_index
  samples:
    - {self: {values: [3, -4, -1], dtype: int64}, checked: {values: 0, dtype: int64}, size: [4]}

- extends: opweave.fma
  oracle: internal.fma

- extends: prims.fma
  oracle: internal.fma

- extends: opweave.contract
  oracle: internal.contract
  flops: flops.contract

- extends: opweave.windows
  oracle: internal.windows

- extends: aten.hardtanh
  shape: activations.hardtanh_shape

- extends: aten.copy
  in_place: default

# Flops

- extends: aten._softmax
  flops: flops.softmax

- extends: aten._log_softmax
  flops: flops.softmax

- extends: aten.cumsum
  flops: flops.each_element

- extends: aten.cumprod
  flops: flops.each_element

- extends: aten.matmul
  flops: flops.matmul

- extends: aten.mm
  flops: flops.matmul

- extends: aten.bmm
  flops: flops.matmul

- extends: aten.convolution
  flops: flops.convolution

- extends: aten._fft_c2c
  flops: flops.fourier

- extends: aten._fft_r2c
  flops: flops.fourier

- extends: aten._fft_c2r
  flops: flops.fourier

- extends: aten.linalg_cholesky
  flops: flops.cholesky

- extends: aten.linalg_det
  flops: flops.lu

- extends: aten.linalg_slogdet
  flops: flops.lu

- extends: aten.linalg_inv
  flops: flops.inverse

- extends: aten.linalg_solve
  flops: flops.solve

- extends: aten.linalg_solve_triangular
  flops: flops.solve_triangular

- extends: aten.linalg_qr
  flops: flops.qr

- extends: aten.linalg_eigvalsh
  flops: flops.tridiagonal

- extends: aten.linalg_eigh
  flops: flops.eigh

- extends: aten.linalg_eigvals
  flops: flops.eigvals

- extends: aten.linalg_eig
  flops: flops.eig

- extends: aten.linalg_svdvals
  flops: flops.svdvals

- extends: aten.linalg_svd
  flops: flops.svd
