import json

import pytest
from kube.api import collection
from kube.devices import (
    DRIVER,
    MEMORY,
    NVIDIA_CLASSES,
    allocated,
    allocation,
    claim,
    claimant,
    device,
    device_class,
    resource_slice,
    shareable,
    user,
    wanting,
)
from kube.objects import members, node, queues, taint


@pytest.fixture(autouse=True)
def _classes(cluster):
    cluster.add(NVIDIA_CLASSES)


def host(name, *devices, **fields):
    return [node(name, 0), resource_slice(name, *devices, **fields)]


def cards(count):
    return map(device, members("gpu", count))


def test_a_claim_is_allocated_and_reserved_before_its_pod_is_bound(cluster):
    cluster.add(host("n1", *cards(1)), host("n2", *cards(2)), claimant("a", wanting(count=2)))
    cluster.start()
    assert cluster.bound("a") == "n2"
    made = cluster.api.get("ResourceClaim", "a")
    status = made["status"]
    results = sorted(status["allocation"]["devices"]["results"], key=lambda result: result["device"])
    assert results == [{"request": "gpu", "driver": DRIVER, "pool": "n2", "device": name} for name in members("gpu", 2)]
    assert status["allocation"]["nodeSelector"] == {
        "nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n2"]}]}]
    }
    assert status["reservedFor"] == [{"resource": "pods", "name": "a", "uid": cluster.pod("a")["metadata"]["uid"]}]
    assert made["metadata"]["finalizers"] == ["resource.kubernetes.io/delete-protection"]


def test_a_device_serves_one_claim_until_that_is_freed(cluster):
    cluster.add(host("n1", *cards(2)), claimant("a"), claimant("b"))
    cluster.start()
    cluster.all_bound("ab")
    freed = allocated(cluster.api, "a")
    cluster.add(claimant("c"))
    cluster.waits("c")
    cluster.kubelet.remove("a")
    cluster.api.patch("ResourceClaim", "a", {"status": {"allocation": None, "reservedFor": None}}, "status")
    cluster.bound("c")
    assert allocated(cluster.api, "c") == freed


def test_nvidias_classes_tell_cards_from_instances_and_from_other_drivers(cluster):
    instance = device("instance", memory="10Gi", kind="mig", attributes={"profile": {"string": "1g.10gb"}})
    cluster.add(host("n0", device("other"), driver="gpu.example.com"), host("n1", instance), host("n2", device("card")))
    cluster.add(claimant("whole"), claimant("part", wanting(of="mig.nvidia.com")))
    cluster.start()
    assert cluster.all_bound(["part", "whole"]) == ["n1", "n2"]


def test_all_means_every_device_of_a_node_with_none_in_use(cluster):
    cluster.add(host("n1", *cards(3)), claimant("one"))
    cluster.start()
    cluster.bound("one")
    cluster.add(claimant("all", wanting(allocationMode="All")))
    cluster.waits("all")
    cluster.add(host("n2", *cards(4)))
    assert (cluster.bound("all"), allocated(cluster.api, "all")) == ("n2", members("gpu", 4))


def test_the_requests_of_one_claim_get_devices_of_their_own(cluster):
    (any_card,), (large,) = wanting()["requests"], wanting(f"{MEMORY}.isGreaterThan(quantity('40Gi'))")["requests"]
    cluster.add(host("n1", device("a-large"), device("b-small", memory="24Gi")))
    cluster.add(claimant("a", {"requests": [any_card, large | {"name": "large"}]}))
    cluster.start()
    cluster.bound("a")
    results = allocation(cluster.api, "a")["devices"]["results"]
    assert {result["request"]: result["device"] for result in results} == {"gpu": "b-small", "large": "a-large"}


def test_pods_that_share_a_claim_share_its_node(cluster):
    cluster.add(host("n1", *cards(1)), host("n2", *cards(1)), claim("shared"), user("a", "shared"), user("b", "shared"))
    cluster.start("--placement", "spread")
    cluster.all_bound("ab")
    cluster.add(user("c", "shared"))
    assert len(set(cluster.all_bound("abc"))) == 1
    assert sorted(each["name"] for each in cluster.api.get("ResourceClaim", "shared")["status"]["reservedFor"]) == list(
        "abc"
    )


def test_a_pod_waits_for_its_claim_to_exist(cluster):
    cluster.add(host("n1", *cards(1)), user("a", "later"))
    cluster.start()
    cluster.waits("a", "WaitingForClaim", saying="later")
    cluster.add(claim("later"))
    assert cluster.bound("a") == "n1"


def test_the_configuration_of_class_and_claim_is_recorded(cluster):
    def config(source):
        return {"opaque": {"driver": DRIVER, "parameters": {"from": source}}}

    cluster.add(host("n1", *cards(1)), device_class("tuned", "true", config=[config("FromClass")]))
    cluster.add(claimant("a", wanting(of="tuned") | {"config": [config("FromClaim")]}))
    cluster.start()
    cluster.bound("a")
    recorded = [(each["source"], each["opaque"]) for each in allocation(cluster.api, "a")["devices"]["config"]]
    assert recorded == [(source, config(source)["opaque"]) for source in ("FromClass", "FromClaim")]


def test_a_tainted_device_goes_only_to_a_claim_that_tolerates_it(cluster):
    cluster.add(host("n1", device("gpu", taints=[taint("hot")])), claimant("plain"))
    cluster.start()
    cluster.waits("plain")
    cluster.add(claimant("tolerant", wanting(tolerations=[{"key": "hot", "operator": "Exists"}])))
    assert cluster.bound("tolerant") == "n1"


