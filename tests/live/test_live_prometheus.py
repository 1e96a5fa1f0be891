import collections
import ssl
import subprocess
import threading
import urllib.error
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qs, urlparse

import pytest
from servers import certificate, free_port, program, request, running, wait_for

from support import (
    POD_METRICS_BUCKETS,
    buckets,
    by,
    checkup,
    ids,
    job,
    ledger,
    near,
    node,
    pod_metrics,
    sacct,
    series,
    window,
)

MONTH = 30 * 24


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    """A month of a Slurm GPU and an hour of another, and four hours of a Kubernetes node."""
    folder = tmp_path_factory.mktemp("prometheus")
    slurm = series(lambda minute: 100 * (minute % 1440 < 360), 0, MONTH, cluster="slurm", hpc_job=1)
    slurm += series(lambda minute: 100 * (minute % 1 < 0.5), 0, 1, gpu=1, every=15, cluster="slurm", hpc_job=2)
    pods = pod_metrics().replace("{", '{cluster="k8s",')
    (folder / "samples").write_text(slurm + pods + "# EOF\n")
    backfill = "tsdb create-blocks-from openmetrics --quiet --max-block-duration=2000h samples data"
    subprocess.run([program("promtool"), *backfill.split()], cwd=folder, check=True, capture_output=True)
    (folder / "prometheus.yml").write_text("scrape_configs: []\n")
    address = f"127.0.0.1:{free_port()}"
    options = f"--config.file=prometheus.yml --storage.tsdb.path=data --storage.tsdb.retention.time=50y --web.listen-address={address} --query.max-samples=6000"
    with running(folder, program("prometheus"), *options.split()):
        wait_for(lambda: request(f"http://{address}/-/ready"), "Prometheus' start")
        yield f"http://{address}"


@pytest.fixture
def gateway(prometheus, tmp_path):
    """TLS and a bearer token in front of Prometheus, as sites have. It fails once, and notes what it is asked."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = 401, b"who are you?"
            if self.headers["Authorization"] == "Bearer let-me-in":
                try:
                    status, body = (200, request(prometheus + self.path)) if asked else (503, b"starting")
                except urllib.error.HTTPError as error:
                    status, body = error.code, error.read()
                asked.append(
                    {key: values[0] for key, values in parse_qs(urlparse(self.path).query).items()} | {"status": status}
                )
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    crt, key = certificate(tmp_path, "gateway", "/CN=gateway")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(crt, key)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield SimpleNamespace(url=f"https://127.0.0.1:{server.server_port}", ca=crt, asked=asked)
        server.shutdown()


def test_a_month_is_split_and_no_point_counts_twice(audit, gateway):
    """prometheus/prometheus#2253"""
    token = audit.write("let-me-in\n")
    options = [
        "--prometheus-token-file",
        token,
        "--prometheus-ca",
        gateway.ca,
        "--prometheus-selector",
        'cluster="slurm"',
    ]
    report = audit(sacct(job(1, 0, MONTH)), "--prometheus", gateway.url, *options)
    assert by(report, "user", "working")["u1"] == near(MONTH / 4)
    assert by(report, "user", "idle")["u1"] == near(MONTH * 3 / 4)

    ranges = [a for a in gateway.asked if "GPU_UTIL" in a["query"] and a["status"] == 200]
    points = collections.Counter(t for a in ranges for t in range(int(float(a["start"])), int(float(a["end"])) + 1, 60))
    assert (len(points), max(points.values())) == (MONTH * 60, 1)
    assert len(ranges) >= 4
    assert {503, 422} <= {a["status"] for a in gateway.asked}


def test_steps_are_means_and_a_series_that_ends_is_not_carried_on(audit, prometheus):
    report = audit(sacct(job(2, 0, 2, User="u2")), node(gres="gpu:2"), "--prometheus", prometheus, "--job", 2)
    assert buckets(report) == near({"working": 0.5, "stalled": 0.5, "unmeasured": 1})


def test_pod_history(audit, prometheus):
    report = audit("--prometheus", prometheus, "--prometheus-selector", 'cluster="k8s"', *window(4))
    assert buckets(report) == near(POD_METRICS_BUCKETS)
    assert "prometheus_coverage" in ids(report["warnings"])


def test_the_export_guides_query_gives_the_raw_samples(audit, prometheus):
    answer = request(f"{prometheus}/api/v1/query?query=DCGM_FI_DEV_GPU_UTIL[1d]+offset+1s&time=2026-01-03T00:00:00Z")
    assert ledger(audit(answer))["buckets"]["working"] == near(6)


def test_refusals_are_named(audit, prometheus, gateway):
    assert "certificate" in audit.refusal("--prometheus", gateway.url, status=1)
    assert "--prometheus-token-file" in audit.refusal(
        "--prometheus", gateway.url, "--prometheus-ca", gateway.ca, status=1
    )
    assert "check the URL" in audit.refusal("--prometheus", prometheus + "/wrong", status=1)
    assert "parse error" in audit.refusal("--prometheus", prometheus, "--prometheus-selector", "no good", status=1)
    assert "try --from and --to" in audit.refusal(
        "--prometheus", prometheus, "--from", "2020-01-01", "--to", "2020-01-02"
    )


def test_doctor_trusts_the_machines_authorities_and_does_not_count_old_samples(audit, gateway):
    token = {"UNIDLE_PROMETHEUS_TOKEN": "let-me-in"}
    assert "certificate" in checkup(audit, "--prometheus", gateway.url, env=token)["prometheus"]
    said = checkup(audit, "--prometheus", gateway.url, env=token | {"SSL_CERT_FILE": str(gateway.ca)})
    assert (said["prometheus"][:3], said["gpu_metrics"][:28]) == ("ok:", "missing: no GPU has reported")
