"""`unidle stage`: eviction and full disks."""

import subprocess
from pathlib import Path

import pytest

from jobs import until
from staging import MIB, contents, disk, held_up_at, plant
from support import UNIDLE, Cli


@pytest.fixture
def stage(tmp_path):
    for name in "abcd":
        plant(tmp_path / name, {"first": MIB // 2, "second": MIB // 2})
    return Cli(tmp_path, "stage")


def kept(stage):
    return "".join(sorted(path.parent.name[0] for path in stage.folder.glob("cache/*/*/current")))


def test_the_least_recently_used_set_goes(stage):
    limit = ["--cache", "cache", "--cache-size", "3MiB"]
    assert [stage(name, *limit)["evicted_sets"] for name in "abca"] == [0, 0, 0, 0]
    report = stage("d", *limit)
    assert (kept(stage), report["evicted_sets"], report["evicted_bytes"]) == ("acd", 1, MIB)
    stage("c", "--cache", "cache", "--cache-size", "1MiB")
    assert kept(stage) == "c"


def test_a_held_set_stays_and_nothing_goes_in_vain(stage):
    limit = ["--cache", "cache", "--cache-size", "2MiB"]
    plant(stage.folder / "d", {"third": MIB})
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as job:
        stage("a", *limit, "--hold", job.pid)
        stage("b", *limit)
        stage("c", *limit)
        assert kept(stage) == "ac"
        assert "1.0 MiB over --cache-size" in stage.refusal("d", *limit, status=1).replace("1 MiB", "1.0 MiB")
        assert kept(stage) == "ac"
    until(lambda: stage.run("stage", "d", *limit).returncode == 0)
    assert kept(stage) == "d"


def test_room_that_is_promised_to_another_job_is_not_free(stage):
    limit = ["--cache", "cache", "--cache-size", "1.5MiB"]
    file, wait_for_reader = held_up_at(stage.folder / "a/first")
    with file:
        other = subprocess.Popen([UNIDLE, "stage", "a", "--stage-parallel", "1", *limit], cwd=stage.folder)
        wait_for_reader()
        assert "no room" in stage.refusal("b", *limit, status=1)
    assert (other.wait(), kept(stage)) == (0, "a")


def test_sets_go_to_keep_space_free(stage):
    with disk(stage.folder / "cache", "size=3500k"):
        for name in "abcd":
            stage(name, "--cache", "cache")
        assert kept(stage) == "bcd"
        stage("a", "--cache", "cache", "--keep-free", "1MiB")
        assert kept(stage) == "ad"
        assert "the disk lacks" in stage.refusal("b", "--cache", "cache", "--keep-free", "3MiB", status=1)
        assert kept(stage) == "ad"


def test_sets_go_for_want_of_inodes(stage):
    for name in "ab":
        plant(stage.folder / name, {f"{n % 150}/{n}": 1 for n in range(300)})
    with disk(stage.folder / "cache", "size=50m,nr_inodes=500"):
        assert [stage(name, "--cache", "cache")["evicted_sets"] for name in "ab"] == [0, 1]


def test_a_set_that_fits_only_once_replaces_itself(stage):
    with disk(stage.folder / "cache", "size=1400k"):
        stage("a", "--cache", "cache")
        plant(stage.folder / "a", {"first": MIB // 2})
        report = stage("a", "--cache", "cache")
        assert (report["copied_bytes"], contents(report["path"])) == (MIB // 2, contents(stage.folder / "a"))


def test_a_disk_that_fills_meanwhile_is_given_back(stage):
    with disk(stage.folder / "cache", "size=4m") as cache:
        copy = Path(stage("a", "--cache", "cache")["path"])
        before = contents(copy)
        plant(stage.folder / "a", {"first": MIB, "second": MIB})
        file, wait_for_reader = held_up_at(stage.folder / "a/second")
        with file:
            command = [UNIDLE, "stage", "a", "--cache", cache, "--stage-parallel", "1"]
            process = subprocess.Popen(command, cwd=stage.folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
            wait_for_reader()
            plant(cache, {"another program's": 3 * MIB // 2})
        out, err = process.communicate()
        assert (process.returncode, out, b"second: No space left" in err) == (1, b"", True)
        assert (contents(copy), list(cache.glob("*/*/partial"))) == (before, [])
