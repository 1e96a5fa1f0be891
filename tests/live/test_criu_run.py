"""`unidle run --criu`, with real CRIU."""

import math
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from imaging import manifest
from servers import free_port, request, wait_for

from jobs import until
from stopping import COUNTER, PYTHON, counts, ended, is_unbroken, stays_as_it_is, stop, words
from support import ROOT, UNIDLE

SERVER = """
import os, sys
from http.server import BaseHTTPRequestHandler, HTTPServer
life = os.urandom(8).hex() + open(sys.argv[2]).read()
class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200); self.end_headers(); self.wfile.write(life.encode())
    def log_message(self, *_): pass
HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


def test_a_job_that_is_stopped_three_times_loses_and_repeats_nothing(imaging):
    assert "SIGTERM came" in imaging.saved()
    assert stays_as_it_is(imaging.out)
    assert "resumed from" in imaging.saved()
    assert stop(imaging.running("--checkpoint-signal", "USR2"), signal.SIGUSR2)[0] == 75
    assert [image.name for image in imaging.images()] == ["unidle-image-000002", "unidle-image-000003"]
    imaging.finish(imaging.running())
    assert (is_unbroken(imaging.out), imaging.images(), imaging.run.report()["exit_code"]) == (True, [], 0)


def test_a_resumed_job_exits_as_it_did_and_a_failure_keeps_its_images(imaging):
    imaging.saved()
    assert "will resume from the last image" in imaging.finish(imaging.running(), 3)
    assert stop(imaging.running(), signal.SIGINT)[0] == -signal.SIGINT
    assert len(imaging.images()) == 1


def test_a_job_that_ends_politely_on_a_signal_has_not_finished(imaging):
    imaging.run.write("job.py", "import signal, sys; signal.signal(signal.SIGHUP, lambda *_: sys.exit())" + COUNTER)
    imaging.saved()
    assert (stop(imaging.running(), signal.SIGHUP)[0], len(imaging.images())) == (0, 1)


def test_a_job_that_a_sigterm_to_every_process_ends_politely_exits_with_75(imaging):
    imaging.run.write("job.py", "import signal, sys; signal.signal(signal.SIGTERM, lambda *_: sys.exit())" + COUNTER)
    imaging.saved()
    process = imaging.running()

    def children(pid):
        return words(Path(f"/proc/{pid}/task/{pid}/children"))

    (keeper,) = [pid for pid in children(process.pid) if words(Path(f"/proc/{pid}/comm")) == ["job-keeper"]]
    for pid in [keeper, *children(keeper)]:
        os.kill(int(pid), signal.SIGTERM)
    assert (ended(process)[0], len(imaging.images())) == (75, 1)


def test_under_nohup_a_hangup_neither_ends_a_resumed_job_nor_makes_it_unfinished(imaging):
    imaging.saved()
    process = imaging.launch("nohup", UNIDLE, "run", "--criu", "--checkpoint-dir", imaging.shelf, *imaging.job)
    imaging.await_output(process)
    process.send_signal(signal.SIGHUP)
    imaging.await_output(process)
    imaging.finish(process)
    assert (is_unbroken(imaging.out), imaging.images()) == (True, [])


def test_a_job_of_an_array_never_resumes_anothers_image(imaging):
    def resumes(index):
        imaging.run.env["SLURM_ARRAY_TASK_ID"] = index
        return "resumed from" in imaging.saved()

    assert [resumes(index) for index in "010"] == [False, False, True]


def test_a_job_whose_results_cannot_be_drained_keeps_its_images(imaging):
    imaging.saved()
    process = imaging.running("--drain", "local:remote", "--drain-patience", "0.1s")
    (imaging.folder / "remote/model/taken").mkdir(parents=True)
    imaging.run.write("local/model", "weights")
    imaging.run.write("finish", "")
    assert (ended(process)[0], len(imaging.images())) == (1, 1)


def test_a_command_that_cannot_start_is_named(imaging):
    imaging.job = ["no-such-program"]
    assert "cannot run 'no-such-program'" in imaging.refused(status=127)


def test_after_a_kill_it_goes_back_to_its_last_regular_image(imaging):
    process = imaging.running("--checkpoint-every", "0.3s", "--checkpoint-keep", "3")
    until(lambda: (imaging.shelf / "unidle-image-000005").exists())
    process.kill()
    assert "the next in" in ended(process)[1]
    assert (is_unbroken(imaging.out), stays_as_it_is(imaging.out), len(imaging.images()) in (3, 4)) == (True,) * 3
    before = len(counts(imaging.out))
    imaging.finish(imaging.running())
    assert 10 < counts(imaging.out)[before] <= before


def test_the_automatic_interval_follows_the_measured_pause(imaging):
    imaging.saved()
    process = imaging.running("--checkpoint-every", "auto", "--node-mttf", "30s")
    until(lambda: len(imaging.images()) == 2)
    said = imaging.finish(process, 1)
    pause = manifest(imaging.images()[1])["pause_ms"] / 1000
    young = max(1, math.sqrt(2 * pause * 30) - pause)
    assert float(re.search(r"the next in ([\d.]+) s", said)[1]) == pytest.approx(young, abs=0.6, rel=0.2)


def test_a_tree_with_threads_pipes_locks_and_shared_memory_carries_on(imaging):
    name = f"unidle-test-{os.getpid()}"
    worker = f"""
