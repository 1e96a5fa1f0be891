"""`unidle run --stage`."""

import os
import shutil

import pytest

from jobs import until
from staging import contents, helper_of, plant
from support import Cli

FLAGS = ["--stage", "set", "--cache", "cache"]


@pytest.fixture
def stage(run):
    plant(run.folder, {"set/file": b"one", "other/file": b"two"})
    return Cli(run.folder, "stage")


def test_the_job_gets_the_paths(run, stage):
    script = 'echo "$@" "$UNIDLE_STAGED" "$UNIDLE_STAGED2"; cat {staged}/file {staged2}/file'
    words = ["--data={staged1}/x", "{staged3}", "${staged}"]
    run("sh", "-c", script, "sh", *words, flags=["--stage", "set", "--stage", "other"], env={"UNIDLE_CACHE": "cache"})
    first, second = (stage(name, "--cache", "cache")["path"] for name in ("set", "other"))
    assert run.out == f"--data={first}/x {{staged3}} ${{staged}} {first} {second}\nonetwo"
    assert "staged 1 file" in run.err


def test_the_job_inherits_nothing_of_ours(run, stage):
    line = "ls /proc/$$/fd; grep -E 'Sig(Ign|Blk)' /proc/self/status"
    run.shell(line)
    plain = run.out
    run.shell(line, flags=[*FLAGS, "--drain", "local:remote", "--quiet"])
    assert (run.out, run.err) == (plain, "")


@pytest.mark.parametrize("killed", ["nobody", "wrapper", "helper"])
def test_the_set_is_held_for_the_life_of_the_job(run, stage, killed):
    job = run.start("sh", "-c", "echo {staged}; read line; cat {staged}/file", flags=FLAGS)
    path = job.stdout.readline().strip()
    until(run.report)
    if killed != "nobody":
        os.kill(job.pid if killed == "wrapper" else helper_of(job), 9)
    plant(run.folder, {"set/file": b"new"})
    assert contents(stage("set", "--cache", "cache")["path"]) == {"file": b"new"}
    tight = ["other", "--cache", "cache", "--cache-size", "4KiB"]
    assert "no room" in stage.refusal(*tight, status=1)
    assert job.communicate("\n")[0] == "one"
    assert job.returncode == (-9 if killed == "wrapper" else 0)
    until(lambda: stage.run("stage", *tight).returncode == 0)
    assert not os.path.exists(path)


def test_the_hold_outlives_a_wrapper_that_is_killed_at_once(run, stage):
    job = run.start("sh", "-c", "kill -9 $PPID; read line", flags=FLAGS)
    assert job.wait() == -9
    assert "no room" in stage.refusal("other", "--cache", "cache", "--cache-size", "4KiB", status=1)
    job.communicate("\n")


def test_no_job_starts_without_its_data(run, stage):
    shutil.rmtree(run.folder / "set")
    (run.folder / "set").mkdir()
    run.shell("echo started", flags=FLAGS, status=1)
    assert (run.out, "is it mounted?" in run.err) == ("", True)


def test_a_broken_settings_file_matters_only_where_it_is_needed(run, stage):
    run.write("unidle.yaml", "cache: [")
    run.shell("true", flags=FLAGS)
    run.shell("true", flags=["--stage", "set"], status=2)
    assert "unidle.yaml" in run.err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--cache", "cache"], "--cache goes with --stage"),
        (["--drain-clean"], "--drain-clean goes with --drain"),
        (["--drain", "local"], "LOCAL:REMOTE"),
        (["--drain", "local:store:bucket"], "a mounted folder"),
        (["--drain", "local:local/inner"], "inside the other"),
        (["--drain", "local:remote", "--drain", "more:remote/inner"], "overlaps another"),
        (["--drain", "cache:remote", *FLAGS], "overlaps the staged sets"),
        (["--drain", "local:remote", "--drain-patience", "5"], "write a duration"),
    ],
)
def test_bad_usage(run, stage, flags, message):
    run.shell("echo started", flags=flags, status=2)
    assert (run.out, message in run.err) == ("", True)
    assert not {"local", "remote", "cache"} & set(os.listdir(run.folder))
