"""Has the API server refuse a write, in a way that no client can foresee."""

from kube.api import ApiError, path
from kube.objects import thing
from kube.scheduler import until

BODIES = {
    "binding": {"apiVersion": "v1", "kind": "Binding", "target": {"name": "any"}},
    "eviction": {"apiVersion": "policy/v1", "kind": "Eviction"},
}


def refuse(api, part, name):
    """Refuses the `binding` or the `eviction` of a pod that exists, until the test ends or calls `allow`."""
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": [f"pods/{part}"]}
    validation = {"expression": f"request.name != '{name}'", "message": "the site forbids it"}
    spec = {"matchConstraints": {"resourceRules": [rule]}, "validations": [validation]}
    api.create(thing("ValidatingAdmissionPolicy", part, spec=spec))
    api.create(
        thing("ValidatingAdmissionPolicyBinding", part, spec={"policyName": part, "validationActions": ["Deny"]})
    )

    def is_refused():
        try:
            api.call("POST", f"{path('Pod', name)}/{part}?dryRun=All", BODIES[part] | {"metadata": {"name": name}})
        except ApiError as error:
            return validation["message"] in str(error)
        return False

    until(is_refused, "the policy's taking effect")


def allow(api, part):
    api.delete("ValidatingAdmissionPolicyBinding", part)
