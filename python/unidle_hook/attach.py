"""Puts the hook's timers into PyTorch, and into the libraries that save for it."""

from __future__ import annotations

import functools
import inspect
import itertools
import os
import sys
import time
import traceback
from collections import Counter
from types import FrameType
from typing import Any

from . import FOLDER, sites
from .guard import guarded, patch
from .imports import when_imported
from .process import Process
from .wrappers_importlib_bootstrap import FAILED, around, before

# By module: the class or None, and the function. The outermost call counts, since some write what torch.save gives them.
_LIBRARY_SAVES = {
    "safetensors.torch": (None, "save_file"),
    "lightning.pytorch.trainer.trainer": ("Trainer", "save_checkpoint"),
    "pytorch_lightning.trainer.trainer": ("Trainer", "save_checkpoint"),
    "transformers.trainer": ("Trainer", "_save_checkpoint"),
    "transformers.modeling_utils": ("PreTrainedModel", "save_pretrained"),
    "accelerate.accelerator": ("Accelerator", "save_state"),
    "deepspeed.runtime.engine": ("DeepSpeedEngine", "save_checkpoint"),
}

_process: Process
_is_compiling: Any = bool
_graph_breakers: tuple[type, ...] = ()  # Optimizers whose step ends a compiled graph, as PyTorch's own do.
_made_at: dict[int, sites.Site] = {}  # Loaders and optimizers, by id. An attribute would be pickled with them.
_nested_callers: dict[int, bool] = {}  # By the id of their code.
_made_count: Counter[sites.Site] = Counter()


@guarded
def _remember(arguments: tuple[Any, ...]) -> None:
    if len(_made_at) > 4096:
        _made_at.clear()
    site = _made_at[id(arguments[0])] = sites.caller()
    _made_count[site] += 1


def _breaks_graph(function: object) -> bool:
    return "graph_break" in getattr(getattr(function, "__code__", None), "co_names", ())


@guarded
def _note_optimizer(arguments: tuple[Any, ...]) -> None:
    global _graph_breakers
    _process.expects_optimizer = True
    _remember(arguments)
    kind = type(arguments[0])
    step = inspect.unwrap(kind.step, stop=_breaks_graph)
    if _breaks_graph(step) and kind not in _graph_breakers:
        _graph_breakers += (kind,)


def _is_nested(step: FrameType) -> bool:
    """An optimizer may step by calling its base class's step, or another optimizer's."""
    frame = step.f_back
    caller = id(frame.f_code) if frame else 0
    if caller not in _nested_callers:
        outer = itertools.islice(traceback.walk_stack(frame), 8) if frame else ()
        _nested_callers[caller] = any(each.f_code is step.f_code for each, _ in outer)
    return _nested_callers[caller]


@guarded
def _stepped(optimizer: object) -> None:
    # Above this are the guard, _after_step, and the function in which PyTorch wraps every step.
    if not _is_nested(sys._getframe(3)):
        _process.optimizer_stepped(optimizer, _made_at.get(id(optimizer)))


def _after_step(optimizer: object, _arguments: object, _keywords: object) -> None:
    """torch.compile may trace through this. It then does nothing, unless the graph has just been broken anyway."""
    if not _is_compiling() or type(optimizer) in _graph_breakers:
        _stepped(optimizer)


@guarded
def _watch_optimizers(torch: Any) -> None:
    global _is_compiling
    _is_compiling = getattr(getattr(torch, "compiler", None), "is_compiling", None) or torch._utils.is_compiling
    # The compiler is told to keep out of this folder, so the one function that it may enter is given another.
    _after_step.__code__ = _after_step.__code__.replace(co_filename="<unidle hook>")
    module = sys.modules["torch.optim.optimizer"]
    module.register_optimizer_step_post_hook(_after_step)
    patch(module.Optimizer, "__init__", before(_note_optimizer))


@guarded
def _hide_from_compiler(dynamo: Any) -> None:
    (getattr(dynamo, "trace_rules", None) or dynamo.skipfiles).add(sys.modules["unidle_hook"])
    dynamo.eval_frame.skip_code(_after_step.__code__)


@guarded
def _note_iterator(arguments: tuple[Any, ...]) -> None:
    if len(arguments) > 1:
        site = _made_at.get(id(arguments[1])) or sites.caller()
        arguments[0]._unidle_loader = _process.waits.loader(arguments[1], site)
        arguments[0]._unidle_loader.made = _made_count[site]


@guarded
def _waited_for_batch(iterator: Any, seconds: float, batches: int) -> None:
    loader = getattr(iterator, "_unidle_loader", None)
    if loader is not None:
        # Starting a pass, its first batch and ending it are all the price of restarting.
        _process.waits.waited(loader, seconds, batches, not batches or iterator._num_yielded == 1)
        if batches:
            _process.batch_came(id(loader))


def _begin_wait() -> float:
    return _process.begin_wait()


def _end_iter(began: float, _arguments: tuple[Any, ...], iterator: Any) -> None:
    _process.waiting = False
    _waited_for_batch(iterator, time.perf_counter() - began, 0)


