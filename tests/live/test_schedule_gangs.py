import pytest
from kube.objects import controller, foreign, gang, job, members, node, pod, pod_term, pods_of, required, thing

COSCHEDULING = "scheduling.x-k8s.io/pod-group"
LEGACY = "pod-group.scheduling.sigs.k8s.io"


def start_together(cluster, sizes):
    """Each of these gangs has pods of 8 GPUs, and one node short of the smallest must stay empty."""
    names = [member for name, size in sizes.items() for member in members(name, size)]
    few = min(sizes.values()) - 1
    cluster.add([node(name) for name in members("first", few)])
    cluster.start()
    cluster.all_wait(names)
    cluster.add([node(name) for name in members("more", len(names) - few)])
    cluster.all_bound(names)


def test_every_style_of_label_and_annotation_makes_a_gang(cluster):
    styles = {
        "labels": {"labels": {"unidle/gang": "labels", "unidle/gang-size": "2"}},
        "annotations": {"annotations": {"unidle/gang": "annotations", "unidle/gang-size": "2"}},
        "kai": {"annotations": {"pod-group-name": "kai"}},
        "coscheduling": {"labels": {COSCHEDULING: "coscheduling"}},
        "legacy": {"labels": {f"{LEGACY}/name": "legacy", f"{LEGACY}/min-available": "2"}},
        "by-controller": {"labels": {"unidle/gang-size": "2"}, "owner": controller("workers")},
        "group-goes-first": {"labels": {COSCHEDULING: "group-goes-first", "unidle/gang-size": "1"}},
    }
    cluster.add(thing("KaiPodGroup", "kai", spec={"minMember": 2}))
    cluster.add(
        [thing("CoschedulingPodGroup", name, spec={"minMember": 2}) for name in ("coscheduling", "group-goes-first")]
    )
    cluster.add([pod(member, 8, **fields) for name, fields in styles.items() for member in members(name, 2)])
    start_together(cluster, dict.fromkeys(styles, 2))


def test_a_job_makes_a_gang_by_its_labels_or_by_its_shape(cluster):
    indexed = {"completionMode": "Indexed", "template": pod("any", 8, subdomain="peers")}
    jobs = {
        "ours": {"annotations": {"unidle/gang-size": "2"}, "parallelism": 2},
        "kai": {"annotations": {"kai.scheduler/batch-min-member": "2"}, "parallelism": 2},
        "few-at-once": indexed | {"parallelism": 2, "completions": 5},
        "few-in-all": indexed | {"parallelism": 5, "completions": 2},
    }
    for name, fields in jobs.items():
        cluster.add(pods_of(cluster.add(job(name, **fields)), 2, subdomain="peers" if "template" in fields else ""))
    start_together(cluster, dict.fromkeys(jobs, 2))


def test_kubeflows_jobs_are_gangs(cluster):
    def replicas(**counts):
        return {role: {"replicas": count} for role, count in counts.items()}

    least = {"runPolicy": {"schedulingPolicy": {"minAvailable": 3}}}
    jobs = {
        "torch": ("PyTorchJob", {"pytorchReplicaSpecs": replicas(Master=1, Worker=2)}),
        "tensorflow": ("TFJob", {"tfReplicaSpecs": replicas(PS=1, Worker=2)}),
        "jax": ("JAXJob", {"jaxReplicaSpecs": replicas(Worker=3)}),
        "mpi": ("MPIJob", {"mpiReplicaSpecs": replicas(Launcher=1, Worker=3)}),
        "least": ("PyTorchJob", {"pytorchReplicaSpecs": replicas(Worker=9)} | least),
    }
    for name, (kind, spec) in jobs.items():
        cluster.add(pods_of(cluster.add(thing(kind, name, spec=spec)), 3))
    start_together(cluster, dict.fromkeys(jobs, 3))


