"""A store gives what its files give, however they came in, and keeps it."""

import itertools
import random
import re
import shutil
import sqlite3
import time
from contextlib import closing
from datetime import datetime
from pathlib import Path

import pytest

from serving import eventually
from support import (
    POD_METRICS_BUCKETS,
    T0,
    buckets,
    by,
    ids,
    iso,
    job,
    k8s_node,
    ledger,
    listing,
    near,
    node,
    pod,
    pod_metrics,
    sacct,
    series,
    waiting,
    window,
)

EVENTS = "NodeName|TimeStart|TimeEnd|State|Reason\n"
GPU = {"nvidia.com/gpu": "1"}


def figures(value, path=""):
    """Every leaf of a report, but for where it was read from."""
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {k: v for key, item in items if key != "sources" for k, v in figures(item, f"{path}/{key}").items()}
    return {path: value}


def assert_same(got, want):
    got, want = figures(got), figures(want)
    close = {key: pytest.approx(value, rel=1e-6, abs=1e-6) for key, value in want.items()}
    assert {key: (got.get(key), want.get(key)) for key in got | want if got.get(key) != close.get(key)} == {}


def rows(store, table):
    with closing(sqlite3.connect(store)) as database:
        return database.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


def busy_week(seed):
    dice, records, free_at = random.Random(seed), [], {"n1": 0, "n2": 0}
    for number in range(1, 120):
        host = dice.choice(list(free_at))
        start = free_at[host] + dice.randrange(3)
        free_at[host] = start + dice.randrange(1, 4)
        state = dice.choice(["COMPLETED", "FAILED", "TIMEOUT", "NODE_FAIL"])
        fields = {"submit": start - dice.randrange(3), "User": f"u{number % 5}", "Account": f"a{number % 3}"}
        records.append(job(number, start, free_at[host], host, dice.randrange(1, 5), State=state, **fields))
    return records


CLUSTER = [node(), node("n2", "gpu:h100:4"), EVENTS + f"n2|{iso(3)}|{iso(9)}|DOWN|Xid 79\n"]


@pytest.mark.parametrize("period", [[], ["--from", iso(30), "--to", iso(55)], ["--to", iso(20)], ["--from", iso(90)]])
def test_a_store_is_audited_as_its_files_are(serve, audit, period):
    usage = "".join(series(lambda m, g=gpu: m // 40 % 3 * 20 * g, 25, 60, gpu=gpu) for gpu in range(4))
    qos = "Name|GrpTRES|MaxTRESPU\nsmall||gres/gpu=2\n"
    reservation = f"Name|NodeNames|Start|End|Flags\nclass|n1|{iso(40)}|{iso(50)}|\n"
    files = [sacct(*busy_week(1), waiting(500, 100), waiting("600_[1-4]", 35)), *CLUSTER, usage, qos, reservation]
    serve.add(*files)
    # Files are also warned of for what lies outside the period.
    but = {"warnings": None} if period else {}
    assert_same(serve.audit(*period) | but, audit(*files, *period) | but)


def test_a_store_is_replayed_as_its_files_are(serve, simulate):
    files, flags = [sacct(*busy_week(2)), *CLUSTER], ["--remove-nodes", "1", "--from", iso(30), "--to", iso(90)]
    serve.add(*files)
    assert_same(simulate(serve.store, *flags), simulate(*files, *flags))


@pytest.mark.parametrize(
    "names",
    [
        "formats/sacct-fox-2025.psv",
        "formats/sinfo-padded.txt",
        "formats/dcgm-mig-4-instances.prom formats/k8s-node-mig.yaml",
        "formats/k8s-node-t4.yaml formats/k8s-pod-fraction.yaml formats/k8s-pod-reservation.yaml",
        "slurm/22.05/sacct-P-duplicates.txt slurm/22.05/scontrol-show-node-d.txt slurm/22.05/scontrol-show-job-d.txt",
        "slurm/24.11/sacct.json slurm/24.11/sinfo.json slurm/24.11/squeue.json",
    ],
)
def test_real_exports_survive_the_store(serve, audit, data, names):
    files = [data / name for name in names.split()]
    serve.add(*files)
    serve.add(*files)
    got, want = serve.audit("--no-replay"), audit(*files, "--no-replay")
    for key in ("window", "gpu_hours", "snapshot", "jobs", "runs"):
        assert figures(got[key]) == pytest.approx(figures(want[key]), abs=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_overlapping_exports_count_once_in_any_order(serve, audit, seed):
    records = busy_week(seed)
    usage = [series(lambda m: m % 7 * 10, start, start + 7, every=20) for start in (0, 0, 7)]
    pieces = [sacct(*records[:70]), sacct(*records[40:]), sacct(*records), *CLUSTER, *CLUSTER, *usage]
    random.Random(seed).shuffle(pieces)
    for piece in pieces:
        serve.add(piece)
    assert rows(serve.store, "runs") == len(records)
    got, want = serve.audit(*window(100)), audit(sacct(*records), *CLUSTER, *usage, *window(100))
    assert buckets(got) == near(buckets(want), 0.02)
    assert (got["reliability"], got["warnings"]) == (want["reliability"], want["warnings"])


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 2, 0), (2, 0, 1)])
def test_a_job_is_one_row_from_waiting_to_done(serve, order):
    states = [waiting(1, 0), job(1, 1, 2, submit=0, State="RUNNING"), job(1, 1, 3, submit=0, State="FAILED")]
    for at in order:
        serve.add(sacct(states[at]))
    report = serve.audit()
    assert (by(report, "outcome"), report["waits"]["gpu_hours"]) == ({"failed": 2}, 1)
    assert rows(serve.store, "runs") == 1


