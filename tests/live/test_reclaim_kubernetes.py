"""`unidle reclaim` against a real API server and Prometheus, with the rights that its chart grants."""

import functools
import json
import os
import re
import signal
import subprocess

import pytest
import yaml
from kube import chart, crds
from kube.api import collection
from kube.objects import HOME, controller, foreign, gang, job, node, thing
from kube.proxy import Proxy
from reclaiming import RECLAIMED, WARNED, Reclaimer, local, watched_world
from servers import program, wait_for

from support import ROOT, Cli, near

NODES = ["n1", "n2", "n3", "n4"]


def render(release, **values):
    values = {"image": {"repository": "example/unidle"}, "prometheus": {"url": "http://prometheus:9090"}} | values
    command = [program("helm"), "template", release, ROOT / "deploy/helm/unidle-reclaim", "--namespace", HOME]
    command += ["--values", "-", "--kubeconfig", "/dev/null"]
    text = subprocess.run(command, input=json.dumps(values), capture_output=True, text=True, check=True).stdout
    return {item["kind"]: item for item in yaml.safe_load_all(text) if item}


@functools.cache
def rights(api, applies=True):
    release = "reclaim" if applies else "reclaim-report"
    objects = render(release, apply=applies)
    for kind in ("ServiceAccount", "ClusterRole", "ClusterRoleBinding"):
        api.create(objects[kind])
    wait_for(lambda: chart.is_allowed(api, release, verb="list", resource="nodes"), "the granting of the rights")
    return {"token": chart.new_token(api, release)}


class Site:
    def __init__(self, cluster, world):
        self.cluster = cluster
        self.api = cluster.api
        self.world = world
        self.free = [(name, index) for name in NODES for index in range(4)]
        self.seats = {}

    def use(self, name, percent, cores=0):
        """What the agent says of a pod."""
        labels = {"namespace": "default", "pod": name, "pod_uid": self.cluster.pod(name)["metadata"]["uid"]}
        host, index = self.seats[name]
        self.world.gpu(host, index, percent, labels)
        self.world.cpu(cores, Hostname=host, **labels)

    def place(self, item, percent=0, cores=0):
        name = item["metadata"]["name"]
        self.seats[name] = self.seats.get(name) or self.free.pop(0)
        item["spec"]["nodeName"] = self.seats[name][0]
        self.cluster.add(item)
        self.use(name, percent, cores)
        return f"default/{name}"

    def start(self, name, percent=0, cores=0, **fields):
        return self.place(foreign(name, **fields), percent, cores)

    def owner(self, kind, name, above=None, labels=None, annotations=None, **spec):
        template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": foreign(name)["spec"]["containers"]}}
        spec = {"replicas": 1, "selector": {"matchLabels": {"app": name}}, "template": template} | spec
        made = thing(kind, name, labels, annotations, spec=spec)
        if above:
            made["metadata"]["ownerReferences"] = foreign(name, owner=above)["metadata"]["ownerReferences"]
        return self.api.create(made)

    def replica(self, name, **fields):
        """The pod of a new StatefulSet."""
        return self.start(f"{name}-0", owner=self.owner("StatefulSet", name, **fields))


@pytest.fixture(scope="module")
def world(control_plane, tmp_path_factory):
    crds.install(control_plane.api, ["Notebook", "ScaledObject"])
    with watched_world(local, tmp_path_factory.mktemp("world"), NODES) as made:
        yield made


@pytest.fixture
def site(cluster, world):
    world.reset()
    cluster.add([node(name, 4) for name in NODES])
    return Site(cluster, world)


@pytest.fixture
def proxy(site):
    with Proxy(site.cluster.plane, rights(site.api)) as made:
        yield made
        assert [each for each in made.requests if each.status == 403] == []


@pytest.fixture
def reclaim(site, proxy, tmp_path):
    return Reclaimer(local, tmp_path, "--prometheus", site.world.prometheus, "--kubeconfig", proxy.kubeconfig)


def evicts(request, for_real=True):
    return request.path.endswith("/eviction") and (b"dryRun" not in request.body) == for_real


