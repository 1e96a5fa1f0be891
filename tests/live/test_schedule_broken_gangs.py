import time

import pytest
from kube.objects import controller, foreign, gang, members, node, pod


def add_partly_placed(cluster, name, on, size=2, count=None):
    """Only its first pod is bound, and has the node to itself."""
    cluster.add(node(on), gang(name, size, 8, count=1, on=on), gang(name, size, 8, count=count)[1:])


def test_the_missing_pods_of_a_gang_go_before_all_others(cluster):
    cluster.add(pod("urgent", 8, priorityClassName="polite"), node("n2"))
    add_partly_placed(cluster, "g", "n1")
    cluster.start()
    assert cluster.bound("g-1") == "n2"
    cluster.waits("urgent")


def test_a_gang_that_stays_short_is_released_after_the_timeout(cluster):
    add_partly_placed(cluster, "g", "n1")
    began = time.monotonic()
    scheduler = cluster.start("--gang-timeout", "2s")
    assert cluster.evicted(1) == {"g-0"}
    assert time.monotonic() - began >= 1  # The API keeps times in whole seconds.
    cluster.event("g-0", "GangReleased")
    scheduler.shows(1, "evictions_total", cause="gang")
    cluster.add(pod("other", 8))
    cluster.kubelet.finish_terminating()
    assert cluster.bound("other") == "n1"


def test_a_gang_is_released_only_on_evidence_that_it_broke(cluster):
    cluster.add(node("n1", 16), [gang(name, 2, on="n1") for name in ("failed", "deleted", "done", "cleaned")])
    cluster.add(gang("no-evidence", 2, count=1, on="n1"), gang("done", 2, 16, count=3)[2])
    cluster.api.create(*gang("unstarted", 2, count=1, on="n1"))
    cluster.kubelet.succeed("done-1", "cleaned-1")
    cluster.start("--gang-timeout", "1s")
    cluster.kubelet.remove("cleaned-1")
    assert cluster.evicted(1) == {"unstarted-0"}
    # These break later, so that the others have had their timeout twice over.
    cluster.kubelet.fail("failed-1")
    cluster.kubelet.remove("deleted-1")
    assert cluster.evicted(3) == {"unstarted-0", "failed-0", "deleted-0"}


def test_a_pod_that_the_kubelet_rejects_is_replaced_on_another_node(cluster):
    owner = controller("workers")
    cluster.add(node("n1"), node("n2"), pod("a", owner=owner))
    scheduler = cluster.start()
    first = cluster.bound("a")
    cluster.kubelet.reject("a")
    cluster.event("a", "KubeletRejected")
    cluster.add(pod("again", owner=owner))
    assert cluster.bound("again") != first
    scheduler.shows(1, "kubelet_rejections_total")


def test_a_pod_that_ran_and_failed_is_no_rejection(cluster):
    cluster.add(node("n1"), pod("a", 8, on="n1"), pod("next", 8))
    scheduler = cluster.start()
    cluster.kubelet.fail("a")
    assert cluster.bound("next", seconds=8) == "n1"
    assert scheduler.metric("kubelet_rejections_total") == 0


def test_after_a_rejection_the_replacement_goes_first_and_the_node_rests(cluster):
    owner = controller("workers")
    cluster.add(node("n1"), node("n2"), foreign("there", 8, on="n2"), pod("a", 8, owner=owner))
    cluster.start()
    cluster.bound("a")
    cluster.add(pod("urgent", 8, priorityClassName="polite"))
    began = time.monotonic()
    cluster.kubelet.reject("a")
    cluster.add(pod("again", 8, owner=owner))
    assert cluster.outcome("again") != "bound"
    cluster.kubelet.succeed("there")
    assert cluster.all_bound(["again", "urgent"]) == ["n2", "n1"]
    assert time.monotonic() - began >= 9


@pytest.mark.parametrize("spare", [True, False], ids=["made whole", "released"])
def test_a_gang_that_lost_a_race_for_a_node_does_not_stay_short(cluster, spare):
    *first, replacement = gang("g", 2, 8, count=3)
    cluster.add(node("n1"), node("n2"), first)
    cluster.start("--gang-timeout", "60s" if spare else "1s")
    lost = cluster.all_bound(members("g", 2))[1]
    cluster.kubelet.run("g-0")
    cluster.kubelet.reject("g-1")
    cluster.add(foreign("winner", 8, on=lost), [node("n3")] * spare, replacement)
    if spare:
        assert (cluster.bound("g-2"), cluster.terminating()) == ("n3", set())
    else:
        assert cluster.evicted(1) == {"g-0"}
