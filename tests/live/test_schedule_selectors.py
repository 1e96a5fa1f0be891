"""The part of CEL that selectors of devices may use."""

from kube.devices import (
    ATTRIBUTES,
    MEMORY,
    NVIDIA_CLASSES,
    allocated,
    claimant,
    device,
    device_class,
    resource_slice,
    wanting,
)
from kube.objects import HOST, node

NAME, INDEX, CAPABILITY = (f"{ATTRIBUTES}.{name}" for name in ("productName", "index", "cudaComputeCapability"))


def card(name, index, *traits, **fields):
    attributes = {
        "index": {"int": index},
        "linked": {"bool": index > 0},
        "pci.example.com/root": {"string": f"r{index}"},
    }
    return device(name, *traits, attributes=attributes, **fields)


CARDS = [
    card("t4", 0, "Tesla T4", "15Gi", capability="7.5.0"),
    card("a100", 1, "NVIDIA A100-SXM4-40GB", "40960Mi", capability="8.0.0"),
    card("b200", 2, "NVIDIA B200", "180Gi", capability="10.0.0", allowMultipleAllocations=True),
]
MATCHES = {
    "true": "a100 b200 t4",
    f'{NAME} == "Tesla T4"': "t4",
    f"{NAME} != 'Tesla T4' && device.driver == 'gpu.nvidia.com'": "a100 b200",
    f"{NAME} in ['Tesla T4', 'NVIDIA B200']": "b200 t4",
    f"{NAME}.startsWith('NVIDIA')": "a100 b200",
    f"{NAME}.endsWith('GB')": "a100",
    f"{NAME}.lowerAscii().contains('b2')": "b200",
    f"{INDEX} < 1 || {INDEX} > 1": "b200 t4",
    f"{INDEX} <= 1 && {INDEX} >= 1": "a100",
    f"{INDEX} == 0 || {INDEX} == 1 && false": "t4",
    f"({INDEX} == 0 || {INDEX} == 1) && {ATTRIBUTES}.linked": "a100",
    f"!{ATTRIBUTES}.linked": "t4",
    "device.attributes['pci.example.com'].root == 'r2'": "b200",
    "device.allowMultipleAllocations": "b200",
    f"{MEMORY}.compareTo(quantity('40Gi')) >= 0": "a100 b200",
    f"{MEMORY}.isGreaterThan(quantity('40Gi'))": "b200",
    f"{MEMORY}.isLessThan(quantity('41G'))": "t4",
    f"{CAPABILITY}.isGreaterThan(semver('9.0.0'))": "b200",
    f"{CAPABILITY}.compareTo(semver('8.0.0')) == 0": "a100",
}


def test_each_selector_matches_the_devices_that_it_should(cluster):
    cluster.add(NVIDIA_CLASSES)
    names = {selector: f"p{index}" for index, selector in enumerate(MATCHES)}
    for selector, name in names.items():
        cluster.add(node(name, 0), resource_slice(name, *CARDS))
        cluster.add(claimant(name, wanting(selector, allocationMode="All"), nodeSelector={HOST: name}))
    cluster.start()
    cluster.all_bound(names.values())
    assert {selector: " ".join(allocated(cluster.api, name)) for selector, name in names.items()} == MATCHES


def test_a_device_for_which_a_selector_fails_does_not_match(cluster):
    cluster.add(NVIDIA_CLASSES, node("n1", 0), resource_slice("n1", device("a-bare"), CARDS[1]))
    cluster.add(claimant("a", wanting(f"!({INDEX} == 7)", allocationMode="All")))
    cluster.start()
    cluster.bound("a")
    assert allocated(cluster.api, "a") == ["a100"]


def test_any_other_selector_is_refused_by_name(cluster):
    others = {
        "matches": f"{NAME}.matches('^NVIDIA')",
        "has": f"has({INDEX})",
        "bind": f"cel.bind(all, {ATTRIBUTES}, all.index == 1)",
        "exists": f"[1, 2].exists(each, {INDEX} == each)",
        "+": f"{INDEX} + 1 == 2",
        "?": f"{ATTRIBUTES}.linked ? true : false",
    }
    cluster.add(NVIDIA_CLASSES, node("n1", 0), resource_slice("n1", *CARDS), device_class("odd", others["matches"]))
    cluster.add([claimant(f"p{index}", wanting(selector)) for index, selector in enumerate(others.values())])
    cluster.add(claimant("by-class", wanting(of="odd")), claimant("plain"))
    cluster.start()
    cluster.bound("plain")
    cluster.waits("by-class", "Unsupported", saying="matches")
    for index, part in enumerate(others):
        cluster.waits(f"p{index}", "Unsupported", saying=part)
