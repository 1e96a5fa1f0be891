"""Inputs of any size, for scaling.py. Each function gives the files' contents by name."""

import json
import random
import sqlite3
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from runner import ROOT

sys.path.append(str(ROOT / "tests"))

from plans import llama
from support import T0, epoch, iso, job, k8s_node, listing, node, pod, sacct, series, waiting
from traces import ALL_REDUCE, GEMM, Trace, work

Files = Mapping[str, str | bytes]
Record = dict[str, Any]


def history(jobs: int, nodes: int = 50, users: int = 20, partitions: int = 1) -> list[Record]:
    """Jobs follow each other on each half of each node, after waits of up to half an hour."""
    dice = random.Random(1)
    free_at = [0.5] * (2 * nodes)
    records = []
    for number in range(jobs):
        half = number % len(free_at)
        start = free_at[half] + dice.uniform(0, 0.2)
        free_at[half] = start + dice.uniform(0.1, 2)
        user = dice.randrange(users)
        record = job(number + 1, start, free_at[half], f"n{half // 2}", dice.choice([1, 2, 4]), 8)
        submitted = epoch(start - dice.uniform(0, 0.5))
        state = dice.choice(["COMPLETED"] * 6 + ["FAILED", "TIMEOUT"])
        owner = {"User": f"u{user}", "Account": f"a{user // 4}", "Partition": f"p{half // 2 % partitions}"}
        records.append(record | owner | {"Submit": submitted, "Eligible": submitted, "State": state})
    return records


def node_list(nodes: int, partitions: int = 1) -> str:
    return "".join(node(f"n{i}", "gpu:a100:8", partitions=f"p{i % partitions}") for i in range(nodes))


def cluster(jobs: int, nodes: int = 50, users: int = 20, partitions: int = 1) -> Files:
    return {"jobs": sacct(*history(jobs, nodes, users, partitions)), "nodes": node_list(nodes, partitions)}


def lopsided(jobs: int, nodes: int = 50) -> Files:
    """A second partition stands idle, which gives a finding whose gain is replayed."""
    idle = "".join(node(f"idle{i}", "gpu:a100:8", partitions="other") for i in range(nodes))
    records = [record | {"Submit": T0, "Eligible": T0} for record in history(jobs, nodes)]
    return {"jobs": sacct(*records), "nodes": node_list(nodes) + idle}


def backlog(jobs: int) -> Files:
    """All arrive at once, so the queue grows with them."""
    return {"jobs": sacct(*(r | {"Submit": T0, "Eligible": T0} for r in history(jobs))), "nodes": node_list(50)}


def still_waiting(jobs: int) -> Files:
    queue = [waiting(10**6 + i, i / jobs, gpus=1 + i % 8, cpus=1 + i % 32, Partition="p0") for i in range(jobs)]
    return {"jobs": sacct(*history(2000), *queue), "nodes": node_list(50)}


def one_node(jobs: int) -> Files:
    """They all share it at one time."""
    records = [job(i + 1, i / jobs, 1 + i / jobs, "n0", tres="cpu=1,gres/shard=1,node=1") for i in range(jobs)]
    return {
        "jobs": sacct(*records),
        "nodes": node("n0", f"gpu:a100:8,shard:{jobs}", jobs),
        "samples": "".join(series(50, 0, 2, gpu=gpu, host="n0") for gpu in range(8)),
    }


def requeued(runs: int) -> Files:
    return {"jobs": sacct(*(job(1, i, i + 0.5, "n0", State="REQUEUED") for i in range(runs))), "nodes": node_list(1)}


def outages(events: int) -> Files:
    lines = (f"n{i % 50}|{epoch(i / 100)}|{epoch(i / 100 + 0.1)}|DOWN|fan\n" for i in range(events))
    return {**cluster(events), "events": "NodeName|TimeStart|TimeEnd|State|Reason\n" + "".join(lines)}


def reservations(count: int) -> Files:
    line = "ReservationName=r{} StartTime={} EndTime={} Nodes=n{}\n"
    lines = (line.format(i, epoch(i / 10), epoch(i / 10 + 1), i % 50) for i in range(count))
    return {**cluster(10 * count), "reservations": "".join(lines)}


