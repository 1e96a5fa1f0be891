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
from .tracing import Tracer, in_backward
from .waits import Waits

# Each waking takes the interpreter from the job for about 0.2 ms. So once there is enough to go on, they thin out.
_EARLY_S = 10
_EARLY_SAMPLE_S, _EARLY_WRITE_S = 0.1, 1.0
_LATER_SAMPLE_S, _LATER_WRITE_S = 0.25, 5.0
_DORMANT_SAMPLE_S = 0.5
_LAST_WRITE_S = 2.0  # The longest that a stuck file system may delay the job's exit.
_GOLDEN = 0.6180339887
_BATCHES_WITHOUT_STEP = 64
_FEW_STEPS = 10


class Process:
    def __init__(self, torch: Any, options: dict[str, Any]) -> None:
        self.torch = torch
        self.pid = os.getpid()
        self.clock = Clock()
        self.waits = Waits(self.clock)
        self.stacks = Stacks(self.clock)
        self.settings = Settings(torch)
        self.tracer = Tracer(torch, self.clock, options)
        self.skipped = self.clock.new_meter(1)
        self.optimizer_steps = 0  # Of all optimizers.
        self.steps_at_update: dict[int, int] = {}  # By gradient scaler.
        self.batches = 0  # Since the last optimizer step.
        self.most_batches = 0
        self.thread = threading.main_thread().ident or 0  # Or the one that steps. Waits on others hold nothing up.
        self.waiting = False  # In a timed call, so that those inside it do not count again.
        self.expects_optimizer = False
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

    def optimizer_stepped(self, optimizer: Any, site: sites.Site) -> None:
        self.optimizer_steps += 1
        # One for each parameter may step from inside backward, on autograd's thread. Then batches mark the steps.
        if in_backward(self.torch):
            self.expects_optimizer = False
        elif (self.active or self.activate()) and self.clock.leads("optimizer", id(optimizer)):
            self.thread = _thread.get_ident()
            self.expects_optimizer = True
            self.most_batches, self.batches = max(self.most_batches, self.batches), 0
            if self.clock.count < WARM_UP_STEPS:
                self.settings.read_optimizer(optimizer, site)
            self.end_step()

    def batch_came(self, loader: int) -> None:
        clock = self.clock
        self.batches += 1
        # A step that is compiled whole or replayed from a CUDA graph is not seen, or only the first few times.
        if self.batches > max(_BATCHES_WITHOUT_STEP, 4 * self.most_batches):
            self.expects_optimizer = False
            if clock.source == "optimizer" and clock.count < _FEW_STEPS:
                clock.restart("")
        if (self.active or self.activate()) and clock.leads("loader", loader):
            self.end_step()

    def end_step(self) -> None:
        if self.clock.count < WARM_UP_STEPS:
            self.settings.read_group()
            self.tracer.rank = self.settings.rank
        self.clock.end_step()
        if self.tracer.state and (self.clock.source == "optimizer" or not self.expects_optimizer):
            self.tracer.on_step()

    def scaler_updated(self, scaler: int) -> None:
        """A gradient scaler that has met an overflow does not let its optimizer step."""
        if self.steps_at_update.get(scaler) == self.optimizer_steps and self.clock.source == "optimizer":
            self.clock.add(self.skipped, 1)
        self.steps_at_update[scaler] = self.optimizer_steps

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
            self.tracer.interrupt()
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
        written = phase = 0.0
        pause = _DORMANT_SAMPLE_S
        # The pauses vary, so that samples do not fall in step with the loop.
        while not self.stop.acquire(timeout=pause * (0.5 + phase)):
            phase = (phase + _GOLDEN) % 1
            if self.in_loader_worker():
                return
            self.sample(pause)
            self.active = self.active or self.stacks.model_samples >= 2 or self.torch.cuda.is_initialized()
            if not self.active:
                continue
            early = self.clock.timed_s < _EARLY_S
            pause = _EARLY_SAMPLE_S if early else _LATER_SAMPLE_S
            # A probe waits to hear that the trace is written.
            if time.monotonic() - written >= (_EARLY_WRITE_S if early or self.tracer.state else _LATER_WRITE_S):
                written = time.monotonic()
                self.write()
        if self.active or self.torch.cuda.is_initialized():
            self.write()

    @guarded
    def sample(self, seconds: float) -> None:
        seen = self.stacks.model_samples
        self.stacks.sample(self.thread, seconds)
        stepless = self.clock.count == 0 and not self.expects_optimizer
        self.tracer.on_timer(stepless and self.stacks.model_samples > seen, self.waiting)

    def record(self) -> dict[str, Any]:
        settings = self.settings
        settings.read_flags()
        settings.read_gpus()
        for feature in self.stacks.features:
            settings.set(feature, True)
        if self.stacks.forward:
            settings.set("forward", "model", self.stacks.forward)
        return {
            "host": socket.gethostname(),
            "pid": self.pid,
            "rank": settings.rank,
            "world_size": settings.world_size,
            "local_world_size": settings.local_world_size(),
            "torch": str(self.torch.__version__),
            "cpus": usable_cpus(),
            "steps": {**self.clock.record(), "skipped": self.skipped.totals[0]},
            "loaders": [loader.record() for loader in list(self.waits.loaders.values())],
            "saves": [save.record() for save in list(self.waits.saves.values())],
            "stacks": self.stacks.record(),
            "settings": settings.record(),
            "gpu": {**settings.gpu, "failed_last": not self.running and settings.failed_lately()},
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
