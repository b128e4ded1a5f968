# Every operator, declared once. The Python functions, methods and operators and the IR ops are made from this file.
#
# schema         the signature, in ATen's grammar
# tags           pointwise: broadcasts and promotes its operands, which also supplies its shape rule
#                reduction: its function takes the Array API's `axis` and `keepdims`
#                view: its result shares storage with its first argument
#                write: it gives the next version of a storage, through a view of it
#                overwrites: it gives its first argument with a part changed, in place if it can
#                contraction: it sums products, over `dim` or else over its first argument's last axis
#                moves: its rule takes halves as they are; any other gets float32, and its result is rounded once
#                random: it draws from a generator
#                data_dependent: it reads its operands' values when it is called, to learn its result's shape
#                uninitialized: its result's values are unspecified
#                reads_layout: its result depends on its operand's strides
#                unmarked_writes: it updates arguments that its schema does not mark, as batch norm does
#                hermitian: it reads one triangle of its matrix, and its gradient is that of the whole
#                gives_statistics: its results after the first are for its backward pass, and have no gradients
#                collective: other processes wait for it, so it runs even if nothing reads its result
# shape          the rule that checks a call and gives the result's type, as `module.function` in opset/
# primitive      the elementwise primitive that it is, or else
# decomposition  the rule that builds it from primitives, or for a view
# index          the rule that maps its indexes to its source's, or else
# external       the function that computes it on NumPy arrays, or else
# composite      the function in frontend/composites/ that makes it of other calls; it then needs no shape rule
# dissolves      true for a composite that modes, transforms, dumps and exports never see
# dispatch       kernels by dispatch key or kind of device, in frontend/; `plain` runs below every key
# fault          for a check, the rule that words the IndexError to raise when its rank-0 result is not zero
# flops          the rule that counts its arithmetic, or none; pointwise, reduction and composite supply one
# derivative     none (refuses), or for each tensor an expression for its gradient, or 0. It may use the arguments,
#                `result`, its gradient `grad` (or `grads`, of several) and frontend/autograd/formulas/. Only what it
#                reads is saved. Under a key such as `a, b` it gives a tuple, and `wanted` says which are needed.
#                A pointwise one multiplies `grad` by the partial derivative. Forward mode follows from either kind.
#                A composite inherits from its parts, as it also does for the calls of which `unless` is true
# batching       its rule for `vmap`: `module.function` in frontend/vmap/, or a family: pointwise, reduction (both from
#                the tag), along (works along `dim`), leading (takes leading axes as a batch), none (refuses).
#                A composite inherits from its parts
# nesting        its rule for nested tensors, as `module.function` in frontend/nested/, or none
# sharding       the same for sharded tensors, in frontend/sharded/. The tags pointwise and reduction supply both.
#                A composite inherits its sharding from its parts, and if it dissolves its nesting too
# autocast       the dtype of its operands under `autocast`: half (from the tag contraction), float32, widest, or none
# promotion      common (default); float: integers become the default float; compare: gives bool;
#                logical: works on bool
# accepts        the dtypes of its first operand: any (default), numbers, floats, integers, or bits (bool and integers)
# offsets        integer arguments that reach kernels at run time, so that a new value compiles nothing
# specialize     values of a number that are worth their own code
# function       its names in the `opweave` namespace
# method         its names on Tensor; a pointwise method also has an in-place form, such as `add_`
# operator       its Python operator, such as `add` for `+`, `+=` and the reflected `+`
# out            ATen's name for the overload that takes `out`, or none; by default its own overload with `_out`
# in_place       the same for the in-place form, such as `add_`; by default a pointwise operator's own overload
# samples        calls for the generic tests, as arguments by name; the tags pointwise and reduction supply some.
#                A tensor is its shape, or a mapping: shape, and any of dtype, low, high, below (integers from 0), values
#                One that leaves out a required argument is laid over each of its tag's: `[{}, {alpha: 2}]`
# errors         calls that must fail: a sample with `raises`, the name of the exception
# oracle         what it is compared with: none, or `module.function` on NumPy arrays, in tools/operator_checks/oracles/
#                or importable, such as `numpy.flip`; by default PyTorch's overload of the same name

