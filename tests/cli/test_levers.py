"""Each lever of `unidle simulate`, on a case that can be worked out on paper."""

import pytest
from replays import ends, hours, schedule, starts, table, task

from support import ids, job, near, node, sacct, series, window

ONE = ["--nodes", "1x8"]


def test_one_pool_against_partitions(simulate):
    jobs = table(task("a", 0, 2, 8, partition="p"), task("b", 0, 2, 8, partition="p"))
    report = simulate(jobs, "--nodes", "2x8", "--partition-nodes", "p=1,q=1", *window(4))
    got = {s["name"]: (s["delay"]["mean_s"], hours(s).get("held_back", 0)) for s in report["scenarios"]}
    assert got == {"baseline": (3600, 16), "unidle": (3600, 16), "pooled": (0, 0), "pooled unidle": (0, 0)}


def test_whole_nodes(simulate):
    report, runs = schedule(simulate, table(task("a", 0, 1, 2), task("b", 0, 1, 2)), *ONE, "--whole-nodes", *window(2))
    assert (runs, hours(report)) == ({"a": [(0, 1, 8)], "b": [(1, 2, 8)]}, near({"idle": 12, "unmeasured": 4}))


def test_reserving_cpus_for_free_gpus(simulate):
    jobs = table(task("c1", 0, 4, 0, cpus=16), task("c2", 0, 4, 0, cpus=16), task("g", 1, 1, 8, cpus=16, limit="1h"))
    options = [jobs, *ONE, "--node-cpus", 32, *window(8)]
    report, runs = schedule(simulate, *options)
    assert (runs["g"][0][0], hours(report)["stranded"]) == (4, near(24))
    assert starts(simulate, *options, "--reserve-cpus", 2) == {"c1": 0, "c2": 4, "g": 1}


def test_composable_racks_pool_cpus_and_gpus(simulate):
    jobs = table(*(task(name, 0, 1, 5, cpus=4) for name in "abc"), task("greedy", 0, 1, 1, cpus=50))
    options = [jobs, "--nodes", "2x8", "--node-cpus", 32, "--rack-size", 2]
    report, runs = schedule(simulate, *options)
    assert (runs["c"][0][0], [job["id"] for job in report["not_run"]]) == (1, ["greedy"])
    assert starts(simulate, *options, "--composable") == {"a": 0, "b": 0, "c": 0, "greedy": 0}


def test_a_gang_keeps_to_one_rack(simulate):
    schedule(simulate, table(task("a", 0, 2, 8), task("wide", 1, 1, 16)), "--nodes", "4x8", "--rack-size", 2)
    rows = (simulate.folder / "runs.csv").read_text().splitlines()
    assert [row.split(",")[1] for row in rows if row.startswith("wide")] == ["(node 3)", "(node 4)"]


@pytest.mark.parametrize(("resource", "gpus"), [("storage", 4), ("network", 16)])
def test_bandwidth_is_shared_or_reserved(simulate, resource, gpus):
    jobs = table(task("a", 0, 1, gpus), task("b", 0, 2, gpus), task("c", 0, 1, 1, kind="serving"))
    options = [jobs, "--nodes", "5x8", f"--{resource}-bandwidth", f"{gpus}GB/s", f"--{resource}-per-gpu", "8Gbit/s"]
    report, runs = schedule(simulate, *options)
    assert {name: spans[0][1] for name, spans in runs.items()} == {"a": 2, "b": 3, "c": 1}
    assert report["whole_replay_gpu_hours"]["slowdown"] == near(2 * gpus)
    assert schedule(simulate, *options, f"--{resource}-use", "reserve")[1]["b"] == [(1, 3, gpus)]


