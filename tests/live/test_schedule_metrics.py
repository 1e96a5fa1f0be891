import re
import subprocess

from kube import crds
from kube.cluster import Cluster
from kube.control_plane import ControlPlane
from kube.objects import HOME, foreign, node, pod, queues, thing
from kube.scheduler import until
from servers import program

from pins import assert_pinned, metrics_in
from support import ROOT


def busy(cluster):
    cluster.add(
        node("n1"), node("n2"), node("cordoned", unschedulable=True), node("down", ready=False), node("cpus", 0)
    )
    cluster.add(queues(vision="quota=2,limit=4"), foreign("there", 2, on="n1"))
    cluster.add(pod("vision/a", 3, nodeSelector={"kubernetes.io/hostname": "n1"}), pod("vision/b", 5))
    scheduler = cluster.start()
    scheduler.shows(1, "bindings_total")
    cluster.waits("vision/b", "QueueLimit")
    scheduler.shows(1, "pending_pods")
    return scheduler


def test_the_metrics_say_what_the_cluster_holds(cluster):
    scheduler = busy(cluster)
    for state, gpus in {"held": 3, "waiting": 5, "quota": 2, "limit": 4}.items():
        scheduler.shows(gpus, "queue_gpus", queue="vision", state=state)
    scheduler.shows(5, "gpus", state="allocated")
    scheduler.shows(11, "gpus", state="free")
    for name, value in {"leader": 1, "whole_nodes_free": 1, "pending_pods": 1, "binding_seconds_count": 1}.items():
        scheduler.shows(value, name)
    assert scheduler.metric("cycle_seconds_count") >= 1
    cluster.kubelet.remove("vision/b")
    scheduler.shows(0, "pending_pods")


def test_the_metrics_are_those_released_and_documented_and_promtool_accepts_them(cluster):
    promtool = program("promtool")
    text = busy(cluster).get("/metrics")[1]
    documented = re.findall(r"^\| `(unidle_scheduler_\w+)", (ROOT / "docs/schedule.md").read_text(), re.MULTILINE)
    assert sorted(re.findall(r"^# TYPE (\w+)", text, re.MULTILINE)) == sorted(documented)
    found = metrics_in(text)
    found["unidle_scheduler_api_errors_total"].discard("code=")  # It has a sample only after a failure.
    assert_pinned("metrics.txt", found, "unidle_scheduler_(?!shadow)")
    result = subprocess.run([promtool, "check", "metrics"], input=text, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr


def test_only_the_three_paths_answer(cluster):
    scheduler = cluster.start()
    assert [scheduler.get(path)[0] for path in ("/healthz", "/readyz", "/metrics", "/other")] == [200, 200, 200, 404]


def test_a_port_that_is_taken_is_an_error(cluster):
    port = cluster.start().port
    flags = ["--kubeconfig", cluster.kubeconfig(), "--home-namespace", HOME, "--listen", port]
    result = cluster.cli.run("schedule", *flags)
    assert (result.returncode, str(port) in result.stderr) == (1, True)


def test_it_is_ready_without_others_definitions_and_only_alive_without_the_server(tmp_path):
    with ControlPlane(tmp_path) as plane, Cluster(plane, tmp_path) as cluster:
        cluster.add(thing("Namespace", HOME), node("n1"), pod("a"))
        scheduler = cluster.start()
        cluster.bound("a")
        plane.stop_api_server()
        until(lambda: scheduler.get("/readyz")[0] == 503, "the end of readiness")
        assert scheduler.get("/healthz")[0] == 200
        plane.start_api_server()
        crds.install(plane.api, ["CoschedulingPodGroup"])
        cluster.add(
            thing("CoschedulingPodGroup", "g", spec={"minMember": 1}),
            pod("b", labels={"scheduling.x-k8s.io/pod-group": "g"}),
        )
        assert cluster.bound("b", seconds=60) == "n1"
        scheduler.stop()