# Arithmetic

- schema: aten::add.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor
  tags: [pointwise]
  decomposition: pointwise.add
  function: add
  method: add
  operator: add
  out: out

- schema: aten::sub.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor
  tags: [pointwise]
  decomposition: pointwise.sub
  accepts: numbers
  function: subtract
  method: sub
  operator: sub
  out: out

- schema: aten::mul.Tensor(Tensor self, Tensor other) -> Tensor
  tags: [pointwise]
  decomposition: pointwise.mul
  function: multiply
  method: mul
  operator: mul
  out: out

- schema: aten::div.Tensor(Tensor self, Tensor other) -> Tensor
  tags: [pointwise]
  primitive: div
  promotion: float
  function: divide
  method: div
  operator: truediv
  out: out

- schema: aten::div.Tensor_mode(Tensor self, Tensor other, *, str? rounding_mode) -> Tensor
  tags: [pointwise]
  shape: shape_rules.divide_rounding
  decomposition: pointwise.divide_rounding
  accepts: numbers
  out: out_mode

- schema: aten::floor_divide(Tensor self, Tensor other) -> Tensor
  tags: [pointwise]
  decomposition: pointwise.floor_divide
  accepts: numbers
  function: floor_divide
  method: floor_divide
  operator: floordiv
  in_place: Tensor

- schema: aten::remainder.Tensor(Tensor self, Tensor other) -> Tensor
  tags: [pointwise]
  decomposition: pointwise.remainder
  accepts: numbers
  function: remainder
  method: remainder
  operator: mod

- schema: aten::fmod.Tensor(Tensor self, Tensor other) -> Tensor
  tags: [pointwise]
  primitive: rem
  accepts: numbers
  function: fmod
  method: fmod

- schema: aten::pow.Tensor_Tensor(Tensor self, Tensor exponent) -> Tensor
  tags: [pointwise]
  specialize: {exponent: [1, 2, 3, -1, 0.5, -0.5]}
  decomposition: pointwise.power
  accepts: numbers
  function: pow
  method: pow
  operator: pow
  in_place: Tensor

- schema: aten::neg(Tensor self) -> Tensor
  tags: [pointwise]
  primitive: neg
  accepts: numbers
  function: negative
  method: neg
  operator: neg

- schema: aten::abs(Tensor self) -> Tensor
  tags: [pointwise]
  decomposition: pointwise.absolute
  function: abs
  method: abs
  operator: abs

- schema: aten::sign(Tensor self) -> Tensor
  tags: [pointwise]
  decomposition: pointwise.sign
  accepts: numbers
  function: sign
  method: sign

- schema: aten::square(Tensor self) -> Tensor
  tags: [pointwise]
  decomposition: pointwise.square
  accepts: numbers
  function: square
  method: square

- schema: aten::reciprocal(Tensor self) -> Tensor
  tags: [pointwise]
  decomposition: pointwise.reciprocal
  promotion: float
  function: reciprocal
  method: reciprocal

- schema: aten::sqrt(Tensor self) -> Tensor
  tags: [pointwise]
  primitive: sqrt
  promotion: float
  function: sqrt
  method: sqrt

- schema: aten::rsqrt(Tensor self) -> Tensor
  tags: [pointwise]
  decomposition: pointwise.rsqrt
  promotion: float
  function: rsqrt
  method: rsqrt

- schema: aten::maximum(Tensor self, Tensor other) -> Tensor
  tags: [pointwise]
  primitive: max
  function: maximum
  method: maximum
  in_place: none

- schema: aten::minimum(Tensor self, Tensor other) -> Tensor
  tags: [pointwise]
  primitive: min
  function: minimum
  method: minimum
  in_place: none

- schema: aten::clamp.Tensor(Tensor self, Tensor? min=None, Tensor? max=None) -> Tensor
  tags: [pointwise]
  decomposition: pointwise.clamp
  method: clamp

- schema: aten::copysign.Tensor(Tensor self, Tensor other) -> Tensor
  tags: [pointwise]
  primitive: copysign
  promotion: float
  function: copysign
  method: copysign
  out: out