def test_rows_for_each_gpu_of_a_job_stay_apart_and_count_once(serve):
    table = f"id,start,duration,node,gpu_index\n7,{iso(0)},3600,n1,0\n7,{iso(0)},3600,n1,1\n7,{iso(0)},3600,n2,0\n"
    nameless = f"start,duration,gpus\n{iso(0)},3600,2\n{iso(0)},3600,2\n"
    for _ in range(2):
        serve.add(table, nameless)
    assert ledger(serve.audit())["allocated"] == 7


def test_an_old_record_of_a_waiting_array_asks_for_nothing_once_its_tasks_have_run(serve):
    serve.add(sacct(job(1, -2, -1), waiting("7_[1-2]", 0), waiting(8, 0)), node())
    serve.add(sacct(job("7_1", 1, 2, submit=0), job("7_2", 1, 2, submit=0), job(8, 1, 2, submit=0), job(9, 30, 31)))
    assert buckets(serve.audit("--from", iso(10), "--to", iso(20))) == {"no_demand": 40}


def test_an_event_that_was_open_ends(serve):
    down = EVENTS + f"n1|{iso(1)}|Unknown|DOWN|Not responding\n"
    serve.add(sacct(job(1, 0, 1), job(2, 9, 10)), node(), down)
    assert buckets(serve.audit())["down"] == 35
    for events in (down.replace("Unknown", iso(3)), down):
        serve.add(events)
        assert buckets(serve.audit())["down"] == 8


def test_the_list_of_pods_that_was_stored_last_is_the_present(serve):
    early, late = pod("early", GPU), pod("late", {"nvidia.com/gpu": "2"})
    late["metadata"]["creationTimestamp"] = iso(5)
    for pods, allocated in (([early], 1), ([early, late], 3), ([early], 1), ([late], 2)):
        serve.add(listing(k8s_node(), *pods))
        assert serve.audit()["snapshot"]["allocated"] == allocated


def test_a_later_scrape_is_the_present(serve):
    for percent in (100, 0):
        serve.add(f'DCGM_FI_DEV_GPU_UTIL{{gpu="0",UUID="GPU-1",Hostname="n1",hpc_job="1"}} {percent}\n')
        assert buckets(serve.audit()) == {"working" if percent else "idle": 1}


@pytest.mark.parametrize("pieces", itertools.permutations([(0, 1.5), (2.9, 4), (1.3, 3.5)]))
def test_pod_metrics_may_come_in_pieces(serve, pieces):
    lines = pod_metrics().splitlines(True)
    for start, end in pieces:
        serve.add("".join(line for line in lines if start <= (int(line.split()[-1]) - T0) / 3600 < end))
    assert buckets(serve.audit()) == near(POD_METRICS_BUCKETS)


