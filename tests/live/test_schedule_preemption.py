import pytest
from kube import admission
from kube.objects import container, foreign, gang, members, node, pod, pod_term, required, thing
from kube.scheduler import until

GUARDED = {"app": "guarded"}


def urgent(gpus=8, **fields):
    return pod("urgent", gpus, priorityClassName="high", **fields)


def nominated(cluster, name):
    return cluster.pod(name)["status"].get("nominatedNodeName")


def test_a_higher_priority_goes_first(cluster):
    cluster.add(node("n1"), pod("low", 8, priorityClassName="low"), pod("usual", 8), urgent())
    cluster.start()
    cluster.bound("urgent")
    cluster.kubelet.succeed("urgent")
    cluster.bound("usual")
    cluster.waits("low")


@pytest.mark.parametrize(
    "fields",
    [{"labels": {"priorityClassName": "high"}}, {"annotations": {"pod-group-name": "g"}}],
    ids=["label", "pod group"],
)
def test_a_named_class_takes_the_place_of_the_pods_priority(cluster, fields):
    cluster.add(thing("KaiPodGroup", "g", spec={"minMember": 1, "priorityClassName": "high"}))
    cluster.add(node("n1"), pod("victim", 8, on="n1"), pod("a", 8, priorityClassName="low", **fields))
    cluster.start()
    assert cluster.victims_of("a") == {"victim"}


def test_a_lower_priority_is_evicted_and_its_room_is_used_only_once_it_is_gone(cluster):
    cluster.add(node("n1"), pod("victim", 8, on="n1"), urgent())
    scheduler = cluster.start()
    assert (cluster.evicted(1), nominated(cluster, "urgent")) == ({"victim"}, "n1")
    conditions = {each["type"]: each.get("reason") for each in cluster.pod("victim")["status"]["conditions"]}
    assert conditions["DisruptionTarget"] == "EvictionByEvictionAPI"
    assert "urgent" in cluster.event("victim", "Preempted")["message"]
    cluster.waits("urgent", "Preempting")
    cluster.kubelet.finish_terminating()
    assert cluster.bound("urgent") == "n1"
    scheduler.shows(1, "evictions_total", cause="priority")


def test_only_the_lowest_priority_and_no_more_than_is_needed_goes(cluster):
    cluster.add(node("n1"), node("n2"), pod("whole", 8, on="n1"), pod("usual", 2, on="n2"))
    cluster.add([pod(name, 2, on="n2", priorityClassName="low") for name in "abc"], urgent(4))
    cluster.start()
    assert cluster.victims_of("urgent") in ({"a", "b"}, {"a", "c"}, {"b", "c"})


def test_these_pods_are_never_evicted(cluster):
    safe = [
        foreign("another-schedulers", 8, priorityClassName="low"),
        pod("as-high", 8, priorityClassName="high"),
        pod("ours", 8, labels={"unidle/preemptible": "false"}),
        pod("kai", 8, labels={"kai.scheduler/preemptibility": "non-preemptible"}),
        pod("by-group", 8, annotations={"pod-group-name": "g"}),
        pod("by-kais-rule", 8, labels={"kai.scheduler/queue": "team"}, priorityClassName="build"),
        pod("by-budget", 8, labels=GUARDED),
    ]
    for each in safe:
        each["spec"]["nodeName"] = each["metadata"]["name"]
        cluster.add(node(each["metadata"]["name"]), each)
    cluster.add_budget("guard", GUARDED, allowed=0)
    cluster.add(thing("KaiPodGroup", "g", spec={"minMember": 1, "preemptibility": "non-preemptible"}), urgent())
    scheduler = cluster.start()
    cluster.waits("urgent")
    assert (cluster.terminating(), scheduler.metric("api_errors_total", code=429)) == (set(), 0)


def test_kais_rule_spares_only_its_own_pods_from_100_up_that_do_not_say_otherwise(cluster):
    kai = {"kai.scheduler/queue": "team"}
    cluster.add(
        node("n1", 3),
        pod("a", on="n1", labels=kai, priorityClassName="train"),
        pod("b", on="n1", priorityClassName="build"),
    )
    cluster.add(
        pod("c", on="n1", labels=kai | {"kai.scheduler/preemptibility": "preemptible"}, priorityClassName="build"),
        urgent(3),
    )
    cluster.start()
    assert cluster.victims_of("urgent") == set("abc")


@pytest.mark.parametrize(
    ("priority", "flags"),
    [("polite", []), ("high", ["--preempt", "no"]), ("high", ["--min-run", "1h"])],
    ids=["policy", "flag", "min-run"],
)
def test_preemption_can_be_forbidden(cluster, priority, flags):
    cluster.add(node("n1"), pod("running", 8, on="n1"), pod("a", 8, priorityClassName=priority))
    cluster.start(*flags)
    cluster.waits("a")
    assert cluster.terminating() == set()


def test_a_pod_is_evicted_when_its_minimum_run_ends(cluster):
    cluster.add(
        node("n1"), node("n2"), pod("young", 8, on="n1", priorityClassName="low"), pod("older", 8, on="n2"), urgent()
    )
    cluster.kubelet.run("older", seconds_ago=3598)
    cluster.start("--min-run", "1h")
    assert cluster.victims_of("urgent") == {"older"}


