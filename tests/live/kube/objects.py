"""Nodes, pods and what goes with them. Further keywords are fields of the `spec`."""

import uuid

from kube.api import KINDS

GPU = "nvidia.com/gpu"
HOST = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
RACK = "topology.kubernetes.io/rack"
HOME = "unidle"


def thing(kind, name, labels=None, annotations=None, **fields):
    """Any object. A name is NAMESPACE/NAME, or NAME alone."""
    namespace, _, name = name.rpartition("/")
    metadata = {"name": name, "labels": labels or {}, "annotations": annotations or {}}
    return {
        "apiVersion": KINDS[kind][0],
        "kind": "PodGroup" if kind.endswith("PodGroup") else kind,
        "metadata": metadata | ({"namespace": namespace} if namespace else {}),
    } | fields


def node(name, gpus=8, cpu=64, memory="512Gi", pods=110, resources=None, labels=None, ready=True, **spec):
    capacity = {"cpu": cpu, "memory": memory, "pods": pods} | ({GPU: gpus} if gpus else {}) | (resources or {})
    capacity = {key: str(amount) for key, amount in capacity.items()}
    status = {"capacity": capacity, "allocatable": capacity, "conditions": [{"type": "Ready", "status": str(ready)}]}
    return thing("Node", name, {HOST: name} | (labels or {}), spec=spec, status=status)


def container(name="main", gpus=0, cpu=None, memory=None, resources=None, **fields):
    amounts = {GPU: gpus, "cpu": cpu, "memory": memory} | (resources or {})
    amounts = {key: str(amount) for key, amount in amounts.items() if amount}
    return {"name": name, "image": "none", "resources": {"requests": amounts, "limits": dict(amounts)}} | fields


def pod(
    name, gpus=1, cpu=None, memory=None, resources=None, on=None, labels=None, annotations=None, owner=None, **spec
):
    """One of ours, unless `schedulerName` is given. With `on`, it is bound already."""
    main = container("main", gpus, cpu, memory, resources)
    spec = {"schedulerName": "unidle", "restartPolicy": "Never", "containers": [main]} | spec
    made = thing("Pod", name, labels, annotations, spec=spec | ({"nodeName": on} if on else {}))
    if owner:
        reference = {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "controller": True}
        made["metadata"]["ownerReferences"] = [reference | {key: owner["metadata"][key] for key in ("name", "uid")}]
    return made


def foreign(name, gpus=1, **fields):
    """A pod of kube-scheduler."""
    return pod(name, gpus, schedulerName="default-scheduler", **fields)


def controller(name, kind="ReplicaSet"):
    """An owner for pods, which is not to be created."""
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name, "uid": str(uuid.uuid4())}}


def members(name, count):
    return [f"{name}-{index}" for index in range(count)]


def gang(name, size, gpus=1, count=None, labels=None, **fields):
    """Its pods, NAME-0 and up; `size` of them unless `count` is given."""
    labels = {"unidle/gang": name.rpartition("/")[2], "unidle/gang-size": str(size)} | (labels or {})
    return [pod(member, gpus, labels=labels, **fields) for member in members(name, count or size)]


def job(name, labels=None, annotations=None, template=None, **spec):
    template = template or pod(name, 8)
    return thing("Job", name, labels, annotations, spec={"template": {"spec": template["spec"]}} | spec)


def pods_of(owner, count, gpus=8, **fields):
    """As the controller of an object that has been created would make them."""
    return [pod(name, gpus, owner=owner, **fields) for name in members(owner["metadata"]["name"], count)]


def queues(**entries):
    return thing("ConfigMap", f"{HOME}/unidle-queues", data=entries)


def budget(name, labels, **spec):
    return thing("PodDisruptionBudget", name, spec={"selector": {"matchLabels": labels}} | spec)


def expression(key, operator, *values):
    return {"key": key, "operator": operator} | ({"values": list(values)} if values else {})


def node_terms(*expressions):
    """Nodes that match any one of these."""
    return {"nodeSelectorTerms": [{"matchExpressions": [each]} for each in expressions]}


def pod_term(labels, key=HOST, **fields):
    return {"labelSelector": {"matchLabels": labels}, "topologyKey": key} | fields


def required(kind, terms):
    """An `affinity`, where `kind` is nodeAffinity, podAffinity or podAntiAffinity."""
    return {kind: {"requiredDuringSchedulingIgnoredDuringExecution": terms}}


def only_on(name):
    """The `affinity` that a DaemonSet gives its pods."""
    return required("nodeAffinity", {"nodeSelectorTerms": [{"matchFields": [expression("metadata.name", "In", name)]}]})


def spread(labels, key=ZONE, when="DoNotSchedule", **fields):
    return pod_term(labels, key, maxSkew=1, whenUnsatisfiable=when) | fields


def taint(key, effect="NoSchedule", value=""):
    return {"key": key, "value": value, "effect": effect}