def test_time_that_nobody_collected_is_not_passed_off_as_free(serve):
    lines = pod_metrics().splitlines(True)
    for start, end in ((0, 1), (3, 4)):
        serve.add("".join(line for line in lines if start <= (int(line.split()[-1]) - T0) / 3600 < end))
    report = serve.audit("--from", iso(-100), "--to", iso(100))
    assert (report["window"]["hours"], ledger(report)["capacity"]) == (4, 8)
    assert "collection_gap" in ids(report["warnings"])
    assert "collection_gap" not in ids(serve.audit(*window(1))["warnings"])
    assert "nothing in that period" in serve.run("audit", serve.store, "--to", iso(-1)).stderr


def test_a_missing_export_is_warned_of(serve):
    serve.add(sacct(job(1, 0, 20)), node())
    serve.add(sacct(job(2, 30, 40)))
    assert "collection_gap" not in ids(serve.audit()["warnings"])
    for later, gaps in ((sacct(job(3, 90, 100)), 1), (series(0, 130, 131), 2)):
        serve.add(later)
        assert [each["count"] for each in serve.audit()["warnings"] if each["id"] == "collection_gap"] == [gaps]


def test_only_the_time_of_a_partial_export_is_unexplained_and_only_until_a_whole_one_comes(serve):
    first = sacct(job(1, 0, 10))
    serve.add(first, node(), "--partial")
    serve.add(sacct(job(2, 12, 20)))
    assert "unexplained" in buckets(serve.audit())
    assert buckets(serve.audit("--from", iso(12))) == {"unmeasured": 8, "no_demand": 24}
    serve.add(first)
    assert "unexplained" not in buckets(serve.audit())


def test_slicing_a_node_anew_leaves_its_past_as_it_was(serve):
    def shards(number, start):
        return job(number, start, start + 1, tres="cpu=1,gres/shard=4,node=1")

    serve.add(sacct(shards(1, 0)), node(gres="gpu:a100:4,shard:a100:8"))
    serve.add(sacct(shards(1, 0), shards(2, 1)), node(gres="gpu:a100:4,shard:a100:32"))
    assert [ledger(serve.audit("--job", number))["allocated"] for number in (1, 2)] == [2, 0.5]


def test_a_card_that_moves_leaves_its_past_behind_and_one_with_two_names_counts_once(serve):
    serve.add(sacct(job(1, 0, 1), job(2, 2, 3, "n2")), node(), node("n2"), series(100, 0, 1, UUID="GPU-7"))
    serve.add(series(100, 0, 1, host="10.0.0.1", UUID="GPU-7"))
    serve.add(series(100, 2, 3, host="n2", UUID="GPU-7"))
    report = serve.audit()
    assert (by(report, "node", "working"), ledger(report)["allocated"]) == ({"n1": 1, "n2": 1}, 2)


def test_a_node_that_changes_size_is_reported(serve):
    serve.add(sacct(job(1, 0, 1)), node())
    serve.add(node(gres="gpu:a100:8"))
    report = serve.audit()
    assert (ledger(report)["capacity"], "node_changed" in ids(report["warnings"])) == (8, True)


def test_telemetry_is_kept_as_summaries_that_give_the_same_ledger(serve, audit):
    dice = random.Random(1)
    usage = series(lambda m: 0 if 60 <= m < 120 else dice.randrange(40, 100), 0, 6, every=5, hpc_job=1)
    usage += series(lambda m: 0 if 60 <= m < 120 else 0.3, 0, 6, "DCGM_FI_PROF_SM_ACTIVE", every=5, hpc_job=1)
    usage += series(lambda m: dice.randrange(200, 300), 0, 6, "DCGM_FI_DEV_POWER_USAGE", every=5, hpc_job=1)
    usage += series(lambda m: 79 * (m > 200), 0, 6, "DCGM_FI_DEV_XID_ERRORS", every=5, hpc_job=1)
    files = [sacct(job(1, 0, 6), job(2, 0, 6)), node(), usage]
    serve.add(*files)
    got, want = serve.audit(), audit(*files)
    assert buckets(got) == near(buckets(want), 1e-3)
    assert buckets(got)["idle"] == near(1, 1e-3)
    assert got["activity"]["mean_power_w"] == near(want["activity"]["mean_power_w"], 0.2)
    assert got["reliability"]["by_cause"]["xid"] == 1
    with closing(sqlite3.connect(serve.store)) as database:
        assert database.execute("SELECT sum(length(points)) FROM usage").fetchone()[0] < usage.count("\n") / 8


