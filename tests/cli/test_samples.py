"""Real output of other tools gives the facts that were worked out for it separately."""

import pytest

from support import buckets, by, ids, ledger, near


@pytest.mark.parametrize(
    ("name", "allocated", "jobs"),
    [
        ("formats/sacct-fox-2025.psv", 933.342, 65),
        ("formats/sacct-multiline-2023.txt", 28795.733, 2),
        ("formats/sacct-21.08.json", 23.973, 1),
        ("formats/sacct-23.02.json", 0, 0),
        ("formats/sacct-23.11.json", 0, 0),
        pytest.param("histories/philly-jobs.csv.gz", 978078.5, 82247, marks=pytest.mark.heavy),
        pytest.param("histories/helios-venus-all.csv.gz", 2423406.5, 125303, marks=pytest.mark.heavy),
        pytest.param("histories/thetagpu-2023.csv.gz", 60851.42, 22606, marks=pytest.mark.heavy),
    ],
)
def test_job_records(audit, data, name, allocated, jobs):
    report = audit(data / name)
    assert ledger(report)["allocated"] == near(allocated, 0.1 if "histories" in name else 0.001)
    assert (report["jobs"], report["skipped"]) == (jobs, [])


def test_outcomes_of_a_production_cluster(audit, data):
    want = {"completed": 1.702, "failed": 3.940, "running": 902.686, "timeout": 25.015}
    assert by(audit(data / "formats/sacct-fox-2025.psv"), "outcome") == near(want, 0.001)


@pytest.mark.parametrize(
    ("names", "capacity", "allocated", "some_buckets"),
    [
        ("slurm-nodes-25.11.json", 16, 0, {}),
        ("scontrol-nodes-20.11.txt", 16, 16, {}),
        ("sinfo-padded.txt", 80, 56, {"down": 8, "unexplained": 16}),
        ("sinfo-all.psv", 18, 10, {"down": 8}),
        ("dcgm-k8s-h100.prom", 8, 1, {"idle": 1}),
        ("dcgm-mig-4-instances.prom", 1, 5 / 7, {"working": 0.408493 / 7}),
        ("dcgm-t4-fraction.prom", 2, 1, {"idle": 1}),
        ("dcgm-t4-fraction.prom k8s-node-t4.yaml", 2, 1, {"idle": 1}),
        ("dcgm-mig-4-instances.prom k8s-node-mig.yaml", 1, 5 / 7, {}),
        ("dcgm-a100-parent-and-mig.prom", 1, 1 / 7, {"working": 0.995687 / 7}),
        ("prometheus-vector-dcgm.json", 16, 1, {"idle": 1}),
        ("prometheus-vector-exported-pod.json", 8, 1, {"idle": 1}),
        ("smi-wide-h100-mig.csv", 1, 1, {"unmeasured": 1}),
        ("smi-wide-h200.csv", 1, 1, {"working": 1}),
        ("smi-a100-mig.xml", 1, 1, {"unmeasured": 1}),
        ("smi-t4.xml", 1, 1, {"idle": 1}),
        ("k8s-nodes-vgpu.json", 0.25, None, {}),
        ("k8s-node-mig.yaml", 1, None, {"down": 0}),
        ("k8s-node-t4.yaml", 2, None, {}),
        ("k8s-pod-fraction.yaml", None, 0.5, {}),
        ("k8s-pod-reservation.yaml", None, 1, {}),
        ("k8s-pod-fraction.yaml k8s-pod-reservation.yaml", None, 1, {}),
    ],
)
def test_snapshots(audit, data, names, capacity, allocated, some_buckets):
    report = audit(*(data / "formats" / name for name in names.split()))
    snapshot = report["snapshot"]
    assert (report["gpu_hours"], report["skipped"]) == (None, [])
    assert (snapshot["capacity"], snapshot["allocated"]) == near((capacity, allocated))
    assert {name: snapshot["buckets"][name] for name in some_buckets} == near(some_buckets)


@pytest.mark.parametrize(
    ("name", "seconds", "percent"), [("smi-log-v100.csv", 107, 3.67), ("smi-log-noheader.csv", 9642, 1.43)]
)
def test_logs(audit, data, name, seconds, percent):
    report = audit(data / "formats" / name)
    assert ledger(report)["capacity"] * 3600 == near(seconds, 1)
    assert report["percent"]["working"] == near(percent, 0.01)
    assert "unexplained" not in buckets(report)


def test_what_is_missing_is_named(audit, data):
    report = audit(data / "formats/slurmdb-25.11-gpu-untracked.json")
    assert ledger(report)["allocated"] is None
    assert "gpus_not_tracked" in ids(report["warnings"])
    assert "runaway_job" in ids(audit(data / "formats/sacct-23.11.json")["warnings"])
    assert "no series from dcgm-exporter" in audit.refusal(data / "formats/prometheus-matrix-slurm-gpus.json")
    assert "no AllocTRES column" in audit.refusal(data / "slurm/24.11/sacct-default.txt")
    assert "no GRES column" in audit.refusal(data / "slurm/24.11/sinfo.txt")
    assert "no GPU column" in audit.refusal(data / "slurm/24.11/squeue.txt")
    cut = audit(data / "slurm/24.11/sacct-fixed-truncated.txt")
    assert ledger(cut)["allocated"] is None
    assert "truncated_values" in ids(cut["warnings"])


@pytest.mark.parametrize("version", ["22.05", "24.11"])
def test_text_and_json_forms_of_accounting_agree(audit, data, version):
    folder = data / "slurm" / version
    forms = ["sacct.json", "sacct-P-duplicates.txt", "sacct-P-ALL.txt", "sacct-P-epoch-unit-separator.txt"]
    want = audit(folder / forms[0], folder / "scontrol-show-node-d.txt")
    assert (want["runs"], want["jobs"]) == (19, 18)
    for names in [*([form] for form in forms[1:]), forms]:
        got = audit(*(folder / name for name in names), folder / "scontrol-show-node-d.txt")
        assert (buckets(got), got["skipped"]) == (near(buckets(want)), []), names
        for dimension in want["by"]:
            assert by(got, dimension) == near(by(want, dimension)), (names, dimension)


@pytest.mark.parametrize("version", ["22.05", "24.11"])
def test_text_and_json_forms_of_the_present_agree(audit, data, version):
    folder = data / "slurm" / version
    for name in ("scontrol-show-node-d.txt", "sinfo.json"):
        snapshot = audit(folder / name)["snapshot"]
        assert (snapshot["capacity"], snapshot["allocated"]) == near((10, 8.8)), name
    forms = ("scontrol-show-job-d.txt", "scontrol-show-job-d-oneline.txt", "squeue.json")
    reports = [audit(folder / name, folder / "scontrol-show-node-d.txt") for name in forms]
    for report in reports:
        assert (buckets(report), by(report, "account")) == (near(buckets(reports[0])), near(by(reports[0], "account")))


def test_a_folder_of_every_form_counts_each_run_once(audit, data):
    folder = data / "slurm" / "24.11"
    want = audit(folder / "sacct.json", folder / "scontrol-show-node-d.txt")
    got = audit(folder)
    assert ledger(got)["allocated"] == near(ledger(want)["allocated"])
    assert "files_ignored" in ids(got["warnings"])
