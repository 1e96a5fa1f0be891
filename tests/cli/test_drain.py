"""`unidle run --drain`. Mostly the job only waits, and the test writes its files."""

import ctypes
import fcntl
import io
import json
import os
import select
import signal
import struct
import subprocess
import time
import zipfile

import pytest

from draining import FLAGS, Job
from jobs import until
from staging import MIB, contents, disk, helper_of, mounted, plant, without_privilege
from support import UNIDLE


def archive(size):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as file:
        file.writestr("data.pkl", os.urandom(size))
    return data.getvalue()


def tensors(size):
    header = json.dumps({"w": {"dtype": "U8", "shape": [size], "data_offsets": [0, size]}}).encode()
    return struct.pack("<Q", len(header)) + header + os.urandom(size)


def test_finished_files_go_while_the_job_runs_and_no_others(run):
    job = Job(run)
    plant(job.local, {"a.pt.tmp": 9000, "tmp-checkpoint-5/a": 9000, "gone.part": 1})
    with (job.local / "open.pt").open("wb", buffering=0) as file:
        file.write(b"x" * 9000)
        job.sends({"step 1/é\n.pt": 9000})
        assert set(contents(job.remote)) == {"step 1/é\n.pt"}
        file.write(b"the rest")
    (job.local / "a.pt.tmp").rename(job.local / "a.pt")
    (job.local / "tmp-checkpoint-5").rename(job.local / "checkpoint-5")
    plant(job.local, {"temp_0.7/samples": 5})
    (job.local / "empty").mkdir()
    assert "left 'gone.part'" in job.end()
    (job.local / "gone.part").unlink()
    assert (contents(job.remote), (job.remote / "empty").is_dir()) == (contents(job.local), True)


def test_a_marker_waits_for_its_data_but_not_for_a_log(run):
    job = Job(run)
    (job.local / "step_2").mkdir()
    with (job.local / "train.log").open("w") as log:
        with (job.local / "step_2/shard1").open("wb"):
            plant(job.local, {"step_2/DONE": 0, "latest": b"step_2\n", "pointer": b"?"})
            (job.local / "best").symlink_to(job.local / "step_2")
            job.sends({"step_2/shard0": 9000})
            assert (os.listdir(job.remote), os.listdir(job.remote / "step_2")) == (["step_2"], ["shard0"])
        until(
            lambda: (
                len(os.listdir(job.remote)) == 4 and len(contents(job.remote)) == 5 and (job.remote / "best").exists()
            )
        )
        print("the last line", file=log, flush=True)
        job.end()
    assert (contents(job.remote), os.readlink(job.remote / "best")) == (contents(job.local), "step_2")


def test_each_appears_by_a_rename_and_the_pointer_last(run):
    libc = ctypes.CDLL(None)
    job = Job(run)
    watch = libc.inotify_init()
    created, moved_in = 0x100, 0x80
    libc.inotify_add_watch(watch, bytes(job.remote), created | moved_in)
    plant(job.local, {"latest": b"big", "small": 10, "_SUCCESS": 0, "big": 4 * MIB})
    job.end()
    events, names = os.read(watch, 65536), []
    os.close(watch)
    while events:
        _, mask, _, length = struct.unpack("iIII", events[:16])
        names.append((mask, events[16 : 16 + length].rstrip(b"\0").decode()))
        events = events[16 + length :]
    assert [name for mask, name in names if mask == moved_in] == ["big", "small", "_SUCCESS", "latest"]
    assert all(name.startswith(".unidle-part-") for mask, name in names if mask == created)


def test_a_save_on_sigterm_is_safe_before_we_exit(run):
    job = Job(run, line="trap 'head -c 30000000 /dev/urandom >local/last.pt; exit 7' TERM; : >ready; read line")
    until((run.folder / "ready").exists)
    job.process.terminate()
    until((job.local / "last.pt").exists)
    with (job.local / "slow").open("wb", buffering=0) as straggler:
        until((job.remote / "last.pt").exists)
        os.killpg(job.process.pid, signal.SIGTERM)
        time.sleep(0.1)
        assert job.process.poll() is None
        straggler.write(b"done")
    job.end(7)
    assert contents(job.remote) == contents(job.local)
    assert len(contents(job.remote)["last.pt"]) == 30_000_000


@pytest.mark.parametrize(("name", "make"), [("last.pt", archive), ("model.safetensors", tensors)])
def test_a_save_that_was_cut_short_replaces_nothing(run, name, make):
    good, cut = make(9000), make(20_000)[:-30]
    plant(run.folder / "remote", {name: good, "latest": b"1"})
    job = Job(run)
    plant(job.local, {name: cut, "latest": name.encode()})
    assert f"did not finish '{name}' and 1 other" in job.end(1)
    aside = {f".unidle-unfinished/{name}": cut, ".unidle-unfinished/latest": name.encode()}
    assert contents(job.remote) == {name: good, "latest": b"1"} | aside
    Job(run).end()
    assert contents(job.local) == {name: good, "latest": b"1"}


