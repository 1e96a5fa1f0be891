"""Runs PyTorch's profiler for a few steps, and gives way to any other profiler."""

from __future__ import annotations

import contextlib
import os
import socket
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from .clock import Clock
from .guard import guarded
from .trace_file import CannotWrite, write_whole

# With no steps to go by, the trace starts once the model has run for a while, and lasts a set time.
_STEPLESS_AFTER_S = 5.0
_STEPLESS_FOR_S = 2.0
# The profiler's memory grows as long as it runs, so it is stopped when steps stop coming, as during an evaluation.
_LEAST_PATIENCE_S = 5.0
_PATIENCE_IN_STEPS = 10
_ATTEMPTS = 3


def in_backward(torch: Any) -> bool:
    task = getattr(torch._C, "_current_graph_task_id", None)
    return task is not None and task() != -1


class _OnMainThread:
    """Has the interpreter call a function between two of the main thread's instructions, as it does signal handlers.

    The pending call is the C function PyObject_IsTrue, so an exception from the job's own handlers passes through.
    """

    def __init__(self, function: Callable[[], object]) -> None:
        self.function = function
        self.pending = False

    def request(self) -> None:
        import ctypes

        if not self.pending:
            self.pending = True
            api = ctypes.pythonapi
            self.pending = (
                api["Py_AddPendingCall"](api["PyObject_IsTrue"], ctypes.py_object(self)) == 0 and self.pending
            )

    def __bool__(self) -> bool:
        self.pending = False
        self.function()
        return False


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
        self.attempts = 0
        self.rank: int | None = None
        self.first = 0  # The number of the first step recorded; 0 in a trace by time.
        self.source = ""
        self.deadline = 0.0
        self.patience_s = 0.0
        self.on_deadline = _OnMainThread(self.meet_deadline)

    def decline(self, reason: str) -> None:
        self.state, self.detail = "declined", reason

    def is_safe(self) -> bool:
        """The profiler's state is its thread's, and autograd swaps that. Stopping it would abort a graph's capture."""
        cuda = self.torch.cuda
        return (
            threading.get_ident() == threading.main_thread().ident
            and not self.own_call
            and not in_backward(self.torch)
            and not (cuda.is_initialized() and cuda.is_current_stream_capturing())
        )

    @contextlib.contextmanager
    def ours(self) -> Iterator[None]:
        """A failure ends the trace. The profiler's warnings are not for the job, which may treat them as errors."""
        self.own_call = True
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                yield
        except BaseException:
            self.decline("the profiler was interrupted or failed")
            self.clock.resume()
            profiler, self.profiler = self.profiler, None
            with contextlib.suppress(Exception):
                if self.torch.autograd._profiler_enabled():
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
        self.attempts += 1
        self.clock.pause()
        self.patience_s = max(_LEAST_PATIENCE_S, _PATIENCE_IN_STEPS * (self.clock.before_trace or _LEAST_PATIENCE_S))
        with self.ours():
            activities = [profiler.ProfilerActivity.CPU]
            if self.torch.cuda.is_initialized():
                activities.append(profiler.ProfilerActivity.CUDA)
            # Steps keep the job's own numbers, by which the ranks' traces are matched.
            schedule = (lambda step: action.WARMUP if step < first else action.RECORD) if first else None
            self.profiler = profiler.profile(activities=activities, schedule=schedule, record_shapes=True)
            self.profiler.step_num = max(0, first - 1)
            self.profiler.start()
            self.deadline = time.monotonic() + (self.patience_s if first else _STEPLESS_FOR_S)

    @guarded
    def on_step(self) -> None:
        count = self.clock.count
        if self.state == "waiting" and count >= self.after:
            if self.is_safe():
                self.start(count + 2)
            elif threading.get_ident() != threading.main_thread().ident:
                self.decline("only steps on the main thread can be traced")
        elif self.state == "recording" and self.first and self.is_safe():
            if self.clock.source != self.source:
                self.finish(keep=False)
            elif count + 1 >= self.first + self.steps:
                self.finish(keep=True)
            else:
                with self.ours():
                    self.profiler.step()
                    self.deadline = time.monotonic() + self.patience_s

    def finish(self, keep: bool) -> None:
        with self.ours():
            self.profiler.stop()
            if keep:
                name = f"{'' if self.rank is None else f'rank{self.rank}-'}{socket.gethostname()}-{os.getpid()}.json"
                self.save(name)
            elif self.attempts < _ATTEMPTS:
                self.state, self.after, self.deadline = "waiting", self.clock.count + 2, 0.0
            else:
                self.decline("the steps were interrupted each time; try another --trace-after")
        self.profiler = None
        self.clock.resume()

    def save(self, name: str) -> None:
        try:
            write_whole(os.path.join(self.folder, name), self.profiler.export_chrome_trace)
            self.state, self.detail = "written", name
        except CannotWrite as error:
            self.decline(f"cannot write the trace in {self.folder}: {error}")

    @guarded
    def interrupt(self) -> None:
        """Stops now, and keeps the trace if it holds a whole step."""
        if self.state == "recording" and self.is_safe():
            self.finish(keep=not self.first or self.profiler.step_num > self.first)

    @guarded
    def release_child(self) -> None:
        """Called in a forked child. Once the profiler has run, its destructors wait at exit for a thread that the child
        lacks, for ever. So when Python has finished, the child flushes and leaves before them."""
        if self.attempts:
            import ctypes

            libc = ctypes.CDLL(None)
            libc.on_exit(libc["_exit"], None)
            libc["__cxa_atexit"](libc.fflush, None, None)

    @guarded
    def give_way(self) -> None:
        """Called before any profiler starts. PyTorch allows one at a time."""
        if not self.own_call:
            self.interrupt()
            if self.state in ("waiting", "declined"):
                self.decline("the script runs a profiler itself; give its trace to unidle profile")

    @guarded
    def on_timer(self, stepless_model_running: bool, waiting: bool) -> None:
        """Called from the background thread. A long wait for a batch or a save is what the trace is there to see."""
        now = time.monotonic()
        if self.state == "waiting" and stepless_model_running:
            self.deadline = self.deadline or now + _STEPLESS_AFTER_S
        elif self.state != "recording" or self.own_call:
            return
        if waiting and self.first:
            self.deadline = now + self.patience_s
        if now >= self.deadline:
            self.on_deadline.request()

    @guarded
    def meet_deadline(self) -> None:
        if time.monotonic() < self.deadline or not self.is_safe():
            return
        if self.state == "recording":
            self.finish(keep=not self.first)
        elif self.state == "waiting" and self.clock.count == 0:
            self.start(0)
