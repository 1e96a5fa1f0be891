"""Definitions of the objects of KAI, coscheduling and Kubeflow, which accept any fields."""

from servers import wait_for

from kube.api import KINDS, ApiError

CUSTOM_KINDS = ("KaiPodGroup", "Queue", "CoschedulingPodGroup", "PyTorchJob", "TFJob", "JAXJob", "MPIJob")


def definition(kind):
    api_version, plural, namespaced = KINDS[kind]
    group, version = api_version.split("/")
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced" if namespaced else "Cluster",
            "names": {"plural": plural, "kind": "PodGroup" if plural == "podgroups" else kind},
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        },
    }


def is_served(api, kind):
    try:
        api.list(kind)
    except ApiError:
        return False
    return True


def install(api, kinds=CUSTOM_KINDS):
    api.create_all(map(definition, kinds))
    wait_for(lambda: all(is_served(api, kind) for kind in kinds), "the serving of the definitions")