def test_a_data_cache_serves_what_was_read_before(simulate):
    # A job would read its 3.6 TB in an hour at full speed, and storage gives half of that.
    jobs = table(*(task(f"j{i}", 10 * i, 3, 1, name=name) for i, name in enumerate(["x1", "x2", "y", "x3"])))
    options = [jobs, *ONE, "--storage-bandwidth", "500MB/s", "--storage-per-gpu", "1GB/s"]
    assert ends(simulate, *options) == {"j0": 6, "j1": 16, "j2": 26, "j3": 36}
    cache = ["--dataset-size", "3.6TB", "--data-cache"]
    assert ends(simulate, *options, *cache, "4TB") == {"j0": 4, "j1": 13, "j2": 24, "j3": 34}
    assert ends(simulate, *options, *cache, "8TB")["j3"] == 33


def light_jobs(kernel, sm, memory_mib):
    """Two jobs of 10 hours that ran one after the other on a node of one 40 GB GPU."""
    metrics = {
        "DEV_GPU_UTIL": kernel,
        "PROF_SM_ACTIVE": sm,
        "DEV_FB_USED": memory_mib,
        "DEV_FB_FREE": 40000 - memory_mib,
    }
    samples = "".join(series(value, 0, 20, f"DCGM_FI_{metric}", every=300) for metric, value in metrics.items())
    return [sacct(job(1, 0, 10), job(2, 10, 20, submit=0)), node(gres="gpu:a100:1"), samples]


@pytest.mark.parametrize(
    ("how", "share", "end"),
    [
        ("time-slicing", 0.4, 10 * (1 + 0.4 * 0.4)),
        ("mps", 0.2, 10 * (1 + 0.2 * 0.2)),
        ("mig", 2 / 7, 10 * (0.6 + 0.2 * 3.5)),
    ],
)
def test_sharing_slows_jobs_as_stated(simulate, how, share, end):
    report, runs = schedule(simulate, *light_jobs(40, 0.2, 4000), "--share", how)
    assert [runs["1"][0], runs["2"][0]] == [near((0, end, share), 1e-3)] * 2
    assert (report["events"]["shared_jobs"], hours(report)["working"]) == (2, near(4, 1e-3))


@pytest.mark.parametrize("how", ["time-slicing", "mps", "mig"])
def test_memory_keeps_jobs_apart(simulate, how):
    assert starts(simulate, *light_jobs(10, 0.1, 20000), "--share", how)["2"] == 10


def test_unmeasured_jobs_are_not_shared(simulate):
    jobs = table(task("a", 0, 1, 1, utilization="30%"), task("b", 0, 1, 1, utilization="30%"))
    assert "lever_without_data" in ids(simulate(jobs, "--nodes", "1x1", "--share", "mps")["warnings"])
    assert starts(simulate, jobs, "--nodes", "1x1", "--share", "mps", "--job-memory", "40%") == {"a": 0, "b": 0}


def idling(name, busy):
    jobs = sacct(job(1, 0, 8, JobName=name), job(2, 8, 9, submit=0))
    return [jobs, node(gres="gpu:a100:1"), series(lambda minute: 100 * busy(minute / 60), 0, 9), "--reclaim-idle", "1h"]


def test_an_idle_notebook_is_reclaimed_and_comes_back(simulate):
    report, runs = schedule(simulate, *idling("jupyter", lambda hour: hour < 1 or hour > 7))
    assert runs == {"1": [(0, 2, 1), (7, 8, 1)], "2": [(2, 3, 1)]}
    assert (hours(report), report["events"]["idle_reclaims"]) == (near({"working": 3, "idle": 1, "no_demand": 5}), 1)


def test_a_batch_job_is_reclaimed_only_where_no_work_is_lost(simulate):
    assert schedule(simulate, *idling("train", lambda hour: hour < 1 or hour > 8))[1]["1"] == [(0, 2, 1)]
    resumes = idling("train", lambda hour: hour < 1 or hour > 7)
    assert "reclaim_would_lose_work" in ids(simulate(*resumes)["warnings"])
    assert schedule(simulate, *resumes)[1]["1"] == [(0, 8, 1)]
    assert schedule(simulate, *resumes, "--checkpoint-cost", "6m")[1]["1"] == [(0, 2, 1), (7, 8.1, 1)]


