"""Finds the lines of the user's own code that did or set something."""

from __future__ import annotations

import functools
import os
import re
import sys
import tokenize
from types import FrameType
from typing import Optional, Tuple

Site = Optional[Tuple[str, int]]

_LIBRARIES = (os.path.dirname(os.__file__) + os.sep, os.path.dirname(os.path.abspath(__file__)) + os.sep)
_LARGEST_SOURCE = 1 << 20

user_files: dict[str, None] = {}  # In the order seen.


@functools.lru_cache(maxsize=256)
def _holds_packages(folder: str) -> bool:
    """As one that `pip install --target` has filled."""
    try:
        return folder != sys.path[0] and any(name.endswith(".dist-info") for name in os.listdir(folder))
    except (OSError, IndexError):
        return False


@functools.lru_cache(maxsize=4096)
def is_user_file(path: str) -> bool:
    if path == "<stdin>":
        return True
    if path.startswith("<") or path.startswith(_LIBRARIES) or re.search(r"-packages/|/torchinductor_", path):
        return False
    torch_file = getattr(sys.modules.get("torch"), "__file__", None)
    if torch_file and path.startswith(os.path.dirname(torch_file) + os.sep):
        return False
    if any(path.startswith(f"{folder}{os.sep}") and _holds_packages(folder) for folder in list(sys.path) if folder):
        return False
    if len(user_files) < 64:
        user_files[path] = None
    return True


def caller() -> Site:
    """The innermost line of the user's on this thread's stack."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and not is_user_file(frame.f_code.co_filename):
        frame = frame.f_back
    return None if frame is None else (frame.f_code.co_filename, frame.f_lineno)


def shown(site: Site) -> str:
    if site is None:
        return ""
    try:
        relative = os.path.relpath(site[0])
    except OSError:
        relative = site[0]
    return f"{site[0] if relative.startswith('..') else relative}:{site[1]}"


@functools.lru_cache(maxsize=128)
def _lines(path: str) -> list[str]:
    """Not through linecache, which would change what the job's own tracebacks show."""
    try:
        if not os.path.isfile(path):
            return []
        with tokenize.open(path) as file:
            return file.read(_LARGEST_SOURCE).split("\n")
    except (OSError, SyntaxError, ValueError):
        return []


def text_at(site: Site) -> str:
    lines = _lines(site[0]) if site else []
    return lines[site[1] - 1].strip() if site and 0 < site[1] <= len(lines) else ""


@functools.lru_cache(maxsize=256)
def of_keyword(site: Site, keyword: str) -> Site:
    """The line of a keyword argument, in a call that may span several."""
    if site is None:
        return None
    lines = _lines(site[0])[site[1] - 1 : site[1] + 40]
    depth = 0
    for offset, line in enumerate(lines):
        code = line.partition("#")[0]
        if re.search(rf"\b{keyword}\s*=", code):
            return (site[0], site[1] + offset)
        depth += code.count("(") - code.count(")")
        if depth <= 0:
            break
    return site


@functools.lru_cache(maxsize=2048)
def _search_file(path: str, pattern: str) -> Site:
    for number, line in enumerate(_lines(path), 1):
        if re.search(pattern, line.partition("#")[0]):
            return (path, number)
    return None


def search(pattern: str) -> Site:
    """The first line that matches, in the files seen running. It only places a setting: values are read live."""
    return next(filter(None, (_search_file(path, pattern) for path in list(user_files))), None)
