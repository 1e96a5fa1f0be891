import pytest

from support import (
    POD_METRICS_BUCKETS,
    buckets,
    by,
    container,
    ids,
    k8s_node,
    ledger,
    listing,
    near,
    pod,
    pod_metrics,
    series,
)

GPU = "nvidia.com/gpu"
A100 = {
    "nvidia.com/gpu.product": "NVIDIA-A100-SXM4-40GB",
    "nvidia.com/gpu.count": "2",
    "nvidia.com/gpu.memory": "40000",
}
HAMI = "GPU-a,10,40000,100,NVIDIA-A100,0,true:GPU-b,10,40000,100,NVIDIA-A100,0,true:"


@pytest.mark.parametrize(
    ("a_pod", "gpus"),
    [
        (pod("p", {GPU: "2"}), 2),
        (pod("p", {GPU: "2"}, phase="Pending"), 2),
        (pod("p", {GPU: "2"}, phase="Succeeded"), 0),
        (pod("p", {GPU: "1"}, initContainers=[container({GPU: "3"})]), 3),
        (pod("p", {GPU: "1"}, initContainers=[container({GPU: "1"}, restartPolicy="Always")]), 2),
        (
            pod("p", {GPU: "1"}, initContainers=[container({GPU: "1"}, restartPolicy="Always"), container({GPU: "3"})]),
            4,
        ),
        (pod("p", {}, annotations={"gpu-fraction": "0.25", "gpu-fraction-num-devices": "2"}), 0.5),
    ],
)
def test_what_a_pod_holds(audit, a_pod, gpus):
    assert ledger(audit(listing(k8s_node(), a_pod)))["allocated"] == gpus


@pytest.mark.parametrize(
    ("a_node", "a_pod", "gpus"),
    [
        (k8s_node(resources={GPU: "8"}, labels=A100 | {"nvidia.com/gpu.replicas": "4"}), pod("p", {GPU: "1"}), 0.25),
        (
            k8s_node(resources={GPU + ".shared": "8"}, labels={"nvidia.com/gpu.replicas": "4"}),
            pod("p", {GPU + ".shared": "2"}),
            0.5,
        ),
        (
            k8s_node(
                resources={GPU: "14"},
                labels={"nvidia.com/gpu.product": "A100-MIG-1g.5gb", "nvidia.com/gpu.count": "14"},
            ),
            pod("p", {GPU: "1"}),
            1 / 7,
        ),
        (
            k8s_node(resources={GPU: "1", "nvidia.com/mig-3g.20gb": "2"}, labels=A100),
            pod("p", {"nvidia.com/mig-3g.20gb": "1"}),
            3 / 7,
        ),
        (k8s_node(resources={GPU: "2"}, labels=A100), pod("p", {}, annotations={"gpu-memory": "10000"}), 0.25),
        (
            k8s_node(resources={GPU: "20"}, annotations={"hami.io/node-nvidia-register": HAMI}),
            pod("p", {GPU: "1", GPU + "mem": "10k"}),
            0.25,
        ),
        (
            k8s_node(resources={GPU: "20"}, annotations={"hami.io/node-nvidia-register": HAMI}),
            pod("p", {GPU: "1", GPU + "mem": "4000", GPU + "cores": "50"}),
            0.5,
        ),
        (k8s_node(resources={GPU: "20"}, annotations={"hami.io/node-nvidia-register": HAMI}), pod("p", {GPU: "1"}), 1),
    ],
)
def test_two_cards_however_they_are_shared(audit, a_node, a_pod, gpus):
    snapshot = ledger(audit(listing(a_node, a_pod)))
    assert (snapshot["capacity"], snapshot["allocated"]) == near((2, gpus))


def test_a_reservation_pod_holds_what_its_fractions_leave(audit):
    group = {"runai-gpu-group": "g"}
    holder = pod("gpu-reservation-n1-x", {GPU: "1"}, namespace="kai-resource-reservation", labels=group)
    tenant = pod("p", {}, annotations={"gpu-fraction": "0.75"}, labels=group)
    scrape = 'DCGM_FI_DEV_GPU_UTIL{gpu="0",Hostname="n1",namespace="kai-resource-reservation",pod="gpu-reservation-n1-x"} 40\n'
    report = audit(listing(k8s_node(), holder, tenant), scrape)
    assert by(report, "account") == {"team": 0.75, "kai-resource-reservation": 0.25}
    assert buckets(report) == near({"working": 0.4, "stalled": 0.6, "no_demand": 3})


def test_free_gpus_now(audit):
    broken = k8s_node("n3")
    broken["status"]["allocatable"] = broken["status"]["capacity"] | {GPU: "3"}
    pods = [
        pod("cpu", {"cpu": "31500m"}),
        pod("three", {GPU: "2"}, "n3"),
        pod("waits", {GPU: "4", "cpu": "1"}, None),
        pod("gated", {GPU: "1"}, None, schedulingGates=[{"name": "g"}]),
    ]
    report = audit(listing(k8s_node(), k8s_node("n2", unschedulable=True), broken), listing(*pods))
    assert buckets(report) == {"stranded": 4, "down": 5, "unmeasured": 2, "no_demand": 1}


def test_yaml_lists_and_documents(audit):
    item = "apiVersion: v1\nkind: Pod\nmetadata: {name: %s}\nspec:\n  nodeName: n1\n  containers:\n  - resources: {limits: {nvidia.com/gpu: 2}}\n"
    as_list = (
        "apiVersion: v1\nitems:\n"
        + "".join("- " + (item % n).replace("\n", "\n  ").rstrip(" ") for n in "ab")
        + "kind: List\n"
    )
    for text in (as_list, item % "a" + "---\n" + item % "b"):
        assert buckets(audit(text, k8s_node(resources={GPU: "4"}))) == {"unmeasured": 4}


