"""The calls of ATen overloads that PyTorch makes when it runs its own operator samples, forwards and backwards."""

import contextlib
import functools
import itertools
import pickle
import random
import tempfile
import warnings
from collections import Counter, defaultdict
from pathlib import Path
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten
MOST_ELEMENTS = 1 << 16
PLAIN_TYPES = ("dtype", "device", "layout", "memory_format")
# Slow to take apart, and they reach no overload that others do not.
FAR_FROM_CORE = ("masked.", "sparse", "special.", "signal.", "jiterator", "fft.h", "fft.ih", "pca_", "svd_low", "nan")


def tree_map(change, value):
    """Several times quicker than PyTorch's."""
    if isinstance(value, dict):
        return {name: tree_map(change, item) for name, item in value.items()}
    return [tree_map(change, item) for item in value] if isinstance(value, tuple | list) else change(value)


def tree_leaves(value):
    tree_map((leaves := []).append, value)
    return leaves


@functools.cache
def name_of(overload):
    return str(overload).removesuffix(".default")


def overload_named(name):
    _, packet, overload, *_ = *name.split("."), "default"
    return getattr(getattr(aten, packet), overload)


@functools.cache
def core_overloads():
    names = [name.replace("::", ".") for name in torch._C._dispatch_get_all_op_names() if name.startswith("aten::")]
    return frozenset(name for name in names if torch.Tag.core in overload_named(name).tags)


