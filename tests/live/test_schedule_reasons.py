import time

from kube import admission
from kube.cluster import condition
from kube.objects import HOST, expression, foreign, gang, node, only_on, pod, pod_term, queues, required, taint
from kube.storage import add_bound, mounts


def test_the_condition_and_an_event_say_what_is_short(cluster):
    cluster.add(node("n1"), foreign("there", 6, on="n1"), pod("a", 4))
    cluster.start()
    message = cluster.waits("a")
    assert "gpu" in message.lower()
    assert condition(cluster.pod("a"))["status"] == "False"
    event = cluster.event("a", "FailedScheduling")
    assert (event["type"], event["message"]) == ("Warning", message)


def test_a_reason_is_written_again_only_when_it_changes(cluster):
    cluster.add(node("n1"), pod("a", nodeSelector={"model": "absent"}))
    cluster.start()
    cluster.waits("a")
    before = (cluster.pod("a"), [cluster.event("a", "FailedScheduling")])
    for name in "bcd":
        cluster.add(pod(name, labels={"unidle/preemptible": "perhaps"}))
        cluster.waits(name, "InvalidSpec")
    assert (cluster.pod("a"), cluster.events("a", "FailedScheduling")) == before
    cluster.api.patch("Pod", "a", {"metadata": {"labels": {"unidle/preemptible": "perhaps"}}})
    cluster.waits("a", "InvalidSpec")


def test_only_pods_that_more_nodes_would_help_are_unschedulable(cluster):
    add_bound(cluster.api, "local", expression(HOST, "In", "n1"))
    cluster.add(node("n1"), foreign("there", 8, on="n1"), queues(vision="limit=1"))
    cases = {
        "no-room": ({}, "Unschedulable"),
        "too-large": ({"gpus": 16}, "Unschedulable"),
        "no-such-node": ({"nodeSelector": {"model": "absent"}}, "Unschedulable"),
        "tied-by-name": ({"affinity": only_on("n1")}, "NoSuitableNode"),
        "tied-by-volume": ({"volumes": mounts("local")}, "NoSuitableNode"),
        "lonely": ({"affinity": required("podAffinity", [pod_term({"app": "absent"})])}, "NoSuitableNode"),
        "vision/greedy": ({"gpus": 2}, "QueueLimit"),
        "early": ({"labels": {"unidle/gang": "g", "unidle/gang-size": "2"}}, "GangIncomplete"),
        "no-claim": ({"volumes": mounts("absent")}, "WaitingForClaim"),
        "malformed": ({"labels": {"unidle/gang-size": "two"}}, "InvalidSpec"),
        "fraction": ({"annotations": {"gpu-fraction": "0.5"}}, "Unsupported"),
    }
    cluster.add([pod(name, **fields) for name, (fields, _) in cases.items()])
    scheduler = cluster.start()
    want = {name: reason for name, (_, reason) in cases.items()}
    assert {name: cluster.outcome(name) for name in cases} == want
    for reason in want.values():
        scheduler.shows(list(want.values()).count(reason), "pending_pods", reason=reason)


def test_a_pod_in_a_cluster_with_no_nodes_calls_for_one(cluster):
    cluster.start()
    cluster.add(pod("a"))
    cluster.waits("a")
    cluster.add(node("n1"))
    assert cluster.bound("a") == "n1"


def test_a_binding_that_is_refused_is_tried_again_later(cluster):
    cluster.add(node("n1"), pod("refused", 4), pod("other", 4))
    admission.refuse(cluster.api, "binding", "refused")
    began = time.monotonic()
    scheduler = cluster.start()
    cluster.waits("refused", "SchedulerError", saying="the site forbids it")
    cluster.bound("other")
    admission.allow(cluster.api, "binding")
    assert cluster.bound("refused") == "n1"
    assert time.monotonic() - began >= 10
    scheduler.shows(1, "api_errors_total", code=422)


def test_explain_gives_the_verdict_on_every_node(cluster):
    model = {"model": "h100"}
    cluster.add(node("free", labels=model), node("other"), node("tainted", labels=model, taints=[taint("broken")]))
    for name in ("full-0", "full-1"):
        cluster.add(node(name, labels=model), foreign(name, 8, on=name))
    cluster.add(queues(vision="limit=4"), gang("vision/team", 2, 4, nodeSelector=model))
    cluster.start()
    message = cluster.waits("vision/team-0", "QueueLimit")
    report = cluster.command("--explain", "vision/team-0")
    assert (report["pod"], report["reason"], report["message"]) == ("vision/team-0", "QueueLimit", message)
    assert (report["node"], report["nominated_node"], report["queue"]["name"]) == (None, None, "vision")
    assert "team" in str(report["gang"])
    assert float(report["requests"]["nvidia.com/gpu"]) == 4
    assert report["feasible_nodes"] == ["free"]
    causes = {tuple(each["nodes"]): each["cause"].lower() for each in report["refused_nodes"]}
    assert causes.keys() == {("full-0", "full-1"), ("other",), ("tainted",)}
    assert "gpu" in causes["full-0", "full-1"]
    assert "taint" in causes["tainted",]
    text = cluster.cli.text("--kubeconfig", cluster.plane.kubeconfig(), "--explain", "vision/team-0")
    assert all(part in text for part in ("QueueLimit", "tainted", "free"))


def test_explain_names_the_node_of_a_pod_and_the_one_held_for_it(cluster):
    cluster.add(node("n1"), pod("victim", 8, on="n1"), pod("urgent", 8, priorityClassName="high"))
    cluster.start()
    cluster.waits("urgent", "Preempting")
    assert cluster.command("--explain", "default/urgent")["nominated_node"] == "n1"
    assert cluster.command("--explain", "default/victim")["node"] == "n1"


def test_explain_needs_no_scheduler_but_a_pod_that_exists(cluster):
    cluster.add(node("n1"), pod("a"))
    assert cluster.command("--explain", "default/a")["feasible_nodes"] == ["n1"]
    assert cluster.placed() == {}
    assert "default/absent" in cluster.cli.refusal(
        "--kubeconfig", cluster.plane.kubeconfig(), "--explain", "default/absent"
    )
