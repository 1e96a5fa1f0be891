"""A signal, a closed output and a full disk leave the old file or the whole new one, and nothing else.

strace delivers a signal at a chosen system call, so every moment of a write is tried, in the same way each time.
"""

import collections
import gzip
import itertools
import json
import os
import re
import resource
import shutil
import signal
import sqlite3
import subprocess

import pytest

from jobs import until
from plans import SMALL, whole
from staging import contents, disk, plant
from support import UNIDLE, job, node, sacct, unavailable
from traces import Trace, work

pytestmark = pytest.mark.heavy  # LeakSanitizer does not work under strace.

SIGNALS = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]
CALLS = "/^(open|mkdir|rename|unlink)(at2?)?$,write,pwrite64,fsync,fdatasync"
OLD = b"<p>old</p>"
JOBS = sacct(job(1, 0, 1), job(2, 1, 2))
DEMO = "demo --gpus 4 --days 1 --output out"
PLAN = "plan config.json --tokens 1M " + " ".join(map(str, whole()))
WRITERS = {
    "audit": "audit jobs nodes --html out/page.html",
    "simulate": "simulate jobs nodes --policy backfill --runs out/runs.csv --html out/page.html",
    "pack": "pack nodes.csv pods.csv --policy unidle --placements out/placed.csv --html out/page.html",
    "plan": f"{PLAN} --report out/plan.json --html out/page.html",
    "profile": "profile trace.json --html out/page.html",
}
PRINTERS = ["--help", "--version", "man", WRITERS["audit"], WRITERS["pack"]]


class Desk:
    """Inputs, a folder `out` for results, and in it the TMPDIR."""

    def __init__(self, folder):
        self.folder, self.out = folder, folder / "out"
        texts = {
            "jobs": JOBS,
            "nodes": node(),
            "nodes.csv": "sn,gpu\nn1,8\n",
            "pods.csv": "name,num_gpu\np,1\n",
            "config.json": json.dumps(SMALL),
            "trace.json": json.dumps(Trace().steps(3, work)),
        }
        plant(folder, {name: text.encode() for name, text in texts.items()})
        self.env = {key: value for key, value in os.environ.items() if not key.startswith("UNIDLE_")}
        self.env |= {"TMPDIR": str(self.out), "PATH": f"{folder / 'bin'}:{os.environ['PATH']}"}
        self.reset({})

    def reset(self, files):
        shutil.rmtree(self.out, ignore_errors=True)
        self.out.mkdir()
        plant(self.out, files)

    def program(self, name, line):
        plant(self.folder, {f"bin/{name}": f"#!/bin/sh\n{line}\n".encode()})
        (self.folder / "bin" / name).chmod(0o755)

    def run(self, command, before=(), **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL} | options
        words = [*before, UNIDLE, *(command.split() if isinstance(command, str) else command)]
        return subprocess.run(words, cwd=self.folder, env=self.env, text=True, timeout=300, check=False, **options)

    def left(self):
        """As `contents`, with None for a folder, and without the time that a policy took."""
        files = {name: re.sub(rb'"[^"]*">[.,\d]+ [mu]?s<', b"", text) for name, text in contents(self.out).items()}
        return {str(path.relative_to(self.out)): None for path in self.out.rglob("*")} | files

    def traced(self, command, *flags, **options):
        if not shutil.which("strace"):
            unavailable("strace is not installed")
        return self.run(command, ["strace", "-qqy", "-o", "calls", "-e", f"trace={CALLS}", *flags], **options)

    def moments(self, command, status=0):
        """Runs it whole. Each call that changes `out`, as its name and its number among the calls of that name."""
        result = self.traced(command)
        assert result.returncode == status, result.stderr
        counts, found = collections.Counter(), []
        for name, rest in re.findall(r"^(\w+)\((.*)", (self.folder / "calls").read_text(), re.MULTILINE):
            counts[name] += 1
            if re.search(r'["/]out[/">]', rest) and "O_RDONLY" not in rest:
                found.append((name, counts[name]))
        assert found
        return found

    def stopped_at(self, moments, command, files):
        """Yields what each stop leaves of `files`."""
        for (call, count), number in zip(moments, itertools.cycle(SIGNALS)):
            self.reset(files)
            result = self.traced(command, "-e", f"inject={call}:signal={number.value}:when={count}")
            assert result.returncode == -number, (call, count, result.stderr)
            yield self.left()


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


def file_size_limit(size):
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))}


def fill(folder, but=0):
    free = shutil.disk_usage(folder).free
    (folder / "filler").write_bytes(bytes(free - but))