def test_what_the_readers_left_out_is_remembered(serve):
    path = serve.write(sacct(job(1, 0, 1), job(2, 0, 1, Start="never")))
    for _ in range(2):
        assert "skipped 1 record" in serve.run("serve", path, "--once").stderr
    assert [(each["count"], each["line"]) for each in serve.audit()["skipped"]] == [(1, 3)]


def test_a_zone_that_was_assumed_is_remembered(serve):
    serve.add(sacct(job(1, 0, 1, Start=iso(0)[:-1], End=iso(1)[:-1])), series(50, 0, 1))
    assert "timezone_assumed" in ids(serve.audit()["warnings"])


def test_retention_deletes_the_past_and_does_not_count_it_as_free(serve):
    now = round((time.time() - T0) / 3600)
    jobs = [job(1, now - 100, now - 90), job(2, now - 95, now - 24, gpus=2), job(3, now - 10, now - 9)]
    serve.add(sacct(*jobs), node(), series(50, now - 100, now - 90), series(100, now - 10, now - 9))
    usage = rows(serve.store, "usage")
    serve.add("--retention", "2d")
    assert (rows(serve.store, "runs"), rows(serve.store, "usage") < usage) == (2, True)
    for period in ([], ["--from", iso(now - 100)]):
        report = serve.audit(*period)
        assert report["window"]["hours"] == near(39, 0.6)
        assert ledger(report)["allocated"] == near(49, 1.2)
    serve.add(sacct(*jobs))
    assert ledger(serve.audit())["allocated"] == 153


def test_an_import_that_is_killed_leaves_all_of_it_or_none(serve):
    serve.add(sacct(job(1, 0, 1)))
    many = serve.write(sacct(*(job(number, 0, 1) for number in range(2, 30002))))
    process, _ = serve.launch(many, "--once")
    log = Path(f"{serve.store}-wal")
    before = log.stat().st_size
    eventually(lambda: log.stat().st_size > before + 2**18 or process.poll() is not None, "the writing")
    process.kill()
    process.wait()
    assert ledger(serve.audit("--no-replay"))["allocated"] in (1, 30001)
    serve.add(many)
    assert ledger(serve.audit("--no-replay"))["allocated"] == 30001


def test_a_bad_file_among_good_ones_stores_none(serve):
    serve.add(sacct(job(1, 0, 1)))
    assert "not a format" in serve.refusal(sacct(job(2, 0, 1)), "no idea\nwhat this is\n", "--once")
    assert rows(serve.store, "runs") == 1


def test_a_store_holds_one_cluster(serve):
    serve.add(sacct(job(1, 0, 1)), node())
    assert "one cluster" in serve.refusal(listing(k8s_node()), "--once")
    assert "--store" in serve.refusal(serve.store, "--once")


def test_other_files_are_never_written_to(serve):
    text, other, later = serve.write(sacct(job(1, 0, 1))), serve.folder / "other.db", serve.folder / "later.db"
    serve.add(text, "--store", later)
    for path, change in ((other, "CREATE TABLE mine (x)"), (later, "PRAGMA user_version = 99")):
        with closing(sqlite3.connect(path)) as database:
            database.execute(change)
    for path, cause in ((text, "not a database"), (other, "not a store"), (later, "upgrade unidle")):
        before = path.read_bytes()
        assert cause in serve.refusal(text, "--store", path, "--once")
        assert path.read_bytes() == before
    assert "upgrade unidle" in serve.run("audit", later).stderr


def test_a_store_is_private_and_a_plain_copy_of_it_is_whole(serve, audit):
    serve.start(sacct(job(1, 0, 2))).kill()
    assert serve.store.stat().st_mode & 0o077 == 0
    assert ledger(audit(shutil.copy(serve.store, audit.folder / "copy of it?.db")))["allocated"] == 2


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE usage SET points = x'ff00ff'",
        "UPDATE nodes SET spec = '['",
        "UPDATE runs SET detail = '{'",
        "DROP TABLE runs",
    ],
)
def test_damage_is_an_error_and_not_a_wrong_number(serve, audit, damage):
    serve.add(sacct(job(1, 0, 1)), node(), series(50, 0, 1))
    with closing(sqlite3.connect(serve.store)) as database, database:
        database.execute(damage)
    assert "unidle.db" in audit.refusal(serve.store)
    if "DROP" not in damage:
        assert serve.start().ask("ledger").error == (500, "the server could not answer; its log says why")