def whole_storage(x):
    return x.detach().as_strided([x.untyped_storage().nbytes() // x.itemsize], [1], 0)


def copied(value):
    """With the same strides and offset."""
    if not isinstance(value, torch.Tensor):
        return value
    value = value.detach().resolve_conj().resolve_neg()
    return whole_storage(value).clone().as_strided(value.shape, value.stride(), value.storage_offset())


def described(value):
    if isinstance(value, torch.Tensor):
        return f"{value.dtype}{list(value.shape)}{'' if value.is_contiguous() else value.stride()}".removeprefix(
            "torch."
        )
    return value


def is_plain(value):
    if not isinstance(value, torch.Tensor):
        return isinstance(value, int | float | complex | str | None) or type(value).__name__ in PLAIN_TYPES
    is_dense = value.layout is torch.strided and value.is_cpu and not value.is_nested and not value._is_zerotensor()
    return is_dense and value.untyped_storage().nbytes() <= MOST_ELEMENTS * value.itemsize


class Collector(TorchDispatchMode):
    """Notes each call, and takes those that are not core apart, so that their parts are noted too."""

    def __init__(self, most_calls):
        super().__init__()
        self.calls = defaultdict(dict)
        self.seen = Counter()  # for the operator whose samples are running
        self.most_calls = most_calls
        self.decompositions = torch.export.default_decompositions().materialize()
        self.siblings = defaultdict(list)
        for name in sorted(core_overloads()):
            self.siblings[overload_named(name).overloadpacket].append(overload_named(name))

    def note(self, overload, args, kwargs):
        known, text = self.calls[name_of(overload)], str(tree_map(described, (args, kwargs)))
        if text not in known:
            known[text] = tree_map(copied, (args, kwargs))

    def offer(self, overload, args, kwargs):
        """PyTorch's Python functions never choose some overloads, such as add.Scalar. They get the calls that fit."""
        numbers = [x.item() if isinstance(x, torch.Tensor) and x.ndim == 0 else x for x in args[1:]]
        for variant in (args, (*args[:1], *numbers), (*[x.item() for x in args[:1] if is_rank_0(x)], *args[1:])):
            if fits(overload, variant):
                with contextlib.suppress(Exception):
                    overload(*tree_map(copied, variant), **tree_map(copied, kwargs))
                    self.note(overload, variant, kwargs)

    def __torch_dispatch__(self, overload, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        self.seen[overload] += 1
        is_wanted = overload.namespace == "aten" and self.seen[overload] <= self.most_calls
        if is_wanted and all(map(is_plain, tree_leaves((args, kwargs)))):
            self.note(overload, args, kwargs)
            for sibling in self.siblings[overload.overloadpacket]:
                if sibling is not overload and len(self.calls[name_of(sibling)]) < 50:
                    self.offer(sibling, args, kwargs)
            if overload is aten.atan2.default:
                self.offer(aten.atan2.out, args, {"out": torch.zeros_like(overload(*args))})
            if name_of(overload) not in core_overloads() and overload in self.decompositions:
                copies = tree_map(copied, args)
                with self, contextlib.suppress(Exception):
                    self.decompositions[overload](*copies, **kwargs)
        return overload(*args, **kwargs)


def is_rank_0(value):
    return isinstance(value, torch.Tensor) and value.ndim == 0


def fits(overload, args):
    declared = overload._schema.arguments
    return len(args) <= len(declared) and all(
        value is None or isinstance(value, torch.Tensor) == (str(it.type) in ("Tensor", "Optional[Tensor]"))
        for it, value in zip(declared, args)
    )


def run(info, sample, backward):
    results = tree_leaves(info.op(sample.input, *sample.args, **sample.kwargs))
    if backward:
        outputs = [x for x in results if isinstance(x, torch.Tensor) and x.requires_grad]
        torch.autograd.backward(outputs, [torch.linspace(-1, 2, x.numel()).view(x.shape) for x in outputs])


# For each operator, PyTorch would search the source of every frame on the stack for a test case of its own.
@mock.patch("torch.testing._internal.common_utils.extract_test_fn", lambda: None)
def collect(most_samples):
    """By overload, a list of (args, kwargs). `most_samples` is for each operator and dtype, or None."""
    from torch.testing._internal.common_methods_invocations import op_db

    collector = Collector(most_samples or 50)
    for info in op_db:
        if most_samples and info.name.startswith(FAR_FROM_CORE):
            continue
        supported = info.supported_dtypes("cpu")
        wanted = [it for it in (torch.float32, torch.int64, torch.bool, torch.complex64) if it in supported]
        for dtype in wanted if most_samples is None else wanted[:2]:
            collector.seen.clear()
            backward = dtype is torch.float32 and info.supports_autograd and is_layer(info)
            with warnings.catch_warnings(action="ignore"):
                samples = list(
                    itertools.islice(info.sample_inputs("cpu", dtype, requires_grad=backward), most_samples and 40)
                )
                random.Random(0).shuffle(samples)
                for sample in samples[:most_samples]:
                    # Some samples are meant to fail, or need another device.
                    with collector, contextlib.suppress(Exception):
                        run(info, sample, backward)
                    with contextlib.suppress(Exception):
                        for overload, *args in DIRECT.get(info.name, no_calls)(
                            sample.input, *sample.args, **sample.kwargs
                        ):
                            collector.offer(overload, args, {})
    return {name: list(calls.values()) for name, calls in collector.calls.items() if calls}


class Pickler(pickle.Pickler):
    """Far quicker than torch.save for many small tensors."""

    def reducer_override(self, value):
        if isinstance(value, torch.Tensor):
            layout = tuple(value.shape), value.stride(), value.storage_offset()
            return rebuilt, (whole_storage(value).view(torch.uint8).numpy(), value.dtype, layout)
        is_constant = isinstance(value, torch.dtype | torch.layout | torch.memory_format)
        return (constant, (str(value),)) if is_constant else NotImplemented


def rebuilt(data, dtype, layout):
    return (torch.from_numpy(data).view(dtype) if data.size else torch.empty(0, dtype=dtype)).as_strided(*layout)


def constant(name):
    return getattr(torch, name.removeprefix("torch."))


def save(calls, folder):
    """A file for each overload, so that a run of a few loads only theirs."""
    with tempfile.TemporaryDirectory(dir=folder.parent) as partial:
        (ready := Path(partial) / "calls").mkdir()
        for name, own in calls.items():
            with open(ready / name, "wb") as file:
                Pickler(file).dump(own)
        # Another worker may have been quicker.
        if not folder.exists():
            ready.rename(folder)


def load(folder, name):
    return pickle.loads((folder / name).read_bytes()) if (folder / name).exists() else []


def is_layer(info):
    return info.name.startswith(("nn.functional.", "native_"))


def no_calls(*args, **kwargs):
    return []


def sizes(x, *shape):
    whole = [(it.default, x) for it in (aten.sym_numel, aten.sym_storage_offset, aten.sym_is_contiguous)]
    return [*whole, (aten.sym_size.int, x, -1), (aten.sym_stride.int, x, 0), (aten.randperm.default, x.numel())]


def batch_norm(x, weight, bias, mean, variance, training, momentum, eps):
    return [
        (aten._native_batch_norm_legit.no_stats, x, weight, bias, True, momentum, eps),
        (aten._native_batch_norm_legit_no_training.default, x, weight, bias, mean, variance, momentum, eps),
    ]


def average(x, kernel_size, stride=(), padding=0, ceil_mode=False, count_include_pad=True):
    return [(aten.avg_pool1d.default, x, kernel_size, stride or (), padding, ceil_mode, count_include_pad)]


def resize(x, size=None, scale_factor=None, align_corners=None, **others):
    size, scales = (it if it is None or isinstance(it, tuple | list) else [it] * 2 for it in (size, scale_factor))
    return [
        (aten.upsample_nearest2d.vec, x, size, scales),
        (aten.upsample_bilinear2d.vec, x, size, bool(align_corners), scales),
    ]


# Overloads that no sample reaches through the dispatcher, each on the samples of the operator nearest to it.
DIRECT = {
    "expand": sizes,
    "native_batch_norm": batch_norm,
    "nn.functional.adaptive_avg_pool1d": lambda x, size: [(aten.adaptive_avg_pool1d.default, x, size)],
    "nn.functional.avg_pool1d": average,
    "nn.functional.dropout": lambda x, p=0.5, training=True: [(aten.native_dropout.default, x, p, training)],
    "nn.functional.interpolate": resize,
    "var": lambda x, dim=None, keepdim=False, **others: [(aten.var.dim, x, dim, it, keepdim) for it in (False, True)],
}