import fcntl, multiprocessing, threading, time
from multiprocessing import shared_memory
def echo(asked, answered):
    memory = shared_memory.SharedMemory("{name}")
    while True: answered.put((asked.get(), bytes(memory.buf[:4])))
if __name__ == "__main__":
    fcntl.flock(lock := open("lock", "w"), fcntl.LOCK_EX)
    memory = shared_memory.SharedMemory("{name}", True, 4096)
    memory.buf[:4] = b"kept"
    spawn = multiprocessing.get_context("spawn")
    asked, answered = spawn.Queue(), spawn.Queue()
    spawn.Process(target=echo, args=(asked, answered), daemon=True).start()
    secret, count, last = time.time(), 0, time.monotonic()
    while not __import__("os").path.exists("finish"):
        asked.put(count)
        assert answered.get() == (count, b"kept") and 0 <= time.monotonic() - last < 30
        print(secret, count, flush=True); count += 1; last = time.monotonic(); time.sleep(0.02)
    memory.unlink()
"""
    imaging.job = ["sh", "-c", f"{PYTHON} {imaging.run.write('tree.py', worker)} | cat; echo >> after"]
    for _ in range(2):
        imaging.saved()
        carried = [each for file in manifest(imaging.images()[-1])["shared"] for each in file["names"]]
        assert name in carried
        for each in carried:  # As on another machine.
            Path("/dev/shm", each).unlink(missing_ok=True)
    imaging.finish(imaging.running())
    assert (is_unbroken(imaging.out), (imaging.folder / "after").read_text()) == (True, "\n")


def logging_to(imaging, mode):
    imaging.run.write(
        "job.py",
        COUNTER.replace("    count +=", "    print(secret, count, file=log, flush=True)\n    count +=").replace(
            "secret, count =", f"log = open('log', '{mode}')\nsecret, count ="
        ),
    )
    return imaging.folder / "log"


@pytest.mark.parametrize("mode", ["w", "w+", "a+"])
def test_a_log_that_has_grown_is_cut_back_and_the_rest_is_kept(imaging, mode):
    log = logging_to(imaging, mode)
    imaging.saved()
    process = imaging.running()
    process.kill()
    ended(process)
    grown = log.read_text()
    assert "had grown since the image" in imaging.finish(imaging.running())
    (cut,) = imaging.shelf.glob("unidle-cut-*")
    assert (is_unbroken(log), len(words(cut)) > 0, grown.endswith(cut.read_text())) == (True, True, True)


def test_a_log_that_is_only_appended_to_is_left_as_it_is(imaging):
    log = logging_to(imaging, "a")
    imaging.saved()
    log.write_text(log.read_text() + "requeued\n")
    imaging.finish(imaging.running())
    assert 0 < words(log).index("requeued") < len(words(log)) - 1


@pytest.mark.parametrize("content", ["", "x" * 100_000, None], ids=["emptied", "replaced", "removed"])
def test_a_file_that_is_no_longer_the_jobs_is_not_touched(imaging, content):
    log = logging_to(imaging, "w")
    imaging.saved()
    was = log.read_text()
    log.unlink() if content is None else log.write_text(content)
    said = imaging.refused()
    assert (f"the job had {log} open" in said, log.read_text() if log.exists() else None) == (True, content)
    log.write_text(was)
    imaging.finish(imaging.running())
    assert is_unbroken(log)


def test_a_database_that_has_grown_is_never_cut(imaging):
    opens = "import os; base = os.open('base', os.O_RDWR | os.O_CREAT); os.pwrite(base, b'page', 0)"
    imaging.run.write("job.py", opens + COUNTER)
    imaging.saved()
    imaging.run.write("base", "page and more")
    assert ("rewritten" in imaging.refused(), words(imaging.folder / "base")) == (True, ["page", "and", "more"])


def test_connections_within_the_job_are_kept(imaging):
    pair = """
