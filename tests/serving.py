"""Starts `unidle serve` on a free port, and asks it things."""

import http.client
import json
import re
import subprocess
import time
from dataclasses import dataclass
from urllib.parse import urlencode

from support import UNIDLE, Cli, environment_with


def eventually(look, what="the condition", seconds=120):
    """Returns the first result of `look` that is true."""
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, f"{what} did not come about"
        time.sleep(0.05)
    return found


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    text: str

    @property
    def json(self):
        return json.loads(self.text)

    @property
    def error(self):
        return self.status, self.json["error"]["message"]


class Server:
    def __init__(self, process, log, token):
        self.process, self.log, self.token = process, log, token
        eventually(lambda: "Serving on" in log.read_text() or process.poll() is not None, "the server's start")
        found = re.search(r"Serving on (\S+:(\d+))", log.read_text())
        assert found, log.read_text()
        self.url, self.port = found[1], int(found[2])

    def ask(self, path, body=None, method=None, token=..., headers=None, **query):
        """A path with no slash is under /api/v1. A body that is not bytes is sent as JSON."""
        token = self.token if token is ... else token
        target = (path if path.startswith("/") else f"/api/v1/{path}") + ("?" + urlencode(query, True) if query else "")
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=600)
        try:
            connection.request(
                method or ("GET" if body is None else "POST"),
                target,
                body if body is None or isinstance(body, bytes) else json.dumps(body),
                ({"Authorization": f"Bearer {token}"} if token else {}) | (headers or {}),
            )
            reply = connection.getresponse()
            return Reply(reply.status, reply.headers, reply.read().decode())
        finally:
            connection.close()

    def __call__(self, path, body=None, **options):
        reply = self.ask(path, body, **options)
        assert reply.status == 200, reply.text
        return reply.json

    def kill(self):
        self.process.kill()
        self.process.wait()


class Serving(Cli):
    """All its servers share one store."""

    def __init__(self, folder):
        super().__init__(folder, "serve")
        self.store = folder / "unidle.db"
        self.processes = []

    def launch(self, *arguments, env=None, before=()):
        """Arguments are as for `run`. Returns the process and its log."""
        log = self.write("", f"serve{len(self.processes)}.log")
        with log.open("a") as output:
            process = subprocess.Popen(
                [*before, UNIDLE, "serve", *self.words(arguments)],
                cwd=self.folder,
                env=environment_with(env),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        self.processes.append((process, log))
        return process, log

    def start(self, *arguments, token=None, **options):
        """`token` is what its requests carry; a --token-file is up to the caller."""
        listen = [] if "--listen" in arguments else ["--listen", "0"]
        return Server(*self.launch(*arguments, *listen, **options), token)

    def add(self, *arguments):
        """Stores files."""
        self.text(*arguments, "--once")

    def audit(self, *arguments):
        return Cli(self.folder)(self.store, *arguments)

    def close(self):
        for process, _ in self.processes:
            process.kill()
            process.wait()
        for _, log in self.processes:
            assert not re.search("Sanitizer|runtime error", log.read_text()), log.read_text()
