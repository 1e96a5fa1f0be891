"""`unidle stage` through real rclone, from its own WebDAV server on loopback."""

import os
import socket
from pathlib import Path

import pytest
from servers import free_port, program, running, wait_for

from staging import contents, plant, stamps
from support import Cli


@pytest.fixture
def store(tmp_path):
    """Stages from the remote `store:`, which is the folder `bucket`."""
    port = free_port()
    stage = Cli(tmp_path, "stage")
    stage.bucket = plant(tmp_path / "bucket", {"set/a/one": 5000, "set/two": 20, "set/empty": 0})
    stage.env = {
        "RCLONE_CONFIG": str(tmp_path / "rclone.conf"),
        "RCLONE_CONFIG_STORE_TYPE": "webdav",
        "RCLONE_CONFIG_STORE_URL": f"http://127.0.0.1:{port}",
        "RCLONE_CONFIG_STORE_PACER_MIN_SLEEP": "0s",
        "RCLONE_RETRIES": "1",
        "RCLONE_LOW_LEVEL_RETRIES": "1",
        "UNIDLE_CACHE": "cache",
    }
    serve = ["serve", "webdav", stage.bucket, "--addr", f"127.0.0.1:{port}", "--dir-cache-time", "0s", "--config", ""]
    with running(tmp_path, program("rclone"), *serve) as stage.server:
        wait_for(lambda: socket.create_connection(("127.0.0.1", port)).close() is None, "rclone's start", every=0.02)
        yield stage


def wrap_rclone(store, line):
    """Runs a shell line after each real `rclone copy`."""
    shim = store.write(
        f'#!/bin/sh\n{program("rclone")} "$@" || exit\n[ "$1" != copy ] || {{ {line}; }}\n', "bin/rclone"
    )
    shim.chmod(0o755)
    return store.env | {"PATH": f"{shim.parent}:{os.environ['PATH']}"}


def test_only_changes_are_fetched(store):
    source = plant(store.bucket / "set", dict.fromkeys(["é 雪", "-x", "#1", " a ", "$(id);*[a]", "skip.log"], 3))
    before = stamps(store.bucket)
    flags = ["--stage-exclude", "*.log"]
    first = store("store:set", *flags, env=store.env | {"RCLONE_MAX_SIZE": "1B"})
    assert stamps(store.bucket) == before
    (source / "skip.log").unlink()
    assert (contents(first["path"]), first["copied_bytes"]) == (contents(source), 5035)
    assert store("store:set/", *flags, env=store.env)["copied_bytes"] == 0
    plant(source, {"two": 20})
    os.utime(source / "two", (1e9, 1e9))
    (source / "a/one").unlink()
    again = store("store:set", *flags, env=store.env)
    assert (again["path"], again["copied_bytes"], contents(again["path"])) == (first["path"], 20, contents(source))


def test_one_object(store):
    copy = Path(store("store:set/a/one", env=store.env)["path"])
    assert (copy.name, copy.read_bytes()) == ("one", (store.bucket / "set/a/one").read_bytes())


def test_a_remote_without_a_name_and_a_line_break_in_a_name(store):
    plant(store.bucket, {"odd/a\nb": b"1"})
    assert contents(store(f":local:{store.bucket}/odd", env=store.env)["path"]) == {"a␊b": b"1"}


def test_an_object_that_changes_meanwhile_is_fetched_again(store):
    env = wrap_rclone(store, "[ -e once ] || { touch once; printf new >bucket/set/two; }")
    report = store("store:set", env=env)
    assert (contents(report["path"]), report["copied_bytes"]) == (contents(store.bucket / "set"), 5023)


def test_failures_leave_the_last_copy(store):
    copy = store("store:set", env=store.env)["path"]
    before = contents(copy)
    plant(store.bucket, {"set/two": 21})
    assert store.run("stage", "store:set", env=wrap_rclone(store, "kill -9 $PPID")).returncode == -9
    assert contents(copy) == before
    assert store("store:set", env=store.env)["copied_bytes"] == 21
    assert not list(store.folder.glob("cache/*/*/incoming-*"))
    assert "not on PATH" in store.refusal("store:set", env=store.env | {"PATH": "/nowhere"}, status=1)
    assert "not found" in store.refusal("store:none", env=store.env, status=1)
    store.server.kill()
    store.server.wait()
    assert "connection refused" in store.refusal("store:set", env=store.env, status=1)
    assert contents(copy) == contents(store.bucket / "set")