- schema: aten::floor(Tensor self) -> Tensor
  tags: [pointwise]
  decomposition: pointwise.floor
  function: floor
  method: floor

- schema: aten::ceil(Tensor self) -> Tensor
  tags: [pointwise]
  decomposition: pointwise.ceil
  function: ceil
  method: ceil

- schema: aten::trunc(Tensor self) -> Tensor
  tags: [pointwise]
  decomposition: pointwise.trunc
  function: trunc
  method: trunc

- schema: aten::round(Tensor self) -> Tensor
  tags: [pointwise]
  decomposition: pointwise.round_even
  function: round
  method: round

# Math functions

- schema: aten::exp(Tensor self) -> Tensor
  tags: [pointwise]
  primitive: exp
  promotion: float
  function: exp
  method: exp

- schema: aten::expm1(Tensor self) -> Tensor
  tags: [pointwise]
  primitive: expm1
  promotion: float
  function: expm1
  method: expm1

- schema: aten::log(Tensor self) -> Tensor
  tags: [pointwise]
  primitive: log
  promotion: float
  function: log
  method: log

- schema: aten::log2(Tensor self) -> Tensor
  tags: [pointwise]
  primitive: log2
  promotion: float
  function: log2
  method: log2

- schema: aten::log10(Tensor self) -> Tensor
  tags: [pointwise]
  primitive: log10
  promotion: float
  function: log10
  method: log10

- schema: aten::log1p(Tensor self) -> Tensor
  tags: [pointwise]
  primitive: log1p
  promotion: float
  function: log1p
  method: log1p

- schema: aten::sin(Tensor self) -> Tensor
  tags: [pointwise]
  primitive: sin
  promotion: float
  function: sin
  method: sin

- schema: aten::cos(Tensor self) -> Tensor
  tags: [pointwise]
  primitive: cos
  promotion: float
  function: cos
  method: cos

- schema: aten::tan(Tensor self) -> Tensor
  tags: [pointwise]
  primitive: tan
  promotion: float
  function: tan
  method: tan

- schema: aten::asin(Tensor self) -> Tensor
  tags: [pointwise]
  primitive: asin
  promotion: float
  function: asin
  method: asin

- schema: aten::acos(Tensor self) -> Tensor
  tags: [pointwise]
  primitive: acos
  promotion: float
  function: acos
  method: acos

- schema: aten::atan(Tensor self) -> Tensor
  tags: [pointwise]
  primitive: atan
  promotion: float
  function: atan
  method: atan

- schema: aten::sinh(Tensor self) -> Tensor
  tags: [pointwise]
  primitive: sinh
  promotion: float
  function: sinh
  method: sinh

- schema: aten::cosh(Tensor self) -> Tensor
  tags: [pointwise]
  primitive: cosh
  promotion: float
  function: cosh
  method: cosh

- schema: aten::tanh(Tensor self) -> Tensor
  tags: [pointwise]
  primitive: tanh
  promotion: float
  function: tanh
  method: tanh

- schema: aten::asinh(Tensor self) -> Tensor
  tags: [pointwise]
  primitive: asinh
  promotion: float
  function: asinh
  method: asinh

- schema: aten::acosh(Tensor self) -> Tensor
  tags: [pointwise]
  primitive: acosh
  promotion: float
  function: acosh
  method: acosh

- schema: aten::atanh(Tensor self) -> Tensor
  tags: [pointwise]
  primitive: atanh
  promotion: float
  function: atanh
  method: atanh

- schema: aten::erf(Tensor self) -> Tensor
  tags: [pointwise]
  primitive: erf
  promotion: float
  function: erf
  method: erf

- schema: aten::atan2(Tensor self, Tensor other) -> Tensor
  tags: [pointwise]
  primitive: atan2
  promotion: float
  function: atan2
  method: atan2

- schema: aten::hypot(Tensor self, Tensor other) -> Tensor
  tags: [pointwise]
  primitive: hypot
  promotion: float
  function: hypot
  method: hypot

