import pytest
from kube.objects import (
    ZONE,
    container,
    expression,
    foreign,
    members,
    node,
    node_terms,
    only_on,
    pod,
    pod_term,
    required,
    spread,
    taint,
)

WEB = {"app": "web"}


def zones(**names):
    return [node(name, labels={ZONE: zone}) for name, zone in names.items()]


def test_selectors_and_node_affinity_choose_the_node(cluster):
    def among(*expressions):
        return {"affinity": required("nodeAffinity", node_terms(*expressions))}

    both = {"nodeSelectorTerms": [{"matchExpressions": [expression("fast", "Exists"), expression("age", "Gt", "5")]}]}
    cases = {
        "selector": ({"nodeSelector": {"model": "h100", "fast": "yes"}}, "n2"),
        "in": (among(expression("model", "In", "t4", "l4")), "n3"),
        "not-in": (among(expression("model", "NotIn", "a100", "h100", "t4")), "n4"),
        "exists": (among(expression("spare", "Exists")), "n3"),
        "does-not-exist": (among(expression("model", "DoesNotExist")), "n4"),
        "greater": (among(expression("age", "Gt", "10")), "n3"),
        "less": (among(expression("age", "Lt", "10")), "n1"),
        "either-term": (among(expression("model", "In", "none"), expression("model", "In", "h100")), "n2"),
        "both-expressions": ({"affinity": required("nodeAffinity", both)}, "n2"),
        "by-name": ({"affinity": only_on("n4")}, "n4"),
    }
    cluster.add(
        node("n1", labels={"model": "a100", "age": "2", "fast": "yes"}),
        node("n2", labels={"model": "h100", "age": "10", "fast": "yes"}),
        node("n3", labels={"model": "t4", "age": "11", "spare": ""}),
        node("n4"),
        [pod(name, **fields) for name, (fields, _) in cases.items()],
    )
    cluster.start()
    assert {name: cluster.bound(name) for name in cases} == {name: want for name, (_, want) in cases.items()}


def test_a_node_that_gains_the_label_takes_the_pod(cluster):
    cluster.add(node("n1"), pod("a", nodeSelector={"model": "h100"}))
    cluster.start()
    cluster.waits("a")
    cluster.api.patch("Node", "n1", {"metadata": {"labels": {"model": "h100"}}})
    assert cluster.bound("a") == "n1"


def test_every_taint_must_be_tolerated(cluster):
    pool, broken = taint("unidle/pool", value="gpu"), taint("broken", "NoExecute")
    refused = {
        "none": [],
        "one-of-two": [pool],
        "other-value": [pool | {"value": "cpu"}, broken],
        "other-effect": [pool, broken | {"effect": "NoSchedule"}],
    }
    taken = {
        "both": [pool, broken],
        "any-value": [{"key": "unidle/pool", "operator": "Exists"}, broken],
        "everything": [{"operator": "Exists"}],
    }
    cluster.add(
        node("n1", taints=[pool, broken]), [pod(name, tolerations=each) for name, each in (refused | taken).items()]
    )
    cluster.start()
    cluster.all_bound(taken)
    cluster.all_wait(refused)
    cluster.api.patch("Node", "n1", {"spec": {"taints": None}})
    cluster.all_bound(refused)


def test_a_cordoned_node_takes_only_pods_that_tolerate_it(cluster):
    tolerant = pod("tolerant", tolerations=[taint("node.kubernetes.io/unschedulable")])
    cluster.add(node("n1", unschedulable=True), tolerant, pod("a"))
    cluster.start()
    cluster.bound("tolerant")
    cluster.waits("a")
    cluster.api.patch("Node", "n1", {"spec": {"unschedulable": False}})
    assert cluster.bound("a") == "n1"


def test_a_node_that_is_not_ready_counts_as_tainted_so(cluster):
    tolerant = pod("tolerant", tolerations=[{"key": "node.kubernetes.io/not-ready", "operator": "Exists"}])
    cluster.add(node("n1", ready=False), tolerant, pod("a"))
    cluster.start()
    cluster.bound("tolerant")
    cluster.waits("a")
    cluster.api.patch("Node", "n1", {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}, "status")
    assert cluster.bound("a") == "n1"


def test_a_node_that_was_deleted_takes_no_pod(cluster):
    cluster.add(node("n1"), node("n2", 4))
    scheduler = cluster.start()
    cluster.api.delete("Node", "n1")
    scheduler.shows(4, "gpus", state="free")
    cluster.add(pod("a", 8))
    cluster.waits("a")


def listening(port, **fields):
    return [container(gpus=1, ports=[{"containerPort": 80, "hostPort": port} | fields])]


def test_a_host_port_is_taken_by_number_protocol_and_address(cluster):
    taken = {
        "other-number": listening(81),
        "other-protocol": listening(80, protocol="UDP"),
        "other-address": listening(80, hostIP="127.0.0.2"),
    }
    refused = {"same-address": listening(80, hostIP="127.0.0.1"), "every-address": listening(80)}
    cluster.add(node("n1"), foreign("there", on="n1", containers=listening(80, hostIP="127.0.0.1")))
    cluster.add([pod(name, containers=each) for name, each in taken.items()])
    cluster.start()
    cluster.all_bound(taken)
    cluster.add([pod(name, containers=each) for name, each in refused.items()])
    cluster.all_wait(refused)


