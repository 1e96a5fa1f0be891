"""`unidle serve` keeps up with real servers, across their absences and its own."""

import json
import subprocess
import time

import pytest
from kube.objects import foreign
from kube.objects import node as kube_node
from servers import free_port, program, request, running, wait_for

from serving import eventually
from support import (
    POD_METRICS_BUCKETS,
    T0,
    UNIDLE,
    buckets,
    by,
    ids,
    job,
    ledger,
    near,
    node,
    pod_metrics,
    sacct,
    series,
    unavailable,
)


def outcomes(server):
    reply = server.ask("jobs")
    return sorted((row["id"], row["outcome"]) for row in reply.json["jobs"]) if reply.status == 200 else []


def becomes(server, *want):
    try:
        eventually(lambda: outcomes(server) == list(want), seconds=60)
    except AssertionError:
        assert outcomes(server) == list(want), server.log.read_text()


def watch(serve, cluster, every="1s", kubeconfig=None):
    server = serve.start("--kubeconfig", kubeconfig or cluster.plane.kubeconfig(), "--every", every)
    eventually(lambda: server("status")["collectors"][0]["last_success"], "the first list")
    return server


def test_deleted_pods_stay_in_the_history(serve, cluster):
    cluster.add(kube_node("n1", 4), kube_node("plain", 0), foreign("vision/long", 2, on="n1"))
    server = watch(serve, cluster, every="1h")
    cluster.add(foreign("speech/brief", on="n1"), foreign("speech/done", on="n1"), foreign("web", 0, cpu=1, on="plain"))
    time.sleep(2)
    cluster.kubelet.succeed("speech/done")
    cluster.kubelet.remove("speech/brief", "speech/done", "web")
    kept = [("speech/brief", "cancelled"), ("speech/done", "completed"), ("vision/long", "running")]
    becomes(server, *kept)
    assert server("status")["runs"] == 3
    server.kill()

    report = serve.audit()
    assert by(report, "account")["speech"] * 3600 >= 2 * 2
    assert by(report, "account")["vision"] == near(2 * report["window"]["hours"], 2 / 3600)
    assert (ledger(report)["capacity"], report["snapshot"]["allocated"]) == (
        near(4 * report["window"]["hours"], 4 / 3600),
        2,
    )


def test_a_pod_that_went_while_nobody_watched_ends_when_last_seen(serve, cluster):
    cluster.add(kube_node("n1", 4), foreign("vision/a", on="n1"), foreign("vision/b", on="n1"))
    server = watch(serve, cluster)
    becomes(server, ("vision/a", "running"), ("vision/b", "running"))
    server.kill()
    last_seen = serve.audit()["window"]["to"]
    time.sleep(2)
    cluster.kubelet.remove("vision/a")
    cluster.add(foreign("vision/a", 2, on="n1"))
    server = watch(serve, cluster)
    becomes(server, ("vision/a", "running"), ("vision/a", "unknown"), ("vision/b", "running"))
    assert [row["end"] for row in server("jobs")["jobs"] if row["outcome"] == "unknown"] == [last_seen]


def test_nodes_count_while_they_are_there_and_are_down_while_they_are_not_ready(serve, cluster):
    cluster.add(kube_node("n1", 4), kube_node("n2", 4))
    server = watch(serve, cluster)
    not_ready = {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}
    cluster.api.patch("Node", "n1", not_ready, "status")
    cluster.api.delete("Node", "n2")
    eventually(lambda: server("ledger")["snapshot"]["capacity"] == 4, "the node's end")
    eventually(lambda: buckets(server("ledger")).get("down", 0) * 3600 > 4 * 4, "four seconds of down time")
    cluster.add(kube_node("n2", 4))
    eventually(lambda: server("ledger")["snapshot"]["capacity"] == 8, "the node's return")
    report = server("ledger")
    capacity = {group["name"]: group["capacity"] * 3600 / 4 for group in report["by"]["node"]}
    assert capacity["n1"] == near(report["window"]["hours"] * 3600, 1.1)
    assert capacity["n2"] < capacity["n1"] - 1
    assert (by(report, "node", "down")["n2"], report["reliability"]["failures"]) == (0, 1)


def test_a_watch_that_expires_loses_no_pod_and_keeps_none_running(serve, cluster):
    cluster.add(kube_node("n1", 4), foreign("vision/stays", on="n1"))
    proxy = cluster.proxy()
    server = watch(serve, cluster, kubeconfig=proxy.kubeconfig)
    cluster.add(foreign("vision/goes", on="n1"))
    becomes(server, ("vision/goes", "running"), ("vision/stays", "running"))
    (stream,) = proxy.open_watches("Pod")
    stream.is_muted = True
    cluster.kubelet.remove("vision/goes")
    stream.expire()
    becomes(server, ("vision/goes", "unknown"), ("vision/stays", "running"))
    assert proxy.writes() == []


def test_pods_that_were_seen_are_stored_even_if_the_api_server_then_goes(serve, cluster):
    cluster.add(kube_node("n1", 4))
    proxy = cluster.proxy()
    server = watch(serve, cluster, "1h", proxy.kubeconfig)
    cluster.add(foreign("vision/seen", on="n1"))
    time.sleep(3)
    proxy.fault = lambda request: request.refuse(503, "away")
    for stream in [*proxy.open_watches("Pod"), *proxy.open_watches("Node")]:
        stream.cut()
    eventually(lambda: any(request.status == 503 for request in proxy.requests), "the refusal")
    server.process.terminate()
    assert (server.process.wait(), serve.audit()["snapshot"]["allocated"]) == (0, 1)


