"""Loss functions. `size_average` and `reduce` are PyTorch's older way to spell `reduction`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from opweave.frontend.api.manipulation import expand_dims, reshape, squeeze
from opweave.frontend.api.selecting import take
from opweave.frontend.composites.operands import as_floats, as_labels, check_shape, checked_below, widened
from opweave.frontend.composites.positions import counting
from opweave.frontend.core.arguments import as_integer, names_errors
from opweave.frontend.core.call_cache import recording
from opweave.frontend.core.dispatcher import as_tensor, call
from opweave.frontend.core.leases import array_of
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.core.wrappers import innermost
from opweave.frontend.transforms.autocast import policies
from opweave.frontend.transforms.autocast.casts import with_policy
from opweave.opset.types.dtypes import DType, promote, result_of
from opweave.runtime.settings import active


def _reduction(size_average: bool | None, reduce: bool | None, reduction: str) -> str:
    if size_average is not None or reduce is not None:
        return "none" if reduce not in (None, True) else "mean" if size_average in (None, True) else "sum"
    if reduction not in ("none", "mean", "sum"):
        raise ValueError(f"reduction must be 'none', 'mean' or 'sum', not {reduction!r}")
    return reduction


def _reduced(losses: Any, reduction: str, dtype: DType, weights: Any = None) -> Tensor:
    """A mean divides by the sum of the weights, which the losses already include. Halves are rounded only here."""
    if reduction == "mean":
        losses = losses.mean() if weights is None else losses.sum() / weights.sum()
    return (losses.sum() if reduction == "sum" else losses).astype(dtype, copy=False)


@names_errors
@with_policy(policies.float32)
def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The squares of the differences."""
    return _distance_loss(Tensor.square, input, target, weight, _reduction(size_average, reduce, reduction))


def _distance_loss(
    measure: Callable[[Any], Tensor], input: Tensor, target: Tensor, weight: Tensor | None, reduction: str
) -> Tensor:
    x, wanted = as_floats(input), as_tensor(target)
    losses, dtype = measure(widened(x) - widened(wanted)), promote(x.dtype, wanted.dtype)
    if weight is not None:
        check_shape(losses.shape, weight=(weight := as_tensor(weight)))
        dtype, weight = promote(dtype, weight.dtype), widened(weight)
        losses = losses * weight
    return _reduced(losses, reduction, dtype, weight)


@names_errors
@with_policy(policies.float32)
def l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The sizes of the differences."""
    return _distance_loss(abs, input, target, weight, _reduction(size_average, reduce, reduction))


@names_errors
@with_policy(policies.float32)
def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    """`l1_loss`, with a parabola where the difference is below `beta`."""
    if beta < 0:
        raise ValueError(f"beta cannot be negative, and is {beta}")

    def measure(differences: Any) -> Tensor:
        gaps = abs(differences)
        # Outside the parabola its operand is 0, so that an infinity there puts no NaN into the gradient.
        near = call("aten.where.self", is_near := gaps < beta, differences, 0)
        return call("aten.where.self", is_near, 0.5 * near * near / beta, gaps - 0.5 * beta)

    return _distance_loss(measure if beta else abs, input, target, None, _reduction(size_average, reduce, reduction))


def _binary_operands(input: Tensor, target: Tensor) -> tuple[Tensor, Any]:
    x = as_floats(input)
    check_shape(x.shape, target=(wanted := widened(as_tensor(target))))
    return x, wanted


def _binary_loss(losses: Tensor, x: Tensor, weight: Tensor | None, reduction: str) -> Tensor:
    return _reduced(losses if weight is None else losses * as_tensor(weight).expand(x.shape), reduction, x.dtype)


@names_errors
@with_policy(policies.float32)
def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`-(y * log(p) + (1 - y) * log(1 - p))`, with no logarithm below -100. A `p` outside 0 to 1 gives NaN."""
    x, wanted = _binary_operands(input, target)
    losses = call("opweave.binary_cross_entropy", widened(x), wanted)
    return _binary_loss(losses, x, weight, _reduction(size_average, reduce, reduction))


