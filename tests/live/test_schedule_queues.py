import time

import pytest
from kube.objects import foreign, job, members, node, pod, pods_of, queues, thing


def kai_queue(name, parent="", **resources):
    unlimited = {"quota": 0, "limit": -1, "overQuotaWeight": 1}
    resources = {key: unlimited | resources.get(key, {}) for key in ("gpu", "cpu", "memory")}
    return thing("Queue", name, spec={"parentQueue": parent, "resources": resources})


def several(name, count, **fields):
    return [pod(member, **fields) for member in members(name, count)]


def in_queue(name):
    return {"unidle/queue": name}


def test_a_flag_goes_before_the_config_map_and_that_before_kai(cluster):
    cluster.add(node("n1", 16), queues(a="limit=2", b="limit=2"), [kai_queue(name, gpu={"limit": 3}) for name in "abc"])
    cluster.add([several(name, 4, labels=in_queue(name)) for name in "abc"])
    cluster.start("--queue", "a,limit=1")
    assert [cluster.outcomes(members(name, 4)) for name in "abc"] == [
        {"bound": n, "QueueLimit": 4 - n} for n in (1, 2, 3)
    ]


@pytest.mark.parametrize(
    ("before", "kind", "name", "change"),
    [
        (queues(vision="limit=1"), "ConfigMap", "unidle/unidle-queues", {"data": {"vision": "limit=2"}}),
        (kai_queue("vision", gpu={"limit": 1}), "Queue", "vision", {"spec": {"resources": {"gpu": {"limit": -1}}}}),
    ],
    ids=["config map", "kai"],
)
def test_a_change_of_a_queue_takes_effect_at_once(cluster, before, kind, name, change):
    cluster.add(node("n1"), before, pod("vision/a", 2))
    cluster.start()
    cluster.waits("vision/a", "QueueLimit", saying="vision")
    cluster.api.patch(kind, name, change)
    cluster.bound("vision/a")


def test_a_pod_finds_its_queue_by_name_then_membership_then_namespace(cluster):
    entries = dict.fromkeys(["named", "kai", "group", "of-job", "vision", "speech"], "weight=1")
    cluster.add(node("n1", 128), queues(**entries, seeing="members=vision+unidle"))
    cluster.add(thing("KaiPodGroup", "g", spec={"minMember": 1, "queue": "group"}))
    cluster.add(
        pod("speech/named", 1, labels=in_queue("named")),
        pod("kai", 2, labels={"kai.scheduler/queue": "kai"}),
        pod("grouped", 4, labels=in_queue("named"), annotations={"pod-group-name": "g"}),
        pods_of(cluster.add(job("train", in_queue("of-job"))), 1, 8),
        pod("vision/member", 16),
        pod("speech/namesake", 32),
        pod("robots/other", 64),
    )
    scheduler = cluster.start()
    for power, queue in enumerate(["named", "kai", "group", "of-job", "seeing", "speech", "default"]):
        scheduler.shows(2**power, "queue_gpus", queue=queue, state="held")


def test_a_queue_that_cannot_be_used_stops_only_its_own_pods(cluster):
    entries = {
        "malformed": "quota=plenty",
        "unknown-key": "colour=red",
        "below": "parent=malformed",
        "orphan": "parent=absent",
        "loop": "parent=loop",
        "parent": "quota=4",
        "closed": "members=vision",
    }
    refused = [*entries, "missing"]
    cluster.add(
        node("n1"), queues(**entries, child="parent=parent"), [pod(name, labels=in_queue(name)) for name in refused]
    )
    cluster.add(pod("child", labels=in_queue("child")), pod("vision/member", labels=in_queue("closed")), pod("plain"))
    cluster.start()
    cluster.all_bound(["child", "vision/member", "plain"])
    for name in refused:
        cluster.waits(name, "InvalidSpec", saying="malformed" if name == "below" else name)
    cluster.api.patch("ConfigMap", "unidle/unidle-queues", {"data": {"malformed": "quota=1", "missing": "quota=1"}})
    cluster.all_bound(["below", "missing"])


def test_names_of_queues_are_ignored_while_none_is_defined(cluster):
    cluster.add(node("n1"), queues(), pod("a", labels={"kai.scheduler/queue": "team"}))
    cluster.start()
    assert cluster.bound("a") == "n1"


@pytest.mark.parametrize(
    "tree",
    [
        queues(research="limit=3", vision="parent=research", speech="parent=research"),
        [kai_queue("research", gpu={"limit": 3}), kai_queue("vision", "research"), kai_queue("speech", "research")],
    ],
    ids=["config map", "kai"],
)
def test_a_parents_limit_holds_for_its_children_together(cluster, tree):
    cluster.add(node("n1"), tree, pod("vision/running", 2, on="n1"), pod("speech/a", 2))
    cluster.start("--preempt", "no")
    cluster.waits("speech/a", "QueueLimit", saying="research")
    cluster.kubelet.succeed("vision/running")
    cluster.bound("speech/a")