@pytest.mark.parametrize(
    "fields",
    [{"containers": listening(80)}, {"affinity": required("podAntiAffinity", [pod_term(WEB)])}],
    ids=["port", "anti-affinity"],
)
def test_pods_that_are_placed_at_once_keep_clear_of_each_other(cluster, fields):
    cluster.add(node("n1"), node("n2"), [pod(name, labels=WEB, **fields) for name in "abc"])
    cluster.start()
    assert cluster.outcomes("abc") == {"bound": 2, "Unschedulable": 1}
    assert sorted(cluster.placed().values()) == ["n1", "n2"]


def test_pod_affinity_reaches_across_its_domain(cluster):
    cluster.add(zones(n1="a", n2="b", n3="b"), foreign("bait", 4, on="n1"), foreign("web", 8, on="n2", labels=WEB))
    cluster.add(pod("a", 4, affinity=required("podAffinity", [pod_term(WEB, ZONE)])))
    cluster.start()
    assert cluster.bound("a") == "n3"


def test_pod_affinity_looks_in_the_namespaces_that_it_names(cluster):
    cases = {
        "own": ({}, "n1"),
        "listed": ({"namespaces": ["vision"]}, "n2"),
        "selected": ({"namespaceSelector": {"matchLabels": {"team": "speech"}}}, "n3"),
    }
    for on, name in {"n1": "web", "n2": "vision/web", "n3": "speech/web"}.items():
        cluster.add(node(on), foreign(name, on=on, labels=WEB))
    cluster.add(
        [pod(name, affinity=required("podAffinity", [pod_term(WEB, **term)])) for name, (term, _) in cases.items()]
    )
    cluster.start()
    assert {name: cluster.bound(name) for name in cases} == {name: want for name, (_, want) in cases.items()}


def test_the_first_of_pods_that_attract_each_other_may_start_alone(cluster):
    together = required("podAffinity", [pod_term(WEB, ZONE)])
    cluster.add(zones(n1="a", n2="b", n3="a", n4="b"), [pod(name, 8, labels=WEB, affinity=together) for name in "ab"])
    cluster.start()
    assert sorted(cluster.all_bound("ab")) in (["n1", "n3"], ["n2", "n4"])


def test_anti_affinity_keeps_a_pod_out_of_the_whole_domain(cluster):
    cluster.add(zones(n1="a", n2="a"), foreign("web", on="n1", labels=WEB))
    cluster.add(pod("a", affinity=required("podAntiAffinity", [pod_term(WEB, ZONE)])))
    cluster.start()
    cluster.waits("a")
    cluster.api.patch("Pod", "web", {"metadata": {"labels": {"app": "other"}}})
    cluster.bound("a")


def test_the_anti_affinity_of_a_pod_that_is_there_counts(cluster):
    cluster.add(
        node("n1"), foreign("shy", on="n1", affinity=required("podAntiAffinity", [pod_term(WEB)])), pod("other")
    )
    cluster.start()
    cluster.bound("other")
    cluster.add(pod("web", labels=WEB))
    cluster.waits("web")
    cluster.kubelet.remove("shy")
    assert cluster.bound("web") == "n1"


def test_pods_are_spread_evenly_over_the_nodes_that_have_the_key(cluster):
    names = members("web", 6)
    cluster.add(node("n0"), zones(n1="a", n2="b", n3="c"))
    cluster.add([pod(name, labels=WEB, topologySpreadConstraints=[spread(WEB)]) for name in names])
    cluster.start()
    assert sorted(cluster.all_bound(names)) == ["n1", "n1", "n2", "n2", "n3", "n3"]


@pytest.mark.parametrize(
    ("second", "more", "placed"),
    [({"gpus": 1}, {}, 3), ({}, {"minDomains": 3}, 2), ({"taints": [taint("broken")]}, {}, 1)],
    ids=["full", "too few", "tainted"],
)
def test_a_domain_that_takes_no_more_holds_the_others_back(cluster, second, more, placed):
    cluster.add(zones(n1="a"), node("n2", labels={ZONE: "b"}, **second))
    cluster.add([pod(name, labels=WEB, topologySpreadConstraints=[spread(WEB, **more)]) for name in "abcd"])
    cluster.start()
    assert cluster.outcomes("abcd") == {"bound": placed, "Unschedulable": 4 - placed}


def test_a_gated_pod_takes_no_room_until_its_gate_is_lifted(cluster):
    cluster.add(node("n1"), pod("gated", 8, schedulingGates=[{"name": "example.com/hold"}]), pod("later", 8))
    cluster.start()
    cluster.bound("later")
    cluster.kubelet.succeed("later")
    cluster.waits("gated", "SchedulingGated")
    cluster.api.patch("Pod", "gated", {"spec": {"schedulingGates": None}})
    assert cluster.bound("gated") == "n1"


def test_a_node_pool_label_keeps_a_pod_to_nodes_with_the_same(cluster):
    pools = {name: {"kai.scheduler/node-pool": name} for name in ("red", "blue")}
    cluster.add(node("a-plain"), [node(name, labels=pool) for name, pool in pools.items()])
    cluster.add([pod(name, labels=pool) for name, pool in pools.items()])
    cluster.start()
    assert cluster.all_bound(pools) == list(pools)
