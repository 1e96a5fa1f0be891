"""Agents on made-up nodes, scraped by real Prometheus beside a stand-in for dcgm-exporter."""

import contextlib
import json
import re
import subprocess
import threading
import time
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest
from servers import free_port, program, request, running, wait_for

from agents import A100, H100, UTIL, Node, mig
from support import ROOT, buckets, by, checkup, ledger, near

PANELS = json.loads((ROOT / "deploy/grafana/unidle.json").read_text())["panels"]
# It sees the Slurm node's GPUs under its own pod's name, and knows no jobs.
EXPORTED = "".join(
    f'DCGM_FI_DEV_{name}{{gpu="{gpu}",UUID="GPU-slurm-{gpu}",Hostname="dcgm-exporter-x"}} {value}\n'
    for name, values in (("GPU_UTIL", (80, 0, 0)), ("POWER_USAGE", (60, 60, 60)), ("FB_USED", (0, 0, 0)))
    for gpu, value in enumerate(values)
).encode()


class Exporter(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(EXPORTED)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A Slurm node with a busy job, an idle job and a free GPU. A Kubernetes node with the same, and a MIG card."""
    folder = tmp_path_factory.mktemp("site")
    with contextlib.ExitStack() as stack:
        slurm, kube = (stack.enter_context(Node(folder / name, name)) for name in ("slurm", "kube"))
        slurm.job(1, 11)
        slurm.job(2, 21)
        slurm.gpus(A100 | {"pid": 11, "util": 80}, A100 | {"pid": 21}, A100)
        kube.pod("train", 11)
        kube.pod("notebook")
        kube.grants(("notebook", "main", {"0": ["GPU-kube-1"]}))
        part = {"gpm1": 0, "gpm2": 0}
        busy = H100 | {"pid": 11, "util": 100, "gpm2": 100, "millijoules": 5, "encoder": 0, "decoder": 0}
        kube.gpus(busy, H100, H100, mig((1, "3g.40gb", part), (2, "3g.40gb", part)))
        agents = [slurm.start(), kube.start()]
        exporter = stack.enter_context(HTTPServer(("127.0.0.1", 0), Exporter))
        threading.Thread(target=exporter.serve_forever, daemon=True).start()
        stack.callback(exporter.shutdown)
        own_pod = {"namespace": "monitoring", "pod": "unidle-agent-x7", "container": "agent"}
        targets = [
            {"targets": [agents[0].address, f"127.0.0.1:{exporter.server_port}"]},
            {"targets": [agents[1].address], "labels": own_pod},
        ]
        scrapes = [{"job_name": "gpus", "scrape_interval": "500ms", "static_configs": targets}]
        (folder / "prometheus.yml").write_text(json.dumps({"scrape_configs": scrapes}))
        address = f"127.0.0.1:{free_port()}"
        options = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address={address}"]
        stack.enter_context(running(folder, program("prometheus"), *options))

        def query(expression, at=""):
            answer = request(f"http://{address}/api/v1/query?{urlencode({'query': expression, 'time': at})}")
            return [(item["metric"], float(item["value"][1])) for item in json.loads(answer)["data"]["result"]]

        wait_for(lambda: len(query(UTIL)) == 9 and len(query("DCGM_FI_PROF_SM_ACTIVE")) == 5, "the first scrapes")
        began = int(time.time()) + 1
        wait_for(lambda: len(query(f"timestamp({UTIL}) > {began + 8}")) == 9, "eight seconds of scrapes", every=0.5)
        # On a busy machine a scrape can time out, so the tests ask about a past moment at which none had.
        moment = wait_for(lambda: len(query("up == 1", at := int(time.time()) - 2)) == 3 and at, "three good scrapes")
        yield SimpleNamespace(url=f"http://{address}", query=partial(query, at=moment), agents=agents, began=began)


def test_promtool_accepts_the_metrics(site):
    """Its only remarks are on the style of the names that dcgm-exporter chose."""

    def check(text):
        command = [program("promtool"), "check", "metrics"]
        return subprocess.run(command, input=text, capture_output=True, text=True, check=False)

    for agent in site.agents:
        text = agent.get("/metrics")
        remarks = check(text).stderr.splitlines()
        style = r"DCGM_FI_\w+ (label names should be written in 'snake_case'|counter metrics should have \"_total\")"
        assert [remark for remark in remarks if not re.match(style, remark)] == []
        own = check("".join(line for line in text.splitlines(keepends=True) if "DCGM_FI_" not in line))
        assert (own.returncode, own.stderr) == (0, "")


def test_the_ledger_through_prometheus_counts_each_gpu_once(site, audit):
    times = [time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(site.began + at)) for at in (0, 8)]
    report = audit("--prometheus", site.url, "--step", "2s", "--from", times[0], "--to", times[1])
    gpus = 3600 / 8
    assert (ledger(report)["capacity"] * gpus, ledger(report)["allocated"] * gpus) == near((7, 4), 0.05)
    got = {name: buckets(report)[name] * gpus for name in ("working", "stalled", "idle")}
    assert got == near({"working": 1.8, "stalled": 0.2, "idle": 2}, 0.05)
    assert (by(report, "account")["team"] * gpus, "monitoring" in by(report, "account")) == (near(2, 0.05), False)


def answers(site, panel):
    results = []
    for target in panel["targets"]:
        found = site.query(target["expr"].replace("$node", ".+").replace("$__rate_interval", "1m"))
        assert found, target["expr"]
        for labels, value in found:
            legend = re.sub("{{(.*?)}}", lambda name, of=labels: of.get(name[1], ""), target.get("legendFormat", ""))
            results.append((legend.strip(), value))
    assert len(dict(results)) == len(results), results
    return dict(results)


def test_every_panel_has_data_and_counts_each_gpu_once(site):
    shown = {panel["title"]: answers(site, panel) for panel in PANELS}
    totals = {"GPUs read": 7, "GPUs not read": 0, "Held": 4, "Held and idle": 2, "Kernel time": 1.8 / 8, "Power": 420}
    assert {title: shown[title][""] for title in totals} == near(totals)
    holders = {"job 1": 0.8, "job 2": 0, "team/train": 1, "team/notebook": 0}
    assert (shown["Kernel time by job or pod"], set(shown["CPUs in use by job or pod"])) == (holders, set(holders))
    assert (len(shown["Kernel time by GPU"]), len(shown["Power by GPU"])) == (8, 7)


def test_the_rules_name_only_metrics_that_the_agent_gives(site):
    named = set(re.findall(r"\b(?:DCGM_FI|unidle_agent)_\w+", (ROOT / "deploy/prometheus/alerts.yaml").read_text()))
    # These two need a fault, or a reading that these GPUs lack.
    assert {name for name in named if not site.query(name)} == {
        "unidle_agent_last_xid",
        "DCGM_FI_DEV_ROW_REMAP_FAILURE",
    }


def test_doctor_counts_each_gpu_once(site, audit):
    said = checkup(audit, "--prometheus", site.url)
    assert said["gpu_metrics"] == "ok: kernel time comes from 7 GPUs"
    assert said["sm_metrics"] == "missing: SM activity comes from 4 of 7"