def test_a_budget_is_not_overdrawn_and_is_used_once_it_allows(cluster):
    cluster.add(node("n1"), [pod(name, 4, on="n1", labels=GUARDED) for name in "ab"])
    cluster.add_budget("guard", GUARDED, allowed=1)
    cluster.add(urgent())
    cluster.start()
    cluster.waits("urgent")
    assert cluster.terminating() == set()
    cluster.api.patch("PodDisruptionBudget", "guard", {"status": {"disruptionsAllowed": 2}}, "status")
    assert cluster.victims_of("urgent") == {"a", "b"}


def test_a_budget_turns_preemption_to_a_dearer_victim(cluster):
    cluster.add(node("n1"), node("n2"), pod("cheap", 8, on="n1", labels=GUARDED, priorityClassName="low"))
    cluster.add_budget("guard", GUARDED, allowed=0)
    cluster.add(pod("dear", 8, on="n2"), urgent())
    cluster.start()
    assert cluster.victims_of("urgent") == {"dear"}


def test_a_gang_goes_whole(cluster):
    cluster.add(node("n1"), node("n2"), gang("g", 2, 8, on="n1")[0], gang("g", 2, 8, on="n2")[1], urgent(1))
    cluster.start()
    assert cluster.evicted(2) == {"g-0", "g-1"}


def test_pods_beyond_a_gangs_size_go_one_by_one(cluster):
    cluster.add(node("n1"), gang("g", 2, 2, count=4, on="n1"), urgent(2))
    cluster.start()
    assert len(cluster.victims_of("urgent")) == 1


def test_nothing_is_evicted_for_a_gang_until_all_of_it_would_fit(cluster):
    cluster.add(node("n1"), node("n2"), pod("victim", 8, on="n1"), foreign("there", 8, on="n2"))
    cluster.add(gang("g", 2, 8, priorityClassName="high"))
    cluster.start()
    cluster.all_wait(members("g", 2))
    assert cluster.terminating() == set()
    cluster.kubelet.succeed("there")
    assert cluster.evicted(1) == {"victim"}
    cluster.all_wait(members("g", 2), "Preempting")
    assert cluster.victims_of(*members("g", 2)) == {"victim"}


def test_nothing_is_evicted_from_a_node_that_the_pod_could_not_use_anyway(cluster):
    cluster.add(node("n1"), pod("running", 8, on="n1"), foreign("guard", 0, on="n1", labels=GUARDED))
    cluster.add(urgent(affinity=required("podAntiAffinity", [pod_term(GUARDED)])))
    cluster.start()
    cluster.waits("urgent")
    assert cluster.terminating() == set()


def test_the_victim_may_be_in_the_way_of_a_port(cluster):
    listening = [container(gpus=1, ports=[{"containerPort": 80, "hostPort": 80}])]
    cluster.add(
        node("n1"), pod("quiet", on="n1"), pod("victim", on="n1", containers=listening), urgent(containers=listening)
    )
    cluster.start()
    assert cluster.victims_of("urgent") == {"victim"}


@pytest.mark.parametrize("restart", [False, True], ids=["one scheduler", "across a restart"])
def test_the_room_is_held_until_the_last_victim_is_gone(cluster, restart):
    cluster.add(node("n1"), pod("a", 4, on="n1"), pod("b", 4, on="n1"))
    cluster.add(node("n2"), pod("spared", 8, on="n2", priorityClassName="train"), urgent())
    scheduler = cluster.start()
    assert cluster.evicted(2) == {"a", "b"}
    if restart:
        scheduler.stop()
    cluster.kubelet.remove("a")
    cluster.add(pod("thief", 4, activeDeadlineSeconds=1))
    if restart:
        cluster.start()
    assert cluster.outcome("thief") != "bound"
    assert cluster.victims_of("urgent") == {"b"}
    assert cluster.placed() == {"urgent": "n1", "spared": "n2"}


def test_room_that_comes_free_elsewhere_is_taken_meanwhile(cluster):
    cluster.add(node("n1"), pod("victim", 8, on="n1"), urgent())
    cluster.start()
    cluster.evicted(1)
    cluster.add(node("n2"))
    assert cluster.bound("urgent") == "n2"
    cluster.add(pod("next", 8))
    cluster.kubelet.finish_terminating()
    assert cluster.bound("next") == "n1"


def test_the_hold_ends_with_the_pod_that_it_is_for(cluster):
    cluster.add(node("n1"), pod("victim", 4, on="n1"), urgent())
    cluster.start()
    cluster.evicted(1)
    cluster.kubelet.remove("urgent")
    cluster.add(pod("next", 4))
    assert cluster.bound("next") == "n1"


def test_a_pod_that_is_terminating_anyway_is_preferred_to_any_victim(cluster):
    cluster.add(
        node("n1"), node("n2"), pod("cheap", 8, on="n1", priorityClassName="low"), foreign("leaving", 8, on="n2")
    )
    cluster.api.delete("Pod", "leaving")
    cluster.add(urgent())
    cluster.start()
    assert cluster.outcome("urgent") != "bound"
    assert cluster.victims_of("urgent") == {"leaving"}


def test_the_hold_ends_if_an_eviction_is_refused(cluster):
    cluster.add(node("n1"), pod("protected", 8, on="n1"), urgent())
    admission.refuse(cluster.api, "eviction", "protected")
    scheduler = cluster.start()
    until(lambda: scheduler.metric("api_errors_total", code=422), "the refusal")
    until(lambda: not nominated(cluster, "urgent"), "the end of the hold")
    cluster.waits("urgent")
    assert (cluster.terminating(), scheduler.metric("evictions_total")) == (set(), 0)
