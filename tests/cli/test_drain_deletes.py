"""`--drain-deletes` follows a job's rotation, and leaves REMOTE a whole checkpoint wherever the job stops."""

import shutil
import time

import pytest

from draining import Job
from jobs import until
from staging import contents, plant


def shards(step, layout="step{}_rank{}.pt"):
    return [layout.format(step, rank) for rank in range(3)]


def save(folder, names):
    """One after the other, further apart than the ticks of the clock that dates files."""
    for name in names:
        plant(folder, {name: 9000})
        time.sleep(0.02)


def let_it_look(job):
    """Takes over a second. A log replaces no checkpoint."""
    job.sends({f"{time.monotonic_ns()}.log": 1})


def checkpoints(folder):
    return {name for name in contents(folder) if name.endswith(".pt")}


@pytest.mark.parametrize("flags", [[], ["--drain-deletes"]])
def test_rotation_reaches_remote_only_if_asked_and_after_a_newer_save(run, flags):
    plant(run.folder / "remote", {"1/a": 9000, "1/b": 9000})
    job = Job(run, *flags)
    plant(job.remote, {"another node's": 1})
    shutil.rmtree(job.local / "1")
    job.sends({"2/a": 9000})
    time.sleep(0.05)
    assert (job.remote / "1/a").exists()
    job.sends({"2/b": 9000})
    until(lambda: not flags or not (job.remote / "1").exists())
    shutil.rmtree(job.local)
    job.end()
    assert set(contents(job.remote)) == {"2/a", "2/b", "another node's"} | (set() if flags else {"1/a", "1/b"})


@pytest.mark.parametrize("layout", ["step{}_rank{}.pt", "step{}/rank{}.pt"])
def test_a_deletion_that_stops_part_way_takes_no_shard(run, layout):
    old = shards(1, layout)
    save(run.folder / "remote", old)
    job = Job(run, "--drain-deletes")
    (job.local / old[0]).unlink()
    let_it_look(job)
    assert f"kept 1 file in {job.remote} that the job deleted" in job.end()
    assert checkpoints(job.remote) == set(old)


def test_shards_that_are_deleted_slowly_outlast_the_first_new_one(run):
    save(run.folder / "remote", shards(1))
    job = Job(run, "--drain-deletes")
    for name in reversed(shards(1)):
        (job.local / name).unlink()
        let_it_look(job)
    save(job.local, shards(2)[:1])
    job.end()
    assert checkpoints(job.remote) == {*shards(1), shards(2)[0]}


def test_shards_that_this_run_wrote_do_not_replace_each_other(run):
    job = Job(run, "--drain-deletes")
    save(run.folder / "next", shards(1, "step{}/rank{}.pt"))
    with (job.local / "straggler.pt").open("wb"):
        (run.folder / "next/step1").rename(job.local / "step1")
        until(lambda: len(checkpoints(job.remote)) == 3)
        plant(job.local, {"straggler.pt": 9000})
    until((job.remote / "straggler.pt").exists)
    (job.local / "step1/rank0.pt").unlink()
    job.end()
    assert len(checkpoints(job.remote)) == 4


def test_a_last_save_replaces_the_one_before_as_the_job_ends(run):
    save(run.folder / "remote", shards(1))
    job = Job(run, "--drain-deletes")
    save(job.local, shards(2))
    for name in shards(1):
        (job.local / name).unlink()
    assert "kept" not in job.end().replace(str(job.remote), "")
    assert checkpoints(job.remote) == set(shards(2))


@pytest.mark.parametrize("kept", [1, 2])
def test_a_file_that_was_always_open_leaves_no_old_checkpoint_behind(run, kept):
    job = Job(run, "--drain-deletes")
    with (job.local / "metrics.db").open("wb"):
        for step in range(1, 6):
            job.sends({f"step{step}.pt": 9000})
            (job.local / f"step{step - kept}.pt").unlink(missing_ok=True)
    job.end()
    assert checkpoints(job.remote) == checkpoints(job.local)
