"""`unidle stage`: what is copied, and what is never harmed."""

import json
import os
import pty
import shutil
import subprocess
import threading
from pathlib import Path

import pytest

from jobs import until
from staging import MIB, contents, held_up_at, mounted, plant, stamps, without_privilege
from support import ROOT, UNIDLE, Cli, ids
from terminals import read_to_end

FILES = {"a/one": 5000, "a/b/two": 300, "three": 70_000, "empty": 0}


@pytest.fixture
def source(tmp_path):
    return plant(tmp_path / "source", FILES)


@pytest.fixture
def stage(tmp_path):
    return Cli(tmp_path, "stage")


def staged(stage, source, *flags):
    return stage(source, "--cache", "cache", *flags)


def start(source, *flags, **options):
    command = [UNIDLE, "stage", source, "--cache", source.parent / "cache", "--json", *flags]
    return subprocess.Popen(command, stdout=subprocess.PIPE, **options)


def test_it_copies_once_and_prints_the_path(stage, source):
    (source / "nothing here").mkdir()
    (source / "three").chmod(0o755)
    before = stamps(source)
    first = staged(stage, source)
    copy = Path(first["path"])
    assert contents(copy) == contents(source)
    assert [first[key] for key in ("files", "bytes", "copied_files", "copied_bytes")] == [4, 75_300, 4, 75_300]
    assert (copy / "nothing here").is_dir()
    assert [(copy / name).stat().st_mode & 0o777 for name in ("three", "a/one")] == [0o555, 0o444]
    assert (copy / "three").stat().st_mtime_ns == (source / "three").stat().st_mtime_ns
    assert (stage.folder / f"cache/unidle-{os.geteuid()}").stat().st_mode & 0o777 == 0o700
    again = stage.run("stage", "./source/../source/", env={"UNIDLE_CACHE": "cache"})
    assert (again.stdout, "copied nothing" in again.stderr) == (f"{copy}\n", True)
    assert stamps(source) == before
    assert all(f"`{key}`" in (ROOT / "docs/stage.md").read_text() for key in first)


def test_only_changes_are_copied_and_the_path_stays(stage, source):
    first = staged(stage, source)
    times = (source / "a/one").stat()
    plant(source, {"a/one": 5000, "new/four": 11})
    os.utime(source / "a/one", ns=(times.st_atime_ns, times.st_mtime_ns))
    shutil.rmtree(source / "a/b")
    (source / "empty").unlink()
    plant(source, {"a/b": 1, "empty/now a folder": 2})
    again = staged(stage, source)
    assert (again["path"], again["copied_bytes"]) == (first["path"], 5014)
    assert contents(again["path"]) == contents(source)
    assert len(contents(stage.folder / "cache")) == again["files"] + 3, "no more than a tag, a usage and a manifest"


def test_a_copy_that_was_tampered_with_is_mended(stage, source):
    copy = Path(staged(stage, source)["path"])
    (copy / "a/one").unlink()
    (copy / "a/b/two").chmod(0o644)
    plant(copy, {"a/b/two": 300})
    assert staged(stage, source)["copied_bytes"] == 5300
    plant(copy, {"labels.cache": 10})
    assert (staged(stage, source)["copied_bytes"], contents(copy)) == (0, contents(source))


def test_manifests_that_are_damaged_or_later(stage, source):
    manifest = Path(staged(stage, source)["path"]).with_name("manifest")
    whole = manifest.read_bytes()
    for damaged in (whole[:-20], whole.replace(b"three", b"thref"), b""):
        manifest.write_bytes(damaged)
        assert staged(stage, source)["copied_bytes"] == 75_300
    manifest.write_bytes(whole.replace(b"manifest 1 ", b"manifest 2 "))
    assert "a later unidle" in stage.refusal(source, "--cache", "cache")


