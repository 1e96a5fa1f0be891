"""deploy/prometheus/alerts.yaml, through `promtool test rules`."""

import subprocess

import pytest
import yaml
from servers import program

from support import ROOT

RULES = ROOT / "deploy/prometheus/alerts.yaml"
HOST = 'Hostname="n1"'
GPU = HOST + ',gpu="0",UUID="a"'
OURS = GPU + ',collector="unidle"'
THEIRS = 'Hostname="dcgm-exporter-x",gpu="0",UUID="a"'
OTHER = 'Hostname="n2",gpu="1",UUID="b"'
UTIL = "DCGM_FI_DEV_GPU_UTIL"
AGENTS_POD = 'namespace="monitoring",pod="agent-x"'
# For each alert: series as (name, labels, a value a minute), and the labels of all that fire after 90 minutes.
CASES = {
    "UnidleAgentMissing": ([("driver_up", HOST, "1x60"), ("driver_up", 'Hostname="n2"', "0x90")], [HOST]),
    "UnidleDriverDown": (
        [("driver_up", HOST, "1x60 0x30"), ("driver_up", 'Hostname="n2"', "0x90"), ("paused", 'Hostname="n2"', "1x90")],
        [HOST],
    ),
    "UnidleAgentPaused": ([("paused", HOST, "1x90"), ("paused", 'Hostname="n2"', "0x60 1x30")], [HOST]),
    "UnidleReaderStuck": ([("stuck_readers", HOST, "1x90"), ("stuck_readers", 'Hostname="n2"', "0x88 1x2")], [HOST]),
    "UnidleFilesNotWritten": (
        [("write_errors_total", HOST, "0+1x90"), ("write_errors_total", 'Hostname="n2"', "5x90")],
        [HOST],
    ),
    "UnidleGpuLost": (
        [("gpu_up", GPU, "1x60 0x30"), ("driver_up", HOST, "1x90")]
        + [("gpu_up", OTHER, "0x90"), ("driver_up", 'Hostname="n2"', "0x90")],
        [GPU],
    ),
    "UnidleGpuXid": (
        [("xid_errors_total", GPU, "0x85 1x5"), ("last_xid", GPU, "_x86 79x5")]
        + [("xid_errors_total", OTHER, "0+1x90"), ("last_xid", OTHER, "31x90")],
        [GPU],
    ),
    "UnidleGpuMemoryFault": (
        [("DCGM_FI_DEV_ECC_DBE_VOL_TOTAL", labels, "2x90") for labels in (OURS + ',hpc_job="1"', OURS, THEIRS)]
        + [("DCGM_FI_DEV_ECC_DBE_VOL_TOTAL", OTHER + ',collector="unidle"', "0x90")]
        + [("DCGM_FI_DEV_ROW_REMAP_FAILURE", labels, "1x90") for labels in (OURS, OTHER + ',collector="unidle"')],
        [GPU, OTHER],
    ),
    "UnidleGpuHot": (
        [("DCGM_FI_DEV_GPU_TEMP", labels, "90x90") for labels in (OURS, THEIRS)]
        + [("DCGM_FI_DEV_GPU_TEMP", OTHER + ',collector="unidle"', "80x90")],
        [GPU],
    ),
    "UnidleGpuBusyOutsideJobs": (
        [("unattributed_processes", labels, "1x90") for labels in (GPU, OTHER)]
        + [(UTIL, OURS, "90x90"), (UTIL, THEIRS, "90x90"), (UTIL, OTHER + ',collector="unidle",hpc_job="1"', "90x90")],
        [GPU],
    ),
    "UnidleJobIdle": (
        [(UTIL, f'{OURS},hpc_job="{job}"', "1x90") for job in "12"]
        + [(UTIL, THEIRS + ',hpc_job="1"', "0x90"), (UTIL, OTHER + ',collector="unidle",hpc_job="2"', "0x70 50 0x20")]
        + [("DCGM_FI_PROF_GR_ENGINE_ACTIVE", OURS + ',GPU_I_ID="1",hpc_job="3"', "0x90")]
        + [(UTIL, OURS + ',hpc_job="4"', "0x90"), ("DCGM_FI_DEV_ENC_UTIL", OURS + ',hpc_job="4"', "80x90")]
        + [("DCGM_FI_DEV_ENC_UTIL", OURS + ',hpc_job="1"', "0x90")],
        ['hpc_job="1"', 'hpc_job="3"'],
    ),
    "UnidlePodIdle": (
        [
            (UTIL, f'{OURS},{AGENTS_POD},exported_namespace="team",exported_pod="nap",pod_uid="u"', "0x90"),
            (UTIL, f'{OURS},namespace="team",pod="doze",pod_uid="v"', "0x90"),
            (UTIL, f'{OURS},namespace="team",pod="work",pod_uid="w"', "50x90"),
            (UTIL, f'{OURS},namespace="team",pod="video",pod_uid="x"', "0x90"),
            ("DCGM_FI_DEV_DEC_UTIL", f'{OURS},namespace="team",pod="video",pod_uid="x"', "50x90"),
            (UTIL, f'{OTHER},collector="unidle",{AGENTS_POD}', "0x90"),
        ],
        ['namespace="team",pod="nap",pod_uid="u"', 'namespace="team",pod="doze",pod_uid="v"'],
    ),
}


def promtool(*words):
    result = subprocess.run([program("promtool"), *words], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr


def test_promtool_accepts_the_rules_and_each_has_a_case():
    promtool("check", "rules", "--lint-fatal", RULES)
    rules = [rule for group in yaml.safe_load(RULES.read_text())["groups"] for rule in group["rules"]]
    assert {rule["alert"] for rule in rules if "alert" in rule} == set(CASES)


@pytest.mark.parametrize("alert", CASES)
def test_alerts(tmp_path, alert):
    series, firing = CASES[alert]
    prefix = {False: "unidle_agent_", True: ""}
    case = {
        "interval": "1m",
        "input_series": [
            {"series": f"{prefix[name.startswith('DCGM')]}{name}{{{labels}}}", "values": values}
            for name, labels, values in series
        ],
        "promql_expr_test": [
            {
                "expr": f'count without (alertname, alertstate, severity) (ALERTS{{alertname="{alert}",alertstate="firing"}})',
                "eval_time": "90m",
                "exp_samples": [{"labels": f"{{{labels}}}", "value": 1} for labels in firing],
            }
        ],
    }
    (tmp_path / "case.yaml").write_text(yaml.safe_dump({"rule_files": [str(RULES)], "tests": [case]}))
    promtool("test", "rules", tmp_path / "case.yaml")
