#!/usr/bin/env python3
"""Times a model server from its command to its first answer: bare, and restored by `unidle run --warm-start`.

The server is Transformers' text-generation pipeline behind HTTP, on the CPU. The model is downloaded from its hub.
It needs root, and the PyTorch and CRIU that scripts/test sets up.

Usage: bench/warm_start.py [MODEL]
"""

import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

from runner import BUILD, CACHE

ROUNDS = 3
SERVER = """
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
import transformers
generate = transformers.pipeline("text-generation", sys.argv[1], device="cpu")
class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        text = generate("The cluster is", max_new_tokens=4, do_sample=False)[0]["generated_text"]
        self.send_response(200)
        self.end_headers()
        self.wfile.write(text.encode())
HTTPServer(("127.0.0.1", int(sys.argv[2])), Handler).serve_forever()
"""


def evict(folder: Path) -> None:
    """Takes its files out of the page cache, as on a node that has not read them yet."""
    os.sync()
    for path in folder.rglob("*"):
        if path.is_file():
            with path.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def first_answer(command: list[str], url: str, folder: Path, awaited: str = "") -> tuple[float, bytes]:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    env = {"UNIDLE_CRIU": str(CACHE / "criu/criu"), **os.environ, "HF_HUB_OFFLINE": "1"}
    log = folder / "log"
    with log.open("w") as output:
        began = time.monotonic()
        server = subprocess.Popen(command, cwd=folder, env=env, stdout=output, stderr=output)
    try:
        while server.poll() is None and time.monotonic() < began + 600:
            try:
                if awaited in log.read_text():
                    answer: bytes = opener.open(url).read()
                    return time.monotonic() - began, answer
            except OSError:
                pass
            time.sleep(0.02)
        sys.exit(log.read_text())
    finally:
        server.terminate()
        server.wait()


def main() -> None:
    model = sys.argv[1] if len(sys.argv) > 1 else "openai-community/gpt2"
    python = str(CACHE / "torch/bin/python")
    download = "import sys, transformers; transformers.pipeline('text-generation', sys.argv[1], device='cpu')"
    os.environ["HF_HOME"] = str(CACHE / "models")
    subprocess.run([python, "-c", download, model], check=True, capture_output=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}/"
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        folder = Path(name)
        (folder / "server.py").write_text(SERVER)
        bare = [python, "server.py", model, str(port)]
        flags = ["--quiet", "--criu", "--checkpoint-dir", "images", "--warm-start", url]
        warm = [str(BUILD / "unidle"), "run", *flags, "--", *bare]
        _, wanted = first_answer(warm, url, folder, awaited="unidle: saved")
        image_mib = sum(path.stat().st_size for path in (folder / "images").rglob("*.img")) / 2**20
        print(f"{model}; the image takes {image_mib:.0f} MiB\n")
        print("| Files | Cold start | Warm start | Times as fast |\n| --- | ---: | ---: | ---: |")
        for is_cached in (True, False):
            times: dict[str, list[float]] = {"cold": [], "warm": []}
            for way, command in [("cold", bare), ("warm", warm)] * ROUNDS:
                for place in () if is_cached else (CACHE / "torch", CACHE / "models", folder):
                    evict(place)
                seconds, answer = first_answer(command, url, folder)
                if answer != wanted or (way == "warm") != ("resumed from" in (folder / "log").read_text()):
                    sys.exit(f"the {way} start went wrong:\n{(folder / 'log').read_text()}")
                times[way].append(seconds)
            cold_s, warm_s = statistics.median(times["cold"]), statistics.median(times["warm"])
            where = "In the page cache" if is_cached else "On disk"
            print(f"| {where} | {cold_s:.1f} s | {warm_s:.1f} s | {cold_s / warm_s:.1f} |")


if __name__ == "__main__":
    main()