def test_odd_names(stage, tmp_path):
    names = [
        "a\nb",
        " ",
        "-rf",
        "é 雪",
        "$(x);'\"",
        "\x1b[2J",
        os.fsdecode(b"\xff\xfe"),
        "x" * 255,
        "a:b/..c",
        ".hidden",
    ]
    source = plant(tmp_path / "odd\t:$(name)", dict.fromkeys(names, 9))
    copy = staged(stage, source)["path"]
    assert (contents(copy), Path(copy).parts[-3][:-17]) == (contents(source), "odd____name_")
    assert staged(stage, source)["copied_bytes"] == 0


def test_links(stage, source, tmp_path):
    outside = plant(tmp_path / "outside", {"blob": 40, "folder/file": 2})
    links = {
        "near": "a/one",
        "a/far": source / "three",
        "a/up": "..",
        "blob.bin": "../outside/blob",
        "more": outside / "folder",
        "broken": "nowhere",
        "self": "self",
        "above": tmp_path,
    }
    for name, target in links.items():
        (source / name).symlink_to(target)
    (outside / "folder/again").symlink_to(outside)
    os.mkfifo(source / "pipe")
    report = staged(stage, source)
    copy = Path(report["path"])
    assert [os.readlink(copy / name) for name in ("near", "a/far", "a/up")] == ["a/one", "../three", ".."]
    assert not any((copy / name).is_symlink() for name in ("blob.bin", "more"))
    assert ((copy / "blob.bin").read_bytes(), report["bytes"]) == ((outside / "blob").read_bytes(), 75_342)
    assert {w["id"]: w["count"] for w in report["warnings"]} == {"stage_link_kept": 4, "stage_special_file": 1}
    plant(outside, {"blob": 41})
    assert staged(stage, source)["copied_bytes"] == 41


def test_a_single_file_keeps_the_name_it_was_given(stage, source):
    (source / "model.safetensors").symlink_to("three")
    copy = Path(staged(stage, source / "model.safetensors")["path"])
    assert (copy.name, copy.read_bytes()) == ("model.safetensors", (source / "three").read_bytes())
    plant(source, {"three": 5})
    assert (staged(stage, source / "model.safetensors")["copied_bytes"], copy.stat().st_size) == (5, 5)


def test_exclusions_make_a_set_of_their_own(stage, source):
    (source / "link").symlink_to("a/b/two")
    part = staged(stage, source, "--stage-exclude", "a/b", "--stage-exclude", "t*e")["path"]
    whole = staged(stage, source)["path"]
    assert (set(contents(part)), contents(whole)) == ({"a/one", "empty", "link"}, contents(source))