def test_kais_limits_of_cpu_and_memory_hold(cluster):
    # KAI counts thousandths of a CPU, and megabytes.
    cluster.add(node("n1"), kai_queue("vision", cpu={"limit": 7000}), kai_queue("speech", memory={"limit": 7000}))
    cluster.add(several("vision/p", 3, cpu=3), several("speech/p", 3, memory="3G"))
    cluster.start()
    for name in ("vision/p", "speech/p"):
        assert cluster.outcomes(members(name, 3)) == {"bound": 2, "QueueLimit": 1}


def test_pods_beyond_the_limit_do_not_call_for_nodes_when_the_cluster_is_full(cluster):
    cluster.add(node("n1"), foreign("there", 8, on="n1"), several("vision/p", 5))
    cluster.start("--queue", "vision,limit=2")
    assert cluster.outcomes(members("vision/p", 5)) == {"Unschedulable": 2, "QueueLimit": 3}


def test_a_queue_borrows_what_others_leave_up_to_its_limit(cluster):
    cluster.add(node("n1"), queues(vision="quota=2,limit=6", speech="quota=6"), several("vision/p", 8))
    cluster.start()
    assert cluster.outcomes(members("vision/p", 8)) == {"bound": 6, "QueueLimit": 2}


@pytest.mark.parametrize(("preempt", "want"), [("yes", {"bound": 2, "QueueLimit": 1}), ("no", {"bound": 3})])
def test_pods_that_cannot_be_preempted_borrow_only_where_none_can_be(cluster, preempt, want):
    cluster.add(node("n1"), queues(vision="quota=2"), several("vision/p", 3, labels={"unidle/preemptible": "false"}))
    cluster.start("--preempt", preempt)
    assert cluster.outcomes(members("vision/p", 3)) == want


@pytest.mark.parametrize(
    "quotas",
    [queues(vision="quota=4", speech="quota=4"), [kai_queue(name, gpu={"quota": 4}) for name in ("vision", "speech")]],
    ids=["config map", "kai"],
)
def test_a_quota_is_taken_back_from_any_priority_and_no_further(cluster, quotas):
    cluster.add(node("n1"), quotas, several("vision/p", 4, gpus=2, on="n1", priorityClassName="high"))
    scheduler = cluster.start()
    cluster.add(pod("speech/a", 4))
    assert len(cluster.victims_of("speech/a")) == 2
    cluster.add(pod("speech/b", 2))
    cluster.waits("speech/b")
    assert cluster.terminating() == set()
    scheduler.shows(2, "evictions_total", cause="reclaim")


def test_a_priority_does_not_take_another_queues_quota(cluster):
    cluster.add(node("n1"), queues(vision="quota=8", speech="weight=1"), pod("vision/a", 8, on="n1"))
    cluster.add(pod("speech/urgent", 8, priorityClassName="high"))
    cluster.start()
    cluster.waits("speech/urgent")
    assert cluster.terminating() == set()


def test_a_queue_under_its_quota_is_served_before_a_higher_priority(cluster):
    cluster.add(node("n1"), queues(vision="quota=8", speech="weight=1"))
    cluster.add(pod("speech/urgent", 8, priorityClassName="high"), pod("vision/a", 8))
    cluster.start("--preempt", "no")
    cluster.bound("vision/a")
    cluster.waits("speech/urgent")


@pytest.mark.parametrize(
    "weights",
    [
        queues(vision="weight=3", speech="weight=1"),
        [kai_queue("vision", gpu={"overQuotaWeight": 3}), kai_queue("speech")],
    ],
    ids=["config map", "kai"],
)
def test_free_gpus_are_shared_by_weight(cluster, weights):
    cluster.add(node("n1"), weights, several("speech/p", 8), several("vision/p", 8))
    cluster.start()
    assert [cluster.outcomes(members(name, 8))["bound"] for name in ("vision/p", "speech/p")] == [6, 2]


def test_a_fair_share_is_taken_back(cluster):
    cluster.add(node("n1"), queues(vision="weight=1", speech="weight=1"), several("vision/p", 4, gpus=2, on="n1"))
    cluster.add(pod("speech/a", 4))
    cluster.start()
    assert len(cluster.victims_of("speech/a")) == 2


@pytest.mark.parametrize(("used", "rested"), [("vision", "speech"), ("speech", "vision")])
def test_past_usage_puts_a_queue_last_and_outlives_the_scheduler(cluster, used, rested):
    flags = ["--preempt", "no", "--half-life", "1m"]
    cluster.add(node("n1"), queues(vision="weight=1", speech="weight=1"), pod(f"{used}/earlier", 8, on="n1"))
    scheduler = cluster.start(*flags)
    time.sleep(1)  # This is the usage.
    cluster.kubelet.remove(f"{used}/earlier")
    scheduler.shows(0, "gpus", state="allocated")
    scheduler.stop()
    assert used in cluster.api.get("Lease", "unidle/unidle")["metadata"]["annotations"]["unidle/usage"]
    cluster.add(pod(f"{used}/a", 8), pod(f"{rested}/a", 8))
    cluster.start(*flags)
    cluster.bound(f"{rested}/a")
