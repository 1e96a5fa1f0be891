"""MIG instances and time slices as the device plugin offers them, and the CPUs that free GPUs need."""

import pytest
from kube.objects import HOST, expression, foreign, members, node, only_on, pod
from kube.storage import add_bound, mounts

SMALL, LARGE, SLICE = "nvidia.com/mig-1g.10gb", "nvidia.com/mig-3g.40gb", "nvidia.com/gpu.shared"


def asking(name, count, resource):
    return [pod(member, 0, resources={resource: 1}) for member in members(name, count)]


def sliced(name, cards, replicas):
    labels = {"nvidia.com/gpu.count": str(cards), "nvidia.com/gpu.replicas": str(replicas)}
    return node(name, 0, resources={SLICE: cards * replicas}, labels=labels)


def test_mig_instances_are_given_out_as_they_were_cut(cluster):
    cluster.add(
        node("cut", 0, resources={SMALL: 3, LARGE: 1}),
        node("whole"),
        asking("small", 4, SMALL),
        asking("large", 1, LARGE),
    )
    cluster.start()
    assert cluster.outcomes(members("small", 4)) == {"bound": 3, "Unschedulable": 1}
    assert cluster.bound("large-0") == "cut"


def test_a_mig_instance_counts_in_a_queue_as_its_slices(cluster):
    cluster.add(node("cut", 0, resources={LARGE: 4}), asking("vision/p", 3, LARGE))
    scheduler = cluster.start("--queue", "vision,limit=1")
    assert cluster.outcomes(members("vision/p", 3)) == {"bound": 2, "QueueLimit": 1}
    scheduler.shows(6 / 7, "queue_gpus", queue="vision", state="held")


def test_time_slices_run_out_and_are_no_whole_gpus(cluster):
    cluster.add(sliced("n1", 1, 4), asking("p", 5, SLICE), pod("whole"))
    cluster.start()
    assert cluster.outcomes(members("p", 5)) == {"bound": 4, "Unschedulable": 1}
    cluster.waits("whole")


def test_a_time_slice_counts_as_one_over_the_most_replicas(cluster):
    cluster.add(sliced("n1", 2, 2), sliced("n2", 2, 4), asking("vision/p", 5, SLICE))
    cluster.start("--queue", "vision,limit=1")
    assert cluster.outcomes(members("vision/p", 5)) == {"bound": 4, "QueueLimit": 1}


@pytest.mark.parametrize("resource", ["nvidia.com/gpu", "amd.com/gpu"])
def test_whatever_is_advertised_as_a_gpu_counts_as_one(cluster, resource):
    labels = {"nvidia.com/gpu.count": "2", "nvidia.com/gpu.replicas": "4"} if "nvidia" in resource else {}
    cluster.add(node("n1", 0, resources={resource: 8}, labels=labels), asking("vision/p", 3, resource))
    cluster.start("--queue", "vision,limit=2")
    assert cluster.outcomes(members("vision/p", 3)) == {"bound": 2, "QueueLimit": 1}


@pytest.mark.parametrize(
    ("there", "flags", "resource", "most"),
    [
        ([], [], "cpu", 32),
        ([], [], "memory", 256),
        ([foreign("there", 2, cpu=4, on="n1")], [], "cpu", 48),
        ([foreign("there", 2, cpu=4, on="n1")], ["--reserve-cpus", "5"], "cpu", 30),
        ([node("n2", 1), foreign("there", 1, cpu=64, on="n2"), foreign("half", 4, on="n1")], [], "cpu", 35),
        ([], ["--reserve-memory", "10Gi"], "memory", 432),
        ([], ["--reserve-cpus", "0"], "cpu", 64),
    ],
    ids=["half the share", "half the memory", "learnt", "stated", "at most the share", "stated memory", "nothing"],
)
def test_a_pod_with_no_gpu_leaves_enough_for_the_free_ones(cluster, there, flags, resource, most):
    unit = "Gi" if resource == "memory" else ""
    cluster.add(node("n1", 8, cpu=64, memory="512Gi"), there, pod("more", 0, **{resource: f"{most + 1}{unit}"}))
    cluster.start(*flags)
    cluster.waits("more")
    cluster.kubelet.remove("more")
    cluster.add(pod("most", 0, **{resource: f"{most}{unit}"}))
    assert cluster.bound("most") == "n1"


def test_a_pod_that_is_tied_to_the_node_or_to_gpus_may_take_their_cpus(cluster):
    add_bound(cluster.api, "local", expression(HOST, "In", "n2"))
    labels = {"unidle/gang": "g", "unidle/gang-size": "2"}
    cluster.add(node("n1"), node("n2"), node("n3", labels={"for": "gang"}))
    cluster.add(pod("by-name", 0, cpu=60, affinity=only_on("n1")), pod("by-volume", 0, cpu=60, volumes=mounts("local")))
    cluster.add(pod("head", 0, cpu=60, labels=labels, nodeSelector={"for": "gang"}), pod("worker", 1, labels=labels))
    cluster.start("--reserve-cpus", "4")
    assert cluster.all_bound(["by-name", "by-volume", "head"]) == ["n1", "n2", "n3"]
