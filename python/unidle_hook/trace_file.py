"""Gives a trace its name only once all of it is on the disk."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
from collections.abc import Callable

from . import FOLDER

_PROBE_BYTES = 1 << 16


class CannotWrite(Exception):
    pass


def _check(draft: str) -> None:
    """PyTorch does not say that a write failed. A disk that cut the trace short will take no more of it now."""
    with open(draft, "ab") as file:
        size = file.tell()
        file.write(os.urandom(_PROBE_BYTES))
        file.flush()
        os.fsync(file.fileno())
        file.truncate(size)
    with open(draft, "rb") as file:
        file.seek(max(0, size - 64))
        if not file.read().rstrip().endswith(b"}"):
            raise CannotWrite("PyTorch wrote only a part of it")


def _move(draft: str, beside: str, path: str) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    try:
        os.replace(draft, path)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        shutil.copyfile(draft, beside)
        os.replace(beside, path)


def write_whole(path: str, export: Callable[[str], object]) -> None:
    """The draft is in the hook's folder, which unidle removes however the job ends."""
    folder, name = os.path.split(path)
    draft, beside = os.path.join(FOLDER, name), os.path.join(folder, "." + name)
    try:
        os.makedirs(FOLDER, exist_ok=True)  # The job may have emptied the folder of its results.
        export(draft)
        _check(draft)
        _move(draft, beside, path)
    except OSError as error:
        if error.errno is None:  # Such as the TimeoutError of the job's own signal handler.
            raise
        raise CannotWrite(error.strerror) from error
    finally:
        for leftover in (draft, draft + ".tmp", beside):
            with contextlib.suppress(OSError):
                os.remove(leftover)
