"""`unidle run --checkpoint-signal`, as a user with no privilege."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from jobs import OUTSIDE, until
from stopping import PYTHON, SAVER, ended, nobody, stop, words
from support import UNIDLE, Cli


class Runs:
    def __init__(self, program, folder):
        self.program, self.folder, self.started = program, folder, []
        self.notes = folder / "notes"
        (folder / "job.py").write_text(SAVER)

    def start(self, *flags, job=(PYTHON, "job.py", "USR1", "0"), name="USR1", ready=True, **env):
        command = [self.program, "run", "--quiet", "--checkpoint-signal", name, *flags, "--", *job]
        env = {key: value for key, value in os.environ.items() if not key.startswith(OUTSIDE)} | env
        options = {"stderr": subprocess.PIPE, "text": True, "start_new_session": True} | nobody()
        self.started.append(subprocess.Popen(command, cwd=self.folder, env=env, **options))
        if ready:
            until(lambda: "ready" in words(self.notes))
        return self.started[-1]


@pytest.fixture(scope="module")
def program():
    """A copy that anyone can run."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        Path(name).chmod(0o755)
        yield Path(shutil.copy(UNIDLE, name))


@pytest.fixture
def runs(program):
    made = Runs(program, Path(tempfile.mkdtemp(dir=program.parent)))
    made.folder.chmod(0o777)
    yield made
    for process in made.started:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)


@pytest.mark.parametrize("trigger", [signal.SIGTERM, signal.SIGURG, signal.SIGUSR1])
def test_a_stop_becomes_the_jobs_own_signal_and_its_save_is_awaited(runs, trigger):
    status, said = stop(runs.start(), trigger)
    assert (status, words(runs.notes)) == (75, ["ready", "signal", "saved"])
    assert f"{trigger.name} came; the job has its SIGUSR1" in said
    assert (ended(runs.start())[0], words(runs.notes)[-1]) == (0, "resumed")


def test_further_stops_do_not_cut_the_save_short(runs):
    process = runs.start(SAVE_S="1")
    process.send_signal(signal.SIGURG)
    until(lambda: "signal" in words(runs.notes))
    process.send_signal(signal.SIGUSR1)
    assert (stop(process)[0], words(runs.notes)) == (75, ["ready", "signal", "saved"])


@pytest.mark.parametrize("save_s", ["0", "0.3"])
@pytest.mark.parametrize("name", ["USR1", "TERM"])
def test_a_signal_to_the_whole_group_reaches_the_job_once(runs, name, save_s):
    process = runs.start(job=[PYTHON, "job.py", name, "0"], name=name, SAVE_S=save_s)
    os.killpg(process.pid, getattr(signal, "SIG" + name))
    assert (ended(process)[0], words(runs.notes)) == (75, ["ready", "signal", "saved"])


def test_the_signal_spares_the_shell_above_and_the_workers_below(runs):
    forks = SAVER.replace('note("ready")', 'if os.fork() == 0: time.sleep(2); os._exit(0)\nnote("ready")')
    (runs.folder / "job.py").write_text(forks)
    process = runs.start(job=["sh", "-c", f"{PYTHON} job.py USR1 0; echo after >> notes"])
    assert (stop(process)[0], words(runs.notes)) == (75, ["ready", "signal", "saved", "after"])


FORWARDER = """
import signal, subprocess, sys
for each in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP, signal.SIGCHLD}:
    signal.signal(each, lambda number, _: child.send_signal(number))
(child := subprocess.Popen(sys.argv[1:])).wait()
"""


@pytest.mark.parametrize(
    ("name", "above", "script"),
    [
        ("USR1", [], "trap : EXIT; JOB; true"),
        ("USR1", [], "trap : USR1; JOB; true"),
        ("USR1", [], "JOB & trap 'kill -USR1 $!' USR1; wait"),
        ("INT", [], "JOB; true"),
        ("USR1", [PYTHON, "-c", FORWARDER], "JOB; true"),
    ],
    ids=["exit trap", "late trap", "forwarding trap", "interrupt", "container"],
)
def test_a_shell_or_launcher_that_catches_the_signal_does_not_keep_it_from_the_job(runs, name, above, script):
    job = [*above, "bash", "-c", script.replace("JOB", f"{PYTHON} job.py {name} 0")]
    process = runs.start("--checkpoint-wait", "10s", job=job, name=name)
    process.terminate()
    assert (process.wait(60), words(runs.notes)) == (75, ["ready", "signal", "saved"])
    assert "exited with 0" in ended(process)[1]