import socket
server = socket.create_server(("127.0.0.1", 0))
near = socket.create_connection(server.getsockname())
far = server.accept()[0]
"""
    talks = COUNTER.replace("    count += 1", "    near.send(b'x'); count += len(far.recv(1))")
    imaging.run.write("job.py", pair + talks)
    imaging.saved()
    imaging.saved()
    imaging.finish(imaging.running())
    assert is_unbroken(imaging.out)


def test_what_left_the_jobs_tree_is_said_to_be_missing(imaging):
    imaging.job = ["sh", "-c", f"(sleep 600 >/dev/null 2>&1 &); exec {PYTHON} job.py"]
    assert "the image lacks 1 of the job's processes" in imaging.saved()


def test_two_copies_cannot_share_a_folder(imaging):
    first = imaging.running()
    assert "another unidle is using" in imaging.refused("--checkpoint-wait", "0.3s", status=1)
    imaging.finish(first)


def test_a_server_is_saved_once_ready_and_starts_from_there(imaging):
    url = f"http://127.0.0.1:{(port := free_port())}/health"
    imaging.job = [PYTHON, imaging.run.write("server.py", SERVER), port, imaging.run.write("weights", "old")]

    def life(images):
        process = imaging.start("--warm-start", url)
        answer = wait_for(lambda: request(url), "the server's start")
        until(lambda: len(imaging.images()) == images)
        assert request(url) == answer
        assert "already answers" in imaging.refused("--warm-start", url)
        status, said = stop(process)
        assert status == -signal.SIGTERM, said
        return answer, said

    cold, _ = life(1)
    assert life(1)[0] == cold
    assert "with --warm-start" in imaging.refused()
    imaging.run.write("weights", "newer")
    answer, said = life(2)
    assert (answer.endswith(b"newer"), "starts cold: a file that the command names has changed" in said) == (True, True)
    broken = imaging.wrap_criu('[ "$1" = restore ] && exit 1; real "$@"')
    imaging.run.env |= broken
    again, said = life(2)
    assert (again != answer, "cannot be resumed" in said) == (True, True)


def test_it_needs_no_more_than_the_capabilities_that_submit_asks_for(imaging):
    usual = "chown,dac_override,fowner,fsetid,kill,setgid,setuid,setpcap,net_bind_service,sys_chroot,setfcap"
    asked = "checkpoint_restore,net_admin,sys_admin,sys_ptrace,sys_resource,sys_time"
    limit = ["setpriv", "--bounding-set", ",+".join(["-all", *f"{usual},{asked}".split(",")])]
    for _ in range(3):
        process = imaging.launch(*limit, UNIDLE, "run", "--criu", "--checkpoint-dir", imaging.shelf, *imaging.job)
        imaging.await_output(process)
        status, said = stop(process)
        assert status == 75, said
    assert is_unbroken(imaging.out)


def test_gpu_check_rehearses_a_restore_and_can_fail(imaging, script):
    (imaging.folder / imaging.run.write("bin/nvidia-smi", "#!/bin/sh\necho GPU-0abc\n")).chmod(0o755)
    env = imaging.run.env | {"PYTHON": str(script.python), "PATH": f"{imaging.folder / 'bin'}:{os.environ['PATH']}"}
    command = [ROOT / "scripts/gpu-check", "--rehearse", "--unidle", UNIDLE, "restore"]
    for more, verdict in [({}, "ok"), (imaging.wrap_criu('[ "$1" = dump ] && exit 1; real "$@"'), "FAIL")]:
        said = subprocess.run(command, env=env | more, capture_output=True, text=True, check=False).stdout
        assert said.split()[:2] == [verdict, "restore"], said