def slurm_json(jobs: int) -> Files:
    def one(record: Record) -> Record:
        times = {key: record[key.title()] for key in ("start", "end", "eligible")} | {"submission": record["Submit"]}
        return {
            "job_id": record["JobID"],
            "user": record["User"],
            "nodes": record["NodeList"],
            "state": {"current": [record["State"]]},
            "time": times | {"elapsed": record["End"] - record["Start"]},
            "tres": {"allocated": [{"type": "gres", "name": "gpu", "count": 2}]},
        }

    return {"jobs": json.dumps({"jobs": [one(record) for record in history(jobs)]})}


def scontrol_jobs(jobs: int) -> Files:
    text = (
        "JobId={0} JobName=a\n   UserId=u1(1) JobState=RUNNING RunTime=01:00:00\n   SubmitTime={1} StartTime={1}\n"
        "   NodeList=n{2}\n   TRES=cpu=1,node=1,gres/gpu=1\n\n"
    )
    return {"jobs": "".join(text.format(i + 1, T0, i // 8) for i in range(jobs)), "nodes": node_list(jobs // 8 + 1)}


def table(rows: int, form: str) -> Files:
    records = [
        {"id": r["JobID"], "user": r["User"], "start": r["Start"], "end": r["End"], "gpus": 2} for r in history(rows)
    ]
    if form == "csv":
        return {"jobs": "".join(",".join(map(str, r)) + "\n" for r in [records[0], *(r.values() for r in records)])}
    return {"jobs": "".join(json.dumps(record) + "\n" for record in records)}


def exposition(gpus: int, minutes: int) -> Files:
    lines = (series(lambda at: at * 7 % 100 // 1, 0, minutes / 60, gpu=i % 8, host=f"n{i // 8}") for i in range(gpus))
    nodes = gpus // 8
    return {"samples": "".join(lines), **cluster(max(2 * nodes, nodes * minutes // 35), nodes)}


def labelled(jobs: int) -> Files:
    """A series for each job, on the same few GPUs."""
    times = [(i, i // 8 / 10, i // 8 / 10 + 0.1) for i in range(jobs)]
    return {
        "samples": "".join(series(50, a, b, gpu=i % 8, host="n0", hpc_job=i + 1) for i, a, b in times),
        "jobs": sacct(*(job(i + 1, a, b, "n0") for i, a, b in times)),
        "nodes": node_list(1),
    }


def prometheus_json(gpus: int, minutes: int) -> Files:
    values = [[T0 + 60 * i, str(i % 100)] for i in range(minutes)]
    name = {"__name__": "DCGM_FI_DEV_GPU_UTIL"}
    result = [{"metric": name | {"Hostname": f"n{i // 8}", "gpu": str(i % 8)}, "values": values} for i in range(gpus)]
    return {"samples": json.dumps({"status": "success", "data": {"resultType": "matrix", "result": result}})}


def smi_csv(rows: int) -> Files:
    lines = (f"{iso(i // 8 / 60)}, {i % 8}, {i % 100} %\n" for i in range(rows))
    return {"n0.csv": "timestamp, index, utilization.gpu [%]\n" + "".join(lines)}


def smi_xml(documents: int) -> Files:
    gpus = "".join(
        f"<gpu><uuid>GPU-a{i}</uuid><utilization><gpu_util>50 %</gpu_util></utilization></gpu>\n" for i in range(8)
    )
    text = "<nvidia_smi_log><timestamp>{}</timestamp>\n" + gpus + "</nvidia_smi_log>\n"
    return {"n0.xml": "".join(text.format(iso(i / 60)) for i in range(documents))}


def dmon(rows: int) -> Files:
    return {"n0.txt": "#Entity GPUTL SMACT\n" + "".join(f"GPU {i % 8} {i % 100} 0.1\n" for i in range(rows))}


def kubernetes(pods: int, form: str) -> Files:
    items = [k8s_node(f"n{i}") for i in range(pods // 4)]
    on = [f"n{i // 4}" if i % 5 else None for i in range(pods)]
    items += [pod(f"p{i}", {"nvidia.com/gpu": str(1 + (i % 5 == 0))}, on[i], f"t{i % 9}") for i in range(pods)]
    if form == "json":
        return {"objects": json.dumps(listing(*items))}
    return {"objects": "apiVersion: v1\nitems:\n" + "".join(f"- {json.dumps(item)}\n" for item in items)}


def state_metrics(pods: int) -> Files:
    hours = pods / 400
    lines = [
        series(8, 0, hours, "kube_node_status_capacity", node=f"n{i}", resource="nvidia_com_gpu") for i in range(5)
    ]
    for i in range(pods):
        span, labels = (i // 40 / 10, i // 40 / 10 + 0.1), {"namespace": "t", "pod": f"p{i}", "node": f"n{i % 5}"}
        lines.append(series(1, *span, "kube_pod_container_resource_requests", resource="nvidia_com_gpu", **labels))
    return {"metrics": "".join(lines)}


def many_files(count: int) -> Files:
    records = history(5 * count)
    return {f"{i}.txt": sacct(*records[5 * i : 5 * i + 5]) for i in range(count)}


def faults(events: int) -> Files:
    lines = (f"n{i // 2 % 50},{i / 4000},fault_{'end' if i % 2 else 'start'}\n" for i in range(events))
    return {**cluster(events), "../faults.csv": "node_id,event_time,event_type\n" + "".join(lines)}


def packing(nodes: int, pods: int) -> Files:
    dice = random.Random(1)
    asks = ["1,250", "1,500", "1,1000", "1,1000", "2,1000", "4,1000"]
    return {
        "nodes": "sn,cpu_milli,memory_mib,gpu\n" + "".join(f"n{i},96000,500000,8\n" for i in range(nodes)),
        "pods": "name,cpu_milli,memory_mib,num_gpu,gpu_milli\n"
        + "".join(f"p{i},{dice.choice([2, 4, 8, 16])}000,32000,{dice.choice(asks)}\n" for i in range(pods)),
    }


def _step(trace: Any) -> None:
    work(trace)
    trace.launch(500, ALL_REDUCE)


def traces(ranks: int, steps: int, body: Callable[[Any], None] = _step) -> Files:
    return {f"rank{i}.json": json.dumps(Trace(i, ranks).steps(steps, body)) for i in range(ranks)}


def long_step(operators: int) -> Files:
    """Each operator and kernel has a name of its own, and a gap before it."""

    def body(trace: Any) -> None:
        for i in range(operators):
            trace.host(f"aten::f{i}", 40, "cpu_op")
            trace.operator(f"aten::g{i}", 10, f"kernel{i}")

    return traces(1, 2, body)


def nsight(kernels: int) -> Files:
    tables: dict[str, Iterable[tuple[Any, ...]]] = {
        "StringIds (id, value)": [(0, GEMM), (1, "cudaLaunchKernel")],
        "CUPTI_ACTIVITY_KIND_RUNTIME (start, end, globalTid, correlationId, nameId)": (
            (i * 10**5, i * 10**5 + 5000, 1 << 24 | 1, i, 1) for i in range(kernels)
        ),
        "CUPTI_ACTIVITY_KIND_KERNEL (start, end, globalPid, correlationId, shortName)": (
            (i * 10**5 + 5000, i * 10**5 + 80_000, 1 << 24, i, 0) for i in range(kernels)
        ),
    }
    with tempfile.NamedTemporaryFile() as file, closing(sqlite3.connect(file.name)) as database:
        for name, rows in tables.items():
            database.execute(f"CREATE TABLE {name}")
            database.executemany(f"INSERT INTO {name.split()[0]} VALUES (?{',?' * name.count(',')})", rows)
        database.commit()
        return {"export.sqlite": Path(file.name).read_bytes()}


def model(layers: int = 16) -> Files:
    return {"config.json": json.dumps(llama(layers=layers))}


def offers(count: int) -> Files:
    gpus = ["H100", "A100", "L40S", "A10G"]
    lines = (f"{gpus[i % 4]},{2 ** (i // 4 % 4)},{5 + i * 37 % 1000 / 50},i{i},r{i % 30}\n" for i in range(count))
    return {**model(), "offers.csv": "gpu,gpus,price,instance,region\n" + "".join(lines)}


def tree(files: int, size: int) -> Files:
    return {f"{i // 100}/{i}": bytes([i % 255 + 1]) * size for i in range(files)}
