"""Backfill, and what the promise of a checkpoint allows."""

import time

import pytest
from kube.objects import controller, foreign, node, pod

SAVES = {"unidle/checkpoint-cost": "1s"}


def add_blocked_head(cluster, policy):
    """`large` waits for the whole node, half of which is in use for another ten minutes."""
    cluster.add(node("n1"), pod("running", 4, on="n1", activeDeadlineSeconds=600), pod("large", 8))
    cluster.start("--policy", policy)
    cluster.waits("large")


def test_backfill_lets_only_a_pod_that_ends_in_time_pass(cluster):
    add_blocked_head(cluster, "backfill")
    cluster.add(
        pod("long", 1, activeDeadlineSeconds=3600), pod("endless", 1), pod("short", 1, activeDeadlineSeconds=60)
    )
    cluster.bound("short")
    assert "bound" not in cluster.outcomes(["long", "endless"])
    cluster.kubelet.succeed("running", "short")
    assert cluster.bound("large") == "n1"


def test_under_fifo_no_pod_passes(cluster):
    add_blocked_head(cluster, "fifo")
    cluster.add(pod("short", 1, activeDeadlineSeconds=60))
    assert cluster.outcome("short") != "bound"
    cluster.kubelet.remove("large")
    cluster.bound("short")


def test_a_pod_that_no_node_could_ever_take_holds_up_no_other(cluster):
    cluster.add(node("n1"), pod("huge", 16))
    cluster.start("--policy", "backfill")
    cluster.waits("huge")
    cluster.add(pod("a", 8))
    assert cluster.bound("a") == "n1"


def add_fragments(cluster, **fields):
    """Two nodes are half full, and `large` needs a whole one."""
    cluster.add(
        node("n1"), node("n2"), pod("small", 4, on="n1", **fields), foreign("there", 4, on="n2"), pod("large", 8)
    )
    cluster.kubelet.run("small", seconds_ago=60)


def test_a_pod_with_checkpoints_is_moved_so_that_a_large_one_fits(cluster):
    fields = {"annotations": SAVES, "owner": controller("workers")}
    add_fragments(cluster, **fields)
    scheduler = cluster.start()
    assert cluster.evicted(1) == {"small"}
    cluster.add(pod("again", 4, **fields))
    cluster.kubelet.finish_terminating()
    assert cluster.all_bound(["large", "again"]) == ["n1", "n2"]
    scheduler.shows(1, "evictions_total", cause="move")


@pytest.mark.parametrize(
    ("fields", "flags"),
    [
        ({"owner": controller("workers")}, []),
        ({"annotations": SAVES}, []),
        ({"annotations": SAVES, "owner": controller("workers")}, ["--preempt", "no"]),
    ],
    ids=["no promise", "no controller", "no preemption"],
)
def test_other_pods_are_not_moved(cluster, fields, flags):
    add_fragments(cluster, **fields)
    cluster.start(*flags)
    cluster.waits("large")
    time.sleep(1)  # A move is put off for a quarter of what it costs, and nothing says that it is not to come.
    assert cluster.terminating() == set()


def test_a_pod_with_checkpoints_is_stopped_for_a_much_shorter_one(cluster):
    cluster.add(node("n1"), pod("long", 8, on="n1", annotations=SAVES, owner=controller("workers")))
    cluster.kubelet.run("long", seconds_ago=5 * 3600)
    cluster.add(pod("short", 8, activeDeadlineSeconds=30))
    scheduler = cluster.start()
    assert cluster.victims_of("short") == {"long"}
    scheduler.shows(1, "evictions_total", cause="order")