@pytest.mark.parametrize(
    ("of_job", "of_pods"),
    [
        ({}, {"subdomain": "peers"}),
        ({"completionMode": "Indexed"}, {}),
        ({"labels": {"unidle/gang-size": "2"}}, {"labels": {"unidle/gang-size": "1"}}),
    ],
    ids=["not indexed", "no subdomain", "the pod's own label comes first"],
)
def test_the_pods_of_other_jobs_start_one_by_one(cluster, of_job, of_pods):
    cluster.add(node("n1"), pods_of(cluster.add(job("sweep", parallelism=2, completions=2, **of_job)), 2, **of_pods))
    cluster.start()
    assert cluster.outcomes(members("sweep", 2)) == {"bound": 1, "Unschedulable": 1}


def test_a_gang_waits_for_its_last_pod_and_takes_no_room_meanwhile(cluster):
    *first, last = gang("g", 3, 2)
    cluster.add(node("n1"), first, pod("other", 8))
    cluster.start()
    cluster.all_wait(members("g", 2), "GangIncomplete")
    cluster.bound("other")
    cluster.kubelet.succeed("other")
    cluster.add(last)
    cluster.all_bound(members("g", 3))


def test_a_gang_with_no_size_waits_for_its_pod_group(cluster):
    cluster.add(node("n1"), [pod(name, labels={COSCHEDULING: "g"}) for name in "ab"])
    cluster.start()
    cluster.all_wait("ab", "GangIncomplete")
    cluster.add(thing("CoschedulingPodGroup", "g", spec={"minMember": 2}))
    cluster.all_bound("ab")


def test_gangs_of_one_name_in_two_namespaces_are_apart(cluster):
    cluster.add(node("n1"), gang("vision/g", 2, count=1), gang("speech/g", 2, count=1))
    cluster.start()
    cluster.all_wait(["vision/g-0", "speech/g-0"], "GangIncomplete")


def test_two_gangs_that_each_fit_do_not_share_the_room_and_both_stall(cluster):
    cluster.add([node(name) for name in members("n", 4)])
    cluster.add([list(pair) for pair in zip(gang("a", 3, 8), gang("b", 3, 8), strict=True)])
    cluster.start()
    outcomes = [cluster.outcomes(members(name, 3)) for name in "ab"]
    assert outcomes in ([{"bound": 3}, {"Unschedulable": 3}], [{"Unschedulable": 3}, {"bound": 3}])


def test_the_pods_of_a_gang_may_differ(cluster):
    labels = {"unidle/gang": "g", "unidle/gang-size": "3"}
    cluster.add(node("large"), node("small", 2), pod("a", 2, labels=labels), pod("b", 8, labels=labels))
    cluster.add(pod("c", 0, cpu=1, labels=labels, nodeSelector={"role": "head"}))
    cluster.start()
    cluster.all_wait("abc")
    cluster.add(node("head", 0, labels={"role": "head"}))
    assert cluster.all_bound("abc") == ["small", "large", "head"]


def test_a_gang_whose_pods_repel_each_other_needs_a_node_for_each(cluster):
    apart = required("podAntiAffinity", [pod_term({"unidle/gang": "g"})])
    cluster.add(node("n1"), node("n2"), gang("g", 3, affinity=apart))
    cluster.start()
    cluster.all_wait(members("g", 3))
    cluster.add(node("n3"))
    assert sorted(cluster.all_bound(members("g", 3))) == ["n1", "n2", "n3"]


def test_pods_beyond_the_size_start_one_by_one(cluster):
    names = members("g", 5)
    cluster.add(node("n1"), foreign("there", 2, on="n1"), gang("g", 2, 2, count=5))
    scheduler = cluster.start()
    assert cluster.outcomes(names) == {"bound": 3, "Unschedulable": 2}
    cluster.kubelet.succeed("there")
    scheduler.shows(4, "bindings_total")
    assert cluster.outcomes(names) == {"bound": 4, "Unschedulable": 1}
