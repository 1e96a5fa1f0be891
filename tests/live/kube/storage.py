"""Volumes and their claims."""

from kube.objects import node_terms, thing

DRIVER = "disk.example.com"
BOUND = {"pv.kubernetes.io/bind-completed": "yes"}


def storage_class(name, provisioner=DRIVER, mode="WaitForFirstConsumer", **fields):
    return thing("StorageClass", name, provisioner=provisioner, volumeBindingMode=mode, **fields)


def volume(name, where=None, size="10Gi", of="", mode="ReadWriteOnce", labels=None, **spec):
    """`where` is an expression on nodes' labels, and `of` a storage class."""
    spec |= {"capacity": {"storage": size}, "accessModes": [mode], "storageClassName": of}
    spec |= {"csi": {"driver": DRIVER, "volumeHandle": name}}
    return thing(
        "PersistentVolume",
        name,
        labels,
        spec=spec | ({"nodeAffinity": {"required": node_terms(where)}} if where else {}),
    )


def volume_claim(name, size="10Gi", of="", mode="ReadWriteOnce", **spec):
    spec |= {"resources": {"requests": {"storage": size}}, "accessModes": [mode], "storageClassName": of}
    return thing("PersistentVolumeClaim", name, spec=spec)


def mounts(*claims):
    return [{"name": claim, "persistentVolumeClaim": {"claimName": claim}} for claim in claims]


def add_available(api, *volumes):
    for each in volumes:
        api.create(each)
        api.patch("PersistentVolume", each["metadata"]["name"], {"status": {"phase": "Available"}}, "status")


def complete_binding(api, claim, name):
    """As kube-controller-manager would."""
    made = api.get("PersistentVolumeClaim", claim)["metadata"]
    api.patch(
        "PersistentVolume", name, {"spec": {"claimRef": {key: made[key] for key in ("namespace", "name", "uid")}}}
    )
    api.patch("PersistentVolume", name, {"status": {"phase": "Bound"}}, "status")
    api.patch("PersistentVolumeClaim", claim, {"metadata": {"annotations": BOUND}, "spec": {"volumeName": name}})
    api.patch("PersistentVolumeClaim", claim, {"status": {"phase": "Bound"}}, "status")


def add_bound(api, name, where=None, mode="ReadWriteOnce", labels=None):
    """A volume and its claim, of one name."""
    api.create(volume(name, where, mode=mode, labels=labels))
    api.create(volume_claim(name, mode=mode))
    complete_binding(api, name, name)
