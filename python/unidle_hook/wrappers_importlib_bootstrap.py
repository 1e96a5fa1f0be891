"""The functions that stand between the job and PyTorch. Each calls the original with the same arguments.

The file's name matters. Python passes over frames whose file names hold "importlib" and "_bootstrap" when it works
out whose a warning is, so warnings keep the place and the filters that they had.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

TYPE_CHECKING = False
if TYPE_CHECKING:
    Wrap = Callable[[Callable[..., Any]], Callable[..., Any]]


def before(callback: Callable[[tuple[Any, ...]], object]) -> Wrap:
    """`callback` gets the positional arguments."""

    def wrap(original: Callable[..., Any]) -> Callable[..., Any]:
        def wrapper(*arguments: Any, **keywords: Any) -> Any:
            callback(arguments)
            return original(*arguments, **keywords)

        return wrapper

    return wrap


def around(begin: Callable[[], Any], end: Callable[[Any, tuple[Any, ...], Any], object]) -> Wrap:
    """If `begin` gives a token, `end` gets it, the positional arguments, and the result or else FAILED."""

    def wrap(original: Callable[..., Any]) -> Callable[..., Any]:
        def wrapper(*arguments: Any, **keywords: Any) -> Any:
            token = begin()
            if not token:
                return original(*arguments, **keywords)
            result = FAILED
            try:
                result = original(*arguments, **keywords)
                return result
            finally:
                end(token, arguments, result)

        return wrapper

    return wrap


FAILED: Any = object()
