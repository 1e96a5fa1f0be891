#!/usr/bin/env python3
"""Measures `unidle serve` on synthetic history, beside `unidle audit` of the same files and beside its own /healthz.

Usage: bench/serve.py [jobs] [telemetry]   (after scripts/test, which builds the generator)
"""

import contextlib
import json
import re
import selectors
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runner import BUILD, peak_mib, unidle
from synthetic import EPOCH, GPUS, generator, write_jobs, write_nodes

CLIENTS = 100
SECONDS = 15
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass
class Server:
    pid: int
    port: int

    def ask(self, path: str, body: bytes | None = None) -> tuple[float, Any]:
        began = time.monotonic()
        with OPENER.open(f"http://127.0.0.1:{self.port}/api/v1/{path}", body) as reply:
            text = reply.read()
        return time.monotonic() - began, json.loads(text)


@contextlib.contextmanager
def serving(store: Path) -> Iterator[Server]:
    command = [str(BUILD / "unidle"), "serve", "--store", str(store), "--listen", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            line = next(line for line in process.stderr or () if "Serving on" in line)
            yield Server(process.pid, int(line.rsplit(":", 1)[1]))
        finally:
            process.kill()


def add(store: Path, *arguments: str | Path, stdin: Any = None) -> float:
    began = time.monotonic()
    command = [BUILD / "unidle", "serve", "--store", store, "--once", *arguments]
    subprocess.run(command, stdin=stdin, stderr=subprocess.DEVNULL, check=True)
    return time.monotonic() - began


class Client:
    """Asks again as soon as it has the whole answer, which it does not keep."""

    def __init__(self, port: int, path: str) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port))
        self.request = f"GET {path} HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n".encode()
        self.left: int | None = None
        self.began = 0.0

    def ask(self) -> None:
        self.left, self.began = None, time.monotonic()
        self.socket.sendall(self.request)

    def is_answered(self, buffer: bytearray) -> bool:
        count = self.socket.recv_into(buffer)
        if self.left is None:
            head = bytes(buffer[: buffer.index(b"\r\n\r\n", 0, count) + 4])
            if not head.startswith(b"HTTP/1.1 200"):
                sys.exit(f"wrong answer: {head!r}")
            self.left = len(head) + int(re.findall(rb"(?i)content-length: (\d+)", head)[0])
        self.left -= count
        return self.left == 0


def load(server: Server, name: str, *paths: str) -> None:
    clients = [Client(server.port, paths[number % len(paths)]) for number in range(CLIENTS)]
    times, buffer = [], bytearray(4 << 20)
    with selectors.DefaultSelector() as selector:
        for client in clients:
            selector.register(client.socket, selectors.EVENT_READ, client)
            client.ask()
        end = time.monotonic() + SECONDS
        while selector.get_map():
            for key, _ in selector.select():
                if not key.data.is_answered(buffer):
                    continue
                times.append(time.monotonic() - key.data.began)
                if time.monotonic() < end:
                    key.data.ask()
                else:
                    selector.unregister(key.data.socket)
                    key.data.socket.close()
    cuts = statistics.quantiles(times, n=100)
    print(f"| {name} | {len(times) / SECONDS:,.0f} | {cuts[49] * 1e3:.0f} ms | {cuts[98] * 1e3:.0f} ms |", flush=True)


@contextlib.contextmanager
def changing(store: Path, folder: Path) -> Iterator[None]:
    """Adds a job to the store each second."""
    done = threading.Event()

    def keep_adding() -> None:
        for number in range(10**7, 10**8):
            (folder / "more.csv").write_text(f"id,start,duration,gpus,node\n{number},{EPOCH},1,1,n0\n")
            add(store, folder / "more.csv")
            if done.wait(1):
                return

    thread = threading.Thread(target=keep_adding)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def measure_jobs(folder: Path) -> None:
    nodes, jobs, store = folder / "nodes.txt", folder / "sacct.txt", folder / "jobs.db"
    write_nodes(nodes)
    want = write_jobs(jobs, 1_000_000, 1)
    print("| A million jobs on 8,000 GPUs | Time |\n| --- | ---: |")
    print(f"| `audit --no-replay` of the files | {unidle('audit', jobs, nodes, '--no-replay').cpu_s:.1f} s |")
    took = add(store, jobs, nodes)
    print(f"| Storing them, in {store.stat().st_size / 2**20:.0f} MiB | {took:.1f} s |")
    with serving(store) as server:
        took, report = server.ask("ledger")
        if abs(report["gpu_hours"]["allocated"] - want) > 1:
            sys.exit(f"wrong result: {report['gpu_hours']}")
        print(f"| The first answer for all {report['window']['hours'] / 24:.0f} days | {took:.1f} s |")
        days = [f"ledger?from={EPOCH + day * 86400}&to={EPOCH + (day + 1) * 86400}" for day in range(20)]
        print(f"| The first for one day | {statistics.median(server.ask(day)[0] for day in days):.2f} s |\n")
        print(f"| {CLIENTS} clients, each asking again at once | Answers a second | Median | p99 |")
        print("| --- | ---: | ---: | ---: |")
        load(server, "`/healthz`", "/healthz")
        load(server, f"The ledger, of {len(json.dumps(report, indent=2)) / 2**20:.1f} MiB", "/api/v1/ledger")
        load(server, "The ledgers of 20 days", *(f"/api/v1/{day}" for day in days))
        with changing(store, folder):
            load(server, "The ledger, while the store changes each second", "/api/v1/ledger")
        print(f"\nThe server's memory peaked at {peak_mib(server.pid):.0f} MiB.\n")


def measure_telemetry(folder: Path) -> None:
    print(f"| 30 days of {GPUS:,} GPUs | Store | The first answer for all | For a week |\n| --- | ---: | ---: | ---: |")
    for step in ("1m", "5m"):
        store = folder / f"{step}.db"
        with generator(30) as source:
            add(store, "-", "--step", step, stdin=source.stdout)
        with serving(store) as server:
            took, report = server.ask("ledger")
            if abs(report["gpu_hours"]["buckets"]["working"] / (GPUS * 30 * 24) - 0.5) > 1e-3:
                sys.exit(f"wrong result: {report['gpu_hours']}")
            week, _ = server.ask(f"ledger?to={report['timeline'][len(report['timeline']) * 7 // 30]['from']}")
        print(f"| `--step {step}` | {store.stat().st_size / 2**20:.0f} MiB | {took:.1f} s | {week:.1f} s |", flush=True)
    print()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        for part in sys.argv[1:] or ["jobs", "telemetry"]:
            {"jobs": measure_jobs, "telemetry": measure_telemetry}[part](Path(name))