def test_a_job_that_is_killed_as_it_overwrites_a_file_replaces_nothing(run):
    good = contents(plant(run.folder / "remote", {"state.bin": 9000}))
    job = Job(run, line="exec >local/state.bin; printf half; read line; kill -9 $$")
    job.sends({"other": 9000})
    assert "did not finish 'state.bin'" in job.end(-9)
    assert contents(job.remote).items() >= (good | {".unidle-unfinished/state.bin": b"half"}).items()


def test_half_a_checkpoint_leaves_the_whole_one_before(run):
    before = contents(plant(run.folder / "remote", {"model.pt": archive(9000), "optimizer.pt": archive(9000)}))
    job = Job(run)
    plant(job.local, {"model.pt": archive(9000), "optimizer.pt": archive(9000)[:5000]})
    job.end(1)
    after = contents(job.remote)
    assert [after[".unidle-previous/model.pt"], after["optimizer.pt"]] == [before["model.pt"], before["optimizer.pt"]]


def test_a_file_that_shrinks_leaves_the_one_before(run):
    before = contents(plant(run.folder / "remote", {"state.bin": 9000, "whole.pt": archive(9000)}))
    job = Job(run)
    plant(job.local, {"state.bin": 5000, "whole.pt": archive(5000)})
    assert "'state.bin' may be part of an unfinished save" in job.end()
    assert contents(job.remote) == contents(job.local) | {".unidle-previous/state.bin": before["state.bin"]}


def test_a_job_resumes_on_another_node_and_back(run):
    local, remote = run.folder / "local", run.folder / "remote"
    step = "umask 077; mkdir -p local/c; echo $(($(cat local/c/step || echo 0) + 1)) >local/n; mv local/n local/c/step"
    run.shell(step, flags=FLAGS)
    local.rename(run.folder / "first node")
    run.shell(step, flags=[*FLAGS, "--drain-clean"])
    assert (contents(remote), os.listdir(local)) == ({"c/step": b"2\n"}, [])
    (run.folder / "first node").replace(local)
    run.shell("true", flags=[*FLAGS, "--drain-no-fetch"])
    assert (contents(remote), contents(local)) == ({"c/step": b"2\n"}, {"c/step": b"1\n"})
    run.shell(step, flags=FLAGS)
    assert contents(remote) == {"c/step": b"3\n"}
    assert [(remote / name).stat().st_mode & 0o777 for name in ("c", "c/step")] == [0o700, 0o600]
    run.shell("true", flags=FLAGS)
    assert ("drained 0 files" in run.err, "fetched" in run.err) == (True, False)


def test_an_outage_is_told_and_outlasted(run):
    job = Job(run)
    job.remote.rename(run.folder / "away")
    plant(job.local, {"a.pt": 9000})
    assert "the drain is failing" in job.process.stderr.readline()
    job.process.stdin.write("\n")
    job.process.stdin.flush()
    until(lambda: "waiting up to 5 min" in job.process.stderr.readline())
    (run.folder / "away").rename(job.remote)
    assert (job.process.wait(), contents(job.remote)) == (0, contents(job.local))


def test_a_full_remote_fails_the_job_and_loses_nothing(run):
    with disk(run.folder / "remote", "size=1m") as remote:
        before = contents(plant(remote, {"last.pt": 9000, "optimizer.pt": 9000, "latest": b"1"}))
        job = Job(run, "--drain-patience", "0.3s", "--drain-clean")
        written = contents(plant(job.local, {"last.pt": 2 * MIB, "optimizer.pt": 9000, "latest": b"2"}))
        assert "last.pt: No space left" in job.end(1)
        assert (contents(remote), contents(job.local)) == (before, written)
    run.shell("true", flags=FLAGS)
    assert contents(remote) == written


def test_nothing_is_written_under_a_mount_that_has_gone(run):
    with disk(run.folder / "remote", "size=1m"):
        job = Job(run, "--drain-patience", "0s")
    if subprocess.check_output(["stat", "-fc%T", run.folder]) == b"tmpfs\n":
        pytest.skip("the test's folder is of the same type as the mount")
    plant(job.local, {"a.pt": 10})
    assert ("is it mounted?" in job.end(1), contents(job.remote)) == (True, {})


def test_no_job_starts_without_room_for_its_checkpoints(run):
    plant(run.folder / "remote", {"last.pt": 2 * MIB})
    with disk(run.folder / "local", "size=1m"):
        run.shell("echo started", flags=FLAGS, status=1)
    assert (run.out, "--drain-no-fetch" in run.err) == ("", True)


