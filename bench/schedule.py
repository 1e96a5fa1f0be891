#!/usr/bin/env python3
"""Drains one backlog with kube-scheduler and with unidle, each on a new control plane, then times single pods.

It runs the control plane of the live tests, and so needs their Python and the programs that scripts/test sets up.
"""

import argparse
import itertools
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from statistics import median, quantiles
from typing import Any

sys.path.extend(str(Path(__file__).resolve().parents[1] / folder) for folder in ("tests", "tests/live"))

from kube.api import path
from kube.capacity import overfilled_nodes
from kube.control_plane import ControlPlane
from kube.objects import node, pod
from runner import peak_mib
from servers import running

from support import UNIDLE

SIZES = (1, 1, 2, 4)
PODS_A_NODE = 3
MOST_ARRIVALS = 500
ARRIVAL_GAP_S = 0.02
CONNECTIONS = 16


def workload(name: str, gpus: int, scheduler: str) -> Any:
    return pod(name, gpus, cpu=4, memory="16Gi", schedulerName=scheduler)


def bound_pods(api: Any, version: str) -> Iterator[bytes]:
    """A line of JSON for each, left unparsed since that would take CPU from what is being timed."""
    while True:
        line = b""
        for line in api.watch("Pod", version, fieldSelector="spec.nodeName!="):
            if line.startswith(b'{"type":"ERROR"'):
                sys.exit(f"the watch failed: {line.decode()}")
            if line.startswith(b'{"type":"ADDED"'):
                yield line
        # The API server ends a watch that falls behind.
        if line:
            version = json.loads(line)["object"]["metadata"]["resourceVersion"]


@contextmanager
def backlog(nodes: int, scheduler: str) -> Iterator[tuple[Any, Iterator[bytes]]]:
    """A new control plane whose pods all wait, and the pods that are bound from then on."""
    with tempfile.TemporaryDirectory() as folder, ControlPlane(Path(folder)) as plane:
        plane.api.create_all(node(f"n{i}") for i in range(nodes))
        plane.api.create_all(workload(f"p{i}", SIZES[i % len(SIZES)], scheduler) for i in range(PODS_A_NODE * nodes))
        yield plane, bound_pods(plane.api, plane.api.version("Pod"))


def take(bindings: Iterator[bytes], count: int) -> list[bytes]:
    return list(itertools.islice(bindings, count))


def nodes_used(plane: Any, lines: list[bytes]) -> int:
    pods = [json.loads(line)["object"] for line in lines]
    if excess := overfilled_nodes(plane.api.list("Node"), pods):
        sys.exit(excess[0])
    return len({each["spec"]["nodeName"] for each in pods})


def cpu_s(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def cpu_s_at_rest(pid: int) -> float:
    """Events are written after the bindings, and are part of the cost."""
    before = -1.0
    while (now := cpu_s(pid)) - before > 0.015:
        before = now
        time.sleep(2)
    return now


def latencies_ms(plane: Any, bindings: Iterator[bytes], scheduler: str, count: int) -> list[float]:
    latencies = []
    for i in range(count):
        began = time.monotonic()
        plane.api.create(workload(f"late{i}", 1, scheduler))
        take(bindings, 1)
        latencies.append(1000 * (time.monotonic() - began))
        time.sleep(ARRIVAL_GAP_S)
    return latencies


def measure(nodes: int, scheduler: str, start: Callable[[Any], AbstractContextManager[Any]]) -> list[str]:
    pods = PODS_A_NODE * nodes
    with backlog(nodes, scheduler) as (plane, bindings):
        began = time.monotonic()
        with start(plane) as process:
            lines = take(bindings, pods)
            rate = pods / (time.monotonic() - began)
            cpu_ms = 1000 * cpu_s_at_rest(process.pid) / pods
            latencies = latencies_ms(plane, bindings, scheduler, min(nodes, MOST_ARRIVALS))
            peak = peak_mib(process.pid)
        p99 = quantiles(latencies, n=100, method="inclusive")[-1]
        cost = [f"{rate:.0f}", f"{cpu_ms:.2f} ms", f"{peak:.0f} MiB"]
        return [*cost, f"{nodes_used(plane, lines):,}", f"{median(latencies):.1f} ms", f"{p99:.1f} ms"]


def measure_api_server(nodes: int) -> list[str]:
    pods = PODS_A_NODE * nodes
    with backlog(nodes, "none") as (plane, bindings), ThreadPoolExecutor(CONNECTIONS) as pool:

        def bind(i: int) -> None:
            binding = {"metadata": {"name": f"p{i}"}, "target": {"name": f"n{i // len(SIZES)}"}}
            plane.api.call("POST", path("Pod", f"p{i}") + "/binding", binding)

        began = time.monotonic()
        answers = pool.map(bind, range(pods))
        lines = take(bindings, pods)
        rate = pods / (time.monotonic() - began)
        list(answers)
        return [f"{rate:.0f}", "", "", f"{nodes_used(plane, lines):,}", "", ""]


def start_unidle(plane: Any) -> Any:
    return running(plane.folder, UNIDLE, "schedule", "--kubeconfig", plane.kubeconfig())


def show(nodes: int, name: str, figures: list[str]) -> None:
    print("| " + " | ".join([f"{nodes:,}", name, *figures]) + " |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, nargs="+", default=[1000, 5000])
    sizes = parser.parse_args().nodes
    print("The rate counts from the scheduler's start. Latency is from sending a pod to seeing it bound.\n")
    print("| Nodes | Scheduler | Pods a second | CPU a pod | Peak memory | Nodes used | Median latency | p99 |")
    print("| ---: | --- |" + " ---: |" * 6)
    for nodes in sizes:
        show(nodes, "kube-scheduler", measure(nodes, "default-scheduler", ControlPlane.kube_scheduler))
        show(nodes, "unidle", measure(nodes, "unidle", start_unidle))
        show(nodes, "Ready-made bindings", measure_api_server(nodes))


if __name__ == "__main__":
    main()
