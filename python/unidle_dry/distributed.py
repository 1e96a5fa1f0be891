"""Runs rank 0 of a job alone, in a process group that talks to nobody, and records its collectives."""

from __future__ import annotations

import inspect
import os
import sys
from typing import Any

import torch
import torch.distributed as dist
from torch.utils._pytree import tree_map_only
from unidle_hook.guard import patch

from . import assumptions, costs, ending, ledger, values
from .ledger import tensors_in
from .steps import timeline

NAMESPACES = ("c10d", "_c10d_functional", "_dtensor")
_NAMES = {"allreduce": "all_reduce", "allgather": "all_gather", "reducescatter": "reduce_scatter"}
_NAMES["alltoall"] = "all_to_all"

layout: dict[str, Any] = {"ranks": 1, "data_parallel": False}


def _group_size(operator: Any, arguments: Any) -> int:
    for argument, value in zip(operator._schema.arguments, arguments):
        if argument.name == "process_group":
            return int(dist.ProcessGroup.unbox(value).size())
        if argument.name == "group_name":
            return int(
                (dist.distributed_c10d._resolve_process_group(value) if isinstance(value, str) else value).size()
            )
    return 1


def _finished(operator: Any, outputs: Any) -> Any:
    """DDP takes the reduced bucket from the work's future, which the fake group would leave empty."""
    future = torch.futures.Future()
    future.set_result(tensors_in(outputs))
    work = torch._C._distributed_c10d._create_work_from_future(future).boxed()
    return (outputs, work) if len(operator._schema.returns) == 2 else work


def _gather_own_values(outputs: list[Any], inputs: list[Any]) -> None:
    """Scripts gather sizes and counts, and every rank is taken to have rank 0's."""
    if len(inputs) == 1 and inputs[0].numel() and not inputs[0].is_floating_point() and values.known(inputs[0]):
        own = values.on_host(inputs[0]).flatten()
        for output in outputs:
            if output.nbytes == output.untyped_storage().nbytes():
                values.remember(
                    output, own.repeat(output.numel() // len(own)).view(output.shape), values.guessed(inputs)
                )


def run(operator: Any, name: str, arguments: Any, options: Any) -> Any:
    """A reduction leaves rank 0's own values in place."""
    if name in ("wait_tensor", "_wrap_tensor_autograd"):
        return arguments[0]
    in_place = operator.namespace == "c10d"  # Older releases have no shape functions for these.
    result = _finished(operator, arguments[0]) if in_place else operator(*arguments, **options)
    for tensor in [] if in_place else tensors_in(result):
        ledger.track(tensor, "buffers")
    ranks = _group_size(operator, arguments)
    kind = next((kind for sign, kind in _NAMES.items() if sign in name.replace("_", "")), None)
    if kind and kind != "all_reduce":
        values.forget(tensors_in(arguments[0] if in_place else result))
    if kind == "all_gather" and in_place:
        _gather_own_values(tensors_in(arguments[0]), tensors_in(arguments[1]))
    if kind and ranks > 1:
        size = max(sum(tensor.nbytes for tensor in tensors_in(side)) for side in (*arguments[:2], result))
        timeline.add(costs.kernel("collective", kind, tensors_in(arguments), size, ranks=ranks))
    elif name.startswith(("send", "recv")):
        ending.fail(f"The dry run follows one rank, so it cannot follow a pipeline. {ending.USE_CONFIG}")
    elif ranks > 1 and name != "barrier" and not name.startswith("broadcast"):
        assumptions.note("unmodelled_collective")
    return result


def _patch_everywhere(name: str, wrap: Any) -> None:
    original = getattr(dist.distributed_c10d, name)
    replacement = patch(dist.distributed_c10d, name, wrap)
    for module_name, module in list(sys.modules.items()):
        if module_name.startswith("torch.distributed") and vars(module).get(name) is original:
            setattr(module, name, replacement)


def _join(original: Any) -> Any:
    def join(*arguments: Any, **options: Any) -> None:
        given = inspect.signature(original).bind(*arguments, **options).arguments
        ranks = given.get("world_size", -1)
        layout["ranks"] = ranks if ranks > 0 else int(os.environ.get("WORLD_SIZE", 1))
        if layout["ranks"] > 1:
            assumptions.note("one_rank", placed=False)
        __import__("torch.testing._internal.distributed.fake_pg")  # Registers the backend.
        dist.Backend.backend_capability["fake"] = ["cpu", "cuda", "meta"]
        original("fake", store=dist.HashStore(), rank=0, world_size=layout["ranks"])

    return join


def _new_group(original: Any) -> Any:
    def new_group(ranks: Any = None, *arguments: Any, **options: Any) -> Any:
        return original(ranks)

    return new_group


def _gather_objects(results: Any, mine: Any, group: Any = None, **options: Any) -> None:
    results[:] = [mine] * len(results)


def _with_buffers(original: Any) -> Any:
    def call(*arguments: Any, **options: Any) -> Any:
        before, timeline.holding = timeline.holding, "buffers"
        try:
            return original(*arguments, **options)
        finally:
            timeline.holding = before

    return call


def _data_parallel(original: Any) -> Any:
    def call(*arguments: Any, **options: Any) -> Any:
        layout["data_parallel"] = True
        return original(*arguments, **options)

    return call


def _plain_batch_norm(module: Any, batch: Any) -> Any:
    assumptions.note("sync_batch_norm")
    return torch.nn.modules.batchnorm._BatchNorm.forward(module, batch)


def _on_one_gpu(wrapper: Any, *arguments: Any, **options: Any) -> Any:
    if len(wrapper.device_ids) > 1:
        ending.refusal("DataParallel on several GPUs")()
    assumptions.note("fake_device")
    arguments, options = tree_map_only(torch.Tensor, lambda tensor: tensor.cuda(), (arguments, options))
    return wrapper.module(*arguments, **options)


def _label_fsdp_buffers(module: Any) -> None:
    for name in ("unshard", "wait_for_unshard", "post_backward"):
        patch(module.FSDPParamGroup, name, _with_buffers)


def install() -> None:
    layout["ranks"] = int(os.environ.get("WORLD_SIZE") or 1)
    torch.nn.DataParallel.forward = _on_one_gpu
    if not dist.is_available():
        return
    _patch_everywhere("init_process_group", _join)
    _patch_everywhere("new_group", _new_group)
    _patch_everywhere("all_gather_object", lambda _: _gather_objects)
    _patch_everywhere(
        "gather_object", lambda _: lambda mine, results=None, *a, **k: _gather_objects(results or [], mine)
    )
    for name in ("broadcast_object_list", "barrier", "monitored_barrier"):
        _patch_everywhere(name, lambda _: lambda *arguments, **options: None)
    dist.is_nccl_available = lambda: True
    dist._verify_params_across_processes = lambda *arguments: None
    ddp = torch.nn.parallel.DistributedDataParallel
    patch(ddp, "__init__", _data_parallel)
    for name in ("__init__", "_pre_forward"):  # The buckets are made, and after one step made again.
        patch(ddp, name, _with_buffers)
    torch.nn.SyncBatchNorm.forward = _plain_batch_norm
    ending.on_import(
        "torch.distributed.fsdp.fully_sharded_data_parallel",
        lambda module: patch(module.FullyShardedDataParallel, "__init__", lambda _: ending.refusal("FSDP1")),
    )
    ending.on_import("torch.distributed.fsdp._fully_shard._fsdp_param_group", _label_fsdp_buffers)
    ending.on_import(
        "torch.distributed.fsdp._fully_shard._fsdp_state",
        lambda module: patch(module.FSDPState, "init", _data_parallel),
    )