def test_what_cannot_be_read_is_reported_and_the_rest_goes(run):
    line = "cd local; mkdir shut; echo >shut/a; chmod 0 shut; head -c 9000 /dev/zero >good"
    command = [*without_privilege(), UNIDLE, "run", *FLAGS, "--drain-patience", "0s", "--", "sh", "-c", line]
    result = subprocess.run(command, cwd=run.folder, env=run.env, capture_output=True, text=True, check=False)
    (run.folder / "local/shut").chmod(0o700)
    assert (result.returncode, "shut: Permission denied" in result.stderr) == (1, True)
    assert os.listdir(run.folder / "remote") == ["good"]


@pytest.mark.parametrize("killed", ["wrapper", "helper"])
def test_the_files_arrive_if_one_of_our_processes_is_killed(run, killed):
    job = Job(run, line="read line; echo saved >local/last")
    until(run.report)
    os.kill(job.process.pid if killed == "wrapper" else helper_of(job.process), 9)
    job.end(-9 if killed == "wrapper" else 0)
    assert contents(job.remote) == {"last": b"saved\n"}


def test_the_tasks_of_a_job_share_a_route(run):
    first, second = Job(run, "--drain-clean"), Job(run, "--drain-clean")
    with (first.local / "rank1").open("wb", buffering=0) as file:
        plant(first.local, {"rank0": 9000})
        first.end()
        assert (set(contents(first.remote)), len(contents(first.local))) == ({"rank0"}, 2)
        file.write(b"done")
    assert "drained 1 file" in second.end()
    assert (contents(first.remote)["rank1"], contents(first.local)) == (b"done", {})


def test_the_jobs_own_output_is_not_waited_for(run):
    with (plant(run.folder / "local", {"output": 0}) / "output").open("w") as output:
        run.shell("echo hello", flags=[*FLAGS, "--drain-patience", "0s", "--quiet"], stdout=output, stderr=output)
    assert contents(run.folder / "remote") == {"output": b"hello\n"}


def test_a_folder_that_replaces_a_link_is_not_written_through_it(run):
    plant(run.folder / "remote", {"step1/model": b"one"})
    (run.folder / "remote/best").symlink_to("step1")
    line = "cd local; rm best; mkdir best; printf two >best/model"
    run.shell(line, flags=[*FLAGS, "--drain-patience", "0s"], status=1)
    assert "best is a link where the job has a folder" in run.err
    assert (run.folder / "remote/step1/model").read_bytes() == b"one"


def test_one_folder_under_two_names_is_refused(run):
    (run.folder / "local").symlink_to("remote")
    run.shell("echo >local/model", flags=[*FLAGS, "--drain-clean"], status=2)
    assert "lead to the same files" in run.err


def test_cleaning_spares_a_file_that_both_ends_share(run):
    plant(run.folder / "remote", {"sub/model": 9000})
    with mounted(run.folder / "local/sub", "--bind", run.folder / "remote/sub"):
        run("true", flags=[*FLAGS, "--drain-clean"])
    assert (run.folder / "remote/sub/model").exists()


def test_a_local_folder_serves_one_remote_until_it_is_empty(run):
    other = plant(run.folder / "other", {"last.pt": b"theirs"})
    job = Job(run)
    run("true", flags=["--drain", "local:other"], status=2)
    plant(job.local, {"last.pt": b"ours"})
    job.end()
    run("true", flags=["--drain", "local:other"], status=2)
    assert f"is for the files of {job.remote}" in run.err
    run("true", flags=[*FLAGS, "--drain-clean"])
    run("true", flags=["--drain", "local:other"])
    assert contents(other) == contents(job.local) == {"last.pt": b"theirs"}


@pytest.mark.parametrize(("shut", "status"), [("remote/step1", 1), ("remote/lost+found", 0), ("local/lost+found", 0)])
def test_no_job_resumes_from_part_of_remote(run, shut, status):
    plant(run.folder, {f"{shut}/a": 1})
    (run.folder / shut).chmod(0)
    command = [*without_privilege(), UNIDLE, "run", *FLAGS, "--drain-patience", "0s", "--", "echo", "ran"]
    result = subprocess.run(command, cwd=run.folder, env=run.env, capture_output=True, text=True, check=False)
    (run.folder / shut).chmod(0o700)
    assert (result.returncode, result.stdout) == (status, "" if status else "ran\n"), result.stderr


def test_a_wait_for_a_lock_on_local_is_told(run):
    (run.folder / "local").mkdir()
    lock = os.open(run.folder / "local", os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    process = run.start("true", flags=FLAGS)
    told = select.select([process.stderr], [], [], 30)[0]
    os.close(lock)
    assert told
    assert "waiting for another process" in process.communicate(timeout=60)[1]
    assert process.returncode == 0