def test_a_store_of_version_1_opens_whole(serve):
    """store_1.sql is a dump of one. It is never made again."""
    with closing(sqlite3.connect(serve.store)) as database:
        database.executescript(Path(__file__).with_name("store_1.sql").read_text())
    report = serve.audit()
    assert buckets(report) == near(
        {"idle": 1, "working": 1, "unmeasured": 4, "down": 4, "held_back": 2, "no_demand": 20}, 0.01
    )
    assert (by(report, "account"), report["reliability"]["failures"]) == ({"vision": 2, "speech": 4}, 1)
    assert ledger(report)["held_back_by"]["quota"] == 2
    assert [each["count"] for each in report["skipped"]] == [1]


class SlurmStandIn:
    """Commands that print what a test gives them, for faults that real Slurm does not have to order."""

    def __init__(self, serve):
        self.serve = serve
        for name in ("sacct", "scontrol", "sacctmgr"):
            script = f'#!/bin/sh\necho "$*" >> asked\nfor word in {name} "$@"; do [ ! -e "$word.out" ] || exec sh "$word.out" "$@"; done\n'
            serve.write(script, f"bin/{name}").chmod(0o755)

    def read(self, **outputs):
        for word, text in outputs.items():
            self.serve.write("exit 1" if text is None else f"cat <<'END'\n{text}END", f"{word}.out")
        self.serve.write("", "asked")
        return self.serve.run("serve", "--slurm", "--once", env={"PATH": f"{self.serve.folder}/bin:/usr/bin:/bin"})

    def days_asked(self):
        start = re.search(r"Start=(\S+)", (self.serve.folder / "asked").read_text())[1]
        return round((time.time() - datetime.fromisoformat(start + "+00:00").timestamp()) / 86400)


def test_what_a_slurm_command_failed_to_give_is_asked_for_again(serve):
    slurm, now = SlurmStandIn(serve), int((time.time() - T0) / 3600)
    failed = slurm.read(sacct=sacct(job(1, now - 50, now - 49)), node=node(), event=None)
    assert (failed.returncode, "only a part" in failed.stderr, ledger(serve.audit())["allocated"]) == (1, True, 1)
    for days in (30, 1):
        assert slurm.read(event=EVENTS).returncode == 0
        assert slurm.days_asked() == days


def test_nodes_stop_counting_when_they_lose_their_gpus_or_were_gone_before_the_first_reading(serve):
    slurm, now = SlurmStandIn(serve), int((time.time() - T0) / 3600)
    slurm.read(sacct=sacct(job(1, now - 2, now - 1)), node=node() + node("n2"))
    first = serve.audit()["window"]["to"]
    time.sleep(2)
    slurm.read(node=node() + node("n2", "(null)"))
    serve.add(node("retired"))
    time.sleep(1)
    slurm.read()
    report = serve.audit("--from", first)
    assert ledger(report)["capacity"] == near(4 * report["window"]["hours"])


@pytest.mark.parametrize("every", [15, 60])
@pytest.mark.parametrize("late", [0, 20, 50, 130])
def test_a_run_is_not_given_the_memory_of_the_runs_around_it(serve, audit, every, late):
    start, end = 1 + late / 3600, 3 + late / 3600

    def used(minute):
        return 4000 if start <= minute / 60 + 1e-9 < end else 78000

    usage = series(20, 0, 4, every=every) + series(used, 0, 4, "DCGM_FI_DEV_FB_USED", every=every)
    usage += series(lambda m: 80000 - used(m), 0, 4, "DCGM_FI_DEV_FB_FREE", every=every)
    files = [sacct(job(1, 0, start), job(2, start, end), job(3, end, 4)), node(gres="gpu:a100:1"), usage]
    serve.add(*files)
    for report in (audit(*files), serve.audit()):
        sizes = [each["gpu_hours"] for each in report["findings"] if each["id"] == "low_utilization"]
        assert sizes == [near(1.6, 0.01)]


def test_the_demo_and_a_real_cluster_do_not_share_a_store(serve):
    demo = "JobID|Cluster|Start|End|AllocTRES\n" + f"1|synthetic-demo|{iso(0)}|{iso(1)}|gres/gpu=1\n"
    serve.add(demo)
    serve.add(node())
    assert "holds the demo" in serve.refusal(sacct(job(2, 0, 1)), "--once")
    assert rows(serve.store, "runs") == 1
