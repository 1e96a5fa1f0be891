"""Skips the saving of checkpoints, whose weights would be placeholders."""

from __future__ import annotations

import concurrent.futures
import io
import os
from typing import Any

import torch
from unidle_hook.guard import patch

from . import assumptions, ending, files, host_weights, ledger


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
        return _skip()

    return save


def _skip_in(module_name: str, owner: str | None, names: str, wrap: Any = lambda _: _skip) -> None:
    def apply(module: Any) -> None:
        target = getattr(module, owner) if owner else module
        for name in names.split():
            if hasattr(target, name):
                patch(target, name, _skip_later_in if name.startswith("async") else wrap)

    ending.on_import(module_name, apply)


def _skip_later_in(_: Any) -> Any:
    return _skip_later


def install() -> None:
    torch.save = patch(torch.serialization, "save", _unless_harmless)
    patch(torch.jit, "save", lambda _: _skip)
    _skip_in("safetensors.torch", None, "save_file", _unless_harmless)
    _skip_in("torch.distributed.checkpoint.state_dict_saver", None, "save save_state_dict async_save")
    # These would leave a folder without weights, which a later run might take for its latest checkpoint.
    _skip_in("transformers.modeling_utils", "PreTrainedModel", "save_pretrained push_to_hub")
    _skip_in("transformers.trainer", "Trainer", "_save_checkpoint save_model push_to_hub init_hf_repo")
    _skip_in("peft.peft_model", "PeftModel", "save_pretrained push_to_hub")
    _skip_in("accelerate.accelerator", "Accelerator", "save_state save_model")