def test_devices_that_we_do_not_understand_or_that_are_outdated_are_never_taken(cluster):
    counters = {"counters": {"memory": {"value": "80Gi"}}}
    conditions = {"bindsToNode": True, "bindingConditions": ["Attached"], "bindingFailureConditions": ["Failed"]}
    cluster.add(
        host(
            "n1",
            device("gpu", consumesCounters=[{"counterSet": "card"} | counters]),
            sharedCounters=[{"name": "card"} | counters],
        ),
        host("n2", device("gpu", **conditions)),
        host("n3", device("gpu", nodeName="n3"), nodeName=None, perDeviceNodeSelection=True),
        host("n4", device("gpu")),
        resource_slice("n4", name="n4-newer", generation=2),
        claimant("a"),
    )
    cluster.start()
    cluster.waits("a")


def test_the_parts_of_claims_that_we_lack_are_refused_by_name(cluster):
    cluster.api.patch("Namespace", "robots", {"metadata": {"labels": {"resource.kubernetes.io/admin-access": "true"}}})
    cases = {
        "firstAvailable": {
            "requests": [{"name": "gpu", "firstAvailable": [{"name": "any", "deviceClassName": DRIVER}]}]
        },
        "adminAccess": wanting(adminAccess=True),
        "constraints": wanting(count=2) | {"constraints": [{"matchAttribute": f"{DRIVER}/productName"}]},
    }
    cluster.add(
        host("n1", *cards(4)),
        [claimant(f"robots/p{index}", devices) for index, devices in enumerate(cases.values())],
        claimant("plain"),
    )
    cluster.start()
    cluster.bound("plain")
    for index, part in enumerate(cases):
        cluster.waits(f"robots/p{index}", "Unsupported", saying=part)


def test_fractions_never_add_up_to_more_than_the_device(cluster):
    cluster.add(host("n1", shareable("gpu")), [claimant(name, wanting(memory="30Gi")) for name in "abc"])
    cluster.start()
    assert cluster.outcomes("abc") == {"bound": 2, "Unschedulable": 1}
    results = [allocation(cluster.api, name)["devices"]["results"][0] for name in cluster.placed()]
    assert [result["consumedCapacity"] for result in results] == [{"memory": "30Gi"}] * 2
    assert results[0]["shareID"] != results[1]["shareID"]


def test_a_fraction_takes_the_fullest_device_that_has_room(cluster):
    cluster.add(host("n1", *map(shareable, members("gpu", 3))))
    cluster.start()
    for name, memory in {"a": "50Gi", "b": "60Gi", "c": "15Gi", "d": "15Gi"}.items():
        cluster.add(claimant(name, wanting(memory=memory)))
        cluster.bound(name)
    a, b, c, d = (allocated(cluster.api, name) for name in "abcd")
    assert (c, d) == (b, a)


def test_a_claim_that_names_no_amount_takes_all_of_a_shareable_device(cluster):
    cluster.add(host("n1", shareable("gpu")), claimant("whole"))
    cluster.start()
    cluster.bound("whole")
    cluster.add(claimant("part", wanting(memory="1Gi")))
    cluster.waits("part")


def test_a_fraction_is_rounded_up_as_the_device_asks(cluster):
    policy = {"default": "10Gi", "validRange": {"min": "10Gi", "step": "10Gi"}}
    cluster.add(host("n1", shareable("gpu", capacity={"memory": {"value": "80Gi", "requestPolicy": policy}})))
    cluster.add(claimant("a", wanting(memory="21Gi")), claimant("b"))
    cluster.start()
    cluster.all_bound("ab")
    consumed = [allocation(cluster.api, name)["devices"]["results"][0]["consumedCapacity"] for name in "ab"]
    assert consumed == [{"memory": "30Gi"}, {"memory": "10Gi"}]


def test_claims_count_in_a_queue_as_their_share(cluster):
    cluster.add(host("n1", *map(shareable, members("gpu", 4))), queues(vision="limit=2"))
    cluster.add(claimant("vision/whole"), claimant("vision/quarter", wanting(memory="20Gi")))
    scheduler = cluster.start()
    cluster.all_bound(["vision/whole", "vision/quarter"])
    scheduler.shows(1.25, "queue_gpus", queue="vision", state="held")
    cluster.add(claimant("vision/more"))
    cluster.waits("vision/more", "QueueLimit")


def test_no_claim_of_a_gang_is_allocated_until_all_can_be(cluster):
    labels = {"unidle/gang": "g", "unidle/gang-size": "2"}
    cluster.add(host("n1", *cards(1)), [claimant(name, labels=labels) for name in "ab"])
    cluster.start()
    cluster.all_wait("ab")
    assert [allocation(cluster.api, name) for name in "ab"] == [None, None]
    cluster.add(host("n2", *cards(1)))
    assert sorted(cluster.all_bound("ab")) == ["n1", "n2"]


def test_a_claim_that_the_server_will_not_change_is_allocated_all_the_same(cluster):
    config = {"opaque": {"driver": DRIVER, "parameters": {"unsorted": 1, "keys": 2}}}
    spaced = json.dumps(claim("a", wanting() | {"config": [config]}))
    cluster.api.call("POST", collection("ResourceClaim", "default"), spaced)
    cluster.add(host("n1", *cards(1)), user("a", "a"))
    cluster.start()
    assert cluster.bound("a") == "n1"
    assert "finalizers" not in cluster.api.get("ResourceClaim", "a")["metadata"]


def test_a_fraction_takes_no_whole_card_while_one_can_be_shared(cluster):
    cluster.add(host("n1", *cards(1)), node("n2", 0), resource_slice("n2", shareable("gpu")))
    cluster.add(claimant("a", wanting(memory="30Gi")))
    cluster.start()
    assert cluster.bound("a") == "n2"
