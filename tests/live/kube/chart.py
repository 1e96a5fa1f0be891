"""Renders the Helm chart, and gives a token with the rights that it grants."""

import functools
import json
import subprocess

import yaml
from servers import program, wait_for

from kube.api import path
from kube.objects import HOME
from support import ROOT

CHART = ROOT / "deploy/helm/unidle"
RIGHTS = ("ServiceAccount", "ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding")


def helm(*words, values=""):
    """`values` is YAML. Helm is given no cluster."""
    command = [program("helm"), *words, CHART, "--set", "image.repository=example/unidle", "--values", "-"]
    result = subprocess.run(
        [*command, "--kubeconfig", "/dev/null"], input=values, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def render(release="unidle", values=""):
    """The chart's objects by kind."""
    text = helm("template", release, "--namespace", HOME, values=values)
    return {item["kind"]: item for item in yaml.safe_load_all(text) if item}


def is_allowed(api, release, **request):
    spec = {"user": f"system:serviceaccount:{HOME}:{release}", "resourceAttributes": request}
    review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec}
    return api.call("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)["status"]["allowed"]


@functools.cache
def token(api, name="unidle", shadow=False):
    """Of the service account of a release for the scheduler of this name."""
    release = f"{name}-shadow" if shadow else name
    objects = render(release, json.dumps({"schedulerName": name, "shadow": shadow}))
    for kind in RIGHTS:
        api.create(objects[kind])
    queues = {"resource": "configmaps", "namespace": HOME, "name": f"{name}-queues"}
    for request in ({"resource": "nodes"}, queues):
        wait_for(functools.partial(is_allowed, api, release, verb="list", **request), "the granting of the rights")
    return new_token(api, release)


def new_token(api, release="unidle"):
    request = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {"expirationSeconds": 86400}}
    return api.call("POST", path("ServiceAccount", f"{HOME}/{release}") + "/token", request)["status"]["token"]
