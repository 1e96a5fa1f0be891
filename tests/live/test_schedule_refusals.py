from kube.objects import node, pod, thing

INLINE_VOLUMES = {
    "gcePersistentDisk": {"pdName": "disk"},
    "awsElasticBlockStore": {"volumeID": "disk"},
    "azureDisk": {"diskName": "disk", "diskURI": "https://disks.invalid/disk.vhd"},
    "cinder": {"volumeID": "disk"},
    "iscsi": {"targetPortal": "disks.invalid", "iqn": "iqn.2001-04.invalid.disks:disk", "lun": 0},
    "rbd": {"monitors": ["disks.invalid"], "image": "disk"},
}
FOREIGN_ANNOTATIONS = {
    "gpu-fraction": "0.5",
    "gpu-memory": "2000",
    "scheduling.k8s.io/group-name": "group",
    "scheduling.volcano.sh/group-name": "group",
}


def test_a_constraint_that_we_lack_is_refused_by_name_and_holds_up_no_other_pod(cluster):
    cases = {kind: {"volumes": [{"name": "disk", kind: source}]} for kind, source in INLINE_VOLUMES.items()}
    cases |= {key: {"annotations": {key: value}} for key, value in FOREIGN_ANNOTATIONS.items()}
    cases |= {"subGroups": {"annotations": {"pod-group-name": "nested"}}}
    cluster.add(
        node("n1"), thing("KaiPodGroup", "nested", spec={"minMember": 1, "subGroups": [{"name": "a", "minMember": 1}]})
    )
    cluster.add([pod(f"p{index}", **fields) for index, fields in enumerate(cases.values())])
    cluster.add(
        pod("plain", 8, volumes=[{"name": "scratch", "emptyDir": {}}, {"name": "host", "hostPath": {"path": "/data"}}])
    )
    cluster.start("--policy", "fifo")
    assert cluster.bound("plain") == "n1"
    for index, constraint in enumerate(cases):
        cluster.waits(f"p{index}", "Unsupported", saying=constraint)


def test_a_malformed_value_is_named_and_holds_up_no_other_pod(cluster):
    cases = [("unidle/gang-size", size) for size in ("four", "0", "-1", "1.5", "99999999999999999999")]
    cases += [("unidle/preemptible", "perhaps"), ("kai.scheduler/preemptibility", "perhaps")]
    cases += [("unidle/checkpoint-cost", "soon"), ("unidle/checkpoint-cost", "-5s"), ("priorityClassName", "absent")]
    cluster.add(node("n1"))
    cluster.add(
        [
            pod(f"p{index}", annotations={"unidle/gang": f"g{index}", "unidle/gang-size": "1", key: value})
            for index, (key, value) in enumerate(cases)
        ]
    )
    cluster.add(pod("plain", 8))
    cluster.start("--policy", "fifo")
    assert cluster.bound("plain") == "n1"
    for index, (key, value) in enumerate(cases):
        message = cluster.waits(f"p{index}", "InvalidSpec")
        assert key in message or value in message


def test_a_pod_starts_once_its_label_is_mended(cluster):
    cluster.add(node("n1"), pod("a", labels={"unidle/preemptible": "perhaps"}))
    cluster.start()
    cluster.waits("a", "InvalidSpec")
    cluster.api.patch("Pod", "a", {"metadata": {"labels": {"unidle/preemptible": "true"}}})
    assert cluster.bound("a") == "n1"


def test_a_running_pod_that_we_would_refuse_still_holds_its_room(cluster):
    cluster.add(node("n1"), pod("malformed", 4, on="n1", labels={"unidle/gang-size": "four"}))
    cluster.add(pod("unsupported", 4, on="n1", annotations={"gpu-fraction": "0.5"}), pod("a"))
    cluster.start()
    cluster.waits("a")


def test_a_request_beyond_all_reason_only_waits(cluster):
    cluster.add(node("n1"), pod("gpus", 2**62), pod("memory", memory="7Ei"), pod("cpus", cpu="9e15"), pod("plain", 8))
    cluster.start()
    assert cluster.bound("plain") == "n1"
    assert "bound" not in cluster.outcomes(["gpus", "memory", "cpus"])
