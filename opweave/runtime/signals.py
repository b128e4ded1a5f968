"""Puts off signal handlers, since one that raises would stop work that cannot be done again."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` wraps it in enums, at ten times the cost
from collections.abc import Callable
from itertools import compress
from typing import Any

# Those that come from outside or from a timer. To ask for the handlers of all 64 would take five times as long.
_NAMES = ("INT", "TERM", "HUP", "QUIT", "ALRM", "VTALRM", "PROF", "USR1", "USR2", "CHLD", "XCPU", "WINCH")
_SIGNALS = [getattr(_signal, f"SIG{name}") for name in _NAMES]


def uninterrupted(function: Callable[..., Any], *args: Any) -> Any:
    """Call the function, and only then the handlers of the signals that arrive meanwhile."""
    return _holding([*compress(_SIGNALS, map(callable, map(_signal.getsignal, _SIGNALS)))], function, args)


def _holding(signals: list[int], function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    if not signals:
        return function(*args)
    number = signals.pop()
    handler = _signal.getsignal(number)
    held: list[tuple[Any, ...]] = []
    is_holding = True

    def hold(*details: Any) -> None:
        # Another signal's handler may raise just as this one is to be put back, and so leave it here.
        held.append(details) if is_holding else handler(*details)

    try:
        try:
            _signal.signal(number, hold)
        except ValueError:
            is_holding = False  # Only the main thread sets handlers, and only it is interrupted.
        return _holding(signals, function, args) if is_holding else function(*args)
    finally:
        if is_holding:
            is_holding = False
            _signal.signal(number, handler)
            if held:
                handler(*held.pop())
