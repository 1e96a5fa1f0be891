"""`unidle run` must not be noticed by the job, nor by whoever started it."""

import os
import pty
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from jobs import until
from support import UNIDLE, Cli
from terminals import read_until
from traces import caveats

COUNTER = """
import os, signal, sys, time
def note(number, _): os.write(1, b"%d\\n" % number)
for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGRTMIN): signal.signal(number, note)
print(os.getpid(), flush=True)
sys.stdin.readline()
time.sleep(0.4)
"""


def state(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]


def helper(parent, name):
    def find():
        children = subprocess.run(["pgrep", "-P", str(parent), "-x", name], capture_output=True, text=True, check=False)
        return int(children.stdout or 0)

    return until(find)


def counting(run, **options):
    process = run.start(sys.executable, "-c", COUNTER, **options)
    job = int(process.stdout.readline())
    until(run.report)
    return process, job


def test_bytes_arguments_and_status_pass_through(run):
    words = ["[a,b]", "", "--report", "--help", "{}", "a b\n", "--", "-x=1"]
    process = run.start(
        "sh", "-c", 'cat; printf "<%s>" "$@"; echo oops >&2; exit 7', "sh", *words, flags=["--quiet"], text=False
    )
    out, err = process.communicate(b"a\0\xff")
    assert (process.returncode, out, err) == (7, b"a\0\xff" + "".join(f"<{w}>" for w in words).encode(), b"oops\n")
    assert (run.report()["status"], run.report()["exit_code"], run.report()["command"]) == ("exited", 7, "sh")


def test_the_job_inherits_what_it_would_have(run):
    probe = (
        "ls /proc/self/fd; grep -E 'Sig(Blk|Ign)' /proc/self/status; umask; env | grep -v -e ^PYTHONPATH= -e ^_= | sort"
    )

    def prepare():
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
        for number in (signal.SIGHUP, signal.SIGCHLD):
            signal.signal(number, signal.SIG_IGN)
        os.close(0)

    alone = subprocess.run(
        ["bash", "-c", probe],
        cwd=run.folder,
        env=run.env,
        preexec_fn=prepare,
        capture_output=True,
        text=True,
        check=True,
    )
    run("bash", "-c", probe, preexec_fn=prepare)
    assert run.out == alone.stdout


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL, signal.SIGSEGV, signal.SIGPIPE])
def test_death_by_a_signal_is_passed_on_and_reported(run, number):
    report = run.shell(f"ulimit -c 0; kill -{number.value} $$", status=-number)
    assert (report["status"], report["signal"], report["exit_code"]) == ("killed", number, None)


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_each_signal_arrives_once(run, send):
    process, _ = counting(run)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGRTMIN, signal.SIGINT):
        send(process.pid, number)
        assert int(process.stdout.readline()) == number
    assert (process.communicate("\n")[0], process.returncode) == ("", 0)


def test_a_signal_to_the_group_and_to_us_is_not_repeated_and_a_later_one_is_not_lost(run):
    process, _ = counting(run)
    for send in (os.killpg, os.kill, os.killpg):
        send(process.pid, signal.SIGRTMIN if send is os.kill else signal.SIGUSR1)
        process.stdout.readline()
    os.kill(process.pid, signal.SIGUSR1)
    time.sleep(1)
    os.kill(process.pid, signal.SIGUSR1)
    time.sleep(0.3)
    assert process.communicate("\n")[0].split() == [str(signal.SIGUSR1.value)]


def test_stop_and_continue(run):
    primary, terminal = pty.openpty()
    shell = subprocess.Popen(
        ["env", "--default-signal", "setsid", "--ctty", "bash", "--norc", "-i"],
        stdin=terminal,
        stdout=terminal,
        stderr=terminal,
        cwd=run.folder,
        env=run.env | {"HISTFILE": ""},
    )
    os.close(terminal)

    def expect(keys, text):
        os.write(primary, keys)
        read_until(primary, text)

    try:
        expect(
            f"{UNIDLE} run -- sh -c 'test -t 0 && echo ready$?; read a; echo got$a; exec sleep 60'\n".encode(),
            b"ready0",
        )
        expect(b"\x1a", b"Stopped")
        expect(b"fg\n", b"sleep 60")
        expect(b"it\n", b"gotit")
        expect(b"\x03", b"Report: ")
        expect(b"echo status$?\n", b"status130")
    finally:
        os.close(primary)
        shell.kill()
        shell.wait()


def test_a_closed_output_reaches_the_reader_while_the_job_runs(run):
    process = run.start("sh", "-c", "exec >&-; read line")
    assert (process.stdout.read(), process.poll()) == ("", None)