- schema: aten::logaddexp(Tensor self, Tensor other) -> Tensor
  tags: [pointwise]
  decomposition: pointwise.logaddexp
  promotion: float
  function: logaddexp
  method: logaddexp
  in_place: none

- schema: aten::sigmoid(Tensor self) -> Tensor
  tags: [pointwise]
  decomposition: pointwise.sigmoid
  promotion: float
  method: sigmoid

- schema: aten::relu(Tensor self) -> Tensor
  tags: [pointwise]
  decomposition: pointwise.relu
  accepts: numbers
  method: relu

- schema: aten::gelu(Tensor self, *, str approximate="none") -> Tensor
  tags: [pointwise]
  shape: shape_rules.gelu
  decomposition: pointwise.gelu
  promotion: float

# Comparison and logic

- schema: aten::eq.Tensor(Tensor self, Tensor other) -> Tensor
  tags: [pointwise]
  primitive: eq
  promotion: compare
  function: equal
  method: eq
  operator: eq

- schema: aten::ne.Tensor(Tensor self, Tensor other) -> Tensor
  tags: [pointwise]
  primitive: ne
  promotion: compare
  function: not_equal
  method: ne
  operator: ne

- schema: aten::lt.Tensor(Tensor self, Tensor other) -> Tensor
  tags: [pointwise]
  primitive: lt
  promotion: compare
  function: less
  method: lt
  operator: lt

- schema: aten::le.Tensor(Tensor self, Tensor other) -> Tensor
  tags: [pointwise]
  primitive: le
  promotion: compare
  function: less_equal
  method: le
  operator: le

- schema: aten::gt.Tensor(Tensor self, Tensor other) -> Tensor
  tags: [pointwise]
  decomposition: pointwise.greater
  promotion: compare
  function: greater
  method: gt
  operator: gt

- schema: aten::ge.Tensor(Tensor self, Tensor other) -> Tensor
  tags: [pointwise]
  decomposition: pointwise.greater_equal
  promotion: compare
  function: greater_equal
  method: ge
  operator: ge

- schema: aten::isnan(Tensor self) -> Tensor
  tags: [pointwise]
  decomposition: pointwise.isnan
  promotion: compare
  function: isnan
  method: isnan
  in_place: none

- schema: aten::isinf(Tensor self) -> Tensor
  tags: [pointwise]
  decomposition: pointwise.isinf
  promotion: compare
  function: isinf
  method: isinf
  in_place: none

- schema: aten::isfinite(Tensor self) -> Tensor
  tags: [pointwise]
  decomposition: pointwise.isfinite
  promotion: compare
  function: isfinite
  method: isfinite
  out: none
  in_place: none

- schema: aten::signbit(Tensor self) -> Tensor
  tags: [pointwise]
  decomposition: pointwise.signbit
  promotion: compare
  function: signbit
  method: signbit
  in_place: none

- schema: aten::logical_and(Tensor self, Tensor other) -> Tensor
  tags: [pointwise]
  primitive: and
  promotion: logical
  function: logical_and
  method: logical_and

- schema: aten::logical_or(Tensor self, Tensor other) -> Tensor
  tags: [pointwise]
  primitive: or
  promotion: logical
  function: logical_or
  method: logical_or

- schema: aten::logical_xor(Tensor self, Tensor other) -> Tensor
  tags: [pointwise]
  primitive: xor
  promotion: logical
  function: logical_xor
  method: logical_xor

- schema: aten::logical_not(Tensor self) -> Tensor
  tags: [pointwise]
  primitive: not
  promotion: logical
  function: logical_not
  method: logical_not

- schema: aten::bitwise_and.Tensor(Tensor self, Tensor other) -> Tensor
  tags: [pointwise]
  primitive: and
  accepts: bits
  function: bitwise_and
  method: bitwise_and
  operator: and

- schema: aten::bitwise_or.Tensor(Tensor self, Tensor other) -> Tensor
  tags: [pointwise]
  primitive: or
  accepts: bits
  function: bitwise_or
  method: bitwise_or
  operator: or

