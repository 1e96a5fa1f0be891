import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from kube import admission
from kube.kubelet import moment
from kube.objects import HOST, controller, foreign, node, pod

OWNER = controller("workers")
CLOSED = "unidle/closed-until"


def movable(name, gpus, on, **fields):
    return pod(name, gpus, on=on, owner=OWNER, **fields)


def add_one_move(cluster, name="small"):
    """Only n1 can be emptied, and packing alone would put its pod back there."""
    cluster.add(node("n1", 2), node("n2"), movable(name, 2, "n1"), foreign("there", 4, on="n2"))


def closed(cluster):
    return [
        each["metadata"]["name"]
        for each in cluster.api.list("Node")
        if CLOSED in each["metadata"].get("annotations", {})
    ]


def apply(cluster, *flags):
    words = ["--kubeconfig", cluster.plane.kubeconfig(), "--defragment", "--apply", "--json", *flags]
    return cluster.cli.run("schedule", *words)


def test_the_plan_takes_the_fewest_moves_onto_nodes_in_use_and_changes_nothing(cluster):
    cluster.add(
        node("empty"), node("many"), node("one"), movable("large", 4, "one"), movable("no-gpu", 0, "one", cpu=1)
    )
    cluster.add([movable(name, 1, "many") for name in "abc"])
    before = cluster.api.list("Pod"), cluster.api.list("Node")
    plan = cluster.command("--defragment")
    assert plan["moves"] == [{"pod": "default/large", "from": "one", "to": "many", "gpus": 4}]
    assert (plan["freed_nodes"], plan["whole_nodes_free"], plan["fewest"], plan["applied_moves"]) == (
        ["one"],
        1,
        True,
        0,
    )
    assert "default/large" in cluster.cli.text("--kubeconfig", cluster.plane.kubeconfig(), "--defragment")
    assert (cluster.api.list("Pod"), cluster.api.list("Node")) == before


def test_free_stops_at_so_many_nodes(cluster):
    cluster.add([[node(name), movable(name, 2, name)] for name in "abcd"])
    assert [len(cluster.command("--defragment", *flags)["moves"]) for flags in ([], ["--free", "2"])] == [3, 2]


def test_only_pods_that_may_be_disturbed_and_fit_elsewhere_are_moved(cluster):
    kept = {
        "another-schedulers": {"schedulerName": "default-scheduler"},
        "no-controller": {"owner": None},
        "gang": {"labels": {"unidle/gang": "g", "unidle/gang-size": "2"}},
        "not-preemptible": {"labels": {"unidle/preemptible": "false"}},
        "budget": {"labels": {"app": "guarded"}},
        "autoscaler": {"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}},
        "karpenter": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}},
        "tied": {"nodeSelector": {HOST: "tied"}},
    }
    for name, fields in (kept | {"free": {}}).items():
        cluster.add(node(name), pod(name, on=name, **{"owner": OWNER} | fields))
    cluster.add(movable("gang-peer", 1, "tied", **kept["gang"]))
    cluster.add_budget("guard", {"app": "guarded"}, allowed=0)
    plan = cluster.command("--defragment")
    assert [move["from"] for move in plan["moves"]] == ["free"]
    assert sum(entry["nodes"] for entry in plan["kept_nodes"]) >= len(kept) - 1  # One of them takes the pod.
    assert all(entry["cause"] and entry["example"] for entry in plan["kept_nodes"])
    plan = cluster.command("--defragment", "--any-scheduler")
    assert sorted(move["from"] for move in plan["moves"]) == ["another-schedulers", "free"]


def test_a_budget_is_shared_among_the_moves(cluster):
    cluster.add([[node(name), movable(name, 2, name, labels={"app": "guarded"})] for name in "abcd"])
    cluster.add_budget("guard", {"app": "guarded"}, allowed=2)
    assert len(cluster.command("--defragment")["moves"]) == 2


def test_apply_closes_the_node_until_the_new_pod_is_bound_elsewhere(cluster):
    add_one_move(cluster)
    cluster.start()
    with ThreadPoolExecutor(1) as pool:
        command = pool.submit(apply, cluster, "--timeout", "20s")
        assert (cluster.evicted(1), closed(cluster)) == ({"small"}, ["n1"])
        cluster.kubelet.finish_terminating()
        cluster.add(movable("again", 2, None))
        assert cluster.bound("again") == "n2"
        result = command.result()
    assert result.returncode == 0, result.stderr
    assert (json.loads(result.stdout)["applied_moves"], closed(cluster)) == (1, [])


def test_apply_gives_up_when_no_new_pod_comes(cluster):
    add_one_move(cluster)
    cluster.start()
    assert apply(cluster, "--timeout", "1s").returncode == 1
    assert (cluster.terminating(), closed(cluster)) == ({"small"}, [])


def test_apply_stops_at_a_refusal(cluster):
    add_one_move(cluster, "unevictable")
    admission.refuse(cluster.api, "eviction", "unevictable")
    cluster.start()
    result = apply(cluster)
    assert (result.returncode, cluster.terminating(), closed(cluster)) == (1, set(), [])
    assert "the site forbids it" in result.stderr


@pytest.mark.parametrize("ran", [False, True], ids=["never ran", "stopped"])
def test_apply_needs_a_running_scheduler(cluster, ran):
    add_one_move(cluster)
    if ran:
        cluster.start().stop()
    result = apply(cluster, "--timeout", "1s")
    assert (result.returncode, cluster.terminating()) == (1, set())
    assert "scheduler" in result.stderr


def test_a_closed_node_opens_by_itself(cluster):
    cluster.add(node("n1"), pod("a"))
    until_then = moment(seconds_ago=-3)
    cluster.api.patch("Node", "n1", {"metadata": {"annotations": {CLOSED: until_then}}})
    cluster.start()
    cluster.bound("a")
    assert moment() >= until_then