def test_resource_claims_are_flagged(audit):
    report = audit(listing(k8s_node(), pod("p", {}, resourceClaims=[{"name": "gpu"}])))
    assert ledger(report)["allocated"] is None
    assert "resource_claims" in ids(report["warnings"])


def test_history_from_kube_state_metrics(audit):
    report = audit(pod_metrics())
    assert buckets(report) == near(POD_METRICS_BUCKETS)
    assert by(report, "outcome") == near({"unknown": 6, "completed": 2})


def test_a_listing_with_telemetry_keeps_the_pods_that_are_gone(audit):
    text = (
        series(100, 0, 1, pod="gone", namespace="old")
        + series(0, 1, 2)
        + series(0, 0, 2, gpu=1, pod="p", namespace="team")
    )
    report = audit(listing(k8s_node(resources={GPU: "2"}), pod("p", {GPU: "1"})), text)
    assert buckets(report) == near({"working": 1, "idle": 2, "unexplained": 1})
    assert by(report, "account") == near({"team": 2, "old": 1})


@pytest.mark.parametrize(
    ("resources", "limits", "want"),
    [
        ({GPU: "4"}, {GPU: "8"}, {"fragmented": 8}),
        ({GPU: "4"}, {GPU: "2", "cpu": "48"}, {"stranded": 2, "no_demand": 6}),
        ({"amd.com/gpu": "4"}, {GPU: "1"}, {"no_demand": 8}),
        ({"amd.com/gpu": "4"}, {"amd.com/gpu": "1"}, {"held_back": 1, "no_demand": 7}),
    ],
)
def test_a_pod_needs_one_node_of_its_vendor(audit, resources, limits, want):
    assert buckets(audit(listing(k8s_node("n1", resources), k8s_node("n2", resources), pod("p", limits, None)))) == want


def test_time_sliced_mig_instances(audit):
    sliced = k8s_node(resources={"nvidia.com/mig-1g.5gb": "28"}, labels={"nvidia.com/mig-1g.5gb.replicas": "4"})
    snapshot = ledger(audit(listing(sliced, pod("p", {"nvidia.com/mig-1g.5gb": "14"}))))
    assert (snapshot["capacity"], snapshot["allocated"]) == near((1, 0.5))


def test_one_scrape_off_the_beat_changes_nothing(audit):
    extra = series(4, 1 + 1 / 3600, 1.01, "kube_node_status_capacity", node="n1", resource="nvidia_com_gpu")
    assert buckets(audit(pod_metrics() + extra)) == near(POD_METRICS_BUCKETS)


def test_nodes_and_pods_that_change(audit):
    def gpus(value, start, end, what, name):
        return series(value, start, end, f"kube_node_status_{what}", node=name, resource="nvidia_com_gpu")

    def held(start, end):
        return series(
            4,
            start,
            end,
            "kube_pod_container_resource_requests",
            namespace="a",
            pod="web-0",
            node="n1",
            resource="nvidia_com_gpu",
        )

    steady = gpus(4, 0, 2, "capacity", "n1")
    assert buckets(audit(steady, held(0, 0.5), gpus(lambda minute: 4 * (minute < 90), 0, 2, "allocatable", "n1")))[
        "down"
    ] == near(2)
    assert ledger(audit(steady, held(0, 2), gpus(4, 0, 0.5, "capacity", "n2") + gpus(4, 1.5, 2, "capacity", "n2")))[
        "capacity"
    ] == near(12)
    assert ledger(audit(steady, held(0, 0.5) + held(1.5, 2)))["allocated"] == near(4)
    sliced_later = gpus(lambda minute: 4 if minute < 60 else 16, 0, 2, "capacity", "n1")
    labels = series(1, 1, 2, "kube_node_labels", node="n1", label_nvidia_com_gpu_replicas=4)
    assert ledger(audit(sliced_later, labels, held(0, 1)))["allocated"] == near(4)


@pytest.mark.parametrize(
    ("capacity", "allocatable", "labels", "down"),
    [
        ({GPU: "2"}, {GPU: "0", "nvidia.com/mig-1g.5gb": "14"}, {}, 0),
        ({GPU: "2"}, {GPU: "0", GPU + ".shared": "8"}, {"nvidia.com/gpu.replicas": "4"}, 0),
        ({GPU: "8"}, {GPU: "2"}, {}, 0),
        ({GPU: "2"}, {GPU: "1"}, {}, 1),
        (
            {},
            {GPU: "8"},
            {"nvidia.com/gpu.product": "NVIDIA-A100-SXM4-40GB-MIG-1g.10gb", "nvidia.com/gpu.count": "8"},
            0,
        ),
    ],
)
def test_stale_capacity_is_not_broken_hardware(audit, capacity, allocatable, labels, down):
    a_node = k8s_node(resources=allocatable, labels=A100 | labels)
    a_node["status"]["capacity"] = a_node["status"]["allocatable"] | capacity
    snapshot = ledger(audit(a_node))
    assert (snapshot["capacity"], snapshot["buckets"]["down"]) == (2, down)


def test_a_pod_can_ask_for_its_cpus_as_a_whole(audit):
    hog = pod("hog", {}, resources={"requests": {"cpu": "32"}})
    report = audit(listing(k8s_node(), hog, pod("waits", {"nvidia.com/gpu": "4", "cpu": "1"}, on=None)))
    assert buckets(report) == {"stranded": 4}
