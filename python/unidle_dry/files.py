"""Keeps the files that were there before the dry run from being overwritten, moved or deleted by Python code.

Skipping torch.save is not enough: a script may open the checkpoint itself, rename an empty draft over it, or delete
older ones to make room.
"""

from __future__ import annotations

import builtins
import io
import os
import pathlib
import re
import shutil
import stat
import tempfile
from typing import Any

from . import assumptions, ending
from .device import replace

# Downloads and prepared data must go on working.
_UNPROTECTED = re.compile(r"^/(proc|sys)/|/__pycache__/|\.lock$|\.incomplete$")

_started = os.stat(ending.MARKER).st_mtime_ns
_frozen: list[bool] = []


def freeze() -> None:
    """After a skipped save, the file that the script goes on to move or copy is missing or empty."""
    _frozen[:] = [True]


def _is_old(path: Any) -> bool:
    if not isinstance(path, (str, bytes, os.PathLike)):
        return False
    path = os.path.abspath(os.fsdecode(path))
    try:
        status = os.lstat(path)
    except (OSError, ValueError):
        return False
    if _UNPROTECTED.search(path):
        return False
    if stat.S_ISDIR(status.st_mode):
        return any(_is_old(os.path.join(folder, name)) for folder, _, names in os.walk(path) for name in names)
    # Not the time of modification, which a file just taken from an archive brings with it.
    return (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)) and status.st_ctime_ns <= _started


def _open(original: Any) -> Any:
    def call(file: Any, mode: str = "r", *arguments: Any, **options: Any) -> Any:
        changes = ("w" in mode or "a" in mode or "+" in mode) and not isinstance(file, int)
        if changes and os.path.isfile(file) and _is_old(os.path.realpath(file)):
            assumptions.note("files_kept")
            descriptor, stand_in = tempfile.mkstemp(dir=ending.FOLDER)
            os.close(descriptor)
            if "+" in mode and "w" not in mode:
                shutil.copyfile(file, stand_in)
            file = stand_in
        return original(file, mode, *arguments, **options)

    return call


def _paths(arguments: Any, options: dict[str, Any], count: int) -> list[Any]:
    return [*arguments, *(options[name] for name in ("path", "src", "dst") if name in options)][:count]


def _guard(count: int, moves: bool = True) -> Any:
    """For a function whose first `count` arguments are paths. One that only copies is guarded where it opens them."""

    def wrap(original: Any) -> Any:
        def call(*arguments: Any, **options: Any) -> Any:
            paths = _paths(arguments, options, count)
            if not paths or isinstance(paths[0], int) or any(options[key] for key in options if "dir_fd" in key):
                return original(*arguments, **options)
            if moves and any(map(_is_old, paths)):
                assumptions.note("files_kept")
            elif not _frozen or os.fsdecode(paths[0]).startswith(ending.FOLDER) or _goes_ahead(paths):
                return original(*arguments, **options)
            return paths[1] if count == 2 and not moves else None

        return call

    return wrap


def _goes_ahead(paths: list[Any]) -> bool:
    source = paths[0]
    return os.path.lexists(source) and (len(paths) == 1 or not os.path.isfile(source) or os.path.getsize(source) > 0)


def install() -> None:
    replace(io, "open", _open)
    vars(builtins)["open"] = io.open
    for owner, name, count in ((os, "remove", 1), (os, "unlink", 1), (shutil, "rmtree", 1), (os, "truncate", 1)):
        replace(owner, name, _guard(count))
    for name in ("rename", "replace"):
        replace(os, name, _guard(2))
    accessor = getattr(pathlib, "_normal_accessor", None)  # Before Python 3.11 it holds the original functions.
    if accessor:
        vars(accessor).update(unlink=os.unlink, rename=os.rename, replace=os.replace)
        if accessor.open is not os.open:
            accessor.open = io.open
    for name in ("copyfile", "copy", "copy2"):
        replace(shutil, name, _guard(2, moves=False))
