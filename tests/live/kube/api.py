"""A client of the API server, with one kept-alive connection for each thread."""

import contextlib
import http.client
import json
import select
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

# API version, plural, and whether it is in a namespace. Two kinds are called PodGroup, so here they have a prefix.
KINDS = {
    "ClusterRole": ("rbac.authorization.k8s.io/v1", "clusterroles", False),
    "ClusterRoleBinding": ("rbac.authorization.k8s.io/v1", "clusterrolebindings", False),
    "ConfigMap": ("v1", "configmaps", True),
    "CoschedulingPodGroup": ("scheduling.x-k8s.io/v1alpha1", "podgroups", True),
    "CSINode": ("storage.k8s.io/v1", "csinodes", False),
    "CustomResourceDefinition": ("apiextensions.k8s.io/v1", "customresourcedefinitions", False),
    "Deployment": ("apps/v1", "deployments", True),
    "DeviceClass": ("resource.k8s.io/v1", "deviceclasses", False),
    "Event": ("v1", "events", True),
    "HorizontalPodAutoscaler": ("autoscaling/v2", "horizontalpodautoscalers", True),
    "JAXJob": ("kubeflow.org/v1", "jaxjobs", True),
    "Job": ("batch/v1", "jobs", True),
    "KaiPodGroup": ("scheduling.run.ai/v2alpha2", "podgroups", True),
    "Lease": ("coordination.k8s.io/v1", "leases", True),
    "MPIJob": ("kubeflow.org/v2beta1", "mpijobs", True),
    "Namespace": ("v1", "namespaces", False),
    "Node": ("v1", "nodes", False),
    "Notebook": ("kubeflow.org/v1", "notebooks", True),
    "PersistentVolume": ("v1", "persistentvolumes", False),
    "PersistentVolumeClaim": ("v1", "persistentvolumeclaims", True),
    "Pod": ("v1", "pods", True),
    "PodDisruptionBudget": ("policy/v1", "poddisruptionbudgets", True),
    "PriorityClass": ("scheduling.k8s.io/v1", "priorityclasses", False),
    "PyTorchJob": ("kubeflow.org/v1", "pytorchjobs", True),
    "Queue": ("scheduling.run.ai/v2", "queues", False),
    "ReplicaSet": ("apps/v1", "replicasets", True),
    "ResourceClaim": ("resource.k8s.io/v1", "resourceclaims", True),
    "ResourceClaimTemplate": ("resource.k8s.io/v1", "resourceclaimtemplates", True),
    "ResourceSlice": ("resource.k8s.io/v1", "resourceslices", False),
    "Role": ("rbac.authorization.k8s.io/v1", "roles", True),
    "RoleBinding": ("rbac.authorization.k8s.io/v1", "rolebindings", True),
    "RuntimeClass": ("node.k8s.io/v1", "runtimeclasses", False),
    "ScaledObject": ("keda.sh/v1alpha1", "scaledobjects", True),
    "Secret": ("v1", "secrets", True),
    "Service": ("v1", "services", True),
    "ServiceAccount": ("v1", "serviceaccounts", True),
    "StatefulSet": ("apps/v1", "statefulsets", True),
    "StorageClass": ("storage.k8s.io/v1", "storageclasses", False),
    "TFJob": ("kubeflow.org/v1", "tfjobs", True),
    "ValidatingAdmissionPolicy": ("admissionregistration.k8s.io/v1", "validatingadmissionpolicies", False),
    "ValidatingAdmissionPolicyBinding": ("admissionregistration.k8s.io/v1", "validatingadmissionpolicybindings", False),
}


class ApiError(Exception):
    def __init__(self, status, message):
        super().__init__(f"{status}: {message}")
        self.status = status


def collection(kind, namespace=None):
    version, plural, namespaced = KINDS[kind]
    root = "/api/v1" if version == "v1" else f"/apis/{version}"
    return f"{root}/namespaces/{namespace}/{plural}" if namespaced and namespace else f"{root}/{plural}"


def path(kind, name):
    """A name is NAMESPACE/NAME, or NAME alone in `default`."""
    namespace, _, name = name.rpartition("/")
    return f"{collection(kind, namespace or 'default')}/{name}"


def name_of(item):
    namespace, name = item["metadata"].get("namespace", "default"), item["metadata"]["name"]
    return name if namespace == "default" else f"{namespace}/{name}"


def kind_of(item):
    if item["kind"] != "PodGroup":
        return item["kind"]
    return "KaiPodGroup" if item["apiVersion"] == KINDS["KaiPodGroup"][0] else "CoschedulingPodGroup"


def canonical(body):
    """As kubectl writes it. A claim whose opaque parameters are written otherwise can never be patched."""
    return json.dumps(body, sort_keys=True, separators=(",", ":")).encode()


class Api:
    def __init__(self, port, ca, token):
        self.port = port
        self.token = token
        self.tls = ssl.create_default_context(cafile=ca)
        self.local = threading.local()
        self.created_kinds = set()

    def connection(self):
        kept = getattr(self.local, "connection", None)
        # An idle connection has something to read only if the server closed it.
        if kept is None or kept.sock is None or select.select([kept.sock], [], [], 0)[0]:
            self.local.connection = http.client.HTTPSConnection("127.0.0.1", self.port, context=self.tls, timeout=60)
        return self.local.connection

    def call(self, method, url, body=None, content="application/json"):
        connection = self.connection()
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": content}
        try:
            connection.request(method, url, body if body is None or isinstance(body, str) else canonical(body), headers)
            reply = connection.getresponse()
            text = reply.read().decode()
        except (OSError, http.client.HTTPException) as error:
            connection.close()
            raise ConnectionError(f"{method} {url}: {error}") from error
        if reply.status >= 400:
            raise ApiError(reply.status, f"{method} {url}: {text}")
        return json.loads(text) if text.startswith("{") else text

    def create(self, item):
        """A misspelt field is an error, where the server would drop it and leave the test with nothing to prove."""
        self.created_kinds.add(kind_of(item))
        url = collection(kind_of(item), item["metadata"].get("namespace", "default"))
        return self.call("POST", url + "?fieldValidation=Strict", item)

    def create_all(self, items):
        """For many objects, in no certain order."""
        with ThreadPoolExecutor(4) as pool:
            return list(pool.map(self.create, items))

    def get(self, kind, name):
        return self.call("GET", path(kind, name))

    def list(self, kind, namespace=None):
        return self.call("GET", collection(kind, namespace))["items"]

    def version(self, kind):
        return self.call("GET", collection(kind) + "?limit=1")["metadata"]["resourceVersion"]

    def watch(self, kind, version, **query):
        """The lines of a watch, each an event in JSON, on a connection of its own."""
        url = f"{collection(kind)}?{urlencode({'watch': 'true', 'resourceVersion': version} | query)}"
        connection = http.client.HTTPSConnection("127.0.0.1", self.port, context=self.tls, timeout=120)
        with contextlib.closing(connection):
            connection.request("GET", url, headers={"Authorization": f"Bearer {self.token}"})
            reply = connection.getresponse()
            if reply.status != 200:
                raise ApiError(reply.status, f"GET {url}: {reply.read().decode()}")
            yield from reply

    def patch(self, kind, name, change, part="", style="merge"):
        url = f"{path(kind, name)}/{part}".rstrip("/") + "?fieldValidation=Strict"
        return self.call("PATCH", url, change, f"application/{style}-patch+json")

    def delete(self, kind, name, **options):
        return self.call("DELETE", path(kind, name), options)
