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
import sys
import tempfile
from typing import Any

from . import assumptions, ending
from .device import replace

# Downloads and prepared data must go on working.
_UNPROTECTED = re.compile(r"^/(proc|sys)/|/__pycache__/|\.lock$|\.incomplete$")

_started = os.stat(ending.MARKER).st_mtime_ns
_frozen: list[bool] = []
# Changing a file's mode, times or links renews its time of change, so files that were found old are remembered.
_known_old: set[tuple[int, int]] = set()
_RENEWING = ("os.chmod", "os.chown", "os.utime", "os.link", "os.setxattr", "os.removexattr")
# Python's audit events that destroy a file, and how many of their arguments are paths.
_DESTROYING = {"os.remove": 1, "os.truncate": 1, "os.rename": 2}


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
    if (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)) and status.st_ctime_ns <= _started:
        _known_old.add((status.st_dev, status.st_ino))
    return (status.st_dev, status.st_ino) in _known_old


def _leads_to_old_file(path: Any) -> bool:
    return isinstance(path, (str, bytes, os.PathLike)) and os.path.isfile(path) and _is_old(os.path.realpath(path))


def discard_if_empty(file: Any) -> None:
    """For a file that was opened for a save that is skipped. A later run could take it for a checkpoint."""
    name = getattr(file, "name", None)
    if isinstance(name, str) and os.path.isfile(name) and not os.path.getsize(name) and not _is_old(name):
        os.unlink(name)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    """Ends the run before a call that went round the replaced functions does harm."""
    if event in _RENEWING:
        _leads_to_old_file(arguments[0])
    elif event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR) and not arguments[2] & os.O_EXCL:
        if _leads_to_old_file(arguments[0]):
            _stop(arguments[0])
    elif event in _DESTROYING and (event == "os.truncate" or arguments[-1] == -1):
        for path in filter(_is_old, arguments[: _DESTROYING[event]]):
            _stop(path)


def _stop(path: Any) -> None:
    ending.fail(f"The script was about to change {os.fsdecode(path)}, which was there before. Give it another path.")


def _open(original: Any) -> Any:
    def call(file: Any, mode: str = "r", *arguments: Any, **options: Any) -> Any:
        changes = ("w" in mode or "a" in mode or "+" in mode) and not isinstance(file, int)
        if changes and _leads_to_old_file(file):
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
    """For a function whose first `count` arguments are paths. One that only copies harms the last alone."""

    def wrap(original: Any) -> Any:
        def call(*arguments: Any, **options: Any) -> Any:
            paths = _paths(arguments, options, count)
            if not paths or isinstance(paths[0], int) or any(options[key] for key in options if "dir_fd" in key):
                return original(*arguments, **options)
            if any(map(_is_old, paths)) if moves else _leads_to_old_file(paths[-1]):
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
    sys.addaudithook(_audit)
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
