"""An input just past each stated limit. tests/cli/test_limits.py checks the refusals, and bench/limits.py times them."""

import gzip
import json
import resource
from collections.abc import Callable
from dataclasses import dataclass

from plans import llama
from support import job, node, sacct

MIB = 1 << 20
MEMORY_CAP = 1536 * MIB
CPU_CAP_S = 20
JOBS = sacct(job(1, 0, 1))
BESIDE = {
    "jobs": JOBS,
    "cluster": node(),
    "nodes.csv": "sn,gpu\nn1,8\n",
    "pods.csv": "name,num_gpu\np,1\n",
    "config.json": json.dumps(llama()),
}
AUDIT = "audit FILE"
SCENARIO = "simulate jobs cluster --scenario FILE"
RULES = "reclaim --slurm --prometheus http://127.0.0.1:1 --config FILE"
YAML = "apiVersion: v1\nkind: Pod\n"
EVENT = '{"ph":"X","cat":"cpu_op","name":"a","pid":1,"tid":%d,"ts":%d,"dur":1}'


def cap():
    """For preexec_fn."""
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_CAP_S, CPU_CAP_S))


@dataclass
class Case:
    limit: str
    command: str
    content: Callable[[], str | bytes]
    cause: str
    name: str = "oversized"
    names_file: bool = True  # A limit on all the files together has none to name.
    most_cpu_s: float = 1
    status: int = 2  # 0 where only the records past the limit are left out, with a warning.

    def write(self, folder):
        """Returns the arguments, for a run in `folder`."""
        for name, content in (BESIDE | {self.name: self.content()}).items():
            (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return [self.name if word == "FILE" else word for word in self.command.split()]

    def is_met_by(self, status, errors):
        return status == self.status and self.cause in errors and (self.name in errors or not self.names_file)


def rows(row, count):
    return "".join([row % i for i in range(count)])


def over(mebibytes, unit=b"x"):
    return unit * (mebibytes * MIB // len(unit) + 1)


def aliases(leaf):
    return f"a0: &a0 [{leaf}]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i},*a{i}]\n" for i in range(50))


def trace(events):
    return '{"traceEvents":[' + ",".join(events) + "]}"


CASES = [
    Case("Line", AUDIT, lambda: JOBS.encode() + over(4), ":3: the line is longer than the limit of 4 MiB"),
    Case("scontrol record", AUDIT, lambda: b"NodeName=n1\n" + over(4, b"   A=b\n"), "longer than the limit of 4 MiB"),
    Case("Quoted cell", AUDIT, lambda: "id,duration,gpus\n" + "," * MIB + '"\n' + '","\n' * 600, "never closed"),
    Case("JSON record: one string", AUDIT, lambda: b'{"jobs":[{"a":"' + over(256), "limit of 256 MiB"),
    Case("JSON record: many values", AUDIT, lambda: b'{"a":[' + over(256, b'"abcdef",1,'), "limit of 256 MiB"),
    Case("YAML object", AUDIT, lambda: YAML.encode() + over(16, b"a: b\n"), "limit of 16 MiB"),
    Case("YAML object, through aliases", AUDIT, lambda: YAML + aliases("x"), "16 MiB an object"),
    Case("XML document", AUDIT, lambda: b"<nvidia_smi_log>\n" + over(16, b"<gpu>\n"), "limit of 16 MiB"),
    Case("JSON nesting", AUDIT, lambda: over(15, b'{"a":'), "nested deeper than the limit of 64"),
    Case("YAML nesting", AUDIT, lambda: (YAML + "x: ").encode() + over(15, b"[" * 999 + b"\n "), "limit of 64"),
    Case("Columns", AUDIT, lambda: "a," * 4095 + "gpus,duration\n", "limit of 4,096 columns"),
    Case("Host list", AUDIT, lambda: sacct(job(1, 0, 1, "n[0-65536]")), "limit of 65536 names"),
    Case(
        "Nodes",
        AUDIT,
        lambda: "NODELIST|STATE|GRES\n" + rows("n%dx[1-50001]|idle|gpu:1\n", 4),
        "limit of 200,000 nodes",
        names_file=False,
    ),
    Case(
        "Nodes that jobs name",
        AUDIT,
        lambda: sacct(*(job(i, 0, 1, f"n{i}x[1-50001]") for i in range(4))),
        "limit of 200,000 nodes",
        names_file=False,
    ),
    Case(
        "Names in node records",
        AUDIT,
        lambda: "NODELIST|STATE|GRES\n" + "n[1-60000]|idle|gpu:1\n" * 2000,
        "limit of 1,000,000 names",
    ),
    Case(
        "Names in reservations",
        AUDIT,
        lambda: "ReservationName=r StartTime=1767225600 EndTime=1767229200 Nodes=n[1-60000] Flags=MAINT\n" * 2000,
        "limit of 1,000,000 names",
    ),
    Case(
        "Nodes of all runs",
        AUDIT,
        lambda: sacct(*(job(i, 0, 1, "n[1-65000]") for i in range(308))),
        "limit of 20,000,000 names",
        names_file=False,
    ),
    Case("GPUs in a Slurm record", AUDIT, lambda: sacct(job(1, 0, 1, gpus=1_000_001)), "1000001"),
    Case("GPUs in a row", AUDIT, lambda: "id,duration,gpus\n1,60,1000001\n", "1000001"),
    Case(
        "GPUs in telemetry",
        AUDIT,
        lambda: rows('DCGM_FI_DEV_GPU_UTIL{UUID="GPU-a%d"} 1\n', 1_000_001),
        "limit of 1,000,000 GPUs",
        most_cpu_s=6,  # Only reading them tells that they differ.
    ),
    Case(
        "Decompressed size",
        AUDIT,
        lambda: gzip.compress(JOBS.encode()) + gzip.compress(over(16, b" " * 4095 + b"\n")) * 5,
        "decompresses past the limit",
    ),
    Case("Settings file", "audit jobs", lambda: over(1, b"#\n"), "limit of 1 MiB", name="unidle.yaml"),
    Case("Kubeconfig", "audit --kubernetes --kubeconfig FILE", lambda: over(16, b"#\n"), "larger than the limit"),
    Case("Scenario file", SCENARIO, lambda: over(1, b"#\n"), "limit of 1 MiB"),
    Case("Scenario file's values", SCENARIO, lambda: "a: [" + "1," * 500_000 + "1]\n", "200,000 values"),
    Case("Scenario file's aliases", SCENARIO, lambda: aliases("x"), "200,000 values"),
    Case("Scenario file's nesting", SCENARIO, lambda: "[" * MIB, "limit of 64"),
    Case("Scenarios", SCENARIO, lambda: "scenarios:\n" + rows("  - {name: s%d}\n", 101), "100"),
    Case("Queues", SCENARIO, lambda: "queues:\n" + rows("  - {name: q%d}\n", 10_001), "at most 10,000 queues"),
    Case(
        "Fault events",
        "simulate jobs cluster --faults FILE",
        lambda: "node_id,event_time,event_type\n" + "n1,1,fault_start\n" * 2_000_001,
        "limit of 2 million events",
    ),
    Case("Rules file", RULES, lambda: over(1, b"#\n"), "limit of 1 MiB"),
    Case("Nodes to pack", "pack FILE pods.csv", lambda: "sn,gpu\n" + rows("n%d,1\n", 200_001), "200,000 nodes"),
    Case("Cards in a node", "pack FILE pods.csv", lambda: "sn,gpu\nn1,257\n", "256"),
    Case("Cards to pack", "pack FILE pods.csv", lambda: "sn,gpu\n" + rows("n%d,250\n", 4001), "a million GPUs"),
    Case(
        "Models to pack",
        "pack FILE pods.csv",
        lambda: "sn,gpu,model\n" + "".join(f"n{i},1,m{i}\n" for i in range(1001)),
        "1,000 models",
    ),
    Case("Pods", "pack nodes.csv FILE", lambda: "name,num_gpu\n" + "p,1\n" * 5_000_001, "5 million pods"),
    Case("Pods in a gang", "pack nodes.csv FILE", lambda: "num_gpu,gang\n" + "1,g\n" * 4097, "4,096 in a gang"),
    Case("Trace event", "profile FILE", lambda: b'{"traceEvents":[{"name":"' + over(16) + b'"}]}', "limit of 16 MiB"),
    Case("Trace nesting", "profile FILE", lambda: b'{"traceEvents":[{"args":' + over(17, b"["), "limit of 16 MiB"),
    Case(
        "Trace threads",
        "profile FILE",
        lambda: trace(EVENT % (i, i) for i in range(4097)),
        "limit of 4,096 threads",
        status=0,
    ),
    Case(
        "Trace length",
        "profile FILE",
        lambda: trace(EVENT % (1, ts) for ts in (0, 2, 4, 172_801_000_000)),
        "days away from the others",
        status=0,
    ),
    Case("Saved report", "profile FILE", lambda: b'{"schema":1,"a":"' + over(256) + b'"}', "limit of 256 MiB"),
    Case("Model config", "plan FILE", lambda: b'{"a":"' + over(16) + b'"}', "larger than the limit of 16"),
    Case("Model config's nesting", "plan FILE", lambda: b'{"a":' + over(7, b"[") + over(7, b"]") + b"}", "deep"),
    Case("Layers", "plan FILE", lambda: json.dumps(llama(layers=1025)), "the limit is 1,024 layers"),
    Case("Saved plan", "submit FILE --to slurm -- true", lambda: b'{"a":"' + over(16) + b'"}', "limit of 16"),
    Case(
        "Offers",
        "plan config.json --offers FILE",
        lambda: "gpu,gpus,price\n" + "H100,8,20\n" * 500_001,
        "limit of 500,000 offers",
    ),
    Case(
        "GPU table",
        "plan config.json --gpu-table FILE",
        lambda: "name,like\n" + rows("g%d,H100\n", 1001),
        "limit of 1,000 models",
    ),
    Case("Tokens", "serve jobs --listen 0 --token-file FILE", lambda: rows("%040x\n", 10_001), "at most 10000 tokens"),
]
