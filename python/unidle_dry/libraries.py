"""Changes to libraries built on PyTorch. They wait from the start, as a library may be what first imports torch."""

from __future__ import annotations

import functools
import importlib
from typing import Any

from unidle_hook.guard import patch

from . import assumptions, ending

# A module, a class in it or none, and the functions that save. Those of the classes would leave a folder without
# weights, which a later run might take for its latest checkpoint.
_SAVERS = (
    ("safetensors.torch", None, "save_file"),
    ("torch.distributed.checkpoint.state_dict_saver", None, "save save_state_dict async_save"),
    ("transformers.trainer", "Trainer", "_save_checkpoint save_model push_to_hub init_hf_repo"),
    ("peft.peft_model", "PeftModel", "save_pretrained push_to_hub"),
    ("accelerate.accelerator", "Accelerator", "save_state save_model"),
)


def _skip_saves(class_name: str | None, names: str, module: Any) -> None:
    saves = importlib.import_module(".saves", __package__)
    owner = getattr(module, class_name) if class_name else module
    for name in names.split():
        if hasattr(owner, name):
            saves.skip(owner, name)


def _without_flash_attn(original: Any) -> Any:
    def choose(model: Any, attn_implementation: Any, *arguments: Any, **options: Any) -> Any:
        if "flash" in str(attn_implementation):
            assumptions.note("flash_attention")
            attn_implementation = "sdpa"
        return original(model, attn_implementation, *arguments, **options)

    return choose


def _adapt_transformers(module: Any) -> None:
    _skip_saves("PreTrainedModel", "save_pretrained push_to_hub", module)
    if hasattr(module.PreTrainedModel, "_check_and_adjust_attn_implementation"):
        patch(module.PreTrainedModel, "_check_and_adjust_attn_implementation", _without_flash_attn)


def _refuse_deepspeed(deepspeed: Any) -> None:
    for name in ("initialize", "init_distributed", "init_inference"):
        setattr(deepspeed, name, ending.refusal("DeepSpeed"))


def install() -> None:
    for module, class_name, names in _SAVERS:
        ending.on_import(module, functools.partial(_skip_saves, class_name, names))
    ending.on_import("transformers.modeling_utils", _adapt_transformers)
    ending.on_import("deepspeed", _refuse_deepspeed)
