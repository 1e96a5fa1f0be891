"""Adds up what is bound and allocated, with none of the product's code. The API server accepts any binding."""

import re
from collections import Counter, defaultdict
from fractions import Fraction

UNITS = {"": 1, "m": Fraction(1, 1000)}
UNITS |= {unit: 1000**power for power, unit in enumerate("kMGTP", 1)}
UNITS |= {unit + "i": 1024**power for power, unit in enumerate("KMGTP", 1)}


def quantity(text):
    number, unit = re.fullmatch(r"([\d.]+(?:e\d+)?)(\w*)", text).groups()
    return Fraction(number) * UNITS[unit]


def amounts(resources):
    return Counter({key: quantity(text) for key, text in resources.items()})


def asked(holder):
    return amounts(holder.get("resources", {}).get("requests", {}))


def requests(pod):
    spec = pod["spec"]
    sidecars, peak = Counter(), Counter()
    for each in spec.get("initContainers", []):
        peak |= sidecars + asked(each)
        if each.get("restartPolicy") == "Always":
            sidecars += asked(each)
    total = peak | sum(map(asked, spec["containers"]), sidecars)
    return Counter({**total, **asked(spec)}) + amounts(spec.get("overhead", {})) + Counter(pods=1)


def holds_room(pod):
    return "nodeName" in pod["spec"] and pod["status"]["phase"] not in ("Succeeded", "Failed")


def excess(used, room):
    return [
        f"{place} holds {float(amount):g} of {key}, and has {float(room[place][key]):g}"
        for place in used.keys() & room.keys()
        for key, amount in used[place].items()
        if amount > room[place][key]
    ]


def overfilled_nodes(nodes, pods):
    used = defaultdict(Counter)
    for pod in filter(holds_room, pods):
        used[pod["spec"]["nodeName"]] += requests(pod)
    return excess(used, {node["metadata"]["name"]: amounts(node["status"]["allocatable"]) for node in nodes})


def overfilled_devices(slices, claims):
    room, used = {}, defaultdict(Counter)
    for spec in (each["spec"] for each in slices):
        for device in spec["devices"] or []:
            capacity = amounts({key: entry["value"] for key, entry in device.get("capacity", {}).items()})
            shared = device.get("allowMultipleAllocations")
            room[spec["driver"], spec["pool"]["name"], device["name"]] = capacity if shared else Counter(claims=1)
    for claim in claims:
        for result in claim["status"].get("allocation", {}).get("devices", {}).get("results", []):
            share = amounts(result.get("consumedCapacity", {})) if "shareID" in result else Counter(claims=1)
            used[result["driver"], result["pool"], result["device"]] += share
    return excess(used, room)


def overfilled(api):
    """A sentence for each resource of a node or device that has been given out beyond what there is."""
    nodes = overfilled_nodes(api.list("Node"), api.list("Pod"))
    return nodes + overfilled_devices(api.list("ResourceSlice"), api.list("ResourceClaim"))
