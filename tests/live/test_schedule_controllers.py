"""With the real kube-controller-manager, whose part the other files play."""

import pytest
import yaml
from kube.devices import NVIDIA_CLASSES, device, resource_slice, wanting
from kube.objects import HOST, budget, expression, job, node, pod, thing
from kube.scheduler import until
from kube.storage import mounts, storage_class, volume, volume_claim

from support import ROOT

pytestmark = pytest.mark.usefixtures("controllers")


def pods(cluster, count):
    def read():
        names = [each["metadata"]["name"] for each in cluster.api.list("Pod")]
        return len(names) == count and names

    return until(read, "the making of the Job's pods")


def test_the_job_in_the_documentation_starts_as_a_gang_in_its_queue(cluster):
    example = (ROOT / "docs/pods.md").read_text().split("```yaml\n")[1].split("```")[0]
    cluster.add([node(f"n{index}") for index in range(3)], yaml.safe_load(example))
    names = pods(cluster, 4)
    scheduler = cluster.start("--queue", "vision,quota=32")
    cluster.all_wait(names)
    cluster.add(node("n3"))
    assert len(set(cluster.all_bound(names))) == 4
    scheduler.shows(32, "queue_gpus", queue="vision", state="held")


def test_a_preempted_pod_is_no_failure_of_a_job_that_ignores_disruptions(cluster):
    policy = {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}]}
    cluster.add(node("n1"), job("train", backoffLimit=0, podFailurePolicy=policy))
    cluster.start()
    (victim,) = pods(cluster, 1)
    cluster.bound(victim)
    cluster.kubelet.run(victim)
    cluster.add(pod("urgent", 8, priorityClassName="high"))
    assert cluster.evicted(1) == {victim}
    cluster.kubelet.fail(victim)
    cluster.bound("urgent")
    cluster.watch(victim, lambda now: "finalizers" not in now["metadata"], "counted by its Job")
    status = cluster.api.get("Job", "train")["status"]
    assert not {"failed", "conditions"} & (status.keys() | status["uncountedTerminatedPods"].keys())


def test_a_budget_lets_one_pod_go_and_not_the_next(cluster):
    guarded = {"app": "guarded"}
    cluster.add(
        node("n1"), [pod(name, 4, on="n1", labels=guarded) for name in "ab"], budget("guard", guarded, minAvailable=1)
    )
    until(
        lambda: cluster.api.get("PodDisruptionBudget", "guard")["status"]["disruptionsAllowed"], "the budget's status"
    )
    cluster.start()
    cluster.add(pod("first", 4, priorityClassName="high"))
    assert len(cluster.victims_of("first")) == 1
    cluster.add(pod("second", 4, priorityClassName="high"))
    cluster.waits("second")
    assert cluster.terminating() == set()


def test_a_volume_that_we_choose_is_bound_to_its_claim(cluster):
    cluster.add(node("n1"), node("n2"), storage_class("local", "kubernetes.io/no-provisioner"))
    cluster.add(volume("disk", expression(HOST, "In", "n2"), of="local"), volume_claim("data", of="local"))
    cluster.add(pod("a", volumes=mounts("data")))
    cluster.start()
    assert cluster.bound("a") == "n2"
    assert cluster.api.get("PersistentVolumeClaim", "data")["spec"]["volumeName"] == "disk"


def test_a_claim_from_a_template_is_freed_for_the_next_pod(cluster):
    cluster.add(NVIDIA_CLASSES, node("n1", 0), resource_slice("n1", device("gpu")))
    cluster.add(thing("ResourceClaimTemplate", "one", spec={"spec": {"devices": wanting()}}))
    fields = {"gpus": 0, "resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "one"}]}
    cluster.start()
    cluster.add(pod("a", **fields))
    cluster.bound("a")
    cluster.add(pod("b", **fields))
    cluster.waits("b")
    cluster.kubelet.succeed("a")
    assert cluster.bound("b") == "n1"
