# Complex numbers. Below the complex key they are pairs along a last axis, which this operator makes.

- schema: opweave::pair(Tensor self, Tensor other) -> Tensor
  tags: [moves]
  shape: pairing.pair_shape
  decomposition: pairing.pair
  oracle: internal.pair
  samples:
    - {self: [3, 19], other: [3, 19]}
    - {self: [], other: []}
  errors:
    - {self: [3], other: [4], raises: ValueError}

- schema: aten::complex(Tensor real, Tensor imag) -> Tensor
  composite: complex_parts.from_parts
  accepts: floats
  samples:
    - {real: [3, 4], imag: [4]}

- schema: aten::polar(Tensor abs, Tensor angle) -> Tensor
  composite: complex_parts.polar
  accepts: floats
  samples:
    - {abs: {shape: [3, 4], low: 0}, angle: [4]}

- schema: aten::angle(Tensor self) -> Tensor
  composite: complex_parts.angle
  samples:
    - {self: [3, 4]}
    - {self: {shape: [3, 4], dtype: complex64}}

- schema: aten::sgn(Tensor self) -> Tensor
  composite: complex_parts.sgn
  in_place: default
  samples:
    - {self: [3, 4]}
    - {self: {shape: [3, 4], dtype: complex64}}

- schema: aten::real(Tensor(a) self) -> Tensor(a)
  composite: complex_parts.real
  samples:
    - {self: {shape: [3, 4], dtype: complex64}}

- schema: aten::imag(Tensor(a) self) -> Tensor(a)
  composite: complex_parts.imag
  samples:
    - {self: {shape: [3, 4], dtype: complex64}}
  errors:
    - {self: [3], raises: TypeError}

- schema: aten::conj(Tensor(a) self) -> Tensor(a)
  composite: complex_parts.conj
  samples:
    - {self: {shape: [3, 4], dtype: complex64}}

- schema: aten::conj_physical(Tensor self) -> Tensor
  composite: complex_parts.conj_physical
  in_place: default
  samples:
    - {self: {shape: [3, 4], dtype: complex64}}

- schema: aten::resolve_conj(Tensor(a) self) -> Tensor(a)
  composite: complex_parts.resolve_conj
  samples:
    - {self: {shape: [3, 4], dtype: complex64}}

- schema: aten::view_as_real(Tensor(a) self) -> Tensor(a)
  composite: complex_parts.view_as_real
  samples:
    - {self: {shape: [3, 4], dtype: complex64}}

- schema: aten::view_as_complex(Tensor(a) self) -> Tensor(a)
  tags: [reads_layout]
  dispatch: {plain: complex.moves.view_as_complex}
  samples:
    - {self: [3, 2]}
  errors:
    - {self: [3, 4], raises: ValueError}

# Fourier transforms

- schema: aten::_fft_c2c(Tensor self, SymInt[] dim, int normalization, bool forward) -> Tensor
  shape: external.fourier.c2c_shape
  external: external.fourier.c2c
  samples:
    - {self: {shape: [3, 4], dtype: complex64}, dim: [1], normalization: 0, forward: true}
    - {self: {shape: [3, 4], dtype: complex128}, dim: [0, 1], normalization: 2, forward: false}
  errors:
    - {self: [3, 4], dim: [1], normalization: 0, forward: true, raises: TypeError}

- schema: aten::_fft_r2c(Tensor self, int[] dim, int normalization, bool onesided) -> Tensor
  shape: external.fourier.r2c_shape
  external: external.fourier.r2c
  accepts: floats
  samples:
    - {self: [3, 5], dim: [0, 1], normalization: 1, onesided: true}
    - {self: [3, 4], dim: [0], normalization: 2, onesided: false}
  errors:
    - {self: [3, 0], dim: [1], normalization: 0, onesided: true, raises: ValueError}

- schema: aten::_fft_c2r(Tensor self, int[] dim, int normalization, SymInt last_dim_size) -> Tensor
  shape: external.fourier.c2r_shape
  external: external.fourier.c2r
  samples:
    - {self: {shape: [3, 4], dtype: complex64}, dim: [1], normalization: 2, last_dim_size: 7}
    - {self: {shape: [3, 4], dtype: complex128}, dim: [0, 1], normalization: 0, last_dim_size: 6}