def test_a_script_that_is_the_only_handler_gets_the_signal(runs):
    script = "trap : EXIT; trap 'echo saved >> notes; exit' USR1; echo ready > notes; while :; do sleep 0.1; done"
    assert (stop(runs.start(job=["bash", "-c", script]))[0], words(runs.notes)) == (75, ["ready", "saved"])


def test_a_save_is_awaited_when_the_signal_has_killed_the_shell_above_it(runs):
    process = runs.start(job=["sh", "-c", f"echo $$ > shell; {PYTHON} job.py USR1 0 2>&-; true"], SAVE_S="1")
    process.terminate()
    until(lambda: "signal" in words(runs.notes))
    os.kill(int(words(runs.folder / "shell")[0]), signal.SIGTERM)
    assert (process.wait(60), words(runs.notes)[-1]) == (75, "saved")


def test_a_job_that_goes_on_is_ended_once_it_has_marked_its_save(runs):
    (runs.folder / "done").write_text("from before")
    (runs.folder / "done").chmod(0o666)
    status, said = stop(runs.start("--checkpoint-done", "done", job=[PYTHON, "job.py", "USR1", "mark"]))
    assert (status, words(runs.notes)[-1], "the job has saved" in said) == (75, "saved", True)


def test_a_job_that_gives_no_sign_is_ended_when_its_time_is_over(runs):
    status, said = stop(runs.start("--checkpoint-wait", "1s", job=[PYTHON, "job.py", "USR1", "stay"]))
    assert (status, words(runs.notes)[-1], "the time for the save is over" in said) == (75, "saved", True)


def test_a_job_that_fails_after_its_signal_is_still_to_run_again(runs):
    status, said = stop(runs.start(job=[PYTHON, "job.py", "USR1", "3"]))
    assert (status, "exited with 3" in said) == (75, True)


def test_a_job_with_no_handler_survives_a_warning_and_ends_on_sigterm(runs):
    process = runs.start(name="USR2")
    process.send_signal(signal.SIGURG)
    assert "no process of the job handles SIGUSR2" in process.stderr.readline()
    assert (process.poll(), stop(process)[0]) == (None, -signal.SIGTERM)


def test_a_job_that_cannot_save_and_leaves_politely_has_not_finished(runs):
    status, said = stop(runs.start(job=[PYTHON, "job.py", "TERM", "0"], SLURM_JOB_ID="7", PATH=str(runs.folder)))
    assert (status, "cannot be saved" in said, "requeued" in said) == (75, True, False)


def test_a_job_that_is_still_starting_gets_its_signal_when_it_is_ready(runs):
    job = ["sh", "-c", f"echo up > up; exec {PYTHON} job.py USR1 0"]
    process = runs.start(job=job, ready=False, START_S="1")
    until(lambda: words(runs.folder / "up"))
    assert (stop(process, signal.SIGURG)[0], words(runs.notes)[-1]) == (75, "saved")


def test_a_job_that_ends_its_own_group_has_finished(runs):
    process = runs.start(job=["sh", "-c", "trap : TERM USR1; kill 0; sleep 0.3"], ready=False)
    assert ended(process)[0] == 0


def test_an_undisturbed_job_exits_as_it_did_and_ctrl_c_is_passed_on(runs):
    assert ended(runs.start(job=["sh", "-c", "exit 7"], ready=False))[0] == 7
    assert stop(runs.start(), signal.SIGINT)[0] == -signal.SIGINT


def test_the_time_limit_that_slurm_states_is_met_where_it_cannot_be_asked(runs):
    end = time.time() + 6
    process = runs.start(SLURM_JOB_ID="7", SLURM_JOB_END_TIME=str(int(end)), PATH=str(runs.folder))
    until(lambda: "signal" in words(runs.notes))
    assert time.time() > end - 4.5, "half of a short limit is for work"
    status, said = ended(process)
    assert (status, "the time limit is" in said, "job 7 could not be requeued" in said) == (75, True, True)


def test_a_save_that_a_warning_began_still_ends_before_the_time_limit(runs):
    slurm = {"SLURM_JOB_ID": "7", "SLURM_JOB_END_TIME": str(int(time.time() + 4)), "PATH": str(runs.folder)}
    process = runs.start("--max-requeues", "0", job=[PYTHON, "job.py", "USR1", "stay"], **slurm)
    process.send_signal(signal.SIGURG)
    assert (process.wait(20), words(runs.notes)) == (75, ["ready", "signal", "saved"])
    assert "the time for the save is over" in ended(process)[1]


