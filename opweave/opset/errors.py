"""Errors that every layer can raise."""

import difflib
from collections.abc import Iterable
from functools import cache
from importlib import import_module


class PluginError(RuntimeError):
    """A plugin failed to load, raised, or left invalid IR. The message names it."""


def with_article(noun: str) -> str:
    return f"{'an' if noun.startswith(tuple('aeiou')) else 'a'} {noun}"


def type_name(value: object) -> str:
    """With its package, since PyTorch's class is called Tensor too."""
    kind = type(value)
    package = kind.__module__.partition(".")[0]
    return kind.__name__ if package in ("builtins", "opweave") else f"{package}.{kind.__name__}"


@cache
def _public_names(module: str) -> frozenset[str]:
    # Not `hasattr`, for which NumPy imports submodules and gives warnings.
    return frozenset(import_module(module).__all__)


def missing_attribute(module: str, name: str) -> AttributeError:
    """For a name that `opweave` or one of its modules lacks. It points to `opweave.numpy` if the name is there."""
    message, inside = f"module {module!r} has no attribute {name!r}", module.removeprefix("opweave")
    if not name.startswith("_") and name in _public_names(f"numpy{inside}"):
        message += f"; it is in opweave.numpy{inside}: write `import opweave.numpy as np`, then `np{inside}.{name}`"
    return AttributeError(message)


def unknown(what: str, name: object, known: Iterable[str]) -> str:
    """A message for a name that does not exist, with the nearest that do."""
    choices = sorted(known)
    text = str(name)
    near = [choice for choice in choices if text in choice.split(".")][:3]
    near = (
        near
        or difflib.get_close_matches(text, choices, 3)
        or [choice for choice in choices if text and text in choice][:3]
    )
    if len(choices) > 16 or near:
        near = near or difflib.get_close_matches(text, choices, 3, cutoff=0)
        return f"unknown {what} {name!r}; did you mean {' or '.join(near)}?"
    return f"unknown {what} {name!r}; expected one of {', '.join(choices)}"