@names_errors
@with_policy(policies.float32)
def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """`binary_cross_entropy` of the sigmoid of the input, which keeps its digits for any logit."""
    x, wanted = _binary_operands(input, target)
    logits = widened(x)
    log_yes, log_no = -(-logits).logaddexp(0), -logits.logaddexp(0)
    if pos_weight is not None:
        log_yes = log_yes * as_tensor(pos_weight).expand(x.shape)
    return _binary_loss(
        (wanted - 1) * log_no - wanted * log_yes, x, weight, _reduction(size_average, reduce, reduction)
    )


def _class_axis(x: Tensor) -> int:
    if not x.ndim:
        raise ValueError("the input needs an axis of classes")
    return min(x.ndim - 1, 1)


def _weighted(scores: Any, weight: Tensor | None) -> Any:
    if weight is None:
        return scores
    weight, axis = as_tensor(weight), _class_axis(scores)
    if weight.shape != (scores.shape[axis],):
        raise ValueError(f"needs a weight for each of {scores.shape[axis]} classes, not the shape {weight.shape}")
    return scores * reshape(weight, weight.shape + (1,) * (scores.ndim - axis - 1))


def _at_labels(scores: Tensor, labels: Tensor, axis: int) -> Tensor:
    if not scores.requires_grad:
        return squeeze(call("aten.gather", scores, axis, labels), axis)
    # The gradient of a select fuses with what follows, where a gather's is a scatter into stored zeros.
    classes = counting(scores.shape[axis], scores, scores.ndim - 1 - axis)
    return call("aten.where.self", classes == labels, scores, 0).sum(axis)


def _label_loss(
    scores: Any, dtype: DType, target: Tensor, weight: Any, ignore_index: int, reduction: str, smoothing: float = 0.0
) -> Tensor:
    # Beside scores that are pending, the labels' few operations cost least as a part of the same plan.
    if active.get().small and array_of(innermost(scores)) is None:
        return recording(_label_loss, scores, dtype, target, weight, ignore_index, reduction, smoothing)
    labels, axis = as_labels(target), _class_axis(scores)
    classes, shape = scores.shape[axis], scores.shape[:axis] + scores.shape[axis + 1 :]
    if labels.shape != shape:
        raise ValueError(f"the input of shape {scores.shape} needs a target of shape {shape}, not {labels.shape}")
    counts = labels != as_integer(ignore_index)
    labels = checked_below(call("aten.where.self", counts, labels, 0), classes)
    if weight is not None:
        dtype, weight = promote(dtype, as_tensor(weight).dtype), widened(as_tensor(weight))
    scores = _weighted(widened(scores), weight)
    losses = _at_labels(scores, expand_dims(labels, axis), axis).neg()
    if smoothing:
        losses = losses * (1 - smoothing) - scores.mean(axis) * smoothing
    weights = counts if weight is None else call("aten.where.self", counts, take(weight, labels), 0)
    return _reduced(call("aten.where.self", counts, losses, 0), reduction, dtype, weights)


@names_errors
@with_policy(policies.float32)
def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The negated log-probability of each target class. The classes lie along axis 1, or along the only axis."""
    x = as_floats(input)
    return _label_loss(x, x.dtype, target, weight, ignore_index, _reduction(size_average, reduce, reduction))


@names_errors
@with_policy(policies.float32)
def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """`nll_loss` of the `log_softmax` of the input. The target is class numbers, or a probability for each class."""
    x, reduction = as_floats(input), _reduction(size_average, reduce, reduction)
    if not 0 <= label_smoothing <= 1:
        raise ValueError(f"label_smoothing must be from 0 to 1, not {label_smoothing}")
    axis = _class_axis(x)
    scores = call("aten._log_softmax", widened(x), axis, False)
    wanted: Any = as_tensor(target)
    if not wanted.dtype.is_float:
        return _label_loss(scores, x.dtype, wanted, weight, ignore_index, reduction, label_smoothing)
    if wanted.shape != x.shape:
        raise ValueError(f"a target of probabilities must have the shape {x.shape}, not {wanted.shape}")
    if ignore_index >= 0:
        raise ValueError("ignore_index does not apply to a target of probabilities")
    dtype, wanted = result_of(as_tensor(it).dtype for it in (x, wanted, weight) if it is not None), widened(wanted)
    if label_smoothing:
        wanted = wanted * (1 - label_smoothing) + label_smoothing / max(x.shape[axis], 1)
    return _reduced(-(_weighted(scores, weight) * wanted).sum(axis), reduction, dtype)