def test_only_the_idle_pod_is_warned_and_then_evicted(site, reclaim, proxy):
    idle = site.start("idle", activeDeadlineSeconds=7200)
    spared = {
        site.start("busy", percent=80): "busy",
        site.start("loading", cores=2): "cpu_busy",
        site.start("vllm"): "serving",
        site.replica("model"): "serving",
        site.start("kept", labels={"keep": "yes"}): "exempt",
        site.start("daemon", owner=controller("d", "DaemonSet")): "unsafe",
        site.start("patient", annotations={"unidle/snooze": "1h"}): "snoozed",
    }
    reclaim.rules["exempt"] = [{"labels": {"keep": "*"}}]
    reclaim.until({idle: "warn"})
    assert proxy.writes() == []

    reclaim.reclaim(idle)
    reclaim.until(spared, "--apply")
    assert (site.cluster.terminating(), reclaim.steps(idle)) == ({"idle"}, RECLAIMED)
    assert reclaim.touched() == {idle, "default/patient"}
    (event,) = site.cluster.events("idle", "IdleGpus")
    assert "kubectl annotate --overwrite -n default pod/idle unidle/snooze=8h" in event["message"]
    assert site.cluster.events("idle", "IdleGpusReclaimed")
    assert reclaim.report["won_back"]["at_most_gpu_hours"] == near(2, 0.05)


def test_the_pods_of_a_gang_or_a_job_go_together_or_not_at_all(site, reclaim):
    for item, percent in zip(gang("ring", 2), (0, 90), strict=True):
        site.place(item, percent)
    owner = site.cluster.add(job("sweep"))
    site.start("sweep-a", owner=owner)
    site.start("sweep-b", owner=owner)
    site.cluster.add(foreign("sweep-launcher", 0, owner=owner, on="n4"))
    site.world.cpu(1, namespace="default", pod="sweep-launcher", container="main")
    reclaim.until({"default/ring-0": "busy", "default/sweep-a": "cpu_busy"}, "--apply")
    assert (len(reclaim.report["jobs"]), reclaim.touched()) == (2, set())

    site.world.cpu(0, namespace="default", pod="sweep-launcher", container="main")
    site.use("ring-1", 0)
    site.cluster.add_budget("one-at-a-time", {"unidle/gang": "ring"}, 1)
    reclaim.reclaim("default/sweep-a")
    reclaim.until({"default/ring-0": "protected"}, "--apply")
    assert site.cluster.terminating() == {"sweep-a", "sweep-b", "sweep-launcher"}
    assert (reclaim.report["won_back"]["at_most_gpu_hours"], reclaim.report["won_back"]["jobs"]) == (None, 1)


def test_an_idle_pod_stays_while_the_rest_of_its_workload_may_be_busy(site, reclaim):
    marks = {
        "sky": {"labels": {"skypilot-cluster-name": "a"}},
        "koord": {"annotations": {"gang.scheduling.koordinator.sh/name": "b"}},
        "yuni": {"labels": {"applicationId": "c"}, "annotations": {"yunikorn.apache.org/task-group-name": "t"}},
    }
    wanted = {}
    for name, fields in marks.items():
        wanted[site.start(f"{name}-0", **fields)] = "busy"
        site.start(f"{name}-1", 90, **fields)
    step = job("step")
    step["metadata"]["ownerReferences"] = foreign("x", owner=controller("w", "Workflow"))["metadata"]["ownerReferences"]
    wanted[site.start("step-a", owner=site.cluster.add(step))] = "unsafe"
    wanted[site.start("ada", labels={"pod-group-name": "class", "user": "ada"})] = "unsafe"
    site.start("bo", labels={"pod-group-name": "class", "user": "bo"})
    wanted[site.start("alone", labels={"applicationId": "c"})] = "warn"
    reclaim.until(wanted)


