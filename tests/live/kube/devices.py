"""Devices as NVIDIA's DRA driver publishes them, and claims on them."""

from kube.objects import pod, thing

DRIVER = "gpu.nvidia.com"
ATTRIBUTES = f"device.attributes['{DRIVER}']"
MEMORY = f"device.capacity['{DRIVER}'].memory"


def cel(*expressions):
    return [{"cel": {"expression": expression}} for expression in expressions]


def device_class(name, expression, **spec):
    return thing("DeviceClass", name, spec={"selectors": cel(expression)} | spec)


NVIDIA_CLASSES = [
    device_class(f"{kind}.nvidia.com", f"device.driver == '{DRIVER}' && {ATTRIBUTES}.type == '{kind}'")
    for kind in ("gpu", "mig")
]


def device(
    name, product="NVIDIA H100 80GB HBM3", memory="80Gi", kind="gpu", capability="9.0.0", attributes=None, **fields
):
    attributes = {
        "type": {"string": kind},
        "productName": {"string": product},
        "cudaComputeCapability": {"version": capability},
    } | (attributes or {})
    return {"name": name, "attributes": attributes, "capacity": {"memory": {"value": memory}}} | fields


def shareable(name, **fields):
    return device(name, allowMultipleAllocations=True, **fields)


def resource_slice(node, *devices, name=None, generation=1, driver=DRIVER, **spec):
    pool = {"name": node, "generation": generation, "resourceSliceCount": 1}
    spec = {"driver": driver, "nodeName": node, "pool": pool, "devices": list(devices)} | spec
    return thing("ResourceSlice", name or node, spec=spec)


def wanting(*selectors, of="gpu.nvidia.com", memory=None, **exactly):
    """A claim's `devices`, with one request."""
    exactly |= {"deviceClassName": of, "selectors": cel(*selectors)}
    exactly |= {"capacity": {"requests": {"memory": memory}}} if memory else {}
    return {"requests": [{"name": "gpu", "exactly": exactly}]}


def claim(name, devices=None):
    return thing("ResourceClaim", name, spec={"devices": devices or wanting()})


def user(name, of, **fields):
    """A pod that uses the claim of this name."""
    return pod(name, 0, resourceClaims=[{"name": "gpu", "resourceClaimName": of}], **fields)


def claimant(name, devices=None, **fields):
    """A claim and its pod, of one name."""
    return [claim(name, devices), user(name, name.rpartition("/")[2], **fields)]


def allocation(api, name):
    return api.get("ResourceClaim", name)["status"].get("allocation")


def allocated(api, name):
    return sorted(result["device"] for result in allocation(api, name)["devices"]["results"])
