"""`unidle checkpoint` and `unidle restore`, on processes that unidle did not start."""

import os
import pty
import signal
import socket
import subprocess
from pathlib import Path

from imaging import flip_a_bit

from jobs import until
from stopping import COUNTER, PYTHON, counts, ended, grows, is_unbroken, stop
from support import UNIDLE
from terminals import read_until


def job_of(imaging, *command, **options):
    process = imaging.launch(*(command or imaging.job), **options)
    imaging.await_output(process)
    return process


def restore(imaging, place=None):
    return job_of(imaging, UNIDLE, "restore", place or imaging.shelf)


def obstacles(imaging, pid, status=1):
    return {each["id"]: each["reason"] for each in imaging.checkpoint(pid, "--check", status=status)["obstacles"]}


def test_a_process_goes_on_after_a_save_and_comes_back_under_its_own_id(imaging):
    job = job_of(imaging)
    check = imaging.checkpoint(job.pid, "--check")
    assert (check["ok"], check["processes"], check["obstacles"], imaging.shelf.exists()) == (True, 1, [], False)
    saved = imaging.checkpoint(job.pid)
    assert (saved["stopped"], 0.5 < saved["image_bytes"] / check["host_bytes"] < 2) == (False, True)
    grows(imaging.out)
    status, said = ended(imaging.launch(UNIDLE, "restore", imaging.shelf))
    assert (status, f"still running, as process {job.pid}" in said) == (2, True)
    imaging.checkpoint(job.pid, "--stop")
    assert job.wait(10) == -signal.SIGKILL
    resumed = restore(imaging)
    assert imaging.checkpoint(job.pid, "--stop")["path"] == str(imaging.images()[-1])
    assert f"as process {job.pid}" in ended(resumed)[1]
    imaging.finish(restore(imaging), 5)
    assert (is_unbroken(imaging.out), len(imaging.images())) == (True, 2)


def test_a_child_of_a_script_with_pipes_is_restored_to_our_output(imaging):
    job_of(imaging, "sh", "-c", f"sh -c 'echo $$ > pid; exec {PYTHON} job.py' | cat", stdin=subprocess.PIPE)
    imaging.checkpoint((imaging.folder / "pid").read_text().strip(), "--stop")
    ended(imaging.run.started[-1])
    assert stop(restore(imaging))[0] == -signal.SIGTERM
    assert is_unbroken(imaging.out)


def test_where_its_id_is_taken_it_gets_a_namespace_of_its_own(imaging):
    isolated = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c"]
    saves = f"setsid {PYTHON} job.py </dev/null >>out 2>&1 & sleep 1; {UNIDLE} checkpoint $! --checkpoint-dir images --stop >&2"
    assert ended(imaging.launch(*isolated, saves))[0] == 0
    resumed = job_of(imaging, *isolated, f"sleep 600 & {UNIDLE} restore images; exit $?")
    assert "as process" not in imaging.finish(resumed, 4)
    assert is_unbroken(imaging.out)


def test_an_image_of_a_run_and_an_older_one_can_be_restored_by_name(imaging):
    imaging.saved()
    first = len(counts(imaging.out))
    assert stop(restore(imaging))[0] == 75
    second = len(counts(imaging.out))
    imaging.finish(restore(imaging, imaging.images()[0]))
    assert counts(imaging.out)[second] == first
    flip_a_bit(imaging.images()[1] / "pages-1.img")
    assert ended(imaging.launch(UNIDLE, "restore", imaging.images()[1]))[0] == 2


def test_a_restore_that_is_stopped_in_turn_removes_no_image(imaging):
    imaging.saved()
    imaging.saved()
    assert (stop(restore(imaging))[0], len(imaging.images())) == (75, 3)


def test_a_job_in_a_terminal_is_restored_into_another(imaging):
    def in_terminal(line):
        near, far = pty.openpty()
        process = imaging.launch("setsid", "--ctty", "--wait", "sh", "-c", line, stdin=far, stdout=far, stderr=far)
        os.close(far)
        return process, near

    shell, first = in_terminal(f"sh -c 'echo $$ > pid; exec {PYTHON} job.py'; true")
    secret = read_until(first, rb"[0-9a-f]{16}")[0]
    imaging.checkpoint((imaging.folder / "pid").read_text().strip(), "--stop")
    shell.wait(10)
    assert "must be resumed in one" in ended(imaging.launch(UNIDLE, "restore", imaging.shelf))[1]
    shell, second = in_terminal(f"{UNIDLE} restore images; exit $?")
    read_until(second, secret)
    imaging.finish(shell, 6)
    os.close(first)
    os.close(second)


def test_a_process_that_was_stopped_stays_so(imaging):
    job = job_of(imaging)
    job.send_signal(signal.SIGSTOP)

    def is_stopped():
        return ") T " in Path(f"/proc/{job.pid}/stat").read_text()

    until(is_stopped)
    imaging.checkpoint(job.pid)
    assert until(is_stopped, 2)


def test_the_check_names_each_obstacle(imaging):
    assert imaging.checkpoint("--check")["criu"] >= "4.1"
    assert "no_process" in obstacles(imaging, 2**22 + 1)
    assert "system_process" in obstacles(imaging, 1)
    assert "includes_unidle" in obstacles(imaging, os.getpid())
    assert "other_container" in obstacles(imaging, imaging.running().pid)
    traces = "import ctypes, os, time\nif (pid := os.fork()) == 0: time.sleep(600)\nctypes.CDLL(None).ptrace(0x4206, pid, 0, 0)"
    traced = job_of(imaging, PYTHON, imaging.run.write("traces.py", traces + COUNTER))
    assert f"traced by process {traced.pid}" in obstacles(imaging, traced.pid)["traced"]


def test_the_check_knows_of_space_ranks_and_connections(imaging):
    with socket.create_server(("127.0.0.1", 0)) as server, imaging.small_disk("1m"):
        shared = Path(f"/dev/shm/nccl-test{os.getpid()}")
        holds = f"""
import mmap, os, socket
connection = socket.create_connection({server.getsockname()})
with open("{shared}", "w+b") as file: file.truncate(4096); ranks = mmap.mmap(file.fileno(), 0)
os.unlink("{shared}")"""
        job = job_of(imaging, PYTHON, imaging.run.write("holds.py", holds + COUNTER))
        assert set(obstacles(imaging, job.pid)) == {"disk_space", "nccl", "connections"}
        assert "--checkpoint-signal" in imaging.checkpoint(job.pid, status=1)
        grows(imaging.out)


def test_another_processs_folder_and_an_empty_one_are_refused(imaging):
    imaging.shelf.mkdir()
    assert "holds no image" in ended(imaging.launch(UNIDLE, "restore", imaging.shelf))[1]
    imaging.checkpoint(job_of(imaging).pid, "--stop")
    assert "another command" in imaging.checkpoint(job_of(imaging, *imaging.job, "more").pid, status=2)