def test_a_notebooks_owner_is_scaled_down_unless_something_else_manages_it(site, reclaim):
    plain = site.replica("jupyter")
    deployment = site.owner("Deployment", "vscode")
    editor = site.start("vscode-1-x", owner=site.owner("ReplicaSet", "vscode-1", deployment))
    kubeflow = site.replica("ada", above=site.api.create(thing("Notebook", "ada", spec={})))
    target = {"apiVersion": "apps/v1", "kind": "StatefulSet"}
    site.cluster.add(
        thing(
            "HorizontalPodAutoscaler", "h", spec={"maxReplicas": 2, "scaleTargetRef": target | {"name": "jupyter-hpa"}}
        ),
        thing("ScaledObject", "k", spec={"scaleTargetRef": target | {"name": "jupyter-keda"}}),
    )
    spared = {
        site.replica("jupyter-hpa"): "HorizontalPodAutoscaler h",
        site.replica("jupyter-keda"): "ScaledObject k",
        site.replica("jupyter-argo", annotations={"argocd.argoproj.io/tracking-id": "a"}): "argocd",
        site.replica("jupyter-flux", labels={"kustomize.toolkit.fluxcd.io/name": "a"}): "fluxcd",
        site.replica("jupyter-operated", above=controller("w", "Workspace")): "Workspace w controls it",
        site.replica("jupyter-disk", persistentVolumeClaimRetentionPolicy={"whenScaled": "Delete"}): "its volumes",
        site.replica("jupyter-growing", replicas=2): "replicas",
        site.start("jupyter-orphan", owner=controller("gone")): "not known",
    }
    pair = site.owner("StatefulSet", "jupyter-pair", replicas=2)
    spared[site.start("jupyter-pair-0", owner=pair)] = "was at 90%"
    site.start("jupyter-pair-1", 90, owner=pair)
    guarded = site.start("jupyter-pdb-0", labels={"guard": "it"}, owner=site.owner("StatefulSet", "jupyter-pdb"))
    site.cluster.add_budget("guard", {"guard": "it"}, 0)

    reclaim.reclaim(plain, editor, kubeflow)
    rows = reclaim.until({guarded: "protected", "default/jupyter-pair-0": "busy"}, "--apply")
    for name, why in spared.items():
        assert (rows[name]["decision"], why in rows[name]["why"]) == ("leave", True), rows[name]
    at_zero = {each["metadata"]["name"] for each in site.api.list("StatefulSet") if each["spec"]["replicas"] == 0}
    assert (at_zero, site.api.get("Deployment", "vscode")["spec"]["replicas"]) == ({"jupyter"}, 0)
    assert "kubeflow-resource-stopped" in site.api.get("Notebook", "ada")["metadata"]["annotations"]
    assert (site.cluster.terminating(), reclaim.steps(plain), reclaim.steps(kubeflow)) == (set(), RECLAIMED, RECLAIMED)


def test_a_namesake_is_not_taken_for_the_pod_that_was_warned(site, reclaim, proxy):
    name = site.start("worker")
    reclaim.bring_to("stop", name)

    def replace(request):
        if evicts(request):
            proxy.mend()
            site.cluster.kubelet.remove("worker")
            site.start("worker")

    proxy.fault = replace
    assert "UID" in reclaim.apply(status=1)[name]["problem"]
    reclaim.until({name: "warn"}, "--apply")
    assert site.cluster.terminating() == set()
    assert reclaim.steps(name) == [*WARNED, "stopping", "failed", "ended", *WARNED]
    assert reclaim.report["won_back"]["jobs"] == 0


def test_it_looks_again_just_before_it_acts(site, reclaim, proxy):
    waker, snoozer, adopted = site.start("waker"), site.start("snoozer"), site.replica("jupyter")
    reclaim.bring_to("stop", waker, snoozer, adopted)

    def change(request):
        if evicts(request, for_real=False) and "/waker/" in request.path:
            site.use("waker", 90)
            ask = f"curl -s --noproxy '*' {site.world.prometheus}/api/v1/query?query=DCGM_FI_DEV_GPU_UTIL"
            wait_for(lambda: '"90"' in local(ask), "the scrape")
        elif evicts(request, for_real=False) and "/snoozer/" in request.path:
            site.api.patch("Pod", "snoozer", {"metadata": {"annotations": {"unidle/snooze": "2h"}}})
        elif request.path.endswith("/scale"):
            site.api.patch("StatefulSet", "jupyter", {"metadata": {"labels": {"argocd.argoproj.io/instance": "a"}}})

    proxy.fault = change
    rows = reclaim.apply(status=1)
    assert (rows[waker]["decision"], rows[snoozer]["reason"], rows[adopted]["done"]) == ("withdraw", "snoozed", False)
    assert (site.cluster.terminating(), site.api.get("StatefulSet", "jupyter")["spec"]["replicas"]) == (set(), 1)
    assert site.cluster.events("waker", "IdleGpusWithdrawn")