def _end_next(began: float, arguments: tuple[Any, ...], batch: Any) -> None:
    _process.waiting = False
    _waited_for_batch(arguments[0], time.perf_counter() - began, int(batch is not FAILED))


@guarded
def _watch_loaders(torch: Any) -> None:
    module = torch.utils.data.dataloader
    patch(module.DataLoader, "__init__", before(_remember))
    patch(module.DataLoader, "__iter__", around(_begin_wait, _end_iter))
    patch(module._BaseDataLoaderIter, "__init__", before(_note_iterator))
    patch(module._BaseDataLoaderIter, "__next__", around(_begin_wait, _end_next))


@guarded
def _mark(label: str) -> Any:
    """Saving leaves no event of its own in a trace."""
    torch = _process.torch
    return torch.profiler.record_function(label).__enter__() if torch.autograd._profiler_enabled() else None


@guarded
def _saved(call: str, began: float, mark: Any, arguments: tuple[Any, ...]) -> None:
    _process.waits.saved(call, time.perf_counter() - began, arguments[1] if len(arguments) > 1 else None)
    if mark is not None:
        mark.__exit__(None, None, None)


@guarded
def _watch_saves(call: str, name: str, *owners: Any) -> None:
    def begin() -> tuple[float, Any] | None:
        # PyTorch also calls torch.save to pickle a tensor, as when it is sent to another process.
        caller = sys._getframe(1).f_back
        began = 0.0 if caller and caller.f_globals.get("__name__") == "torch.storage" else _process.begin_wait()
        return (began, _mark(f"{call} (saving a checkpoint)")) if began else None

    def end(token: tuple[float, Any], arguments: tuple[Any, ...], _result: object) -> None:
        _process.waiting = False
        _saved(call, *token, arguments)

    # One function under all its names, or it could not be pickled.
    if hasattr(owners[0], name):
        replacement = patch(owners[0], name, around(begin, end))
        for owner in owners[1:]:
            setattr(owner, name, replacement)


@guarded
def _watch_torch_save(torch: Any) -> None:
    _watch_saves("torch.save", "save", torch.serialization, torch)
    torch.jit._builtins._register_builtin(torch.save, "aten::save")


def _watch_distributed_saves(package: Any) -> None:
    for name in ("save", "async_save", "save_state_dict"):
        _watch_saves(f"torch.distributed.checkpoint.{name}", name, package.state_dict_saver, package)


def _watch_library_save(owner: str | None, name: str, module: Any) -> None:
    _watch_saves(f"{owner}.{name}" if owner else name, name, getattr(module, owner) if owner else module)


@guarded
def _note_autocast(arguments: tuple[Any, ...]) -> None:
    context, settings = arguments[0], _process.settings
    if settings.values["autocast"] is False and vars(context).get("_enabled"):
        site = sites.caller()
        settings.set("autocast", True, site)
        settings.set("autocast_type", str(context.fast_dtype).rpartition(".")[2], site)
        if type(context).__module__.startswith("torch.cuda.amp"):
            settings.set("deprecated_autocast", "torch.cuda.amp.autocast", site)


@guarded
def _note_scaler(arguments: tuple[Any, ...]) -> None:
    if vars(arguments[0]).get("_enabled"):
        _process.scaler_updated(id(arguments[0]))
        _process.settings.set("grad_scaler", type(arguments[0]).__module__.rpartition(".")[0] + ".GradScaler")


@guarded
def _watch_precision(torch: Any) -> None:
    patch(torch.amp.autocast, "__enter__", before(_note_autocast))
    patch(getattr(torch.amp, "GradScaler", torch.cuda.amp.GradScaler), "update", before(_note_scaler))


@guarded
def _watch_profilers(torch: Any) -> None:
    give_way = before(lambda _: _process.tracer.give_way())
    profiler = torch.autograd.profiler
    patch(profiler.profile, "_prepare_trace", give_way)
    for other in (profiler.emit_nvtx, profiler.emit_itt):
        patch(other, "__enter__", give_way)
    os.register_at_fork(before=lambda: _process.tracer.interrupt())


@guarded
def _start_afresh(torch: Any, options: dict[str, Any]) -> None:
    global _process
    _process = Process(torch, options)


def attach(torch: Any) -> None:
    with open(os.path.join(FOLDER, "options"), "rb") as file:
        after, steps, traces = os.fsdecode(file.read()).split("\n", 2)
    options = {"trace_after": int(after), "trace_steps": int(steps), "traces": traces}
    _start_afresh(torch, options)
    _process.start()
    os.register_at_fork(after_in_child=lambda: _process.tracer.release_child())
    os.register_at_fork(after_in_child=lambda: _start_afresh(torch, options))
    _watch_optimizers(torch)
    _watch_loaders(torch)
    _watch_torch_save(torch)
    _watch_precision(torch)
    if traces:
        _watch_profilers(torch)
    when_imported("torch._dynamo", _hide_from_compiler)
    when_imported("torch.distributed.checkpoint", _watch_distributed_saves)
    for module, (owner, name) in _LIBRARY_SAVES.items():
        when_imported(module, functools.partial(_watch_library_save, owner, name))
