"""Trees of files, and small disks to fill."""

import contextlib
import fcntl
import os
import signal
import subprocess
from pathlib import Path

from jobs import until
from support import unavailable

MIB = 1 << 20


def plant(root, files):
    """Each value is the content, or a number of random bytes."""
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(os.urandom(content) if isinstance(content, int) else content)
    return root


def contents(root):
    root = Path(root)
    return {str(path.relative_to(root)): path.read_bytes() for path in root.rglob("*") if path.is_file()}


def stamps(root):
    """These move with any change to the tree."""
    return {path: (path.lstat().st_mtime_ns, path.lstat().st_ctime_ns) for path in [root, *root.rglob("*")]}


@contextlib.contextmanager
def mounted(path, *how):
    path.mkdir(parents=True, exist_ok=True)
    if subprocess.run(["mount", *map(str, how), path], capture_output=True, check=False).returncode != 0:
        unavailable("mounting needs root")
    try:
        yield path
    finally:
        subprocess.run(["umount", "--lazy", path], capture_output=True, check=False)


def disk(path, options):
    return mounted(path, "-t", "tmpfs", "-o", options, "tmpfs")


def without_privilege():
    """Words to put before a command, so that permissions apply to it even if we are root."""
    return ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []


def held_up_at(path):
    """A write lease makes whoever opens the file wait, for as long as it is kept."""
    file = path.open("r+b", buffering=0)
    signal.signal(signal.SIGIO, lambda *_: None)
    fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
    return file, lambda: until(lambda: fcntl.fcntl(file, fcntl.F_GETLEASE) != fcntl.F_WRLCK)


def helper_of(wrapper):
    def read(pid, name):
        with contextlib.suppress(OSError):
            return Path(f"/proc/{pid}/{name}").read_text()
        return ""

    children = read(wrapper.pid, f"task/{wrapper.pid}/children").split()
    return next((int(pid) for pid in children if read(pid, "comm") == "job-data\n"), None)