def test_a_job_with_one_busy_gpu_is_not_idle(simulate):
    samples = series(0, 0, 4) + series(100, 0, 4, gpu=1)
    assert ends(simulate, sacct(job(1, 0, 4, gpus=2)), node(gres="gpu:a100:2"), samples, "--reclaim-idle", "1h") == {
        "1": 4
    }


FAULT = "node_id,event_time,event_type\nx,0.125,fault_start\nx,0.25,fault_end\n"  # From 3 h to 6 h.


def test_a_fault_costs_the_work_since_the_last_checkpoint(simulate):
    options = [table(task("a", 0, 4, 8)), *ONE, "--faults", FAULT, *window(12)]
    report, runs = schedule(simulate, *options)
    assert (runs["a"], report["whole_replay_gpu_hours"]["lost_work"], hours(report)["down"]) == (
        [(0, 3, 8), (6, 10, 8)],
        24,
        24,
    )
    # Two checkpoints are done by 2.2 h, so 0.8 h is lost. The other two hours of work have one checkpoint between them.
    report, runs = schedule(
        simulate, *options, "--checkpoint-every", "1h", "--checkpoint-cost", "6m", "--restart-cost", "12m"
    )
    assert runs["a"] == [(0, 3, 8), (6, 8.3, 8)]
    assert report["whole_replay_gpu_hours"] == near(
        {"allocated": 42.4, "lost_work": 6.4, "checkpoints": 4, "slowdown": 0, "cold_starts": 0}
    )


def test_faults_go_by_name_and_overlap(simulate):
    events = [
        ("n1", 0.125, "fault_start"),
        ("n1", 0.2, "fault_start"),
        ("n1", 0.25, "fault_end"),
        ("n1", 0.5, "fault_end"),
        ("n9", 0, "fault_start"),
    ]
    text = "[" + ",\n".join(f'{{"node_id": "{n}", "event_time": {t}, "event_type": "{e}"}}' for n, t, e in events) + "]"
    options = [sacct(job(1, 0, 4)), node(), "--faults", text]
    assert ends(simulate, *options) == {"1": 16}
    assert "faults_left_out" in ids(simulate(*options)["warnings"])
    assert ":2: event_type 'broke'" in simulate.refusal(*options[:3], FAULT.replace("fault_start", "broke"))


def test_the_young_daly_interval_is_the_best(simulate):
    # With a failure every 50 h and a checkpoint of 15 min, Young's interval is 5 h and the waste about 10%.
    jobs = table(*(task(i, 0, 2000, 8) for i in range(20)))
    failing = ["--nodes", "20x8", "--node-mttf", "50h", "--repair-time", "1s", "--checkpoint-cost", "15m"]
    scenarios = simulate(jobs, *failing, "--vary", "checkpoint-every=1h,auto,25h")["scenarios"][1:]
    often, best, seldom = (s["whole_replay_gpu_hours"]["allocated"] / (20 * 8 * 2000) - 1 for s in scenarios)
    assert best == near(0.107, 0.01)
    assert min(often, seldom) > 2 * best
    assert scenarios[1]["events"]["node_failures"] == near(20 * 2200 / 50, 90)


def test_a_job_that_can_never_outlast_the_failures_is_named(simulate):
    report = simulate(table(task("a", 0, 100, 8)), *ONE, "--node-mttf", "1h", "--policy", "backfill")["scenarios"][1]
    assert [(job["id"], "fail too often" in job["cause"]) for job in report["not_run"]] == [("a", True)]


