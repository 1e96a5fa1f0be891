"""Times a PyTorch process from inside, for `unidle run`. It loads nothing until the process imports torch."""

from __future__ import annotations

import os
import sys

from .imports import when_imported

FOLDER = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
_installed: list[bool] = []


def _load() -> None:
    # The code is loaded now because the folder is removed when the run ends, which a stray process may outlive.
    from . import attach  # noqa: F401

    with open(os.path.join(FOLDER, "torch-seen"), "w"):
        pass


def install() -> None:
    if not _installed:
        _installed.append(True)
        when_imported("torch", lambda torch: sys.modules[__name__ + ".attach"].attach(torch), before=_load)
