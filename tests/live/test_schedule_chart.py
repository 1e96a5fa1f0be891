import itertools
import json
import re
import subprocess

import pytest
from kube import chart
from kube.api import ApiError, collection
from kube.objects import HOME, node, pod, thing
from kube.scheduler import Scheduler, until

from support import ROOT, UNIDLE

EVERY_FLAG = """
schedulerName: charted
fixedQueues: ["speech,limit=1"]
queues: {vision: "limit=2"}
policy: backfill
placement: tightest
halfLife: 1d
preempt: no
minRun: 0
gangTimeout: 2m
topologyKey: example.com/block
reserveCpus: 0.5
reserveMemory: 8Gi
leaseDuration: 30s
"""
READ = {
    "": "nodes pods namespaces persistentvolumeclaims persistentvolumes",
    "storage.k8s.io": "storageclasses csinodes",
    "policy": "poddisruptionbudgets",
    "scheduling.k8s.io": "priorityclasses",
    "batch": "jobs",
    "resource.k8s.io": "resourceclaims resourceslices deviceclasses",
    "scheduling.run.ai": "podgroups queues",
    "scheduling.x-k8s.io": "podgroups",
    "kubeflow.org": "pytorchjobs tfjobs jaxjobs mpijobs",
}


def grant(group, resources, verbs, name=None):
    return {(group, resource, verb, name) for resource in resources.split() for verb in verbs.split()}


def rights(role):
    parts = (
        [rule["apiGroups"], rule["resources"], rule["verbs"], rule.get("resourceNames", [None])]
        for rule in role["rules"]
    )
    return {right for part in parts for right in itertools.product(*part)}


def pod_spec(objects):
    return objects["Deployment"]["spec"]["template"]["spec"]


def arguments(objects):
    return pod_spec(objects)["containers"][0]["args"]


@pytest.mark.parametrize("values", ["", "shadow: true", EVERY_FLAG], ids=["default", "shadow", "every flag"])
def test_helm_finds_no_fault(values):
    assert "0 chart(s) failed" in chart.helm("lint", "--strict", values=values)


def test_the_chart_names_the_programs_version():
    version = subprocess.check_output([UNIDLE, "--version"], text=True).split()[-1]
    assert pod_spec(chart.render())["containers"][0]["image"] == f"example/unidle:{version}"


def test_the_rights_are_the_least_that_will_do_and_a_shadow_only_reads():
    reads = set().union(*(grant(group, resources, "list watch") for group, resources in READ.items()))
    writes = grant("", "pods/binding pods/eviction events", "create")
    writes |= grant("", "pods/status persistentvolumeclaims persistentvolumes", "patch")
    writes |= grant("resource.k8s.io", "resourceclaims resourceclaims/status", "patch")
    queues = grant("", "configmaps", "list watch", "unidle-queues")
    lease = grant("coordination.k8s.io", "leases", "create") | grant(
        "coordination.k8s.io", "leases", "get update patch", "unidle"
    )
    real, shadow = chart.render(), chart.render(values="shadow: true")
    assert (rights(real["ClusterRole"]), rights(real["Role"])) == (reads | writes, queues | lease)
    assert (rights(shadow["ClusterRole"]), rights(shadow["Role"])) == (reads, queues)
    assert [(each["Deployment"]["spec"]["replicas"], "--shadow" in arguments(each)) for each in (real, shadow)] == [
        (2, False),
        (1, True),
    ]


def test_the_server_accepts_it_under_the_restricted_level(cluster):
    def dry_run(item):
        return cluster.api.call("POST", collection(item["kind"], HOME) + "?dryRun=All&fieldValidation=Strict", item)

    def enforce(level):
        cluster.api.patch("Namespace", HOME, {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": level}}})

    def is_refused(item):
        try:
            dry_run(item)
        except ApiError as error:
            return "PodSecurity" in str(error)
        return False

    values = {"priorityClassName": "high", "nodeSelector": {"system": True}, "tolerations": [{"operator": "Exists"}]}
    objects = chart.render("checked", json.dumps(values | {"queues": {"vision": "quota=1"}}))
    enforce("restricted")
    try:
        until(lambda: is_refused(pod(f"{HOME}/lax")), "the enforcing of the level")
        for item in objects.values():
            dry_run(item)
        admitted = dry_run(thing("Pod", f"{HOME}/replica", spec=pod_spec(objects)))["spec"]
    finally:
        enforce(None)
    assert (admitted["priority"], admitted["nodeSelector"]) == (1000, {"system": "true"})
    assert admitted["containers"][0]["securityContext"]["readOnlyRootFilesystem"]
    assert (
        objects["Service"]["spec"]["selector"].items()
        <= objects["Deployment"]["spec"]["template"]["metadata"]["labels"].items()
    )


def test_every_documented_flag_has_a_value():
    rows = re.findall(r"^\| (`--.*?) \|", (ROOT / "docs/schedule.md").read_text(), re.MULTILINE)
    given = dict(word.split("=", 1) for word in arguments(chart.render(values=EVERY_FLAG))[1:])
    assert given.keys() == set(re.findall(r"--[a-z-]+", " ".join(rows)))
    assert [given[flag] for flag in ("--preempt", "--min-run", "--home-namespace")] == ["no", "0", HOME]


def test_values_stay_text():
    odd = 'a: "b" #c\n- {d}'
    values = {"schedulerName": "123", "topologyKey": odd, "reserveMemory": 8_000_000_000, "fixedQueues": [odd]}
    values |= {"priorityClassName": "true", "queues": {"no": odd, "007": None}, "image": {"tag": 20260101}}
    objects = chart.render("1e3", json.dumps(values))
    assert {f"--topology-key={odd}", f"--queue={odd}", "--reserve-memory=8000000000"} <= set(arguments(objects))
    assert objects["ConfigMap"]["data"] == {"no": odd, "007": ""}
    assert ("coordination.k8s.io", "leases", "get", "123") in rights(objects["Role"])
    spec = pod_spec(objects)
    assert (spec["priorityClassName"], spec["serviceAccountName"]) == ("true", "1e3")
    assert spec["containers"][0]["image"] == "example/unidle:20260101"


@pytest.mark.parametrize("shadow", [False, True], ids=["real", "shadow"])
def test_the_program_runs_with_the_charts_arguments_and_answers_its_probes(cluster, shadow):
    objects = chart.render(values=f"{EVERY_FLAG}shadow: {shadow}")
    cluster.add(
        objects["ConfigMap"],
        node("n1"),
        [pod(name, 3, schedulerName="charted") for name in ("vision/a", "speech/a", "a")],
    )
    # The test's own port, on loopback, takes the place of the chart's.
    flags = [word for word in arguments(objects)[1:] if not word.startswith("--listen")]
    scheduler = Scheduler(cluster.folder / "charted", *flags, "--kubeconfig", cluster.kubeconfig("charted", shadow))
    cluster.schedulers.append(scheduler)
    scheduler.wait_until_ready()
    (container,) = pod_spec(objects)["containers"]
    assert [scheduler.get(container[probe]["httpGet"]["path"])[0] for probe in ("livenessProbe", "readinessProbe")] == [
        200,
        200,
    ]
    if not shadow:
        cluster.bound("a")
        cluster.all_wait(["vision/a", "speech/a"], "QueueLimit")
