"""What one user's odd object must not do to the others, or get away with."""

import json

import pytest
from kube.api import collection
from kube.devices import DRIVER, NVIDIA_CLASSES, claimant, device, resource_slice, wanting
from kube.objects import container, gang, node, pod, pod_term, queues, required


@pytest.mark.parametrize("value", ["1" + "0" * 20, '"\\ud800"'], ids=["huge", "surrogate"])
def test_a_value_that_cannot_be_read_stops_only_its_own_pod(cluster, value):
    def add(name):
        config = {"opaque": {"driver": DRIVER, "parameters": {"a": "VALUE"}}}
        claim, user = claimant(name, wanting() | {"config": [config]})
        cluster.api.call("POST", collection("ResourceClaim", "default"), json.dumps(claim).replace('"VALUE"', value))
        cluster.add(user)

    cluster.add(node("n1"), NVIDIA_CLASSES, resource_slice("n1", device("gpu")))
    add("listed")
    cluster.start()
    add("watched")
    cluster.all_wait(["listed", "watched"], "Unsupported")
    cluster.add(pod("other"))
    cluster.bound("other")


def test_too_many_terms_are_refused(cluster):
    terms = [pod_term({"a": "b"}, f"key{index}") for index in range(65)]
    cluster.add(node("n1"), pod("a", affinity=required("podAntiAffinity", terms)))
    cluster.start()
    cluster.waits("a", "Unsupported", "64")


def test_requests_that_add_up_past_any_number_fit_nowhere(cluster):
    cluster.add(node("n1"), pod("a", containers=[container(f"c{index}", memory="4Pi") for index in range(2049)]))
    cluster.start()
    cluster.waits("a", saying="memory")


def test_a_pod_that_can_never_run_teaches_no_reserve(cluster):
    cluster.add(node("n1"), pod("usual", 1, cpu=2, on="n1"), pod("slip", 1, cpu=4000), pod("cpus", 0, cpu=40))
    cluster.start()
    cluster.bound("cpus")


def test_a_small_pod_runs_among_gpu_pods_that_would_take_all(cluster):
    cluster.add(node("n1"), pod("usual", 1, cpu=8, on="n1"), pod("head", 0, cpu=2), pod("large", 0, cpu=8))
    cluster.start()
    cluster.bound("head")
    cluster.waits("large", saying="--reserve-cpus")


def test_under_fifo_a_pod_does_not_block_the_one_that_it_waits_for(cluster):
    cluster.add(node("n1"), pod("follower", affinity=required("podAffinity", [pod_term({"app": "lead"})])))
    cluster.start("--policy", "fifo")
    cluster.waits("follower", "NoSuitableNode")
    cluster.add(pod("lead", labels={"app": "lead"}))
    cluster.all_bound(["lead", "follower"])


def test_a_waiting_pod_keeps_only_what_it_will_take(cluster):
    def serving(name, **fields):
        return pod(name, containers=[container(gpus=1, ports=[{"containerPort": 80, "hostPort": 80}])], **fields)

    cluster.add(node("n1"), serving("there", on="n1"), serving("next"))
    cluster.start("--policy", "backfill")
    cluster.waits("next", saying="port")
    cluster.add(pod("other", 4))
    cluster.bound("other")


def test_nobody_waits_for_a_pod_that_may_take_a_year_to_go(cluster):
    cluster.add(node("n1"), node("n2"), pod("slow", 8, on="n1", terminationGracePeriodSeconds=31_536_000))
    cluster.add(pod("low", 8, on="n2", priorityClassName="low"), pod("urgent", 8, priorityClassName="high"))
    cluster.api.delete("Pod", "slow")
    cluster.start()
    assert cluster.evicted(2) == {"slow", "low"}


def test_a_running_pod_cannot_leave_its_queue(cluster):
    cluster.add(node("n1", 16), queues(vision="limit=8"), pod("vision/a", 8, on="n1"))
    cluster.start()
    cluster.api.patch("Pod", "vision/a", {"metadata": {"labels": {"unidle/queue": "default"}}})
    cluster.add(pod("vision/b", 8))
    cluster.waits("vision/b", "QueueLimit")


def test_a_member_may_use_no_other_queue_and_a_gang_only_one(cluster):
    mixed = [gang("g", 2, 4)[0], gang("g", 2, 4, labels={"unidle/queue": "open"})[1]]
    cluster.add(node("n1"), queues(team="limit=1,members=vision+speech", other="members=speech", open=""), mixed)
    cluster.add(pod("vision/escapes", 4, labels={"unidle/queue": "default"}), pod("speech/unsure"))
    cluster.start()
    cluster.all_wait(["vision/escapes", "speech/unsure", "g-1"], "InvalidSpec")
    cluster.waits("g-0", "GangIncomplete")


@pytest.mark.parametrize("text", ["limit:8", "8", "quota=8,limit=4"])
def test_a_queue_that_means_something_else_than_it_seems_to_is_malformed(cluster, text):
    cluster.add(node("n1"), queues(vision=text), pod("vision/a"))
    cluster.start()
    cluster.waits("vision/a", "InvalidSpec", "malformed")


def test_a_slip_in_one_of_our_labels_is_named(cluster):
    cluster.add(node("n1"), pod("a", labels={"unidle/gangsize": "2"}))
    cluster.start()
    cluster.waits("a", "InvalidSpec", "gangsize")