@pytest.mark.parametrize("command", WRITERS.values(), ids=WRITERS)
def test_a_signal_at_any_moment_leaves_the_old_file_or_the_new(desk, command):
    old = {"page.html": OLD}
    desk.reset(old)
    moments = desk.moments(command)
    new = desk.left()
    outcomes = list(desk.stopped_at(moments, command, old))
    for left in outcomes:
        assert "page.html" in left
        assert [name for name, text in left.items() if text not in (old.get(name, ...), new.get(name, ...))] == []
    assert (outcomes[0], outcomes[-1]) == (old, new)


def test_the_demos_exports_are_all_of_one_cluster(desk):
    desk.run(DEMO + " --seed 2")
    old = desk.left()
    moments = desk.moments(DEMO)[::-3]
    new = desk.left()
    outcomes = list(desk.stopped_at(moments, DEMO, old))
    between = new | {"report.html": old["report.html"]}
    assert {[old, between, new].index(left) for left in outcomes} == {0, 1, 2}


def test_a_signal_removes_temporary_folders(desk):
    with sqlite3.connect(desk.folder / "export") as database:
        database.execute("CREATE TABLE StringIds (id, value)")
    plant(desk.folder, {"export.gz": gzip.compress((desk.folder / "export").read_bytes())})
    desk.program("sbatch", "echo 7")
    desk.run(f"{PLAN} --save plan.json")
    for command, status in {"profile export.gz": 2, "submit plan.json --to slurm --apply -- true": 0}.items():
        moments = desk.moments(command, status)
        assert list(desk.stopped_at(moments, command, {})) == [{}] * len(moments)


def test_a_signal_before_the_job_starts_removes_the_hook(desk):
    command = "run --report out/report.json -- true"
    moments = desk.moments(command)[1::40]
    assert list(desk.stopped_at(moments, command, {})) == [{}] * len(moments)


@pytest.mark.parametrize("number", SIGNALS)
def test_a_dry_run_ends_by_its_signal(desk, number):
    result = desk.run(["plan", "--", "sh", "-c", f"kill -{number.value} $PPID; sleep 60"])
    assert (result.returncode, desk.left()) == (-number, {})


def test_a_signal_that_was_ignored_stays_so(desk):
    call, count = desk.moments(WRITERS["audit"])[1]
    new = desk.left()
    desk.reset({})
    nohup = {"preexec_fn": lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN)}
    result = desk.traced(WRITERS["audit"], "-e", f"inject={call}:signal=HUP:when={count}", **nohup)
    assert (result.returncode, desk.left()) == (0, new)
    assert (
        "before any PyTorch step" in desk.run(["plan", "--", "sh", "-c", "kill -HUP $PPID; sleep .1"], **nohup).stderr
    )


def test_a_store_has_all_of_an_import_or_none(desk):
    store = "serve --once --store out/store "
    desk.run(store + "nodes jobs")
    old = desk.left()
    plant(desk.folder, {"more": sacct(job(3, 2, 3), job(4, 3, 4)).encode()})
    hours = set()
    for _ in desk.stopped_at(desk.moments(store + "more")[::8], store + "more", old):
        hours.add(json.loads(desk.run("audit out/store --json --no-replay").stdout)["gpu_hours"]["allocated"])
    assert hours == {2, 4}


def test_a_stage_that_was_stopped_is_finished_by_the_next(desk):
    source = plant(desk.folder / "set", {"a": 100, "b/c": 5000})
    command = "stage set --cache out --parallel 1"
    for _ in desk.stopped_at(desk.moments(command)[::3], command, {}):
        assert contents(desk.run(command).stdout.strip()) == contents(source)
        assert [name for name in desk.left() if re.search(r"\.part$|\.new$|partial", name)] == []


def test_what_a_killed_process_of_the_same_id_left_is_no_obstacle(desk):
    litter = 'echo $$; echo half > out/page.html.$$.part; exec "$@" > /dev/null'
    result = desk.run(WRITERS["audit"], ["sh", "-c", litter, "-"])
    assert (result.returncode, set(desk.left())) == (0, {"page.html", f"page.html.{result.stdout.strip()}.part"})


def test_what_a_monitor_that_died_was_writing_is_removed(desk):
    script = """
        until monitor=$(pgrep -P $PPID -x job-monitor); do sleep .01; done
        until [ -e out/report.json ]; do sleep .01; done
        kill -KILL $monitor; echo half > out/report.json.$monitor.part
    """
    assert desk.run(["run", "--report", "out/report.json", "--", "sh", "-c", script]).returncode == 0
    until(lambda: os.listdir(desk.out) == ["report.json"])


