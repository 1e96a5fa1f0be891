"""Packing alone would choose n1, where the pod fills what is left."""

import pytest
from kube.objects import HOST, expression, foreign, node, pod, pod_term, spread, taint

ON_N1, ON_N2 = {"app": "first"}, {"app": "second"}


def preferring(kind, *terms):
    return {"affinity": {kind: {"preferredDuringSchedulingIgnoredDuringExecution": list(terms)}}}


def nodes_named(*names, weight=10):
    return {"weight": weight, "preference": {"matchExpressions": [expression(HOST, "In", *names)]}}


def pods_with(labels):
    return {"weight": 10, "podAffinityTerm": pod_term(labels)}


def add_nodes(cluster, used_on_n2=1, **n1):
    cluster.add(node("n1", **n1), node("n2"))
    cluster.add(pod("first", 6, on="n1", labels=ON_N1), pod("second", used_on_n2, on="n2", labels=ON_N2))


@pytest.mark.parametrize(
    ("fields", "n1"),
    [
        (preferring("nodeAffinity", nodes_named("n2")), {}),
        (preferring("nodeAffinity", nodes_named("n1", weight=1), nodes_named("n2", weight=90)), {}),
        (preferring("podAffinity", pods_with(ON_N2)), {}),
        (preferring("podAntiAffinity", pods_with(ON_N1)), {}),
        ({"labels": ON_N1, "topologySpreadConstraints": [spread(ON_N1, HOST, "ScheduleAnyway")]}, {}),
        ({}, {"taints": [taint("busy", "PreferNoSchedule")]}),
    ],
    ids=["node affinity", "weights", "pod affinity", "pod anti-affinity", "spread", "taint"],
)
def test_a_preference_goes_before_packing(cluster, fields, n1):
    add_nodes(cluster, **n1)
    cluster.add(pod("a", 2, **fields))
    cluster.start()
    assert cluster.bound("a") == "n2"


def test_packing_breaks_a_tie_of_preferences(cluster):
    cluster.add(node("n0"))
    add_nodes(cluster)
    cluster.add(pod("a", 2, **preferring("nodeAffinity", nodes_named("n0", "n1", "n2"))))
    cluster.start()
    assert cluster.bound("a") == "n1"


def test_a_preference_gives_way_and_preempts_nothing(cluster):
    add_nodes(cluster, used_on_n2=8, taints=[taint("busy", "PreferNoSchedule")])
    cluster.add(pod("a", 2, priorityClassName="high", **preferring("nodeAffinity", nodes_named("n2"))))
    cluster.start()
    assert cluster.victims_of("a") == set()
    assert cluster.bound("a") == "n1"


def test_the_preferences_of_pods_that_are_there_play_no_part(cluster):
    add_nodes(cluster)
    cluster.add(foreign("shy", 0, on="n1", **preferring("podAntiAffinity", pods_with({"app": "new"}))))
    cluster.add(pod("a", 2, labels={"app": "new"}))
    cluster.start()
    assert cluster.bound("a") == "n1"
