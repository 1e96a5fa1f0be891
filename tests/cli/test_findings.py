import json

import pytest

from support import (
    Cli,
    buckets,
    epoch,
    ids,
    iso,
    job,
    k8s_node,
    ledger,
    listing,
    near,
    node,
    pod,
    sacct,
    series,
    waiting,
)

MEMORY = "DCGM_FI_DEV_FB_USED"


def gpu(kernel, gpu=0, memory=60_000, power=350, hours=4, **labels):
    labels = {"gpu": gpu, "modelName": "NVIDIA A100-SXM4-80GB"} | (labels or {"hpc_job": 1})
    others = ((MEMORY, memory), ("DCGM_FI_DEV_FB_FREE", 80_000 - memory), ("DCGM_FI_DEV_POWER_USAGE", power))
    return series(kernel, 0, hours, **labels) + "".join(
        series(value, 0, hours, metric, **labels) for metric, value in others
    )


@pytest.mark.parametrize(
    ("record", "samples", "want"),
    [
        (job(1, 0, 4), gpu(95), {}),
        (job(1, 0, 4), gpu(lambda minute: 0 if minute < 2 else 90 + minute % 7), {}),
        (job(1, 0, 4, JobName="jupyter-lab"), gpu(lambda minute: 90 * (minute < 60)), {"idle_interactive": 3}),
        (job(1, 0, 4, gpus=2), gpu(95) + gpu(0, 1), {"unused_gpus": 4}),
        (job(1, 0, 4), gpu(lambda minute: 95 * (minute < 120)), {"idle_jobs": 2}),
        (job(1, 0, 4), gpu(20, memory=4000), {"low_utilization": 3.2}),
        (job(1, 0, 4), gpu(lambda minute: 10 if minute % 2 < 1 else 90), {"data_loading": 2}),
        (job(1, 0, 4), gpu(lambda minute: 0 if 20 < minute % 30 < 23 else 100), {"periodic_stalls": 0.4}),
        (job(1, 0, 4, JobName="vllm"), gpu(lambda minute: 90 * (minute > 18)), {"cold_starts": 0.3}),
        (job(1, 0, 4), gpu(90, memory=4000), {"oversized_gpu": 2}),
        (job(1, 0, 4), gpu(100, power=85), {"suspected_hangs": 4}),
        (job(1, 0, 4, State="OUT_OF_MEMORY"), gpu(95), {"failed_runs": 4}),
        (job(1, 0, 4, State="TIMEOUT"), gpu(95), {"timeouts": 4}),
        (job(1, 0, 40, JobName="bash"), node("n9"), {"long_interactive": 28}),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, dict) and "JobID" not in value else "",
)
def test_one_job_gets_its_finding_and_no_other(audit, record, samples, want):
    findings = audit(sacct(record), samples)["findings"]
    assert {finding["id"]: finding["gpu_hours"] for finding in findings} == near(want)
    for finding in findings:
        assert (finding["owners"][0]["name"], finding["jobs"]) == ("u1", ["1"])
        assert finding["evidence"]
        assert finding["fix"]