@pytest.mark.parametrize("command", PRINTERS)
def test_lost_output_is_a_failure(desk, command):
    with open("/dev/full", "w") as full:
        for options, cause in [({"stdout": full}, "No space left"), ({"preexec_fn": lambda: os.close(1)}, "Bad file")]:
            result = desk.run(command, **options)
            assert (result.returncode, f"cannot write to standard output: {cause}" in result.stderr) == (1, True)
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe:
        assert desk.run(command, stdout=pipe).returncode == -signal.SIGPIPE
        assert desk.run(command, stdout=pipe, restore_signals=False).returncode == 1
    assert [name for name in desk.left() if name.endswith(".part")] == []


def test_a_closed_output_is_not_taken_by_a_file(desk):
    desk.program("scontrol", "ls -l /proc/$PPID/fd/1 /proc/$PPID/fd/2 > seen")
    shutil.copy(desk.folder / "bin/scontrol", desk.folder / "bin/sacct")
    desk.run("audit --slurm", preexec_fn=lambda: os.closerange(1, 3))
    assert re.findall(r"-> (.*)", (desk.folder / "seen").read_text()) == ["/dev/null"] * 2


def test_a_job_that_was_submitted_is_named_though_the_output_is_lost(desk):
    desk.program("sbatch", "echo 7")
    desk.run(f"{PLAN} --save plan.json")
    with open("/dev/full", "w") as full:
        result = desk.run("submit plan.json --to slurm --apply -- true", stdout=full)
    assert (result.returncode, "Submitted 7 to slurm, but cannot write" in result.stderr) == (1, True)


@pytest.mark.parametrize("command", [*WRITERS.values(), DEMO], ids=[*WRITERS, "demo"])
def test_a_full_disk_leaves_the_old_files(desk, command):
    with disk(desk.out, "size=1m"):
        assert desk.run(command).returncode == 0
        for room, cause, options in [(None, "File too large", file_size_limit(10)), (0, "No space left", {})]:
            if room is not None:
                fill(desk.out)
            old = desk.left()
            result = desk.run(command, **options)
            assert (result.returncode, result.stdout, desk.left()) == (1, "", old)
            assert re.search(f"cannot write .*out/.*: {cause}", result.stderr), result.stderr


def test_a_full_disk_does_not_cut_a_commands_output_short(desk):
    plant(desk.folder, {"long": sacct(*(job(i + 1, i, i + 1) for i in range(500))).encode()})
    desk.program("sacct", "cat long; true")  # As sacct, which does not check its writes.
    desk.program("scontrol", 'case "$*" in *node*) cat nodes;; esac')
    desk.program("sacctmgr", "")
    assert json.loads(desk.run("audit --slurm --from 2026-01-01 --json").stdout)["gpu_hours"]["allocated"] == 500
    with disk(desk.out, "size=16k"):
        result = desk.run("audit --slurm --from 2026-01-01")
    assert (result.returncode, result.stdout) == (1, "")
    assert "cannot hold the output of sacct in a temporary file (No space left" in result.stderr


def test_a_full_disk_loses_no_samples_unseen(desk):
    """Readings that leap about take the most room."""
    values = ",".join(f'[{1_767_225_600 + i * 10**4 + i * i % 9973},"{i % 2 * 9 * 10**8}"]' for i in range(10**4))
    one = '{"metric":{"__name__":"DCGM_FI_DEV_FB_USED","gpu":"%d"},"values":[' + values + "]}\n"
    result = desk.run("audit -", stdin=None, input="".join(one % i for i in range(350)), **file_size_limit(10**6))
    assert (result.returncode, result.stdout, desk.left()) == (1, "", {})
    assert "cannot hold telemetry in a temporary file (File too large)" in result.stderr


def test_a_full_disk_costs_a_job_only_its_report(desk):
    with disk(desk.out, "size=64k"):
        desk.run("run --report out/report.json --no-hook -- true")
        fill(desk.out)
        old = desk.left()
        result = desk.run(["run", "--report", "out/report.json", "--", "sh", "-c", "exit 7"])
        assert (result.returncode, desk.left()) == (7, old)
    assert re.search("cannot write .*report.json: No space left", result.stderr)


def test_a_job_past_its_limit_on_file_size_ends_as_it_would_have(desk):
    command = ["run", "--report", "/dev/null", "--no-hook", "--", "sh", "-c", "ulimit -c 0; echo 12345 > out/a"]
    assert desk.run(command, **file_size_limit(2)).returncode == -signal.SIGXFSZ