@pytest.fixture
def prometheus(tmp_path):
    """Its `start` runs it. The metrics end an hour or two ago, at `now` - 1."""
    now = int((time.time() - T0) / 3600)
    usage = series(lambda minute: 100 * (minute % 1 < 0.5), now - 30, now - 1, every=15, cluster="slurm", hpc_job=1)
    pods = "".join(
        f"{line.rsplit(' ', 2)[0]} {int(value) + (now - 5) * 3600 * (int(value) >= T0)} {int(at) + (now - 5) * 3600}\n"
        for line in pod_metrics().replace("{", '{cluster="k8s",').splitlines()
        for value, at in [line.split()[-2:]]
    )
    (tmp_path / "samples").write_text(usage + pods + "# EOF\n")
    backfill = "tsdb create-blocks-from openmetrics --quiet --max-block-duration=2000h samples data"
    subprocess.run([program("promtool"), *backfill.split()], cwd=tmp_path, check=True, capture_output=True)
    (tmp_path / "prometheus.yml").write_text("scrape_configs: []\n")
    address = f"127.0.0.1:{free_port()}"
    options = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address={address}"]
    return now, f"http://{address}", lambda: running(tmp_path, program("prometheus"), *options)


def test_prometheus_is_caught_up_with_when_it_comes_back(serve, prometheus):
    now, url, start = prometheus
    flags = ["--prometheus", url, "--prometheus-selector", 'cluster="slurm"', "--from", "3d", "--every", "1s"]
    server = serve.start(sacct(job(1, now - 30, now - 1)), node(), *flags)
    eventually(lambda: server("status")["collectors"][0]["error"], "the failure")
    assert buckets(server("ledger"))["unmeasured"] == 29
    with start():
        eventually(lambda: "unmeasured" not in buckets(server("ledger")), "the telemetry")
        want = near({"working": 14.5, "stalled": 14.5, "no_demand": 87})
        assert buckets(server("ledger")) == want
        server.kill()
        serve.add(*flags)
    assert buckets(serve.audit()) == want


def test_pods_come_from_prometheus_where_no_scheduler_is_named(serve, prometheus):
    _, url, start = prometheus
    with start():
        wait_for(lambda: request(url + "/-/ready"), "Prometheus' start")
        # The second way back puts the end of a slice in the middle of the pods' lives.
        for age in ("23h", "2d"):
            serve.add("--prometheus", url, "--prometheus-selector", 'cluster="k8s"', "--from", age)
            assert buckets(serve.audit()) == near(POD_METRICS_BUCKETS, 0.1)


def test_slurm_is_followed_from_waiting_to_done(slurm):
    def ask(command):
        return json.loads(slurm(f"unidle {command} --json"))

    def stored():
        return ask("audit unidle.db --no-replay")

    slurm("""
        sbatch --gres=gpu:a100:2 -w gpu1 --wrap 'until [ -e go ]; do sleep 0.2; done'
        sbatch --array=0-2%1 --gres=gpu:h100:1 --wrap 'until [ -e go ]; do sleep 0.2; done; sleep 1'
    """)
    wait_for(lambda: slurm("sacct -Xn -o state").count("RUNNING") == 2, "the start of the jobs")
    server = slurm("unidle serve --slurm --every 1s --listen 0 > serve.log 2>&1 & echo $!").strip()
    try:
        wait_for(lambda: "Collecting from slurm" in slurm("cat serve.log"), "the first reading")
        assert stored()["snapshot"]["allocated"] == 3
        slurm("touch go")
        wait_for(lambda: slurm("sacct -Xn -o state").split() == ["COMPLETED"] * 4, "the end of the jobs")
        wait_for(lambda: set(by(stored(), "outcome")) == {"completed"} and stored()["runs"] == 4, "their records")
    finally:
        slurm(f"kill -9 {server}")
    slurm("unidle serve --slurm --once")
    got, want = stored(), ask("audit --slurm --no-replay")
    assert (by(got, "gpu_model"), got["waits"]["still_waiting"]) == (near(by(want, "gpu_model")), 0)
    assert got["snapshot"]["allocated"] == 0
    assert ids(got["warnings"]) <= ids(want["warnings"])


def test_a_full_disk_loses_nothing_that_was_stored(serve):
    few, many = serve.write(sacct(job(1, 0, 1))), serve.write(sacct(*(job(n, 0, 1) for n in range(2, 20002))))
    if subprocess.run(["unshare", "--mount", "true"], check=False).returncode != 0:
        unavailable("this machine does not allow private namespaces")
    script = f"""
        mkdir disk; mount -t tmpfs -o size=1m none disk; cd disk
        {UNIDLE} serve {few} --once
        {UNIDLE} serve {many} --once 2> ../refusal || echo $? >> ../refusal
        cat /dev/zero > filler || true
        {UNIDLE} audit unidle.db --json > ../full
        rm filler; mount -o remount,size=64m .
        {UNIDLE} serve {many} --once
        {UNIDLE} audit unidle.db --json > ../roomy
    """
    subprocess.run(["unshare", "--mount", "bash", "-ec", script], cwd=serve.folder, check=True, capture_output=True)
    assert (serve.folder / "refusal").read_text().endswith("unidle.db: database or disk is full\n1\n")
    allocated = [ledger(json.loads((serve.folder / name).read_text()))["allocated"] for name in ("full", "roomy")]
    assert allocated == [1, 20001]
