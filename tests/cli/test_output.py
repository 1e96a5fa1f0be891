import csv
import re
import subprocess

import pytest

from plans import SMALL, whole
from support import ROOT, buckets, by, job, k8s_node, ledger, listing, near, node, pod, sacct, series, waiting
from traces import Trace, work

JOBS = sacct(
    job(1, 0, 20, gpus=2, User="secret-a", Account="secret-lab", JobName="secret-notebook"),
    job(2, 0, 10, "n2", User="secret-b", State="FAILED"),
    job(3, 0, 1, Start="secret-noon"),
)
NODES = node("n1") + node("n2", "gpu:h100:4")


def test_prices_by_model_and_assumed_ones(audit):
    cost = audit(JOBS, NODES, "--price", "a100=1,h100=10")["cost"]
    assert (cost["capacity"], cost["allocated"], cost["assumed"]) == (880, 140, False)
    prices = audit(JOBS, NODES, "--price", "a100=1")["cost"]["prices"]
    assert [(price["gpu_model"], price["assumed"]) for price in prices] == [("a100", False), ("h100", True)]
    assert "Assumed prices" in audit.text(JOBS)
    assert "Assumed" not in audit.text("--price", 2, JOBS)


def test_flags_beat_variables_which_beat_the_settings_file(audit):
    audit.write("currency: EUR\nprice: {default: 1, h100: 2}\n", "unidle.yaml")
    assert [audit(JOBS, NODES)["cost"][key] for key in ("allocated", "currency")] == [60, "EUR"]
    assert audit(JOBS, NODES, env={"UNIDLE_PRICE": "3"})["cost"]["allocated"] == 150
    assert audit(JOBS, NODES, "--price", 4, env={"UNIDLE_PRICE": "3"})["cost"]["allocated"] == 200


@pytest.mark.parametrize("selection", [["--user", "secret-b"], ["--job", 2]])
def test_one_share(audit, selection):
    report = audit(JOBS, NODES, series(50, 0, 10, host="n2", hpc_job=2) + series(0, 0, 20, hpc_job=1), *selection)
    assert buckets(report) == near({"working": 5, "stalled": 5})
    assert (ledger(report)["capacity"], report["selection"]["allocated_percent"]) == (None, near(20))
    assert sum(sum(step["gpu_hours"].values()) for step in report["timeline"]) == near(10)
    assert [finding["id"] for finding in report["findings"]] == ["failed_runs"]


@pytest.mark.parametrize("form", [["--json"], ["--csv"], ["--details"], ["--json", "--user", "secret-a"]])
def test_anonymize_leaves_no_name(audit, form):
    pods = listing(
        k8s_node("k1"),
        pod(
            "secret-pod", {"nvidia.com/gpu": "1"}, "k1", "secret-space", labels={"kai.scheduler/queue": "secret-space"}
        ),
    )
    samples = series(0, 0, 20, host="k1", pod="secret-pod", namespace="secret-space") + series(
        0, 0, 20, host="k1", gpu=1, pod="secret-gone", namespace="secret-old"
    )
    result = audit.run(
        "audit",
        audit.write(JOBS, "secret-home/jobs.txt"),
        NODES,
        pods,
        samples,
        "--anonymize",
        "--html",
        "page.html",
        *form,
    )
    assert "user-1" in result.stdout
    assert "secret" not in result.stdout + result.stderr + (audit.folder / "page.html").read_text()


def test_anonymize_keeps_the_figures(audit):
    assert by(audit(JOBS, "--anonymize"), "user") == {"user-1": 40, "user-2": 10}


def test_names_stay_text(audit):
    records = sacct(job(1, 0, 1, User='=cmd(),"x"', State="FAILED"), job(2, 0, 1, User="\x1b[2Jboo"))
    rows = list(csv.DictReader(audit.text(records, "--csv", "--by", "user").splitlines()))
    assert [(row["name"], row["allocated"], row["capacity"]) for row in rows] == [
        ("?[2Jboo", "1.000000", ""),
        ('\'=cmd(),"x"', "1.000000", ""),
    ]
    assert "\x1b" not in audit.text(records, "--details") + audit.text(records)


def test_the_summary_fits_one_screen(audit):
    long = "x" * 200
    jobs = [
        job(i, 0, 40, "n1", User=long + str(i), State=state, JobName="bash")
        for i, state in enumerate(["FAILED", "TIMEOUT", "COMPLETED"])
    ]
    for text in (audit.text(sacct(*jobs, waiting(9, 0)), NODES), audit.run("demo", "--gpus", 32, "--days", 3).stdout):
        assert 10 < len(text.splitlines()) <= 24
        assert max(map(len, text.splitlines())) <= 80


def test_the_export_guide_is_a_valid_script(audit):
    subprocess.run(["bash", "-n"], input=audit.text("--how-to-export"), text=True, check=True)


def test_the_manual_lists_every_key_warning_and_finding(audit, profile, run, plan):
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    code = "".join(path.read_text() for path in (ROOT / "src").rglob("*.cc"))
    names = {
        *audit(JOBS, NODES),
        *profile(Trace().steps(2, work)),
        *profile(Trace().steps(2, work))["ranks"][0]["causes_us"],
        *run("true"),
        *plan(SMALL, *whole()),
        *plan(SMALL, *whole())["options"][0],
        *re.findall(r'(?:Warn|Open)\(\s*"(\w+)",', code),
        *re.findall(r'findings,\s*"(\w+)",', code),
    }
    assert len(names) > 70
    assert {name for name in names if f"`{name}`" not in manual} == set()


def test_a_price_is_not_that_of_a_model_with_a_longer_name(audit):
    exports = [sacct(job(1, 0, 1)), node(gres="gpu:l40s:1")]
    assert audit(*exports, "--price", "9,l40=1")["by"]["user"][0]["allocated_cost"] == 9
    assert audit(*exports, "--price", "9,l40s=1")["by"]["user"][0]["allocated_cost"] == 1


def test_groups_know_no_more_than_the_total(audit):
    report = audit(sacct(job(1, 0, 1)))
    assert (report["gpu_hours"]["overcommitted"], report["by"]["user"][0]["overcommitted"]) == (None, None)
    rows = csv.DictReader(audit.text(sacct(job(1, 0, 1)), "--csv").splitlines())
    assert {row["overcommitted"] for row in rows} == {""}


def test_the_export_guide_fetches_what_the_live_source_does(audit):
    words = audit.text("--how-to-export").split("for metric in")[1].split("; do")[0]
    fetched = subprocess.run(["bash", "-c", "echo " + words], capture_output=True, text=True, check=True).stdout.split()
    source = (ROOT / "src" / "clients" / "prometheus.cc").read_text()
    asked = re.findall(r'"(\w+)"', "".join(re.findall(r"name : \{(.*?)\}", source, re.DOTALL)))
    assert len(asked) > 20
    assert [name for name in asked if not any(metric.endswith("_" + name) for metric in fetched)] == []
