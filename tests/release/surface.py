"""Lists the public names, their signatures and the command line's flags.

To pin a release, check it out and run `python tests/release/surface.py > tests/release/COMMIT/surface.json`.
"""

import importlib
import inspect
import json

import opweave as ow

MODULES = ["autograd", "dispatch", "fft", "linalg", "nested", "nn", "optim", "plugins", "quantized", "random"]
MODULES += ["sharded", "sparse", "backends.cuda.sim"]
TRANSFORMS = ["Library", "autocast", "checkpoint", "custom_vjp", "vmap", "enable_grad", "is_grad_enabled", "no_grad"]
TRANSFORMS += ["grad", "jvp", "value_and_grad", "vjp", "hessian", "jacfwd", "jacrev"]


def parameters(value):
    """Each as [name, kind, default]. None for what is no function."""
    try:
        found = inspect.signature(value).parameters.values()
    except (TypeError, ValueError):
        return None
    return [[it.name, it.kind.name, _default(it)] for it in found if not it.name.startswith("_")]


def _default(parameter):
    if parameter.default is parameter.empty:
        return None
    return "..." if " at 0x" in (text := repr(parameter.default)) else text


def _members(kind):
    own = (name for base in kind.__mro__ if base.__module__.startswith("opweave") for name in vars(base))
    is_protocol = lambda name: name.startswith("__") and callable(getattr(kind, name))  # noqa: E731
    return {name for name in own if not name.startswith("_") or (kind is ow.Tensor and is_protocol(name))}


def names():
    values = {f"opweave.{name}": getattr(ow, name) for name in [*ow.__all__, *TRANSFORMS]}
    for name in MODULES:
        module = importlib.import_module(f"opweave.{name}")
        values |= {f"opweave.{name}.{member}": getattr(module, member) for member in module.__all__}
    for path, kind in list(values.items()):
        if inspect.isclass(kind):
            values |= {f"{path}.{member}": getattr(kind, member) for member in _members(kind)}
    return {path: parameters(value) for path, value in values.items()}


def schemas():
    spaces = [getattr(ow.ops, name) for name in ("aten", "prims", "opweave")]
    packets = [getattr(space, name) for space in spaces for name in dir(space)]
    return sorted(repr(getattr(packet, overload)) for packet in packets for overload in dir(packet))


def flags():
    import typer.main

    from opweave.cli import app

    def walk(path, command):
        yield from (f"{path} {flag}" for it in command.params for flag in (*it.opts, *it.secondary_opts))
        for name, below in getattr(command, "commands", {}).items():
            yield f"{path} {name}"
            yield from walk(f"{path} {name}", below)

    return sorted(walk("opweave", typer.main.get_command(app)))


if __name__ == "__main__":
    lists = {"schemas": schemas(), "flags": flags(), "stats": sorted(ow.stats())}
    parts = [f'"{key}": {json.dumps(items, indent=0)}' for key, items in lists.items()]
    lines = ",\n".join(f"{json.dumps(path)}: {json.dumps(it)}" for path, it in sorted(names().items()))
    print("{\n" + ",\n".join([*parts, f'"names": {{\n{lines}\n}}']) + "\n}")