- schema: aten::bitwise_xor.Tensor(Tensor self, Tensor other) -> Tensor
  tags: [pointwise]
  primitive: xor
  accepts: bits
  function: bitwise_xor
  method: bitwise_xor
  operator: xor

- schema: aten::bitwise_not(Tensor self) -> Tensor
  tags: [pointwise]
  primitive: not
  accepts: bits
  function: bitwise_invert
  method: bitwise_not
  operator: invert

- schema: aten::bitwise_left_shift.Tensor(Tensor self, Tensor other) -> Tensor
  tags: [pointwise]
  primitive: shl
  accepts: integers
  function: bitwise_left_shift
  method: bitwise_left_shift
  operator: lshift

- schema: aten::bitwise_right_shift.Tensor(Tensor self, Tensor other) -> Tensor
  tags: [pointwise]
  primitive: shr
  accepts: integers
  function: bitwise_right_shift
  method: bitwise_right_shift
  operator: rshift

- schema: aten::where.self(Tensor condition, Tensor self, Tensor other) -> Tensor
  tags: [pointwise, moves]
  primitive: where
  function: where
  in_place: none

# Reductions

- schema: aten::sum.dim_IntList(Tensor self, int[1]? dim, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor
  tags: [reduction]
  shape: shape_rules.accumulate
  decomposition: decompositions.total
  function: sum
  method: sum
  out: IntList_out

- schema: opweave::prod(Tensor self, int[1]? dim, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor
  tags: [reduction]
  shape: shape_rules.accumulate
  decomposition: decompositions.prod
  function: prod
  method: prod

- schema: aten::mean.dim(Tensor self, int[1]? dim, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor
  tags: [reduction]
  shape: shape_rules.mean
  decomposition: decompositions.mean
  function: mean
  method: mean
  out: out

- schema: aten::var.correction(Tensor self, int[1]? dim=None, *, Scalar? correction=None, bool keepdim=False) -> Tensor
  tags: [reduction]
  shape: shape_rules.spread
  decomposition: decompositions.var
  function: var
  method: var

- schema: aten::std.correction(Tensor self, int[1]? dim=None, *, Scalar? correction=None, bool keepdim=False) -> Tensor
  tags: [reduction]
  shape: shape_rules.spread
  decomposition: decompositions.std
  function: std
  method: std

- schema: aten::amax(Tensor self, int[1] dim=[], bool keepdim=False) -> Tensor
  tags: [reduction]
  shape: shape_rules.extreme
  decomposition: decompositions.amax
  function: max
  method: [max, amax]

- schema: aten::amin(Tensor self, int[1] dim=[], bool keepdim=False) -> Tensor
  tags: [reduction]
  shape: shape_rules.extreme
  decomposition: decompositions.amin
  function: min
  method: [min, amin]

- schema: aten::argmax(Tensor self, int? dim=None, bool keepdim=False) -> Tensor
  tags: [reduction]
  shape: shape_rules.arg_extreme
  decomposition: decompositions.argmax
  function: argmax
  method: argmax

- schema: aten::argmin(Tensor self, int? dim=None, bool keepdim=False) -> Tensor
  tags: [reduction]
  shape: shape_rules.arg_extreme
  decomposition: decompositions.argmin
  function: argmin
  method: argmin

- schema: aten::any.dims(Tensor self, int[]? dim=None, bool keepdim=False) -> Tensor
  tags: [reduction]
  shape: shape_rules.truth
  decomposition: decompositions.any_of
  function: any
  method: any

- schema: aten::all.dims(Tensor self, int[]? dim=None, bool keepdim=False) -> Tensor
  tags: [reduction]
  shape: shape_rules.truth
  decomposition: decompositions.all_of
  function: all
  method: all

# Softmax and its kind, activations, neighbouring floats, and tiling

- schema: aten::logsumexp(Tensor self, int[1] dim, bool keepdim=False) -> Tensor
  tags: [reduction]
  shape: softmax.logsumexp_shape
  decomposition: softmax.logsumexp
  function: logsumexp
  method: logsumexp

- schema: aten::_softmax(Tensor self, int dim, bool half_to_float) -> Tensor
  shape: softmax.softmax_shape
  decomposition: softmax.softmax

- schema: aten::_log_softmax(Tensor self, int dim, bool half_to_float) -> Tensor
  shape: softmax.softmax_shape
  decomposition: softmax.log_softmax

- schema: aten::leaky_relu(Tensor self, Scalar negative_slope=0.01) -> Tensor
  tags: [pointwise]
  decomposition: pointwise.leaky_relu
  promotion: float

- schema: aten::elu(Tensor self, Scalar alpha=1, Scalar scale=1, Scalar input_scale=1) -> Tensor
  tags: [pointwise]
  decomposition: pointwise.elu
  promotion: float

- schema: aten::nextafter(Tensor self, Tensor other) -> Tensor
  tags: [pointwise, moves]
  decomposition: pointwise.nextafter
  promotion: float
  function: nextafter
  method: nextafter

- schema: aten::repeat(Tensor self, SymInt[] repeats) -> Tensor
  tags: [moves]
  shape: tiling.repeat_shape
  decomposition: tiling.repeat

# As `index_fault`, for class numbers and the like, which do not count from the end when they are negative.
- schema: opweave::label_fault(Tensor self, SymInt[1] size) -> Tensor
  shape: data_movement.fault_shape
  decomposition: data_movement.label_fault
  fault: data_movement.fault_message

# Creation and copies

- schema: aten::full(SymInt[] size, Scalar fill_value, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  tags: [moves]
  shape: shape_rules.full
  decomposition: decompositions.full
  out: none

- schema: opweave::iota(SymInt[] size, *, Device? device=None) -> Tensor
  shape: shape_rules.iota
  decomposition: decompositions.iota

- schema: aten::clone(Tensor self, *, MemoryFormat? memory_format=None) -> Tensor
  tags: [moves]
  shape: shape_rules.clone
  decomposition: decompositions.copy

- schema: aten::_to_copy(Tensor self, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None, bool non_blocking=False, MemoryFormat? memory_format=None) -> Tensor
  tags: [moves]
  shape: shape_rules.to_copy
  decomposition: decompositions.copy
  out: none

- schema: aten::cat(Tensor[] tensors, int dim=0) -> Tensor
  tags: [moves]
  shape: shape_rules.cat
  decomposition: decompositions.cat

# Views

- schema: aten::alias(Tensor(a) self) -> Tensor(a)
  tags: [view]
  shape: views.alias_shape
  index: views.alias_index
  samples:
    - {self: [3, 4]}

- schema: aten::slice.Tensor(Tensor(a) self, int dim=0, SymInt? start=None, SymInt? end=None, SymInt step=1) -> Tensor(a)
  tags: [view]
  shape: views.slice_shape
  index: views.slice_index
  offsets: [start, end]

- schema: aten::select.int(Tensor(a) self, int dim, SymInt index) -> Tensor(a)
  tags: [view]
  shape: views.select_shape
  index: views.select_index
  offsets: [index]

- schema: aten::permute(Tensor(a) self, int[] dims) -> Tensor(a)
  tags: [view]
  shape: views.permute_shape
  index: views.permute_index

- schema: aten::expand(Tensor(a) self, SymInt[] size, *, bool implicit=False) -> Tensor(a)
  tags: [view]
  shape: views.expand_shape
  index: views.expand_index

- schema: aten::view(Tensor(a) self, SymInt[] size) -> Tensor(a)
  tags: [view]
  shape: views.view_shape
  index: views.reshape_index

- schema: aten::unsqueeze(Tensor(a) self, int dim) -> Tensor(a)
  tags: [view]
  shape: views.unsqueeze_shape
  index: views.reshape_index

- schema: aten::squeeze.dims(Tensor(a) self, int[] dim) -> Tensor(a)
  tags: [view]
  shape: views.squeeze_shape
  index: views.reshape_index

- schema: opweave::reverse(Tensor(a) self, int dim) -> Tensor(a)
  tags: [view]
  shape: views.reverse_shape
  index: views.reverse_index

- schema: opweave::strided(Tensor(a) self, SymInt[] size, SymInt[] stride, SymInt offset) -> Tensor(a)
  tags: [view]
  shape: views.strided_shape
  index: views.strided_index
  offsets: [offset]

# Writes. Slice assignment and the in-place operators record this: `base`, after its view `region` became `value`.

- schema: opweave::write(Tensor base, Tensor region, Tensor value) -> Tensor
  tags: [write]
  shape: shape_rules.write
  decomposition: none

# What dispatch keys see of any write.
- schema: aten::copy_(Tensor(a!) self, Tensor src, bool non_blocking=False) -> Tensor(a!)
  dispatch: {plain: writes.copy_}
  samples:
    - {self: [3, 4], src: [4]}

# Scans and products

- schema: aten::cumsum(Tensor self, int dim, *, ScalarType? dtype=None) -> Tensor
  shape: shape_rules.scan
  decomposition: decompositions.cumsum
  method: cumsum
  in_place: default

- schema: aten::cumprod(Tensor self, int dim, *, ScalarType? dtype=None) -> Tensor
  shape: shape_rules.scan
  decomposition: decompositions.cumprod
  method: cumprod
  in_place: default

- schema: aten::matmul(Tensor self, Tensor other) -> Tensor
  tags: [contraction]
  shape: contractions.matmul_shape
  decomposition: contractions.matmul
  function: matmul
  method: matmul
  operator: matmul

- schema: aten::mm(Tensor self, Tensor mat2) -> Tensor
  composite: products.mm
  accepts: numbers
  samples:
    - {self: [3, 4], mat2: [4, 5]}
  errors:
    - {self: [3, 4], mat2: [4], raises: ValueError}

- schema: aten::bmm(Tensor self, Tensor mat2) -> Tensor
  composite: products.bmm
  accepts: numbers
  samples:
    - {self: [2, 3, 4], mat2: [2, 4, 5]}

- schema: aten::addmm(Tensor self, Tensor mat1, Tensor mat2, *, Scalar beta=1, Scalar alpha=1) -> Tensor
  composite: products.addmm
  accepts: numbers
  in_place: default
  samples:
    - {self: [5], mat1: [3, 4], mat2: [4, 5]}
    - {self: [3, 5], mat1: [3, 4], mat2: [4, 5], beta: 2, alpha: 3}

# Indexing by arrays, as dispatch keys see it

- schema: aten::index.Tensor(Tensor self, Tensor?[] indices) -> Tensor
  dispatch: {plain: indexing.index}
  samples:
    - {self: [4, 5], indices: [{shape: [3], below: 4}]}
    - {self: [4, 5, 2], indices: [null, {shape: [2, 3], below: 5}, {shape: [3], below: 2}]}

- schema: aten::index_put_(Tensor(a!) self, Tensor?[] indices, Tensor values, bool accumulate=False) -> Tensor(a!)
  dispatch: {plain: indexing.index_put_}
  samples:
    - {self: [4, 5], indices: [{values: [2, 0], dtype: int64}], values: [2, 5]}
    - {self: [4, 5], indices: [null, {shape: [7], below: 5}], values: [4, 7], accumulate: true}

# Element d of the result is at `offsets[d] + start + stride . d` in the row-major `self`.

- schema: opweave::gather(Tensor self, Tensor offsets, SymInt[] stride, SymInt start) -> Tensor
  tags: [moves]
  shape: data_movement.gather_shape
  decomposition: data_movement.gather
  offsets: [start]

- schema: opweave::scatter(Tensor self, Tensor offsets, Tensor values, SymInt[] stride, SymInt start, bool accumulate=False, str fold="add") -> Tensor
  tags: [overwrites, moves]
  shape: data_movement.scatter_shape
  decomposition: data_movement.scatter
  offsets: [start]

- schema: opweave::index_fault(Tensor self, SymInt[1] size) -> Tensor
  shape: data_movement.fault_shape
  decomposition: data_movement.fault
  fault: data_movement.fault_message

- schema: opweave::wrap_index(Tensor self, Tensor checked, SymInt[1] size) -> Tensor
  shape: data_movement.wrap_shape
  decomposition: data_movement.wrap
