from kube.objects import HOST, ZONE, expression, foreign, node, pod, thing
from kube.scheduler import until
from kube.storage import DRIVER, add_available, add_bound, complete_binding, mounts, storage_class, volume, volume_claim

SELECTED_NODE = "volume.kubernetes.io/selected-node"
ZONES = [node(f"n{zone}", labels={ZONE: zone}) for zone in "123"]


def on(name):
    return expression(HOST, "In", name)


def selected_node(cluster, claim):
    def read():
        return cluster.api.get("PersistentVolumeClaim", claim)["metadata"].get("annotations", {}).get(SELECTED_NODE)

    return until(read, "the naming of a node for the provisioner")


def volumes_taken(cluster, count):
    def read():
        volumes = cluster.api.list("PersistentVolume")
        taken = {
            each["metadata"]["name"]: each["spec"]["claimRef"]["name"] for each in volumes if "claimRef" in each["spec"]
        }
        return len(taken) >= count and taken

    return until(read, "the choice of a volume")


def test_a_pod_goes_where_its_volume_is(cluster):
    add_bound(cluster.api, "local", on("n2"))
    add_bound(cluster.api, "zonal", labels={ZONE: "3"})
    cluster.add(ZONES, pod("a", volumes=mounts("local")), pod("b", volumes=mounts("zonal")))
    cluster.start()
    assert cluster.all_bound("ab") == ["n2", "n3"]


def test_a_pod_waits_for_its_claim_to_exist_and_be_bound(cluster):
    cluster.add(node("n1"), storage_class("now", mode="Immediate"), volume_claim("unbound", of="now"))
    cluster.add(pod("a", volumes=mounts("absent")), pod("b", volumes=mounts("unbound")))
    cluster.start()
    cluster.waits("a", "WaitingForClaim", saying="absent")
    cluster.waits("b", "WaitingForClaim", saying="unbound")
    add_bound(cluster.api, "absent")
    cluster.add(volume("disk", of="now"))
    complete_binding(cluster.api, "unbound", "disk")
    assert cluster.all_bound("ab") == ["n1", "n1"]


def test_a_first_consumer_gets_a_matching_volume_and_is_bound_after_it(cluster):
    cluster.add(ZONES, storage_class("local", "kubernetes.io/no-provisioner"), foreign("there", 8, on="n3"))
    add_available(
        cluster.api,
        volume("a-small", on("n1"), "1Gi", of="local"),
        volume("b-other-class", on("n1"), of="other"),
        volume("c-read-only", on("n1"), of="local", mode="ReadOnlyMany"),
        volume("d-block", on("n1"), of="local", volumeMode="Block"),
        volume("e-on-full-node", on("n3"), of="local"),
        volume("f-right", on("n2"), "20Gi", of="local"),
    )
    cluster.add(volume_claim("data", of="local"), pod("a", volumes=mounts("data")))
    cluster.start()
    assert volumes_taken(cluster, 1) == {"f-right": "data"}
    assert cluster.placed() == {"there": "n3"}
    complete_binding(cluster.api, "data", "f-right")
    assert cluster.bound("a") == "n2"


def test_two_claims_never_get_one_volume(cluster):
    cluster.add(ZONES, storage_class("local", "kubernetes.io/no-provisioner"))
    add_available(cluster.api, volume("n1", on("n1"), of="local"), volume("n2", on("n2"), of="local"))
    cluster.add([[volume_claim(name, of="local"), pod(name, volumes=mounts(name))] for name in "ab"])
    cluster.start()
    taken = volumes_taken(cluster, 2)
    for name, claim in taken.items():
        complete_binding(cluster.api, claim, name)
    assert {cluster.bound(name): name for name in "ab"} == taken


def test_the_provisioner_is_named_an_allowed_node_whose_room_is_held_meanwhile(cluster):
    allowed = [{"matchLabelExpressions": [{"key": ZONE, "values": ["2"]}]}]
    cluster.add(ZONES, storage_class("fast", allowedTopologies=allowed))
    cluster.add(volume_claim("data", of="fast"), pod("a", 8, volumes=mounts("data")))
    cluster.start()
    assert selected_node(cluster, "data") == "n2"
    cluster.add(pod("rival", 8, nodeSelector={ZONE: "2"}))
    cluster.waits("rival")
    assert cluster.placed() == {}
    cluster.add(volume("made", on("n2"), of="fast"))
    complete_binding(cluster.api, "data", "made")
    assert cluster.bound("a") == "n2"


def test_a_node_that_the_provisioner_turns_down_is_avoided(cluster):
    cluster.add(ZONES, storage_class("fast"), volume_claim("data", of="fast"), pod("a", volumes=mounts("data")))
    cluster.start()
    first = selected_node(cluster, "data")
    cluster.waits("a", "WaitingForClaim")
    cluster.api.patch("PersistentVolumeClaim", "data", {"metadata": {"annotations": {SELECTED_NODE: None}}})
    assert selected_node(cluster, "data") != first


def test_an_ephemeral_volume_is_found_by_the_name_of_its_claim(cluster):
    template = {"volumeClaimTemplate": {"spec": volume_claim("any")["spec"]}}
    made = cluster.add(ZONES, pod("a", volumes=[{"name": "scratch", "ephemeral": template}]))
    cluster.start()
    cluster.waits("a", "WaitingForClaim")
    claim = volume_claim("a-scratch")
    claim["metadata"]["ownerReferences"] = pod("any", owner=made)["metadata"]["ownerReferences"]
    cluster.add(volume("disk", on("n3")), claim)
    complete_binding(cluster.api, "a-scratch", "disk")
    assert cluster.bound("a") == "n3"


def test_a_volume_for_one_pod_serves_one_at_a_time(cluster):
    add_bound(cluster.api, "data", mode="ReadWriteOncePod")
    cluster.add(ZONES, [pod(name, volumes=mounts("data")) for name in "ab"])
    cluster.start()
    assert cluster.outcomes("ab")["bound"] == 1
    (first,) = cluster.placed()
    cluster.kubelet.remove(first)
    cluster.bound("b" if first == "a" else "a")


def test_a_node_takes_no_more_volumes_than_its_driver_can_attach(cluster):
    driver = {"name": DRIVER, "nodeID": "n1", "allocatable": {"count": 3}}
    cluster.add(node("n1"), thing("CSINode", "n1", spec={"drivers": [driver]}))
    for name in ("v1", "v2", "a", "b"):
        add_bound(cluster.api, name)
    cluster.add(
        foreign("there", on="n1", volumes=mounts("v1", "v2")), [pod(name, volumes=mounts(name)) for name in "ab"]
    )
    cluster.start()
    assert cluster.outcomes("ab") == {"bound": 1, "Unschedulable": 1}


def test_a_volume_that_two_pods_share_counts_twice(cluster):
    driver = {"name": DRIVER, "nodeID": "n1", "allocatable": {"count": 2}}
    add_bound(cluster.api, "data")
    cluster.add(node("n1"), thing("CSINode", "n1", spec={"drivers": [driver]}))
    cluster.add([pod(name, volumes=mounts("data")) for name in "abc"])
    cluster.start()
    assert cluster.outcomes("abc") == {"bound": 2, "Unschedulable": 1}
