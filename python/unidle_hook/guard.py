"""Keeps the hook's faults from the job."""

from __future__ import annotations

import functools
import inspect
import signal
import traceback
from collections.abc import Callable
from typing import Any, TypeVar

Result = TypeVar("Result")

faults: dict[str, str] = {}


def _raised_by_signal_handler(error: BaseException) -> bool:
    """The job's handlers run between any two lines, ours too, and what they raise is the job's."""
    codes = set()
    for number in signal.valid_signals():
        handler: Any = signal.getsignal(number)
        handler = getattr(handler, "func", handler)
        codes.add(getattr(handler, "__code__", None) or getattr(type(handler).__call__, "__code__", None))
    return any(frame.f_code in codes for frame, _ in traceback.walk_tb(error.__traceback__))


def guarded(function: Callable[..., Result]) -> Callable[..., Result | None]:
    """After its first exception, which is reported, the function does nothing and returns None."""
    name = function.__qualname__

    @functools.wraps(function)
    def call(*arguments: Any) -> Result | None:
        if name in faults:
            return None
        try:
            return function(*arguments)
        except Exception as error:
            if _raised_by_signal_handler(error):
                raise
            faults[name] = f"{name}: {type(error).__name__}: {error}"[:200]
            return None

    return call


def patch(owner: Any, name: str, wrap: Callable[[Any], Callable[..., Any]]) -> Any:
    """Replaces a function with wrap(function), under the same name and signature. Returns the replacement."""
    original = getattr(owner, name)
    replacement: Any = functools.wraps(original)(wrap(original))
    replacement.__signature__ = inspect.signature(original)
    setattr(owner, name, replacement)
    return replacement