def test_spot_nodes_are_cheap_and_interrupted(simulate):
    options = [
        table(task("a", 0, 500, 8)),
        *ONE,
        "--price",
        2,
        "--spot-nodes",
        1,
        "--spot-lifetime",
        "10h",
        "--spot-price",
        "25%",
        "--spot-return",
        "1h",
    ]
    report, runs = schedule(simulate, *options, "--checkpoint-cost", "1m", *window(1000))
    stops = len(runs["a"]) - 1
    assert (stops, report["events"]["spot_interruptions"]) == (near(50, 20), near(1000 / 11, 25))
    assert runs["a"][-1][1] == near(500 + stops * (1 + 1 / 60), 1e-3)
    assert report["gpu_hours"]["capacity"] == near(8 * (1000 - report["events"]["spot_interruptions"]), 8)
    assert report["cost"]["capacity"] == near(0.5 * report["gpu_hours"]["capacity"], 1e-3)
    slow = schedule(simulate, *options, "--checkpoint-cost", "3m", "--checkpoint-every", "1h")[0]
    assert slow["whole_replay_gpu_hours"]["lost_work"] > 0 == report["whole_replay_gpu_hours"]["lost_work"]


def test_restore_shortens_every_cold_start_but_the_first(simulate):
    jobs = table(*(task(f"j{i}", 2 * i, 1, 2, name=f"llm-{i}", kind="serving") for i in range(3)))
    cold, _ = schedule(simulate, jobs, *ONE, "--cold-start", "18m")
    warm, runs = schedule(simulate, jobs, *ONE, "--cold-start", "18m", "--restore", "6m")
    assert runs == {"j0": [(0, 1, 2)], "j1": [(2, 2.8, 2)], "j2": [(4, 4.8, 2)]}
    assert [s["events"]["mean_serving_start_s"] for s in (cold, warm)] == [1080, 600]


def test_adding_and_removing_nodes(simulate):
    jobs = [
        sacct(*(job(i, 0, 1, node=f"n{i}", gpus=4) for i in (1, 2)), job(3, 1, 2, gpus=4, submit=0)),
        node(),
        node("n2"),
    ]
    assert sorted(starts(simulate, *jobs, "--add-nodes", "1x4").values()) == [0, 0, 0]
    assert sorted(starts(simulate, *jobs, "--remove-nodes", "n1").values()) == [0, 1, 2]
    report = schedule(simulate, *jobs, "--remove-nodes", 2, "--add-nodes", "1x8:h100", "--price", "a100=1,h100=3")[0]
    assert (report["gpus"], report["cost"]["capacity"], report["delay"]["mean_s"]) == (8, 48, 1200)


def test_size_for_delay(simulate):
    # Each pool has four jobs of an hour at once: 2 nodes give a mean delay of 30 min, and 3 nodes 15 min.
    jobs = table(
        *(task(f"{pool}{i}", submit, 1, 8, partition=pool) for pool, submit in (("p", 0), ("q", 10)) for i in range(4))
    )
    for delay, nodes in (("30m", 2), ("29m", 3), ("0s", 4)):
        got = {
            s["name"]: [pool["nodes"] for pool in s["pools"]]
            for s in simulate(jobs, "--size-for-delay", delay)["scenarios"]
        }
        assert got == {"baseline": [nodes] * 2, "unidle": [nodes] * 2, "pooled": [nodes], "pooled unidle": [nodes]}
    wide = simulate(table(task("a", 0, 1, 20)), "--size-for-delay", "1h", "--nodes", "1x4")["scenarios"][0]
    assert (wide["gpus"], wide["not_run"]) == (20, [])


@pytest.mark.heavy
def test_one_pool_needs_far_fewer_gpus_for_philly(simulate, data):
    report = simulate(data / "histories/philly-jobs.csv.gz", "--size-for-delay", "30m", "--policy", "unidle")
    baseline, pooled = report["scenarios"][0], report["scenarios"][-1]
    assert (len(baseline["pools"]), pooled["name"]) == (15, "pooled unidle")
    assert pooled["gpus"] <= 0.45 * baseline["gpus"]
    assert pooled["delay"]["mean_s"] <= 1800


def test_memory_is_counted_as_slurm_counts_it(simulate):
    jobs = sacct(job(1, 0, 1, tres="cpu=1,gres/gpu=1,mem=512G,node=1"))
    assert ends(simulate, jobs, "--nodes", "1x1", "--node-memory", "512G") == {"1": 1}
