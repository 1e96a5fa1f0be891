import json
import signal

import pytest
from kube.devices import NVIDIA_CLASSES, claim, device, resource_slice, user
from kube.objects import HOME, HOST, controller, foreign, node, pod

from pins import assert_pinned, metrics_in
from support import near

STATE = ("allocated_gpus", "waiting_gpus", "waiting_pods", "nodes_used", "whole_nodes_free")


def state(report, side):
    return [report[side][key] for key in STATE]


def look(cluster):
    flags = ["--kubeconfig", cluster.kubeconfig(shadow=True), "--home-namespace", HOME]
    return cluster.cli(*flags, "--shadow", "--duration", "0")


def launch(cluster, *flags, kubeconfig=None):
    shadow = cluster.launch("--shadow", "--json", *flags, kubeconfig=kubeconfig or cluster.kubeconfig(shadow=True))
    shadow.wait_until_ready()
    return shadow


def report_of(shadow):
    """Its log holds both streams."""
    text = shadow.log.read_text()
    return json.JSONDecoder().raw_decode(text, text.index("{"))[0]


def add_halves(cluster, **fields):
    for name in ("n1", "n2"):
        cluster.add(node(name), foreign(f"on-{name}", 4, on=name, **fields))


def test_one_look_shows_what_packing_would_start(cluster):
    add_halves(cluster)
    cluster.add(node("cpus", 0), foreign("large", 8))
    report = look(cluster)
    assert (report["gpus"], report["gpu_nodes"]) == (16, 2)
    assert (state(report, "actual"), state(report, "unidle")) == ([8, 8, 1, 2, 0], [16, 0, 0, 2, 0])
    assert report["could_start_now"]["pods"] == 0


def test_pods_that_need_no_move_are_given_apart(cluster):
    add_halves(cluster)
    cluster.add([foreign(f"waits-{index}", 3) for index in range(3)])
    now = look(cluster)["could_start_now"]
    assert (now["pods"], now["gpus"]) == (2, 6)
    assert "default/waits-" in str(now["examples"])


@pytest.mark.parametrize(
    ("fields", "free"),
    [
        ({}, 1),
        ({"owner": controller("agent", "DaemonSet")}, 0),
        ({"annotations": {"kubernetes.io/config.mirror": "hash"}}, 0),
        ({"resourceClaims": [{"name": "gpu", "resourceClaimName": "any"}]}, 0),
        ({"annotations": {"gpu-memory": "2000"}}, 0),
    ],
    ids=["others do not", "daemon", "static", "claim", "refused"],
)
def test_some_pods_stay_where_they_really_are(cluster, fields, free):
    add_halves(cluster, **fields)
    assert look(cluster)["unidle"]["whole_nodes_free"] == free


def test_pods_that_we_would_refuse_are_counted(cluster):
    cluster.add(node("n1"), [foreign(name, annotations={"gpu-fraction": "0.5"}) for name in "ab"], foreign("c"))
    (entry,) = look(cluster)["unsupported_pods"]
    assert "gpu-fraction" in entry["constraint"]
    assert entry["pods"] == 2


def test_it_follows_pods_as_they_come_and_go_and_adds_up_the_gain(cluster):
    add_halves(cluster)
    cluster.add(node("n3", 2), foreign("ends", 2, on="n3", nodeSelector={HOST: "n3"}))
    shadow = launch(cluster, "--duration", "2s")
    cluster.kubelet.succeed("ends")
    cluster.add(foreign("large", 8))
    assert shadow.wait() == 0
    report = report_of(shadow)
    assert (state(report, "actual"), state(report, "unidle")) == ([8, 8, 1, 2, 1], [16, 0, 0, 2, 1])
    assert report["watched_s"] >= 2
    assert 0 < report["gained_gpu_hours"] <= 8 * report["watched_s"] / 3600 + 1e-4
    assert report["gained_gpu_hours"] == near(
        report["unidle"]["allocated_gpu_hours"] - report["actual"]["allocated_gpu_hours"], 1e-4
    )


def test_it_changes_nothing_even_with_every_right(cluster):
    cluster.add(
        node("n1"), node("n2", 4), pod("victim", 8, on="n1"), pod("urgent", 8, priorityClassName="high"), pod("fits", 4)
    )
    cluster.add(NVIDIA_CLASSES, resource_slice("n2", device("gpu")), claim("gpu"), user("claims", "gpu"))

    def everything():
        kinds = ("Pod", "Node", "Event", "ResourceClaim")
        return [cluster.api.list(kind) for kind in kinds], cluster.api.list("Lease", HOME)

    before = everything()
    shadow = launch(cluster, "--duration", "1s", kubeconfig=cluster.plane.kubeconfig())
    assert shadow.wait() == 0
    assert everything() == before


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_it_reports_when_it_is_stopped(cluster, how):
    add_halves(cluster)
    shadow = launch(cluster)
    assert shadow.metric("api_errors_total") == 0
    assert_pinned("metrics.txt", metrics_in(shadow.get("/metrics")[1]), "unidle_scheduler_shadow")
    assert shadow.stop(how) == 0
    assert state(report_of(shadow), "unidle") == [8, 0, 0, 1, 1]


def test_it_preempts_nothing_in_its_own_cluster_either(cluster):
    cluster.add(node("n1"), pod("running", 4, on="n1"), pod("urgent", 8, priorityClassName="high"))
    assert state(look(cluster), "unidle") == [4, 8, 1, 1, 0]
