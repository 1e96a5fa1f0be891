"""Has torchrun and torch.multiprocessing start rank 0 alone, with no rendezvous."""

from __future__ import annotations

import os
import sys
from typing import Any

from unidle_hook.guard import patch

from . import assumptions, ending


def _launch(config: Any, entry: Any, arguments: list[Any], *more: Any, **options: Any) -> dict[int, Any]:
    ranks = config.nproc_per_node * config.max_nodes
    settings = {
        **dict.fromkeys(("RANK", "LOCAL_RANK", "GROUP_RANK", "ROLE_RANK", "TORCHELASTIC_RESTART_COUNT"), 0),
        **dict.fromkeys(("WORLD_SIZE", "ROLE_WORLD_SIZE"), ranks),
        "LOCAL_WORLD_SIZE": config.nproc_per_node,
        "GROUP_WORLD_SIZE": config.max_nodes,
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": 29500,
        "TORCHELASTIC_RUN_ID": config.run_id or "none",
    }
    os.environ.update({name: str(value) for name, value in settings.items()})
    if callable(entry):
        return {0: entry(*arguments)}
    sys.stdout.flush()
    sys.stderr.flush()
    return os.execvp(entry, [entry, *(str(argument).replace("${local_rank}", "0") for argument in arguments)])


def _spawn(fn: Any, args: Any = (), nprocs: int = 1, *more: Any, **options: Any) -> None:
    os.environ.setdefault("LOCAL_WORLD_SIZE", str(nprocs))
    assumptions.note("spawns_ranks")
    fn(0, *args)


def install() -> None:
    ending.on_import("torch.distributed.launcher.api", lambda api: patch(api, "launch_agent", lambda _: _launch))
    start = patch(sys.modules["torch.multiprocessing.spawn"], "start_processes", lambda _: _spawn)
    vars(sys.modules["torch.multiprocessing"])["start_processes"] = start
    # Other launchers, such as Lightning's, start the ranks themselves. Their recordings would race with rank 0's.
    if os.environ.get("LOCAL_RANK", "0") not in ("0", "-1", ""):
        os._exit(0)