def test_a_healthy_cluster_gets_none(audit):
    jobs = [
        job(
            i,
            i // 2,
            i // 2 + 1,
            f"n{i % 2}",
            4,
            submit=max(0, i // 2 - 0.2),
            TimelimitRaw=90,
            State="FAILED" if i == 9 else "COMPLETED",
        )
        for i in range(48)
    ]
    samples = "".join(
        series(lambda minute: 90 + minute % 9, 0, 24, gpu=g, host=f"n{n}") for n in range(2) for g in range(4)
    )
    report = audit(sacct(*jobs), node("n0") + node("n1"), samples)
    assert (report["findings"], report["telemetry_coverage_percent"]) == ([], 100)


def test_stranding_is_laid_at_the_cpu_jobs_owner(audit):
    (finding,) = audit(sacct(job(1, 0, 2, gpus=0, cpus=32, User="cpu-user"), job(2, 2, 4, gpus=4, submit=0)), node())[
        "findings"
    ]
    assert (finding["id"], finding["gpu_hours"], finding["owners"][0]["name"]) == ("stranded_gpus", 8, "cpu-user")


def test_a_fix_quotes_the_names_in_it(audit):
    nodes = node("n1", partitions="a") + node("n2", partitions="b;$(x)")
    (finding,) = audit(sacct(job(1, 0, 1, gpus=4), waiting(2, 0, Partition="a")), nodes)["findings"]
    assert finding["fix"][0] == "#SBATCH '--partition=a,b;$(x)'"


def test_time_limits(audit):
    (finding,) = audit(sacct(*(job(i, 0, 0.5, TimelimitRaw=2880) for i in range(10))))["findings"]
    assert (finding["id"], finding["gpu_hours"], finding["fix"][0]) == ("time_limits", None, "#SBATCH --time=1:00:00")


def test_a_node_that_keeps_failing(audit):
    events = "NodeName|TimeStart|TimeEnd|State|Reason\n" + "".join(
        f"n2|{epoch(h)}|{epoch(h + 1)}|DOWN|Not responding\n" for h in (2, 10, 20)
    )
    events += "".join(f"n1|{epoch(h)}|{epoch(h + 1)}|DRAIN|kernel upgrade\n" for h in (2, 10, 20))
    (finding,) = audit(sacct(job(1, 0, 24)), node("n1") + node("n2"), events)["findings"]
    assert (finding["id"], finding["gpu_hours"], finding["owners"][0]["name"]) == ("failing_nodes", 12, "n2")


def test_a_pod_that_is_slow_to_become_ready(audit):
    slow = pod("api-5d8f-x", {"nvidia.com/gpu": "1"})
    slow["metadata"]["ownerReferences"] = [{"kind": "ReplicaSet"}]
    slow["status"]["conditions"] = [{"type": "Ready", "status": "True", "lastTransitionTime": iso(0.25)}]
    (finding,) = audit(listing(k8s_node(), slow), gpu(80, pod="api-5d8f-x", namespace="team"))["findings"]
    assert (finding["id"], finding["gpu_hours"], finding["owners"][0]["name"]) == ("cold_starts", near(0.25), "team")


@pytest.mark.heavy
@pytest.mark.parametrize("seed", [1, 2])
def test_the_audit_finds_what_the_demo_planted(tmp_path, seed):
    cli = Cli(tmp_path)
    report = json.loads(cli.run("demo", "--seed", seed, "--json").stdout)
    planted = report["planted_gpu_hours"]
    found = {finding["id"]: finding["gpu_hours"] for finding in report["findings"]}
    assert (ledger(report)["allocated"], buckets(report)["down"]) == near(
        (planted.pop("allocated"), planted.pop("down")), 0.01
    )
    assert {name: found[name] for name in planted} == pytest.approx(planted, rel=0.03)
    assert {"fragmentation", "stranded_gpus", "partition_imbalance", "failing_nodes", "time_limits"} <= ids(
        report["findings"]
    )
    sizes = [size for size in found.values() if size is not None]
    assert (sizes, report["warnings"]) == (sorted(sizes, reverse=True), [])

    again = cli("unidle-demo", "--from", report["window"]["from"], "--to", report["window"]["to"])
    assert (again["gpu_hours"], again["synthetic"]) == (report["gpu_hours"], True)


@pytest.mark.parametrize("gpus", [1, 12])
def test_a_demo_of_any_size_is_repeatable(audit, gpus):
    first, second = (Cli(audit.folder / out).run("demo", "--gpus", gpus, "--days", 1).stdout for out in "ab")
    assert first == second
    assert first.startswith(f"Synthetic: {gpus} GPU")
    assert "Synthetic data" in (audit.folder / "a/unidle-demo/report.html").read_text()


@pytest.mark.parametrize(
    ("samples", "want"),
    [
        (gpu(lambda minute: 0 if 20 < minute % 30 < 25 or int(minute) in (70, 160) else 45), {"periodic_stalls"}),
        (
            gpu(lambda minute: 0 if 50 < minute % 60 < 53 else 25 if minute % 2 < 1 else 95),
            {"periodic_stalls", "data_loading"},
        ),
        (gpu(lambda minute: 96 if minute % 20 < 1 else 100, power=85), {"suspected_hangs"}),
    ],
    ids=["stray dips", "two faults", "stray readings"],
)
def test_patterns_show_through_noise(audit, samples, want):
    assert ids(audit(sacct(job(1, 0, 4)), samples)["findings"]) == want
