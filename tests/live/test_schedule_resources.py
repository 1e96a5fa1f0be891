import pytest
from kube.objects import GPU, container, foreign, members, node, pod, thing

SIDECAR = {"restartPolicy": "Always"}
# Each needs 6 CPUs.
SIX_CPUS = {
    "containers-add-up": {"containers": [container("a", cpu=2), container("b", cpu="4000m")]},
    "largest-init-container": {"cpu": 1, "initContainers": [container("a", cpu=6), container("b", cpu=5)]},
    "sidecar": {"cpu": 4, "initContainers": [container("a", cpu=2, **SIDECAR)]},
    "init-after-sidecar": {"cpu": 1, "initContainers": [container("a", cpu=2, **SIDECAR), container("b", cpu=4)]},
    "init-before-sidecar": {"cpu": 1, "initContainers": [container("a", cpu=6), container("b", cpu=2, **SIDECAR)]},
    "overhead": {"cpu": 4, "runtimeClassName": "sandbox"},
    "pod-level": {"cpu": 1},
}


def test_a_pod_is_bound_and_told_so(cluster):
    cluster.add(node("n1"))
    cluster.start()
    cluster.add(pod("a", 8))
    assert cluster.bound("a") == "n1"
    event = cluster.event("a", "Scheduled")
    assert (event["type"], event["involvedObject"]["uid"]) == ("Normal", cluster.pod("a")["metadata"]["uid"])


def test_each_way_of_asking_for_cpus_is_counted_exactly(cluster):
    cluster.add(thing("RuntimeClass", "sandbox", handler="sandbox", overhead={"podFixed": {"cpu": "2"}}))
    for name, fields in SIX_CPUS.items():
        made = pod(name, 0, nodeSelector={"for": name}, **fields)
        made["spec"] |= {"resources": {"requests": {"cpu": "6"}}} if name == "pod-level" else {}
        cluster.add(node(f"short-{name}", 0, cpu="5999m", labels={"for": name}), made)
    cluster.start()
    cluster.all_wait(SIX_CPUS)
    cluster.add([node(name, 0, cpu=6, labels={"for": name}) for name in SIX_CPUS])
    assert cluster.all_bound(SIX_CPUS) == list(SIX_CPUS)


def test_every_resource_limits_a_node(cluster):
    limits = {
        GPU: ("4", "2"),
        "amd.com/gpu": ("5", "2"),
        "cpu": ("2500m", "1"),
        "memory": ("2Gi", "1G"),
        "ephemeral-storage": ("20Gi", "10Gi"),
        "hugepages-2Mi": ("8Mi", "4Mi"),
        "example.com/nic": ("2", "1"),
    }
    for index, (resource, (has, each)) in enumerate(limits.items()):
        place = {"for": str(index)}
        cluster.add(node(f"n{index}", 0, resources={resource: has}, labels=place))
        cluster.add(
            [pod(name, 0, "1m", resources={resource: each}, nodeSelector=place) for name in members(f"r{index}", 3)]
        )
    cluster.start()
    got = {resource: cluster.outcomes(members(f"r{index}", 3)) for index, resource in enumerate(limits)}
    assert got == {resource: {"bound": 2, "Unschedulable": 1} for resource in limits}


def test_a_node_takes_only_its_count_of_pods(cluster):
    cluster.add(node("n1", pods=3), foreign("there", 0, on="n1"), [pod(name) for name in "abc"])
    cluster.start()
    assert cluster.outcomes("abc") == {"bound": 2, "Unschedulable": 1}


def test_what_is_allocatable_counts_and_may_change(cluster):
    cluster.add(node("n1"), pod("a", 8))
    cluster.api.patch("Node", "n1", {"status": {"allocatable": {GPU: "7"}}}, "status")
    cluster.start()
    cluster.waits("a")
    cluster.api.patch("Node", "n1", {"status": {"allocatable": {GPU: "8"}}}, "status")
    assert cluster.bound("a") == "n1"


@pytest.mark.parametrize("end", ["succeed", "fail", "remove"])
def test_another_schedulers_pod_holds_its_room_until_it_ends(cluster, end):
    cluster.add(node("n1"), foreign("there", 5, on="n1"), pod("a", 4))
    cluster.start()
    cluster.waits("a")
    getattr(cluster.kubelet, end)("there")
    assert cluster.bound("a") == "n1"


def test_a_terminating_pod_holds_its_room_until_it_is_gone(cluster):
    cluster.add(node("n1"), pod("leaving", 8, on="n1"), pod("a", 8))
    cluster.api.delete("Pod", "leaving")
    cluster.start()
    assert cluster.outcome("a") in ("Unschedulable", "Preempting")
    cluster.kubelet.finish_terminating()
    assert cluster.bound("a") == "n1"


def test_a_pod_that_is_being_shrunk_holds_its_former_size(cluster):
    def report(cpu):
        status = {"name": "main", "image": "none", "imageID": "", "ready": True, "restartCount": 0}
        status |= {"allocatedResources": {"cpu": cpu}, "resources": {"requests": {"cpu": cpu}}}
        cluster.api.patch("Pod", "there", {"status": {"containerStatuses": [status]}}, "status")

    cluster.add(node("n1", 0, cpu=8), foreign("there", 0, cpu=2, on="n1"))
    report("6")
    cluster.add(pod("a", 0, cpu=4))
    cluster.start()
    cluster.waits("a")
    report("2")
    assert cluster.bound("a") == "n1"


def test_only_pods_with_the_schedulers_name_are_touched(cluster):
    cluster.add(node("n1"), foreign("theirs"), pod("usual"), pod("named", schedulerName="second"))
    before = [cluster.pod("theirs"), cluster.pod("usual")]
    cluster.start("--scheduler-name", "second", kubeconfig=cluster.kubeconfig("second"))
    cluster.event("named", "Scheduled")
    assert [cluster.pod("theirs"), cluster.pod("usual")] == before
    assert cluster.api.get("Lease", "unidle/second")["spec"]["holderIdentity"]


@pytest.mark.parametrize(("flags", "nodes"), [([], 1), (["--placement", "spread"], 4)])
def test_small_pods_are_packed_unless_the_placement_says_otherwise(cluster, flags, nodes):
    cluster.add([node(name) for name in members("n", 4)], [pod(name, 2) for name in "abcd"])
    cluster.start(*flags)
    assert len(set(cluster.all_bound("abcd"))) == nodes
