"""Skips the saving of checkpoints, whose weights would be placeholders."""

from __future__ import annotations

import concurrent.futures
import io
import os
from typing import Any

import torch
from unidle_hook.guard import patch

from . import assumptions, files, host_weights, ledger


def _skip(*arguments: Any, **options: Any) -> None:
    assumptions.note("saves_skipped")
    files.freeze()


def _skip_later(*arguments: Any, **options: Any) -> concurrent.futures.Future[None]:
    _skip()
    done: concurrent.futures.Future[None] = concurrent.futures.Future()
    done.set_result(None)
    return done


def _unless_harmless(original: Any) -> Any:
    """A script may cache its prepared data in a new file and read it back, before there is any placeholder."""

    def save(*arguments: Any, **options: Any) -> Any:
        target = arguments[1] if len(arguments) > 1 else options.get("f", options.get("filename"))
        all_real = not ledger.allocations and not host_weights.any_unset()
        is_new = not isinstance(target, (str, os.PathLike)) or not os.path.exists(target)
        if isinstance(target, io.BytesIO) or (all_real and is_new):
            return original(*arguments, **options)
        files.discard_if_empty(target)
        return _skip()

    return save


def skip(owner: Any, name: str) -> None:
    if name == "save_file":
        patch(owner, name, _unless_harmless)
    else:
        patch(owner, name, lambda _: _skip_later if name.startswith("async") else _skip)


def install() -> None:
    torch.save = patch(torch.serialization, "save", _unless_harmless)
    skip(torch.jit, "save")
