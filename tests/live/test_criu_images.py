"""No fault costs an image that was whole, and no image is resumed that should not be."""

import os
import random
import shutil
import signal
import time

import pytest
from imaging import flip_a_bit, manifest, rewrite

from stopping import COUNTER, counts, grows, is_unbroken, stop, words

FORMAT_1 = (
    "schema kind saved_at_ms pause_ms command workdir warm inputs own_namespace machine root ids cuda_pids shell_job "
    "terminal keeps_connections pipes written shared socket_folders files"
)
DAMAGE = {
    "a flipped bit": lambda image: flip_a_bit(image / "pages-1.img"),
    "a short file": lambda image: os.truncate(image / "pages-1.img", 4096),
    "a missing file": lambda image: (image / "files.img").unlink(),
    "a flipped manifest": lambda image: flip_a_bit(image / "manifest.json"),
    "no manifest": lambda image: (image / "manifest.json").unlink(),
    "a manifest without sense": lambda image: rewrite(image, {"root": "seven"}),
    "a path that leads out": lambda image: rewrite(image, {"files": [{"path": "../x", "bytes": 0, "crc": ""}]}),
}


def test_an_image_is_private_and_says_what_it_is_of(imaging):
    imaging.job += ["caf\udce9", "two words"]
    imaging.saved(preexec_fn=lambda: os.umask(0))
    (image,) = imaging.images()
    assert {path.stat().st_mode & 0o777 for path in [imaging.shelf, image, *image.iterdir()]} == {0o700, 0o600}
    said = manifest(image)
    assert (said["schema"], said["command"][2:], said["workdir"]) == (
        1,
        [list(b"caf\xe9"), "two words"],
        str(imaging.folder),
    )
    assert " ".join(said) == FORMAT_1, (
        "a stored format changes only with its schema, and the old one must still be read"
    )
    assert (said["machine"]["kernel"], said["machine"]["gpus"]) == (os.uname().release, [])
    assert {file["path"] for file in said["files"]} | {"manifest.json", "manifest.crc"} == set(os.listdir(image))
    imaging.finish(imaging.running())
    assert is_unbroken(imaging.out)


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_image_gives_way_to_the_one_before(imaging, damage):
    imaging.saved()
    first = len(counts(imaging.out))
    imaging.saved()
    second = len(counts(imaging.out))
    DAMAGE[damage](imaging.images()[1])
    assert "unidle-image-000002 is damaged" in imaging.saved()
    assert counts(imaging.out)[second] == first
    assert [path.name[-1] for path in imaging.shelf.glob("unidle-*") if path.is_dir()] in (["1", "3"], ["3", "1"])


def test_with_no_whole_image_the_job_is_not_started_afresh(imaging):
    imaging.saved()
    before = words(imaging.out)
    flip_a_bit(imaging.images()[0] / "pages-1.img")
    for _ in range(2):
        assert "no image in" in imaging.refused()
    assert words(imaging.out) == before


def test_a_foreign_or_incompatible_image_is_refused_and_kept(imaging):
    imaging.saved()
    (image,) = imaging.images()
    original = manifest(image)
    changes = {
        "an image of another command: python other.py": {"command": ["python", "other.py"]},
        "in another folder: /elsewhere": {"workdir": "/elsewhere"},
        "it was saved on vax": {"machine": original["machine"] | {"architecture": "vax"}},
        "a later unidle saved it, in format 2": {"schema": 2},
    }
    for reason, change in changes.items():
        rewrite(image, original | change)
        assert reason in imaging.refused()
    rewrite(image, original)
    os.chown(image, 65534, 65534)
    assert "belongs to another user" in imaging.refused()
    os.chown(image, 0, 0)
    image.chmod(0o777)
    assert "anyone can write" in imaging.refused()
    image.chmod(0o700)
    imaging.finish(imaging.running())
    assert is_unbroken(imaging.out)


def test_a_copy_of_the_folder_resumes_and_other_files_in_it_are_left(imaging):
    imaging.saved()
    imaging.shelf = shutil.copytree(imaging.shelf, imaging.folder / "moved é")
    others = [imaging.shelf / name for name in ("model.pt", "image-000001", "unidle-image-notes")]
    for path in others:
        path.mkdir()
    imaging.finish(imaging.running())
    assert (is_unbroken(imaging.out), all(path.exists() for path in others)) == (True, True)


def test_kills_during_saves_lose_no_earlier_image(imaging):
    imaging.run.write("job.py", "ballast = bytes(range(256)) * 200_000" + COUNTER)
    imaging.saved()
    chance, drafts_left = random.Random(8), 0
    for _ in range(8):
        earlier = set(imaging.shelf.glob(".unidle-draft-*"))
        process = imaging.running()
        process.terminate()
        deadline = time.monotonic() + 30
        while not set(imaging.shelf.glob(".unidle-draft-*")) - earlier and process.poll() is None:
            assert time.monotonic() < deadline
        time.sleep(chance.uniform(0, 0.15))
        assert "damaged" not in stop(process, signal.SIGKILL)[1]
        drafts_left += any(imaging.shelf.glob(".unidle-draft-*"))
    imaging.saved()
    assert (drafts_left > 0, list(imaging.shelf.glob(".unidle-draft-*"))) == (True, [])
    assert counts(imaging.out).count(0) == 1


def test_on_a_full_disk_the_job_goes_on_and_its_last_image_stays(imaging):
    with imaging.small_disk("40m"):
        imaging.saved()
        space = os.statvfs(imaging.shelf)
        (imaging.shelf / "filler").write_bytes(bytes(space.f_bavail * space.f_frsize - 500_000))
        process = imaging.running()
        process.terminate()
        failure = next(line for line in process.stderr if "could not be saved" in line)
        assert ("and goes on" in failure, "is full" in failure) == (True, True), failure
        grows(imaging.out)
        assert (len(imaging.images()), list(imaging.shelf.glob(".unidle-draft-*"))) == (1, [])
        (imaging.shelf / "filler").unlink()
        assert stop(process)[0] == 75
        imaging.finish(imaging.running())
    assert is_unbroken(imaging.out)


def test_a_disk_that_fills_after_the_dump_lets_the_stopped_job_go_on(imaging):
    with imaging.small_disk("40m"):
        fills = imaging.wrap_criu(
            f'real "$@" || exit; [ "$1" != dump ] || cat /dev/zero > {imaging.shelf}/filler; true'
        )
        process = imaging.running(env=fills)
        process.terminate()
        assert "No space left" in next(line for line in process.stderr if "could not be saved, and goes on" in line)
        grows(imaging.out)
        imaging.finish(process)
    assert is_unbroken(imaging.out)


def test_a_restore_that_fails_keeps_the_image(imaging):
    imaging.run.write("job.py", "data = open('data')" + COUNTER)
    imaging.run.write("data", "samples")
    imaging.saved()
    (imaging.folder / "data").rename(imaging.folder / "away")
    said = imaging.refused(status=1)
    assert (f"{str(imaging.folder)[1:]}/data" in said, "nothing is lost" in said) == (True, True), said
    (imaging.folder / "away").rename(imaging.folder / "data")
    imaging.finish(imaging.running())
    assert is_unbroken(imaging.out)
