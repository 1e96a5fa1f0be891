"""One process of `unidle schedule`."""

import contextlib
import http.client
import re
import signal
from pathlib import Path

from servers import free_port, running, wait_for

from support import UNIDLE

PATIENCE = 20


def until(condition, what, seconds=PATIENCE):
    return wait_for(condition, what, seconds, every=0.025)


class Scheduler:
    def __init__(self, folder, *flags, wrapper=()):
        """`wrapper` is a command that replaces itself with its arguments."""
        folder.mkdir()
        self.port = free_port()
        command = [*wrapper, UNIDLE, "schedule", *flags, "--listen", self.port]
        self.log = folder / f"{Path(command[0]).name}.log"
        self.stack = contextlib.ExitStack()
        self.process = self.stack.enter_context(running(folder, *command))
        self.stopped = False

    def get(self, path):
        """The status and the body."""
        assert self.process.poll() is None, f"the scheduler ended with {self.process.returncode}"
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)) as connection:
            connection.request("GET", path)
            reply = connection.getresponse()
            return reply.status, reply.read().decode()

    def metric(self, name, **labels):
        """The sum of the series of unidle_scheduler_NAME that have these labels. It lags, so expect a change with `shows`."""
        found = re.findall(rf"^unidle_scheduler_{name}(?:{{(.*)}})? (\S+)$", self.get("/metrics")[1], re.MULTILINE)
        wanted = {f'{key}="{value}"' for key, value in labels.items()}
        return sum(float(value) for text, value in found if wanted <= set(text.split(",")))

    def shows(self, value, name, **labels):
        """Waits for a metric to have this value."""
        try:
            until(lambda: abs(self.metric(name, **labels) - value) < 0.005, name)
        except TimeoutError:
            raise AssertionError(f"{name} {labels} is {self.metric(name, **labels)}, not {value}") from None

    def wait_until_ready(self):
        until(lambda: self.get("/readyz")[0] == 200, "the scheduler's readiness")

    def wait_until_leading(self):
        until(lambda: self.metric("leader") and self.get("/readyz")[0] == 200, "the scheduler's taking the lead")

    def wait(self):
        """Waits for it to end, and returns the exit code."""
        self.stopped = True
        with self.stack:
            return self.process.wait(PATIENCE)

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.wait()

    def kill(self):
        self.stop(signal.SIGKILL)
