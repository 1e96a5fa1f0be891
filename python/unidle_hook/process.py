"""All that the hook knows of one process, and the thread that samples and saves it."""

from __future__ import annotations

import _thread
import atexit
import contextlib
import json
import os
import signal
import socket
import sys
import threading
import time
from typing import Any

from . import FOLDER, guard, sites
from .clock import WARM_UP_STEPS, Clock
from .guard import guarded
from .settings import Settings, usable_cpus
from .stacks import Stacks
from .tracing import Tracer
from .waits import Waits

_SAMPLE_EVERY_S = 0.05
_DORMANT_EVERY_S = 0.5
_LAST_WRITE_S = 2.0  # The longest that a stuck file system may delay the job's exit.
_GOLDEN = 0.6180339887
# An optimizer that never steps where the hook can see it leaves the loader to mark steps.
_BATCHES_WITHOUT_STEP = 200


class Process:
    def __init__(self, torch: Any, options: dict[str, Any]) -> None:
        self.torch = torch
        self.pid = os.getpid()
        self.clock = Clock()
        self.waits = Waits(self.clock)
        self.stacks = Stacks(self.clock)
        self.settings = Settings(torch)
        self.tracer = Tracer(torch, self.clock, options)
        self.scaler_updates = self.clock.new_meter(1)
        self.thread = threading.main_thread().ident or 0  # Or the one that steps. Waits on others hold nothing up.
        self.waiting = False  # In a timed call, so that those inside it do not count again.
        self.has_optimizer = False
        self.active = False
        self.running = False
        self.stop = _thread.allocate_lock()
        self.stopped = _thread.allocate_lock()

    def in_loader_worker(self) -> bool:
        return self.torch.utils.data.get_worker_info() is not None

    def begin_wait(self) -> float:
        """The time, or 0 if this wait is not to be timed."""
        if self.waiting or _thread.get_ident() != self.thread:
            return 0.0
        self.waiting = True
        return time.perf_counter()

    def step(self, source: str, key: int, optimizer: Any = None, site: sites.Site = None) -> None:
        clock = self.clock
        if not self.active and not self.activate():
            return
        if not clock.leads(source, key):
            return
        if optimizer is not None:
            self.thread = _thread.get_ident()
        if clock.count < WARM_UP_STEPS:
            self.settings.read_group()
            self.tracer.rank = self.settings.rank
            if optimizer is not None:
                self.settings.read_optimizer(optimizer, site)
        clock.end_step()
        if self.tracer.state and (
            optimizer is not None or not self.has_optimizer or clock.count > _BATCHES_WITHOUT_STEP
        ):
            self.tracer.on_step()

    def activate(self) -> bool:
        if not self.in_loader_worker():
            self.active = True
            self.start()
            self.finish_with_multiprocessing()
        return self.active

    def finish_with_multiprocessing(self) -> None:
        """A forked child of multiprocessing exits without running atexit."""
        util = sys.modules.get("multiprocessing.util")
        if util is not None:
            util.Finalize(None, self.finish, exitpriority=0)

    def start(self) -> None:
        if self.running:
            return
        self.stop.acquire(False)
        self.stopped.acquire(False)
        # Not a threading.Thread, which a script that joins all its threads would wait for.
        _thread.start_new_thread(self.run, ())
        self.running = True
        atexit.register(self.finish)

    @guarded
    def finish(self) -> None:
        if self.running and self.pid == os.getpid():
            self.running = False
            self.tracer.finish()
            self.stop.release()
            self.stopped.acquire(timeout=_LAST_WRITE_S)

    def run(self) -> None:
        try:
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            self.watch()
        finally:
            self.stopped.release()

    @guarded
    def watch(self) -> None:
        began = written = time.monotonic()
        phase = 0.0
        # The pauses vary, so that samples do not fall in step with the loop.
        while not self.stop.acquire(timeout=(_SAMPLE_EVERY_S if self.active else _DORMANT_EVERY_S) * (0.5 + phase)):
            phase = (phase + _GOLDEN) % 1
            if self.in_loader_worker():
                return
            self.sample()
            self.active = self.active or self.stacks.model_samples >= 2 or self.torch.cuda.is_initialized()
            now = time.monotonic()
            if self.active and now - written >= (1 if now - began < 120 else 5):
                written = now
                self.write()
        if self.active or self.torch.cuda.is_initialized():
            self.write()

    @guarded
    def sample(self) -> None:
        seen = self.stacks.model_samples
        self.stacks.sample(self.thread)
        self.tracer.on_timer(self.stacks.model_samples > seen and not self.has_optimizer)

    def record(self) -> dict[str, Any]:
        settings = self.settings
        settings.read_flags()
        settings.read_gpus()
        for feature in self.stacks.features:
            settings.set(feature, True)
        if self.stacks.forward:
            settings.set("forward", "model", self.stacks.forward)
        skipped = max(0.0, self.scaler_updates.totals[0] - self.clock.timed) if self.clock.source == "optimizer" else 0
        return {
            "host": socket.gethostname(),
            "pid": self.pid,
            "rank": settings.rank,
            "world_size": settings.world_size,
            "local_world_size": settings.local_world_size(),
            "torch": str(self.torch.__version__),
            "cpus": usable_cpus(),
            "steps": {**self.clock.record(), "skipped": skipped},
            "loaders": [loader.record() for loader in list(self.waits.loaders.values())],
            "saves": [save.record() for save in list(self.waits.saves.values())],
            "stacks": self.stacks.record(),
            "settings": settings.record(),
            "gpu": settings.gpu,
            "trace": {"state": self.tracer.state, "detail": self.tracer.detail},
            "faults": list(guard.faults.values()),
        }

    @guarded
    def write(self) -> None:
        text = json.dumps(self.record(), ensure_ascii=False)
        path = os.path.join(FOLDER, "records", f"{socket.gethostname()}-{self.pid}")
        # A full disk may not stay full.
        with contextlib.suppress(OSError):
            with open(path + ".part", "w", encoding="utf-8", errors="replace") as file:
                file.write(text)
            os.replace(path + ".part", path + ".json")
