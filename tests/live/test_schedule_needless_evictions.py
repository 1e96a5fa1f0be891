"""Situations in which a pod could be taken for one that may go, or must."""

import time

import pytest
from kube.objects import HOST, controller, gang, job, members, node, pod, pods_of, queues, thing
from kube.scheduler import until
from kube.storage import mounts, storage_class, volume_claim

SELECTED = "volume.kubernetes.io/selected-node"


def seated(pods, *nodes):
    for each, name in zip(pods, nodes, strict=True):
        each["spec"]["nodeName"] = name
    return pods


def assert_nothing_goes(cluster):
    """A pod that comes later is judged only after all that came before."""
    cluster.add(pod("later", 64))
    cluster.waits("later")
    assert cluster.terminating() == set()


@pytest.mark.parametrize("restarts", [False, True])
def test_a_gang_that_is_asked_to_grow_has_not_broken(cluster, restarts):
    owner = cluster.add(
        node("n1", 16), thing("PyTorchJob", "t", spec={"pytorchReplicaSpecs": {"Worker": {"replicas": 2}}})
    )
    cluster.add(pods_of(owner, 2, on="n1"))
    cluster.kubelet.run(*members("t", 2), seconds_ago=600)
    if not restarts:
        cluster.start("--gang-timeout", "1s")
    cluster.api.patch("PyTorchJob", "t", {"spec": {"pytorchReplicaSpecs": {"Worker": {"replicas": 3}}}})
    cluster.add(pods_of(owner, 3)[2])
    if restarts:
        cluster.start("--gang-timeout", "1s")
    cluster.waits("t-2")
    time.sleep(2)
    assert cluster.terminating() == set()


def test_an_index_that_failed_for_good_is_not_waited_for(cluster):
    spec = {"parallelism": 3, "completions": 3, "completionMode": "Indexed", "backoffLimitPerIndex": 0}
    owner = cluster.add(node("n1", 24), job("j", **spec))
    cluster.api.patch("Job", "j", {"status": {"failed": 1, "failedIndexes": "2"}}, "status")
    cluster.add(pods_of(owner, 2, subdomain="s"))
    cluster.start()
    cluster.all_bound(members("j", 2))


def test_a_slip_in_a_queue_does_not_expose_its_pods(cluster):
    cluster.add(node("n1"), queues(vision="quota=8", speech="quota=0"), pod("vision/a", 8, on="n1"))
    cluster.add(pod("speech/b", 8, priorityClassName="high"), pod("vision/witness"))
    cluster.start()
    cluster.waits("speech/b")
    cluster.api.patch("ConfigMap", "unidle/unidle-queues", {"data": {"vision": "quota=8,wieght=2"}})
    cluster.waits("vision/witness", "InvalidSpec")
    assert_nothing_goes(cluster)


def test_a_running_pod_keeps_what_its_deleted_pod_group_said(cluster):
    cluster.add(node("n1"), thing("KaiPodGroup", "g", spec={"minMember": 1, "preemptibility": "non-preemptible"}))
    named = {"pod-group-name": "g"}
    cluster.add(pod("kept", 8, on="n1", annotations=named), pod("witness", annotations=named))
    cluster.add(pod("urgent", 8, priorityClassName="high"))
    cluster.start()
    cluster.waits("urgent")
    cluster.api.delete("KaiPodGroup", "g")
    cluster.waits("witness", "GangIncomplete")
    assert_nothing_goes(cluster)


def test_a_gang_with_a_pod_to_spare_loses_just_the_one_in_the_way(cluster):
    cluster.add([node(name) for name in ("n1", "n2", "n3")], seated(gang("g", 2, 8, count=3), "n1", "n2", "n3"))
    cluster.add(pod("urgent", 8, priorityClassName="high", nodeSelector={HOST: "n1"}))
    cluster.start()
    assert cluster.victims_of("urgent") == {"g-0"}


@pytest.mark.parametrize(("others", "victims"), [(True, {"a", "b"}), (False, set(members("g", 4)))])
def test_such_a_gang_goes_whole_only_where_nothing_else_would_do(cluster, others, victims):
    cluster.add(node("n1"), node("n2"), seated(gang("g", 3, 4, count=4), "n1", "n1", "n2", "n2"))
    if others:
        cluster.add(node("n3"), pod("a", 4, on="n3"), pod("b", 4, on="n3"))
    cluster.add(pod("urgent", 8, priorityClassName="high"))
    cluster.start()
    assert cluster.victims_of("urgent") == victims


def test_a_pod_whose_volume_cannot_be_made_does_not_clear_node_after_node(cluster):
    cluster.add(node("n1"), node("n2"), pod("a", 8, on="n1"), pod("b", 8, on="n2"))
    cluster.add(storage_class("s"), volume_claim("data", of="s"))
    cluster.add(pod("urgent", 8, priorityClassName="high", volumes=mounts("data")))
    cluster.start()
    cluster.evicted(1)
    cluster.kubelet.finish_terminating()
    until(lambda: cluster.api.get("PersistentVolumeClaim", "data")["metadata"].get("annotations"), "the node's choice")
    cluster.waits("urgent", "WaitingForClaim")
    cluster.api.patch("PersistentVolumeClaim", "data", {"metadata": {"annotations": {SELECTED: None}}})
    cluster.waits("urgent", saying="provisioner")
    assert_nothing_goes(cluster)


def test_no_pod_is_moved_for_room_that_is_about_to_come_free(cluster):
    cluster.add([node(name) for name in ("n1", "n2", "n3")], pod("leaving", 8, on="n1"), pod("b", 4, on="n3"))
    cluster.add(pod("a", 4, on="n2", owner=controller("o"), labels={"unidle/checkpoint-cost": "1s"}), pod("large", 8))
    cluster.kubelet.run("a", seconds_ago=3600)
    cluster.api.delete("Pod", "leaving")
    time.sleep(1)  # It has then waited long enough to be worth a checkpoint.
    cluster.start()
    cluster.waits("large")
    assert cluster.victims_of("large") == {"leaving"}


def test_the_room_of_a_gangs_failed_pod_is_kept_for_its_replacement(cluster):
    cluster.add(node("n1"), node("n2"), seated(gang("g", 2, 8), "n1", "n2"), pod("small"))
    cluster.start()
    cluster.waits("small")
    cluster.kubelet.fail("g-1")
    assert_nothing_goes(cluster)
    cluster.add(gang("g", 2, 8, count=3)[2])
    assert (cluster.bound("g-2"), cluster.outcome("small")) == ("n2", "Unschedulable")


IGNORES = {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]}


@pytest.mark.parametrize(
    ("spec", "moves"),
    [({"backoffLimit": 1}, 0), ({"backoffLimit": 2}, 2), ({"backoffLimit": 0, "podFailurePolicy": IGNORES}, 2)],
)
def test_defragmenting_fails_no_job(cluster, spec, moves):
    owner = cluster.add(node("n1"), node("n2"), pod("stays", 4, on="n2"), job("j", parallelism=2, **spec))
    cluster.add(pods_of(owner, 2, 1, on="n1"))
    assert len(cluster.command("--defragment")["moves"]) == moves
