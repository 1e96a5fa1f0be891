"""Starts real servers on loopback, as children that end with the test."""

import contextlib
import os
import shutil
import socket
import ssl
import subprocess
import time
import urllib.request
from pathlib import Path

from support import unavailable

TOOLS = Path(os.environ.get("UNIDLE_TEST_TOOLS", Path.home() / ".cache" / "unidle"))
AS_NOBODY = "setpriv --reuid nobody --regid nogroup --clear-groups"


def program(name):
    folders = [TOOLS / "servers/usr/bin", TOOLS / "kubernetes/bin"]
    found = shutil.which(name, path=os.pathsep.join([*map(str, folders), os.environ["PATH"]]))
    return found or unavailable(f"{name} is not available; scripts/test sets it up where it can")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for(condition, what, seconds=90, every=0.1):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError, subprocess.CalledProcessError):
            if result := condition():
                return result
        time.sleep(every)
    raise TimeoutError(f"{what} did not happen in {seconds} s")


@contextlib.contextmanager
def running(folder, *command):
    with (folder / (Path(command[0]).name + ".log")).open("a") as log:
        process = subprocess.Popen(
            list(map(str, command)), cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
        try:
            yield process
        finally:
            process.kill()
            process.wait()


def certificate(folder, name, subject):
    """A self-signed certificate, valid for 127.0.0.1 and for api.test."""
    crt, key = folder / f"{name}.crt", folder / f"{name}.key"
    options = "req -x509 -newkey rsa:2048 -nodes -days 2 -addext subjectAltName=IP:127.0.0.1,DNS:api.test"
    subprocess.run(
        [program("openssl"), *options.split(), "-subj", subject, "-keyout", key, "-out", crt],
        check=True,
        capture_output=True,
    )
    return crt, key


def request(url, ca=None, **options):
    https = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=ca))
    with urllib.request.build_opener(urllib.request.ProxyHandler({}), https).open(
        urllib.request.Request(url, **options), timeout=60
    ) as reply:
        return reply.read()
