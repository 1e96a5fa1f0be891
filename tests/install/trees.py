"""Folders that hold a whole system, and commands in them.

Each command has private mounts, which end with it. So nothing is mounted in a tree when it is deleted.
"""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

from servers import TOOLS

from support import ROOT

NOBODY = 65534
ENVIRONMENT = {
    "PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "HOME": "/tmp",
    "DEBIAN_FRONTEND": "noninteractive",
}


def host(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def package(pattern):
    """The latest from scripts/package."""
    return max((ROOT / "build/dist").glob(pattern), key=lambda path: path.stat().st_mtime)


class Tree:
    def __init__(self, folder):
        self.folder = folder
        self.env = dict(ENVIRONMENT)
        self.shared = {}  # Folders of the host, by their place here.
        self.read_only = []

    @classmethod
    def debian(cls, folder, release, *packages):
        """With apt, the essential packages, and these."""
        kept = TOOLS / "trees" / f"{'+'.join((release, *packages))}.tar"
        if not kept.exists():
            kept.parent.mkdir(parents=True, exist_ok=True)
            mirror = os.environ.get("DEBIAN_MIRROR", "http://deb.debian.org/debian")
            options = ["--quiet", "--variant=apt", "--format=tar", "--dpkgopt=force-unsafe-io"]
            options += [f"--include={name}" for name in packages]
            host("unshare", "--mount", "mmdebstrap", *options, release, kept.with_suffix(".part"), mirror)
            kept.with_suffix(".part").rename(kept)
        folder.mkdir()
        host("tar", "-C", folder, "-xf", kept)
        shutil.copy("/etc/resolv.conf", folder / "etc/resolv.conf")
        return cls(folder)

    def __truediv__(self, path):
        return self.folder / path.lstrip("/")

    def write(self, path, text, mode=0o644):
        (self / path).parent.mkdir(parents=True, exist_ok=True)
        (self / path).write_text(text)
        (self / path).chmod(mode)

    def copy(self, source, path):
        (self / path).parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if Path(source).is_dir() else shutil.copy)(source, self / path)
        return path

    def attempt(self, line, user=0, **env):
        """Runs a shell line, in /tmp."""
        steps = [["mount", "-t", "proc", "proc", self / "proc"], ["mount", "--rbind", "/dev", self / "dev"]]
        for place, source in self.shared.items():
            steps += [["mkdir", "-p", self / place], ["mount", "--bind", source, self / place]]
        steps += [["mount", "--bind", "-o", "ro", self / place, self / place] for place in self.read_only]
        variables = [f"{name}={value}" for name, value in (self.env | env).items()]
        enter = [shutil.which("chroot"), f"--userspec={user}:{user}", self.folder]
        steps.append(["exec", "env", "-i", *variables, *enter, "/bin/sh", "-ec", f"cd /tmp; {line}"])
        script = "\n".join(shlex.join(map(str, step)) for step in steps)
        command = [
            "unshare",
            "--mount",
            "--propagation=private",
            "--pid",
            "--fork",
            "--kill-child",
            "sh",
            "-ec",
            script,
        ]
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)

    def __call__(self, line, **options):
        result = self.attempt(line, **options)
        assert result.returncode == 0, f"{line}\n{result.stdout[-3000:]}\n{result.stderr[-3000:]}"
        return result.stdout
