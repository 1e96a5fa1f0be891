"""Runs PyTorch's profiler for a few steps, and gives way to any other profiler."""

from __future__ import annotations

import contextlib
import os
import socket
import time
import warnings
from collections.abc import Iterator
from typing import Any

from .clock import Clock
from .guard import guarded

# With no steps to go by, the trace starts once the model has run for a while, and lasts a set time.
_STEPLESS_AFTER_S = 5.0
_STEPLESS_FOR_S = 2.0


class Tracer:
    def __init__(self, torch: Any, clock: Clock, options: dict[str, Any]) -> None:
        self.torch = torch
        self.clock = clock
        self.folder: str = options["traces"]
        self.after: int = options["trace_after"]
        self.steps: int = options["trace_steps"]
        self.state = "waiting" if self.folder else ""
        self.detail = ""
        self.profiler: Any = None
        self.own_call = False
        self.rank: int | None = None
        self.first = 0  # The number of the first step recorded; 0 in a trace by time.
        self.source = ""
        self.deadline = 0.0
        self.pending_calls: list[object] = []

    def decline(self, reason: str) -> None:
        self.state, self.detail = "declined", reason

    @contextlib.contextmanager
    def ours(self) -> Iterator[None]:
        """A failure ends the trace. The profiler's warnings are not for the job, which may treat them as errors."""
        self.own_call = True
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                yield
        except BaseException:
            self.decline("the profiler failed")
            self.clock.resume()
            profiler, self.profiler = self.profiler, None
            with contextlib.suppress(Exception):
                profiler.stop()
            raise
        finally:
            self.own_call = False

    def start(self, first: int) -> None:
        if self.torch.autograd._profiler_enabled() or os.environ.get("CUDA_INJECTION64_PATH"):
            self.decline("another profiler is attached; give its trace to unidle profile")
            return
        profiler = self.torch.profiler
        action = profiler.ProfilerAction
        self.state, self.first, self.source = "recording", first, self.clock.source
        self.clock.pause()
        with self.ours():
            activities = [profiler.ProfilerActivity.CPU]
            if self.torch.cuda.is_initialized():
                activities.append(profiler.ProfilerActivity.CUDA)
            # Steps keep the job's own numbers, by which the ranks' traces are matched.
            schedule = (lambda step: action.WARMUP if step < first else action.RECORD) if first else None
            self.profiler = profiler.profile(activities=activities, schedule=schedule, record_shapes=True)
            self.profiler.step_num = max(0, first - 1)
            self.profiler.start()

    @guarded
    def on_step(self) -> None:
        count = self.clock.count
        if self.state == "waiting" and count >= self.after:
            self.start(count + 2)
        elif self.state == "recording" and self.first:
            if count + 1 >= self.first + self.steps or self.clock.source != self.source:
                self.finish()
            else:
                with self.ours():
                    self.profiler.step()

    @guarded
    def finish(self) -> None:
        if self.state != "recording":
            return
        with self.ours():
            recorded = self.profiler.step_num >= self.first
            self.profiler.stop()
            if recorded:
                name = f"{'' if self.rank is None else f'rank{self.rank}-'}{socket.gethostname()}-{os.getpid()}.json"
                partial = os.path.join(self.folder, "." + name)
                os.makedirs(self.folder, exist_ok=True)
                self.profiler.export_chrome_trace(partial)
                os.replace(partial, os.path.join(self.folder, name))
                self.state, self.detail = "written", name
            else:
                self.decline("the job ended first; lower --trace-after")
        self.profiler = None
        self.clock.resume()

    @guarded
    def give_way(self) -> None:
        """Called before any profiler starts. PyTorch allows one at a time."""
        if self.own_call:
            return
        self.finish()
        if self.state in ("waiting", "declined"):
            self.decline("the script runs a profiler itself; give its trace to unidle profile")

    @guarded
    def on_timer(self, model_running: bool) -> None:
        """Called from the background thread. The profiler records the thread that starts it, so the main one must."""
        now = time.monotonic()
        if self.state == "waiting" and model_running and self.clock.count == 0:
            self.deadline = self.deadline or now + _STEPLESS_AFTER_S
        elif self.state != "recording" or self.first:
            return
        if now >= self.deadline:
            import ctypes

            self.deadline = float("inf")
            call = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(lambda _: self.toggle() or 0)
            self.pending_calls.append(call)
            ctypes.pythonapi.Py_AddPendingCall(call, None)

    @guarded
    def toggle(self) -> None:
        if self.state == "waiting":
            self.start(0)
            self.deadline = time.monotonic() + _STEPLESS_FOR_S
        else:
            self.finish()