@pytest.mark.parametrize("name", ["a/b", "three"])
def test_what_cannot_be_read_fails_and_leaves_the_last_copy(stage, source, name):
    copy = staged(stage, source)["path"]
    before = contents(copy)
    plant(source, {"new": 3})
    (source / name).chmod(0)
    command = [*without_privilege(), UNIDLE, "stage", source, "--cache", stage.folder / "cache"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    (source / name).chmod(0o700)
    assert (result.returncode, result.stdout, contents(copy)) == (1, "", before)
    assert f"cannot read {source / name}: Permission denied" in result.stderr


def test_a_source_that_is_gone_or_empty_leaves_the_last_copy(stage, source):
    copy = staged(stage, source)["path"]
    before = contents(copy)
    shutil.rmtree(source)
    assert "No such file" in stage.refusal(source, "--cache", "cache")
    (source / "a").mkdir(parents=True)
    assert "is it mounted?" in stage.refusal(source, "--cache", "cache", status=1)
    assert contents(copy) == before


def test_a_file_that_never_rests_is_not_presented(stage, source):
    stop = threading.Event()

    def scribble():
        with (source / "three").open("r+b", buffering=0) as file:
            while not stop.is_set():
                os.pwrite(file.fileno(), b"x", 0)

    plant(source, {"three": 16 * MIB})
    writer = threading.Thread(target=scribble)
    writer.start()
    try:
        assert "lastly at 'three'" in stage.refusal(source, "--cache", "cache", status=1)
    finally:
        stop.set()
        writer.join()
    assert not list(stage.folder.glob("cache/*/*/current"))
    report = staged(stage, source)
    assert (report["copied_bytes"], contents(report["path"])) == (16 * MIB, contents(source))


def test_a_change_during_the_copy_is_picked_up(source):
    file, wait_for_reader = held_up_at(source / "a/b/two")
    with file:
        process = start(source, "--stage-parallel", "1")
        wait_for_reader()
        file.write(b"rewritten")
        (source / "three").unlink()
        plant(source, {"late": 4})
    assert contents(json.loads(process.communicate()[0])["path"]) == contents(source)


@pytest.mark.parametrize(("boot", "copied"), [(b"", 70_000), (b"another boot", 75_300)])
def test_it_resumes_after_a_kill(stage, source, boot, copied):
    file, wait_for_reader = held_up_at(source / "three")
    with file:
        process = start(source, "--stage-parallel", "1")
        wait_for_reader()
        process.kill()
        assert process.communicate()[0] == b""
    assert not list(stage.folder.glob("cache/*/*/current"))
    [journal] = stage.folder.glob("cache/*/*/partial/journal")
    journal.write_bytes(journal.read_bytes().replace(b"\n", boot + b"\n", 1) + b"\x30half a record")
    report = staged(stage, source)
    assert (report["copied_bytes"], contents(report["path"])) == (copied, contents(source))


@pytest.mark.heavy
def test_a_large_file_resumes_in_the_middle(stage, tmp_path):

    source = plant(tmp_path / "source", {"large": os.urandom(MIB + 1) * 100, "small": 1})
    file, wait_for_reader = held_up_at(source / "small")
    with file:
        process = start(source, "--stage-parallel", "2")
        wait_for_reader()
        [journal] = tmp_path.glob("cache/*/*/partial/journal")
        until(lambda: journal.read_bytes().count(b"large") == 4)
        process.kill()
        process.communicate()
    # Take back the last piece that was finished.
    journal.write_bytes(journal.read_bytes()[:-1])
    report = staged(stage, source)
    assert report["copied_bytes"] in (32 * MIB + 1, 4 * MIB + 101)
    assert contents(report["path"]) == contents(source)


def test_jobs_that_start_together_share_one_copy(tmp_path):
    source = plant(tmp_path / "source", {f"{n % 7}/{n}": 100 for n in range(500)})
    reports = [json.loads(process.communicate()[0]) for process in [start(source) for _ in range(6)]]
    assert sorted(report["copied_bytes"] for report in reports) == [0, 0, 0, 0, 0, 50_000]
    [path] = {report["path"] for report in reports}
    assert contents(path) == contents(source)


def test_a_held_copy_does_not_change(stage, source):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as job:
        usual = Path(staged(stage, source, "--hold", job.pid)["path"])
        before = contents(usual)
        plant(usual, {"labels.cache": b""})
        assert staged(stage, source)["path"] == str(usual)
        plant(source, {"three": 8})
        report = staged(stage, source)
        second = Path(report["path"])
        assert (report["copied_bytes"], ids(report["warnings"])) == (8, {"stage_second_copy"})
        assert (contents(usual), contents(second)) == (before | {"labels.cache": b""}, contents(source))
        assert (usual / "a/one").samefile(second / "a/one")
        assert staged(stage, source)["path"] == str(second)
    report = until(lambda: (r := staged(stage, source))["path"] == str(usual) and r)
    assert (report["copied_bytes"], contents(usual), second.resolve()) == (0, contents(source), usual)
    # On another node, both paths lead to the same files.
    shutil.rmtree(stage.folder / "cache")
    staged(stage, source)
    assert contents(usual) == contents(second) == contents(source)
    plant(source, {"three": 9})
    staged(stage, source)
    assert not second.exists()


def test_nothing_outside_the_cache_is_removed(stage, source, tmp_path):
    precious = plant(tmp_path / "precious", {"one": 4, "b/two": 4})
    plant(tmp_path / "cache", {"someone else's": 3})
    copy = Path(staged(stage, source)["path"])
    before = stamps(precious), stamps(source)
    shutil.rmtree(copy / "a")
    for link in (copy / "a", copy / "extra", copy.parents[1] / "partial", copy.parents[2] / "x-0123456789abcdef"):
        link.symlink_to(precious)
    assert contents(staged(stage, source)["path"]) == contents(source)
    (copy / "extra").symlink_to(precious)
    other = plant(tmp_path / "other", {"file": 90_000})
    assert staged(stage, other, "--cache-size", "100KiB")["evicted_sets"] == 1
    assert (stamps(precious), stamps(source)) == before
    assert (tmp_path / "cache/someone else's").exists()


def test_a_mount_inside_a_copy_is_not_entered(stage, source, tmp_path):
    precious = plant(tmp_path / "precious", {"file": 4})
    with mounted(Path(staged(stage, source)["path"]) / "view", "--bind", precious):
        assert "something is mounted there" in stage.refusal(source, "--cache", "cache", status=1)
    assert (precious / "file").exists()


def test_a_mount_on_a_folder_of_the_set_is_not_emptied(stage, source, tmp_path):
    (source / "outputs").mkdir()
    precious = plant(tmp_path / "precious", {"file": 4})
    with mounted(Path(staged(stage, source)["path"]) / "outputs", "--bind", precious):
        assert "mounted in the copy" in stage.refusal(source, "--cache", "cache", status=1)
    assert (precious / "file").exists()


def test_an_exclusion_may_start_with_a_dot_and_a_slash(stage, source):
    assert set(contents(staged(stage, source, "--stage-exclude", "./a")["path"])) == {"three", "empty"}


def test_a_cache_and_a_source_may_not_contain_each_other(stage, source, tmp_path):
    (tmp_path / "alias").symlink_to(source)
    before = stamps(source)
    for cache in (source, source / "a/new/cache", "alias/cache"):
        assert "inside the source" in stage.refusal(source, "--cache", cache)
    assert stamps(source) == before
    copy = staged(stage, source)["path"]
    assert "inside the cache" in stage.refusal(copy, "--cache", "cache")
    (source / "loop").symlink_to(copy)
    assert "leads to the cache" in stage.refusal(source, "--cache", "cache")


def test_a_root_that_is_not_ours_is_left_alone(stage, source, tmp_path):
    name = f"unidle-{os.geteuid()}"
    theirs = plant(tmp_path / "used" / name, {"x-0123456789abcdef/file": 3})
    before = stamps(theirs)
    assert "did not put there" in stage.refusal(source, "--cache", "used", "--cache-size", "0")
    (tmp_path / name).symlink_to(theirs)
    assert "not a folder of this user's own" in stage.refusal(source, "--cache", ".")
    assert stamps(theirs) == before
    root = Path(staged(stage, source)["path"]).parents[2]
    (root / "CACHEDIR.TAG").write_text((root / "CACHEDIR.TAG").read_text().replace("layout 1", "layout 2"))
    assert "a later unidle" in stage.refusal(source, "--cache", "cache")
    if os.geteuid() == 0:
        os.chown(root, 12345, 12345)
        assert "not a folder of this user's own" in stage.refusal(source, "--cache", "cache")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "name a source"),
        (["source"], "--cache FOLDER"),
        (["source", "--cache", "c", "--cache-size", "5"], "with its unit"),
        (["source", "--cache", "c", "--stage-parallel", "0"], "--stage-parallel"),
        (["source", "--cache", "c", "--hold", "2000000000"], "no such process"),
        (["/dev/null", "--cache", "c"], "neither a folder nor a file"),
        (["s3://bucket/set", "--cache", "c"], "name an rclone remote"),
    ],
)
def test_bad_usage(stage, source, words, message):
    assert message in stage.refusal(*words)
    assert not (stage.folder / "c").exists()


def test_progress_shows_on_a_terminal_only(stage, source):
    ours, theirs = pty.openpty()
    start(source, stderr=theirs, env=os.environ | {"TERM": "xterm"}).communicate()
    os.close(theirs)
    shown = read_to_end(ours)
    os.close(ours)
    assert (b"Copying: 0 of 4 files" in shown, shown.endswith(b"\r\x1b[K")) == (True, True)
    assert stage.run("stage", source, "--cache", "other", "--quiet").stderr == ""