def test_a_command_that_cannot_run(run):
    assert run("no-such-command", status=127) == run(run.folder, status=126) == {}
    assert list(run.folder.glob(".unidle-*")) == []


@pytest.mark.parametrize("command", ["run", "plan"])
def test_a_script_named_without_python(audit, command):
    audit.write("pass\n", "train.py")
    said = {name: audit.run(command, "--", name).stderr for name in ("train.py", "./train.py", "absent.py")}
    assert [name for name in said if "write python before" in said[name]] == ["train.py", "./train.py"]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
@pytest.mark.parametrize("name", ["job-monitor", "job-witness"])
def test_the_job_outlives_a_helper_that_dies_or_hangs(run, name, number):
    process, _ = counting(run)
    os.kill(helper(process.pid, name), number)
    process.send_signal(signal.SIGUSR1)
    assert int(process.stdout.readline()) == signal.SIGUSR1
    process.communicate("\n", timeout=30)
    assert process.returncode == 0


def test_a_killed_wrapper_leaves_the_job_running_and_reported(run):
    process, job = counting(run)
    process.kill()
    process.wait()
    assert state(job) in "RS"
    process.stdin.close()
    assert until(lambda: run.report()["status"] != "running" and run.report())["exit_code"] is None


def test_a_killed_group_still_has_a_last_report(run):
    process, _ = counting(run)
    os.killpg(process.pid, signal.SIGKILL)
    until(lambda: run.report()["status"] != "running")
    until(lambda: not list(run.folder.glob(".unidle-*")))


def test_nothing_that_cannot_be_written_or_read_fails_the_job(run):
    run.write("unidle.yaml", "price: [")
    run.write("file", "")
    result = Cli(run.folder).run("run", "--report", "file/report.json", "echo", "ran", env={"TMPDIR": "/nowhere"})
    assert (result.returncode, result.stdout) == (0, "ran\n")
    assert ("cannot write" in result.stderr, "price settings could not be read" in result.stderr) == (True, True)


@pytest.mark.parametrize(
    "flags",
    [
        ["--report", "train.py"],
        ["--html", "train.py"],
        ["--report", "-"],
        ["--probe-time", "5s"],
        ["--trace-steps", "0"],
        ["--price", "x"],
        ["--tarce"],
    ],
)
def test_a_slip_in_the_flags_is_refused_before_the_job_starts(run, flags):
    run.write("train.py", "print(1)")
    assert flags[0] in Cli(run.folder, "run").refusal(*flags, "--", "echo", "ran")
    assert (run.folder / "train.py").read_text() == "print(1)"


def test_the_default_report_and_one_for_each_slurm_task(run):
    assert Cli(run.folder, "run").text("true") == ""
    assert [path.suffix for path in sorted((run.folder / "unidle-runs").iterdir())] == ["", ".json"]
    run("true", env={"SLURM_PROCID": "3"})
    assert (run.folder / "report.task3.json").exists()


def test_the_host_side_covers_the_whole_tree(run):
    burn = "import time\nheld = bytearray(b'x' * (200 << 20))\nopen('/dev/null', 'wb').write(held)\nwhile time.process_time() < 1.5: pass"
    report = run("sh", "-c", '"$0" -c "$1"; true', sys.executable, burn)
    host = report["host"]
    assert 1.5 <= host["cpu_s"] < 2.5
    assert (200 <= host["written_bytes"] / 2**20 < 201, 200 < host["peak_resident_bytes"] / 2**20 < 450) == (True, True)
    assert (caveats(report), report["findings"], report["metrics"]["busy_percent"]) == ({"no_gpu"}, [], None)
    assert "no GPU was found" in run.err


def test_a_probe_ends_the_whole_tree(run):
    report = run.shell("sleep 300 & echo $!; wait", flags=["--probe", "--probe-time", "1s"])
    assert report["status"] == "probed"
    assert not Path(f"/proc/{int(run.out)}").exists() or state(int(run.out)) == "Z"
    assert run.shell("exit 3", flags=["--probe"], status=3)["status"] == "exited"


def test_python_keeps_its_path_and_its_own_sitecustomize(run):
    run.write("mine/sitecustomize.py", "import builtins\nbuiltins.marker = 'mine'")
    show = "import sys, sitecustomize; print(marker, sitecustomize.__file__, sys.path, 'typing' in sys.modules)"
    env = {"PYTHONPATH": str(run.folder / "mine")}
    run(sys.executable, "-c", show, env=env, flags=["--quiet"])
    assert (run.out, run.err) == (
        subprocess.check_output([sys.executable, "-c", show], env=run.env | env, text=True),
        "",
    )
    run(UNIDLE, "run", "--quiet", "--", sys.executable, "-c", "print(marker)", env=env)
    assert run.out == "mine\n"