def test_a_crash_or_a_lost_answer_neither_skips_nor_repeats_a_step(site, reclaim, proxy):
    name = site.start("worker")
    reclaim.until({name: "warn"})

    def crash(is_chosen, arrives):
        with subprocess.Popen(map(str, reclaim.command("--apply")), stdout=subprocess.DEVNULL) as process:

            def fault(request):
                if is_chosen(request):
                    if arrives:
                        request.forward()[0].read()
                    os.kill(process.pid, signal.SIGKILL)
                    request.drop()

            proxy.fault = fault
        proxy.mend()
        assert process.returncode == -signal.SIGKILL

    proxy.fault = lambda request: request.path.endswith("/events") and request.refuse(500, "no room")
    assert "not delivered" in reclaim.apply(status=1)[name]["problem"]
    crash(lambda request: request.path.endswith("/events"), arrives=True)
    assert reclaim.steps(name) == ["warning", "failed"]
    reclaim.bring_to("stop", name)
    assert len(site.cluster.events("worker", "IdleGpus")) == 1

    crash(evicts, arrives=False)
    assert site.cluster.terminating() == set()
    proxy.fault = lambda request: evicts(request) and (request.forward()[0].read(), request.drop())
    assert reclaim.apply(status=1)[name]["done"] is False
    proxy.mend()
    reclaim.apply()
    assert reclaim.steps(name)[2:] == ["delivered", "warned", "stopping", "failed", "stopping", "reclaimed"]
    assert (site.cluster.terminating(), sum(evicts(each) and each.status == 201 for each in proxy.requests)) == (
        {"worker"},
        1,
    )


def test_dcgm_exporter_and_cadvisor_serve_too_and_a_waiting_pod_can_be_required(site, reclaim):
    site.world.set(is_agent=False)
    site.cluster.add(foreign("known", on="n1"), foreign("unnamed", on="n1"), foreign("alone", on="n2"))
    scraper = {"namespace": "gpu-operator", "pod": "dcgm-exporter-x"}
    site.world.gpu("n1", 0, 0, scraper | {"exported_namespace": "default", "exported_pod": "known"})
    site.world.gpu("n1", 1, 90, scraper)
    for name in ("known", "unnamed", "alone"):
        site.world.cpu(0, namespace="default", pod=name, container="main")
    reclaim.rules["only_when_waiting"] = True
    reclaim.flags += ["--prometheus-selector", 'job="agents"']
    reclaim.until({"default/known": "nobody_waits", "default/unnamed": "no_telemetry"})

    site.cluster.add(foreign("waiter", nodeSelector={"kubernetes.io/hostname": "n1"}))
    site.cluster.kubelet.report("waiter", {}, PodScheduled={"status": "False", "reason": "Unschedulable"})
    reclaim.reclaim("default/known")
    reclaim.until({"default/alone": "nobody_waits"})
    assert site.cluster.terminating() == {"known"}


def test_the_chart_runs_with_its_own_rules_and_may_only_read_until_told(site, reclaim, tmp_path):
    for item in render("trial", apply=True, prometheus={"url": "http://p", "tokenSecret": "t"}).values():
        if item["kind"] in ("Deployment", "Secret", "PersistentVolumeClaim"):
            site.api.call("POST", collection(item["kind"], HOME) + "?dryRun=All&fieldValidation=Strict", item)
    objects = render("trial", apply="false", reclaim={"idle_for": "3s"}, prometheus={"url": site.world.prometheus})
    assert {verb for rule in objects["ClusterRole"]["rules"] for verb in rule["verbs"]} == {"get", "list"}
    (tmp_path / "chart.yaml").write_text(objects["Secret"]["stringData"]["rules.yaml"])
    args = objects["Deployment"]["spec"]["template"]["spec"]["containers"][0]["args"]
    args = [re.sub("=/etc/.*", f"={tmp_path}/chart.yaml", arg) for arg in args if not arg.startswith("--every")]
    kubeconfig = site.cluster.plane.kubeconfig(rights(site.api, applies=False))
    site.replica("jupyter")
    wait_for(
        lambda: "Would warn" in Cli(tmp_path, args[0]).text(*args[1:], "--kubeconfig", kubeconfig),
        "the report",
        every=0.5,
    )


def test_the_scheduler_accepts_a_snoozed_pod(cluster):
    cluster.add(node("n1"), gang("a", 1, annotations={"unidle/snooze": "2h"}))
    cluster.start()
    assert cluster.bound("a-0") == "n1"
