"""Runs `unidle reclaim` beside a real Prometheus.

A `shell` runs a line of Bash and returns its output, as the `slurm` fixture does inside its network namespace, and as
`local` does outside. Every server is started through it.
"""

import contextlib
import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

from servers import free_port, program, wait_for

from outputs import checked
from support import UNIDLE

QUICK = {"idle_for": "3s", "grace": "1s", "max_gap": "15s", "max_actions": 20}


def local(line):
    return subprocess.run(["bash", "-ec", line], capture_output=True, text=True, timeout=300, check=True).stdout


def joined(words):
    return shlex.join(map(str, words))


@contextlib.contextmanager
def background(shell, log, *command):
    """Yields the id of its process group."""
    group = int(shell(f"setsid timeout -s KILL 1800 {joined(command)} </dev/null >>{joined([log])} 2>&1 & echo $!"))
    try:
        yield group
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(group, signal.SIGKILL)


@contextlib.contextmanager
def prometheus(shell, folder, *ports):
    """Scrapes these ports four times a second, and yields its address once it has."""
    targets = [{"targets": [f"127.0.0.1:{port}" for port in ports]}]
    config = {"scrape_configs": [{"job_name": "agents", "scrape_interval": "250ms", "static_configs": targets}]}
    (folder / "prometheus.yml").write_text(json.dumps(config))
    address = f"127.0.0.1:{free_port()}"
    options = [f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/data"]
    with background(
        shell, folder / "prometheus.log", program("prometheus"), *options, f"--web.listen-address={address}"
    ):
        ask = f"curl -s --noproxy '*' http://{address}/api/v1/query?query=up || true"
        wait_for(lambda: shell(ask).count('"1"]') == len(ports), "the first scrape", every=0.5)
        yield f"http://{address}"


class World:
    """What the stand-in for the agents reports. Each node has four GPUs."""

    def __init__(self, folder, nodes):
        self.folder = folder
        self.nodes = nodes
        self.port = free_port()
        self.webhook = f"http://127.0.0.1:{self.port}/secret-path"
        self.reset()

    def reset(self):
        quiet = {"percent": 0, "holders": [], "unattributed": 0}
        self.state = {"nodes": {name: [quiet] * 4 for name in self.nodes}}
        (self.folder / "hooks").write_text("")
        self.set(cpu={}, silent=[], hung=[], is_agent=True, webhook_status=200)

    def set(self, **changes):
        self.state |= changes
        (self.folder / "next.json").write_text(json.dumps(self.state))
        (self.folder / "next.json").replace(self.folder / "world.json")

    def gpu(self, node, index, percent, *holders, unattributed=0, **others):
        """`others` are the values of further metrics, by name."""
        card = {"percent": percent, "holders": holders, "unattributed": unattributed, "others": others}
        self.state["nodes"][node][index] = card
        self.set()

    def cpu(self, cores, **labels):
        """The agent's series if there is a Hostname, and otherwise cAdvisor's."""
        self.set(cpu=self.state["cpu"] | {json.dumps(labels): (labels, cores)})

    def hooks(self):
        return [checked("reclaim", json.loads(line)) for line in (self.folder / "hooks").read_text().splitlines()]


@contextlib.contextmanager
def watched_world(shell, folder, nodes):
    """Yields a World, whose `prometheus` is the address of the server that scrapes it."""
    world = World(folder, nodes)
    stand_in = [sys.executable, Path(__file__).with_name("agent_stand_in.py"), world.port, folder]
    with background(shell, folder / "stand-in.log", *stand_in), prometheus(shell, folder, world.port) as url:
        world.prometheus = url
        yield world


class Reclaimer:
    """One journal and one set of `rules`, which a test may change between passes."""

    def __init__(self, shell, folder, *flags):
        self.shell = shell
        self.folder = folder
        self.flags = list(flags)
        self.journal = folder / "journal.db"
        self.rules = dict(QUICK)
        self.environment = ""
        self.report = self.errors = None

    def command(self, *flags):
        (self.folder / "rules.yaml").write_text(json.dumps({"reclaim": self.rules}))
        return [
            UNIDLE,
            "reclaim",
            *self.flags,
            "--config",
            self.folder / "rules.yaml",
            "--journal",
            self.journal,
            *flags,
        ]

    def run(self, *flags):
        """The exit status and the output of one pass. What it said on standard error is in `errors`."""
        log = self.folder / "errors"
        said = self.shell(f"{self.environment} {joined(self.command(*flags))} 2>{joined([log])} && echo 0 || echo $?")
        self.errors = log.read_text()
        *lines, status = said.splitlines()
        return int(status), "\n".join(lines)

    def look(self, *flags, status=0):
        """One pass, as each job's row."""
        got, text = self.run("--json", *flags)
        assert got == status, self.errors
        self.report = checked("reclaim", json.loads(text))
        return {row["job"]: row for row in self.report["jobs"]}

    def apply(self, status=0):
        return self.look("--apply", status=status)

    def until(self, wanted, *flags):
        """Runs passes until each job has the decision or the reason that is wanted for it."""
        rows = {}

        def is_so():
            rows.update(self.look(*flags))
            seen = {row["job"]: (row["decision"], row["reason"]) for row in self.report["jobs"]}
            return all(word in seen.get(job, ()) for job, word in wanted.items())

        try:
            wait_for(is_so, "that", seconds=60, every=0.3)
        except TimeoutError:
            raise AssertionError(f"wanted {wanted}, and saw {json.dumps(self.report, indent=1)}") from None
        return rows

    def bring_to(self, decision, *jobs):
        """Has the jobs warned, and leaves them just before `decision` is carried out."""
        self.until(dict.fromkeys(jobs, "warn"))
        self.until(dict.fromkeys(jobs, "warn"), "--apply")
        return self.until(dict.fromkeys(jobs, decision))

    def reclaim(self, *jobs):
        """Applies passes until the journal has these jobs as reclaimed."""

        def is_done():
            self.apply()
            done = {entry["job"] for entry in self.history()["steps"] if entry["step"] == "reclaimed"}
            return done >= set(jobs)

        try:
            wait_for(is_done, "that", seconds=60, every=0.3)
        except TimeoutError:
            raise AssertionError(f"{jobs} were not reclaimed: {json.dumps(self.report, indent=1)}") from None

    def history(self):
        text = local(joined([UNIDLE, "reclaim", "--history", "--json", "--journal", self.journal]))
        return checked("reclaim", json.loads(text))

    def steps(self, job):
        return [entry["step"] for entry in self.history()["steps"] if entry["job"] == job]

    def touched(self):
        return {entry["job"] for entry in self.history()["steps"]}


WARNED = ["warning", "delivered", "warned"]
RECLAIMED = [*WARNED, "stopping", "reclaimed"]