class Metadata(BaseHTTPRequestHandler):
    """Each cloud's service as its documentation gives it, with the headers that it demands."""

    def answer(self):
        is_ending = self.server.is_ending
        if self.command == "PUT":
            return (200, "token") if self.headers["X-aws-ec2-metadata-token-ttl-seconds"] else (400, "")
        if self.path == "/latest/meta-data/spot/instance-action":
            if self.headers["X-aws-ec2-metadata-token"] != "token":
                return 401, ""
            return (200, '{"action": "terminate", "time": "2030-01-01T00:02:00Z"}') if is_ending else (404, "")
        if self.path == "/computeMetadata/v1/instance/preempted" and self.headers["Metadata-Flavor"] == "Google":
            return 200, "TRUE" if is_ending else "FALSE"
        if self.headers["Metadata"] != "true" or not self.path.startswith("/metadata/"):
            return 400, ""
        if self.path.startswith("/metadata/instance/compute/name?"):
            return 200, "pool_1"
        events = [("Preempt", "pool_2"), ("Freeze", "pool_1"), *([("Preempt", "pool_1")] if is_ending else [])]
        return 200, json.dumps({"Events": [{"EventType": kind, "Resources": [name]} for kind, name in events]})

    def do_GET(self):
        status, body = self.answer()
        self.server.asked += 1
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body.encode())

    def do_PUT(self):
        self.do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture
def metadata():
    with HTTPServer(("127.0.0.1", 0), Metadata) as server:
        server.is_ending, server.asked, server.url = False, 0, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(("cloud", "requests"), [("aws", 4), ("gcp", 2), ("azure", 3)])
def test_a_spot_notice_starts_a_save(runs, metadata, cloud, requests):
    process = runs.start("--spot-notice", f"{cloud}={metadata.url}", http_proxy=metadata.url + "/proxy")
    until(lambda: metadata.asked >= requests)
    assert words(runs.notes) == ["ready"]
    metadata.is_ending = True
    status, said = ended(process)
    assert (status, words(runs.notes)[-1], said.count("\n")) == (75, "saved", 2)
    assert "this spot machine is being taken away" in said


def test_a_service_that_fails_is_named_and_stops_nothing(runs, metadata):
    process = runs.start("--spot-notice", f"gcp={metadata.url}/wrong")
    assert "no spot notice can be seen" in process.stderr.readline()
    (runs.folder / "finish").touch()
    assert ended(process)[0] == 0


def test_criu_is_refused_with_the_other_way_named(runs):
    status, said = ended(runs.start("--criu", "--checkpoint-dir", "images", ready=False))
    assert (status, "CRIU needs root" in said, "--checkpoint-signal" in said) == (1, True, True)
    check = subprocess.run([runs.program, "checkpoint", "--check", "--json"], capture_output=True, **nobody())
    report = json.loads(check.stdout)
    assert (check.returncode, report["ok"], report["obstacles"][0]["id"], words(runs.notes)) == (1, False, "criu", [])


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--checkpoint-signal KILL", "name one that a job can handle"),
        ("--checkpoint-signal 0", "name one that a job can handle"),
        ("--checkpoint-wait 1m", "goes with --checkpoint-signal or --criu"),
        ("--checkpoint-signal USR1 --checkpoint-wait 60", "with its unit"),
        ("--checkpoint-signal USR1 --checkpoint-every 1h", "goes with --criu"),
        ("--checkpoint-signal USR1 --spot-notice moon=http://127.0.0.1:1", "aws"),
        ("--checkpoint-signal USR1 --probe", "does not go with checkpoints"),
        ("--criu", "needs --checkpoint-dir"),
        ("--criu --checkpoint-dir d --trace", "needs the hook"),
        ("--criu --checkpoint-dir d --node-mttf 1h", "goes with --checkpoint-every auto"),
        ("--criu --checkpoint-dir d --checkpoint-keep 0", "--checkpoint-keep"),
        ("--criu --checkpoint-dir d --warm-start 127.0.0.1:1", "must start with http"),
        ("--criu --checkpoint-dir d --warm-start http://127.0.0.1:1 --checkpoint-every 1h", "saves only once"),
    ],
)
def test_flags_that_cannot_work_are_refused_before_the_job_starts(tmp_path, flags, cause):
    assert cause in Cli(tmp_path, "run").refusal(*flags.split(), "--", "touch", "started")
    assert list(tmp_path.iterdir()) == []
