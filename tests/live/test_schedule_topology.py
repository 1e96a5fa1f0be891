import pytest
from kube.objects import RACK, ZONE, foreign, gang, members, node, pod, pod_term, required, thing

PAIR = members("g", 2)
BLOCK = "example.com/block"


def labelled(**labels):
    """Nodes n0 and up. Each keyword is a label, with a letter for each node's value."""
    rows = zip(*labels.values(), strict=True)
    return [node(f"n{index}", labels=dict(zip(labels, row, strict=True))) for index, row in enumerate(rows)]


def test_a_gang_goes_on_one_node_if_it_fits(cluster):
    cluster.add(labelled(**{RACK: "aab"}), foreign("x", 4, on="n0"), foreign("y", 4, on="n1"), gang("g", 2, 4))
    cluster.start()
    assert cluster.all_bound(PAIR) == ["n2", "n2"]


@pytest.mark.parametrize(
    ("key", "lesser", "flags"),
    [
        (RACK, "nvidia.com/gpu.clique", []),
        ("nvidia.com/gpu.clique", "cloud.google.com/gce-topology-block", []),
        ("cloud.google.com/gce-topology-block", "topology.k8s.aws/network-node-layer-3", []),
        ("topology.k8s.aws/network-node-layer-3", ZONE, []),
        (ZONE, BLOCK, []),
        (BLOCK, RACK, ["--topology-key", BLOCK]),
    ],
)
def test_a_gang_goes_in_one_rack_by_the_first_key_that_nodes_have(cluster, key, lesser, flags):
    cluster.add(labelled(**{key: "abcb", lesser: "aabc"}), gang("g", 2, 8))
    cluster.start(*flags)
    assert sorted(cluster.all_bound(PAIR)) == ["n1", "n3"]


@pytest.mark.parametrize("labels", [{}, {"unidle/topology-preferred": "block"}], ids=["rack", "preferred"])
def test_a_gang_that_fits_no_domain_goes_anywhere(cluster, labels):
    cluster.add(labelled(**{RACK: "ab", "block": "ab"}), gang("g", 2, 8, labels=labels))
    cluster.start()
    assert sorted(cluster.all_bound(PAIR)) == ["n0", "n1"]


@pytest.mark.parametrize(
    "fields",
    [
        {"annotations": {"unidle/topology-preferred": BLOCK}},
        {"annotations": {"kai.scheduler/topology-preferred-placement": BLOCK}},
        {"affinity": required("podAffinity", [pod_term({"unidle/gang": "g"}, BLOCK)])},
    ],
    ids=["ours", "kai", "affinity"],
)
def test_a_gangs_own_key_takes_the_place_of_the_rack(cluster, fields):
    cluster.add(labelled(**{RACK: "aabc", BLOCK: "abcb"}), gang("g", 2, 8, **fields))
    cluster.start()
    assert sorted(cluster.all_bound(PAIR)) == ["n1", "n3"]


@pytest.mark.parametrize(
    "annotations",
    [{"unidle/topology-required": BLOCK}, {"kai.scheduler/topology-required-placement": BLOCK}, {}],
    ids=["ours", "kai", "pod group"],
)
def test_a_gang_waits_for_the_domain_that_it_requires(cluster, annotations):
    constraint = {} if annotations else {"topologyConstraint": {"requiredTopologyLevel": BLOCK}}
    cluster.add(labelled(**{BLOCK: "ab"}), node("bare-0"), node("bare-1"))
    cluster.add(thing("KaiPodGroup", "g", spec={"minMember": 2} | constraint))
    cluster.add([pod(name, 8, annotations={"pod-group-name": "g"} | annotations) for name in PAIR])
    cluster.start()
    cluster.all_wait(PAIR)
    cluster.add(node("n2", labels={BLOCK: "b"}))
    assert sorted(cluster.all_bound(PAIR)) == ["n1", "n2"]


def test_a_missing_pod_joins_its_gang_in_the_required_domain(cluster):
    within = {"annotations": {"unidle/topology-required": BLOCK}}
    cluster.add(labelled(**{BLOCK: "abab"}), gang("g", 2, 8, on="n1", **within)[0], gang("g", 2, 8, **within)[1])
    cluster.start()
    assert cluster.bound("g-1") == "n3"


def test_a_gang_preempts_within_one_domain(cluster):
    cluster.add(labelled(**{BLOCK: "abb"}), pod("x", 8, on="n1"), pod("y", 8, on="n2"))
    cluster.add(gang("g", 2, 8, priorityClassName="high", annotations={"unidle/topology-required": BLOCK}))
    cluster.start()
    assert cluster.victims_of(*PAIR) == {"x", "y"}
    assert sorted(cluster.all_bound(PAIR)) == ["n1", "n2"]
