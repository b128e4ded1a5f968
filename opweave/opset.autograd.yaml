# Derivatives of pointwise operators

- extends: aten.add.Tensor
  derivative: {self: grad, other: grad if alpha == 1 else grad * alpha}

- extends: aten.sub.Tensor
  derivative: {self: grad, other: grad * -alpha}

- extends: aten.mul.Tensor
  derivative: {self: grad * other, other: grad * self}

- extends: aten.div.Tensor
  derivative: {self: grad / other, other: -grad * (self / other / other)}

- extends: aten.div.Tensor_mode
  derivative:
    self: None if rounding_mode else grad / other
    other: None if rounding_mode else -grad * (self / other / other)

- extends: aten.floor_divide
  derivative: none

- extends: aten.remainder.Tensor
  derivative: {self: grad, other: -grad * (self // other)}

- extends: aten.fmod.Tensor
  derivative: {self: grad, other: -grad * (self / other).trunc()}

- extends: aten.pow.Tensor_Tensor
  derivative:
    self: pointwise.power_base(grad, self, exponent)
    exponent: pointwise.power_exponent(grad, self, exponent, result)

- extends: opweave.fma
  derivative: {self: grad * other, other: grad * self, addend: grad}

- extends: aten.neg
  derivative: {self: -grad}

- extends: aten.abs
  derivative: {self: grad * self.sign()}

- extends: aten.sign
  derivative:
    self: pointwise.sign(grad, self, result)

- extends: aten.square
  derivative: {self: grad * (self * 2)}

- extends: aten.reciprocal
  derivative: {self: -grad * (result * result)}

- extends: aten.sqrt
  derivative: {self: grad / (result * 2)}

- extends: aten.rsqrt
  derivative: {self: grad * -0.5 * (result * result * result)}

- extends: aten.maximum
  derivative:
    self: pointwise.larger(grad, self, other)
    other: pointwise.larger(grad, other, self)

- extends: aten.minimum
  derivative:
    self: pointwise.larger(grad, other, self)
    other: pointwise.larger(grad, self, other)

- extends: aten.clamp.Tensor
  derivative:
    self: pointwise.clamped(grad, self, min, max)
    min: pointwise.lower_bound(grad, self, min, max)
    max: pointwise.upper_bound(grad, self, min, max)

- extends: aten.copysign.Tensor
  derivative:
    self: grad * where(self == 0, 0, result / self)
    other: 0

- extends: aten.nextafter
  derivative: {self: grad, other: 0}

- extends: aten.floor
  derivative: {self: 0}

- extends: aten.ceil
  derivative: {self: 0}

- extends: aten.trunc
  derivative: {self: 0}

- extends: aten.round
  derivative: {self: 0}

- extends: aten.exp
  derivative: {self: grad * result}

- extends: aten.expm1
  derivative: {self: grad * (result + 1)}

- extends: aten.log
  derivative: {self: grad / self}

- extends: aten.log2
  derivative: {self: grad / (self * math.log(2))}

- extends: aten.log10
  derivative: {self: grad / (self * math.log(10))}

- extends: aten.log1p
  derivative: {self: grad / (self + 1)}

- extends: aten.sin
  derivative: {self: grad * self.cos()}

- extends: aten.cos
  derivative: {self: -grad * self.sin()}

- extends: aten.tan
  derivative: {self: grad * (1 + result * result)}

- extends: aten.asin
  derivative: {self: grad * (1 - self * self).rsqrt()}

- extends: aten.acos
  derivative: {self: -grad * (1 - self * self).rsqrt()}

- extends: aten.atan
  derivative: {self: grad / (1 + self * self)}

- extends: aten.sinh
  derivative: {self: grad * self.cosh()}

- extends: aten.cosh
  derivative: {self: grad * self.sinh()}

- extends: aten.tanh
  derivative: {self: grad * (1 - result * result)}

- extends: aten.asinh
  derivative: {self: grad * (self * self + 1).rsqrt()}

- extends: aten.acosh
  derivative: {self: grad * (self + 1).rsqrt() * (self - 1).rsqrt()}

- extends: aten.atanh
  derivative: {self: grad / (1 - self * self)}

- extends: aten.erf
  derivative: {self: grad * (-self * self).exp() * (2 / math.sqrt(math.pi))}

- extends: aten.erfc
  derivative: {self: grad * (-self * self).exp() * (-2 / math.sqrt(math.pi))}

- extends: aten.atan2
  derivative:
    self: pointwise.over_squares(grad * other, self, other)
    other: pointwise.over_squares(-grad * self, self, other)

- extends: aten.hypot
  derivative: {self: grad * (self / result), other: grad * (other / result)}

- extends: aten.logaddexp
  derivative: {self: grad / (1 + (other - self).exp()), other: grad / (1 + (self - other).exp())}

- extends: aten.sigmoid
  derivative: {self: grad * (result * (1 - result))}

- extends: aten.relu
  derivative:
    self: where(result <= 0, 0, grad)

- extends: aten.gelu
  derivative:
    self: pointwise.gelu(grad, self, approximate)

- extends: aten.leaky_relu
  derivative:
    self: where(self > 0, grad, grad * negative_slope)

- extends: aten.elu
  derivative:
    self: grad * scale * where(self > 0, 1, (self.clamp(None, 0) * input_scale).exp() * (alpha * input_scale))

- extends: aten.hardtanh
  derivative:
    self: where((self <= min_val) | (self >= max_val), 0, grad)

- extends: aten.hardsigmoid
  derivative:
    self: where(abs(self) < 3, grad / 6, 0)

- extends: aten.hardswish
  derivative:
    self: where(self <= -3, 0, where(self < 3, grad * (self / 3 + 0.5), grad))

- extends: aten.mish
  derivative:
    self: pointwise.mish(grad, self)

- extends: aten.silu
  derivative:
    self: pointwise.silu(grad, self)

- extends: aten.softplus
  derivative:
    self: where(self * beta > threshold, grad, grad * (self * beta).sigmoid())

- extends: aten.where.self
  derivative:
    self: where(condition, grad, 0)
    other: where(condition, 0, grad)

# Derivatives of reductions and scans

- extends: aten.sum.dim_IntList
  derivative:
    self: reductions.spread(grad, self.shape, dim)

- extends: aten.mean.dim
  derivative:
    self: reductions.spread(grad / reductions.count(self.shape, dim), self.shape, dim)

- extends: opweave.prod
  derivative:
    self: reductions.product(grad, self, dim)

- extends: aten.var.correction
  derivative:
    self: reductions.variance(grad, self, dim, correction)

- extends: aten.std.correction
  derivative:
    self: reductions.variance(where(result == 0, 0, grad / (result * 2)), self, dim, correction)

- extends: aten.amax
  derivative:
    self: reductions.extreme(grad, self, dim, result)

- extends: aten.amin
  derivative:
    self: reductions.extreme(grad, self, dim, result)

- extends: aten.max.dim
  derivative:
    self: reductions.chosen(grad, self.shape, dim, result[1])

- extends: aten.min.dim
  derivative:
    self: reductions.chosen(grad, self.shape, dim, result[1])

- extends: aten.logsumexp
  derivative:
    self: reductions.logsumexp(grad, self, dim, result)

- extends: aten._softmax
  derivative:
    self: reductions.softmax(grad, result, dim)

- extends: aten._log_softmax
  derivative:
    self: reductions.log_softmax(grad, result, dim)

- extends: aten.linalg_vector_norm
  derivative:
    self: reductions.norm(grad, self, ord, dim, result)

- extends: aten.cumsum
  derivative:
    self: reductions.running_sum(grad, dim)

- extends: aten.cumprod
  derivative:
    self: reductions.running_product(grad, self, dim)

# Derivatives of views and copies. A gradient is summed and cast to its argument's type afterwards

- extends: aten.alias
  derivative: {self: grad}

- extends: aten.detach
  derivative: none

- extends: aten.clone
  derivative: {self: grad}

- extends: aten._to_copy
  derivative: {self: grad}

- extends: aten.expand
  derivative: {self: grad}

- extends: aten.view
  derivative: {self: grad.reshape(self.shape)}

- extends: aten.unsqueeze
  derivative: {self: grad.reshape(self.shape)}

- extends: aten.squeeze.dims
  derivative: {self: grad.reshape(self.shape)}

- extends: aten.permute
  derivative:
    self: moves.permute(grad, dims)

- extends: opweave.reverse
  derivative:
    self: call("opweave.reverse", grad, dim)

- extends: aten.slice.Tensor
  derivative:
    self: call("aten.slice_scatter", zeros(type_of(self)), grad, dim, start, end, step)

- extends: aten.select.int
  derivative:
    self: call("aten.select_scatter", zeros(type_of(self)), grad, dim, index)

- extends: aten.diagonal
  derivative:
    self: call("aten.diagonal_scatter", zeros(type_of(self)), grad, offset, dim1, dim2)

- extends: aten.slice_scatter
  derivative:
    self: moves.cleared("aten.slice_scatter", grad, type_of(src), dim, start, end, step)
    src: call("aten.slice.Tensor", grad, dim, start, end, step)

- extends: aten.select_scatter
  derivative:
    self: moves.cleared("aten.select_scatter", grad, type_of(src), dim, index)
    src: call("aten.select.int", grad, dim, index)

- extends: aten.diagonal_scatter
  derivative:
    self: moves.cleared("aten.diagonal_scatter", grad, type_of(src), offset, dim1, dim2)
    src: call("aten.diagonal", grad, offset, dim1, dim2)

- extends: opweave.windows
  derivative:
    self: places.view(grad, type_of(self), "opweave.windows", size, stride, dilation)

- extends: opweave.strided
  derivative:
    self: places.view(grad, type_of(self), "opweave.strided", size, stride, offset)

- extends: aten.as_strided
  derivative:
    self: places.as_strided(grad, self, size, stride, storage_offset)

- extends: aten.cat
  derivative:
    tensors: moves.cat(grad, type_of(tensors), dim)

- extends: aten.repeat
  derivative:
    self: moves.repeat(grad, self.shape, repeats)

- extends: aten.constant_pad_nd
  derivative:
    self: call("aten.constant_pad_nd", grad, [-width for width in pad])

- extends: aten.copy_
  derivative: {self: 0, src: grad}

- extends: aten.index.Tensor
  derivative:
    self: call("aten.index_put", zeros(type_of(self)), indices, grad, True)

- extends: aten.index_put_
  derivative:
    self: grad if accumulate else moves.index_cleared(grad, indices)
    values: call("aten.index.Tensor", grad, indices)

- extends: opweave.gather
  derivative:
    self: call("opweave.scatter", zeros(type_of(self)), offsets, grad, stride, start, True)

- extends: opweave.scatter
  derivative:
    self, values: >-
      places.scatter(grad, values, accumulate, offsets, stride, start) if fold == "add" or not accumulate else
      places.scatter_fold(grad, self, values, result, fold, offsets, stride, start)

# Derivatives of the parts of complex numbers

- extends: aten.real
  derivative: {self: grad}

- extends: aten.imag
  derivative: {self: grad * 1j}

- extends: aten.conj
  derivative: {self: grad.conj()}

- extends: aten.complex
  derivative: {real: grad.real, imag: grad.imag}

- extends: aten.angle
  derivative:
    self: pointwise.angle(grad, self)

- extends: aten.view_as_real
  derivative:
    self: call("aten.complex", grad[..., 0], grad[..., 1])

- extends: aten.view_as_complex
  derivative:
    self: call("aten.stack", [grad.real, grad.imag], -1)

- extends: opweave.pair
  derivative:
    self: grad[..., 0]
    other: grad[..., 1]

# Derivatives of products and layers

- extends: aten.matmul
  derivative:
    self: products.left(grad, type_of(self), other)
    other: products.right(grad, self, type_of(other))

- extends: aten.mm
  derivative:
    self: products.left(grad, type_of(self), mat2)
    mat2: products.right(grad, self, type_of(mat2))

- extends: aten.bmm
  derivative:
    self: products.left(grad, type_of(self), mat2)
    mat2: products.right(grad, self, type_of(mat2))

- extends: opweave.contract
  derivative:
    self: products.contract(grad, self.shape, other, dim)
    other: products.contract(grad, other.shape, self, dim)

- extends: aten.convolution
  derivative:
    input, weight, bias: >-
      layers.convolution(grad, input, weight, wanted, stride, padding, dilation, transposed, output_padding, groups)

- extends: aten.scaled_dot_product_attention
  derivative:
    unless: dropout_p or attention.is_one_block(query, key)
    query, key, value, attn_mask: >-
      attention.gradients(grad, query, key, value, attn_mask, is_causal, wanted, scale, enable_gqa)

- extends: aten.embedding
  derivative:
    weight: call("aten.embedding_dense_backward", grad, indices, weight.shape[0], padding_idx, scale_grad_by_freq)

- extends: aten.native_layer_norm
  tags: [gives_statistics]
  derivative:
    input, weight, bias: layers.layer_norm(grad, input, normalized_shape, weight, eps, result[1:], wanted)

- extends: aten._native_batch_norm_legit.no_stats
  tags: [gives_statistics]
  derivative:
    input, weight, bias: layers.batch_norm(grad, input, weight, eps, result[1:], wanted)

- extends: aten._native_batch_norm_legit_functional
  tags: [gives_statistics]
  derivative:
    unless: not training
    input, weight, bias: layers.batch_norm(grad, input, weight, eps, result[1:3], wanted)
    running_mean: 0
    running_var: 0

- extends: aten._native_batch_norm_legit
  tags: [gives_statistics]

- extends: aten.avg_pool2d
  derivative:
    self: >-
      call("aten.avg_pool2d_backward", grad, zeros(type_of(self)), kernel_size, stride, padding, ceil_mode,
      count_include_pad, divisor_override)

- extends: aten.avg_pool3d
  derivative:
    self: >-
      call("aten.avg_pool3d_backward", grad, zeros(type_of(self)), kernel_size, stride, padding, ceil_mode,
      count_include_pad, divisor_override)

- extends: aten._adaptive_avg_pool2d
  derivative:
    self: call("aten._adaptive_avg_pool2d_backward", grad, zeros(type_of(self)))

- extends: aten._adaptive_avg_pool3d
  derivative:
    self: call("aten._adaptive_avg_pool3d_backward", grad, zeros(type_of(self)))

- extends: aten.max_pool1d_with_indices
  derivative:
    self: places.peaks(grad, type_of(self), 1, result[1])

- extends: aten.max_pool2d_with_indices
  derivative:
    self: >-
      call("aten.max_pool2d_with_indices_backward", grad, zeros(type_of(self)), kernel_size, stride, padding, dilation,
      ceil_mode, result[1])

- extends: aten.max_pool3d_with_indices
  derivative:
    self: >-
      call("aten.max_pool3d_with_indices_backward", grad, zeros(type_of(self)), kernel_size, stride, padding, dilation,
      ceil_mode, result[1])

- extends: aten.adaptive_max_pool1d
  derivative:
    self: places.peaks(grad, type_of(self), 1, result[1])

- extends: aten.adaptive_max_pool2d
  derivative:
    self: places.peaks(grad, type_of(self), 2, result[1])

- extends: aten.adaptive_max_pool3d
  derivative:
    self: places.peaks(grad, type_of(self), 3, result[1])

# Derivatives of linear algebra and Fourier transforms

- extends: aten.linalg_inv
  derivative: {A: -linalg.adjoint(result) @ grad @ linalg.adjoint(result)}

- extends: aten.linalg_det
  derivative:
    A: linalg.det(grad, A, result)

- extends: aten.linalg_slogdet
  derivative:
    A: linalg.slogdet(grads, A, result[0])

- extends: aten.linalg_solve
  derivative:
    A, B: linalg.solve(grad, A, type_of(B), left, result)

- extends: aten.linalg_solve_triangular
  derivative:
    self, B: linalg.solve_triangular(grad, self, upper, left, unitriangular, result)

- extends: aten.linalg_cholesky
  tags: [hermitian]
  derivative:
    self: linalg.cholesky(grad, upper, result)

- extends: aten.linalg_eigh
  tags: [hermitian]
  derivative:
    self: linalg.eigh(grads, *result)

- extends: aten.linalg_eigvalsh
  tags: [hermitian]
  derivative:
    self: linalg.eigh((grad, None), *call("aten.linalg_eigh", self, UPLO))

- extends: aten.linalg_eig
  derivative:
    self: linalg.eig(grads, *result)

- extends: aten.linalg_eigvals
  derivative:
    self: linalg.eig((grad, None), *call("aten.linalg_eig", self))

- extends: aten.linalg_qr
  derivative:
    A: linalg.qr(grads, A, mode, *result)

- extends: aten.linalg_svd
  derivative:
    A: linalg.svd(grads, *result)

- extends: aten.linalg_svdvals
  derivative:
    A: linalg.svd((None, grad, None), *call("aten.linalg_svd", A, False))

- extends: aten._fft_c2c
  derivative:
    self: call("aten._fft_c2c", grad, dim, normalization, not forward)

- extends: aten._fft_r2c
  derivative:
    self: fourier.from_real(grad, self.shape, dim, normalization)

- extends: aten._fft_c2r
  derivative:
    self: fourier.to_real(grad, self.shape, dim, normalization)

# Operators that give no floats, or that no user's call reaches

- extends: aten.argmax
  derivative: none

- extends: aten.argmin
  derivative: none

- extends: aten.any.dims
  derivative: none

- extends: aten.all.dims
  derivative: none

- extends: aten.argsort.stable
  derivative: none

- extends: opweave.argtopk
  derivative: none

- extends: opweave.label_fault
  derivative: none

- extends: opweave.index_fault
  derivative: none

- extends: opweave.wrap_index
  derivative: none

- extends: opweave.fault_if
  derivative: none

- extends: opweave.blas_matmul
  derivative: none

- extends: opweave.write
  derivative: none

- extends: aten.resize_
  derivative: none

- extends: aten.sym_storage_offset
  derivative: none
