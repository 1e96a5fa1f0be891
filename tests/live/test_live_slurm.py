import json
import time

import pytest
from servers import AS_NOBODY, wait_for

from support import buckets, by, ids, ledger, near


@pytest.fixture(scope="module")
def shell(slurm):
    submit_workload(slurm)
    return slurm


def submit_workload(run):
    run("sacctmgr -i add qos small set MaxTRESPerUser=gres/gpu=1; sacctmgr -i modify user root set qos+=small")
    run("""
        sbatch -J 'a|b' --gres=gpu:a100:2 --wrap 'sleep 4; exit 1'
        sbatch --gres=shard:2 --wrap 'sleep 4'
        sbatch --qos=small --array=0-1 --gres=gpu:a100:1 --wrap 'sleep 4'
        sbatch --gres=gpu:a100:1 --wrap 'sleep 2' : --gres=gpu:h100:1
    """)
    wait_for(lambda: not run("squeue -h"), "the end of the first jobs")
    run("""
        scontrol update nodename=gpu2 state=drain reason='Xid 79 | lost'
        scontrol create reservation reservationname=class users=root starttime=now duration=30 nodes=gpu1
        sbatch --gres=gpu:a100:3 --wrap true
    """)
    wait_for(
        lambda: "PENDING" in run("sacct -Xn -o state") and "Xid" in run("sacctmgr -nP show event"),
        "accounting of the last job",
    )
    time.sleep(3)


def recorded_gpu_hours(shell):
    seconds = 0
    for line in shell("sacct -XDnP -o ElapsedRaw,AllocTRES").splitlines():
        elapsed, tres = line.split("|")
        counts = dict(entry.split("=") for entry in tres.split(",") if entry)
        seconds += int(elapsed) * (int(counts.get("gres/gpu", 0)) + int(counts.get("gres/shard", 0)) / 4)
    return seconds / 3600


def test_a_live_audit(shell):
    report = json.loads(
        shell("SLURM_TIME_FORMAT=relative SACCT_FORMAT=jobid TZ=Asia/Tokyo unidle audit --slurm --json")
    )
    assert ledger(report)["allocated"] == near(recorded_gpu_hours(shell))
    assert sum(buckets(report).values()) == near(8 * report["window"]["hours"])
    assert (report["runs"], report["skipped"], report["warnings"]) == (6, [], [])
    assert by(report, "outcome")["failed"] > 0
    assert by(report, "node", "down")["gpu2"] > 0
    assert min(ledger(report)["held_back_by"][cause] for cause in ("quota", "reservation")) > 0
    assert report["reliability"]["by_cause"]["xid"] == 1
    assert {name: gpus for name, gpus in report["snapshot"]["buckets"].items() if gpus} == {
        "down": 4,
        "held_back": 3,
        "no_demand": 1,
    }
    print(shell("unidle audit --slurm"))


def test_the_export_guide_gives_the_same_runs(shell):
    guide = shell("unidle audit --how-to-export").split("# Kubernetes")[0]
    report = json.loads(shell(f"mkdir exports; cd exports; sleep 1\n{guide}\nunidle audit . --json"))
    assert ledger(report)["allocated"] == near(recorded_gpu_hours(shell))
    assert (len(report["sources"]), report["skipped"]) == (6, [])


def test_a_user_who_cannot_see_all_jobs_gets_no_false_explanations(shell):
    report = json.loads(shell(f"{AS_NOBODY} unidle audit --slurm --from 1h --json"))
    assert "jobs_missing" in ids(report["warnings"])
    assert ledger(report)["buckets"]["no_demand"] == 0


def test_without_slurm(audit):
    assert "sacct: it is not on PATH" in audit.refusal("--slurm", status=1, env={"PATH": str(audit.folder)})


def test_doctor_reads_the_clusters_settings(shell):
    def examine(user=""):
        checks = json.loads(shell(f"{user} unidle doctor --slurm --json"))["checks"]
        return {check["id"]: check["status"] for check in checks if check["id"].startswith("slurm")}

    assert examine() == {"slurm": "ok", "slurm_accounting": "ok", "slurm_visibility": "ok", "slurm_cgroups": "missing"}
    assert examine(AS_NOBODY)["slurm_visibility"] == "missing"
