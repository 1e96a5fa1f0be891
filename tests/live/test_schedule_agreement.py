"""Random pods on random nodes, judged by both schedulers. UNIDLE_AGREEMENT_SEEDS="3 4 5" tries other seeds."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from kube import oracle
from kube.api import name_of
from kube.cluster import delete_all
from kube.lottery import NODES, RUNTIME_CLASS, VOLUMES, Lottery
from kube.objects import members
from kube.storage import add_bound

SEEDS = os.environ.get("UNIDLE_AGREEMENT_SEEDS", "2").split()
RESIDENTS, PROBES, SAMPLE = 30, 80, 20
NO_RESERVE = ("--reserve-cpus", "0", "--reserve-memory", "0")
CAUSES = (
    "Insufficient cpu",
    "Insufficient memory",
    "Insufficient nvidia.com/gpu",
    "Too many pods",
    "untolerated taint",
    "were unschedulable",
    "node affinity/selector",
    "free ports",
    "pod affinity rules",
    "match pod anti-affinity rules",
    "existing pods anti-affinity rules",
    "topology spread constraints",
    "missing required label",
    "PersistentVolume's node affinity",
)


@pytest.fixture(params=SEEDS)
def probes(request, cluster):
    """Pending pods of kube-scheduler by name, on a cluster where other pods run, terminate or have finished."""
    lottery = Lottery(request.param)
    cluster.add(RUNTIME_CLASS, [lottery.node(name) for name in NODES])
    for name in VOLUMES:
        add_bound(cluster.api, name, **lottery.volume())
    for resident in map(lottery.resident, members("resident", RESIDENTS)):
        cluster.add(resident)
        if lottery.chance(0.15):
            cluster.api.delete("Pod", name_of(resident), gracePeriodSeconds=3600)
        elif lottery.chance(0.1):
            cluster.kubelet.succeed(name_of(resident))
    drawn = [lottery.probe(name) for name in members("probe", PROBES)]
    cluster.api.create_all(drawn)
    yield {name_of(probe): probe for probe in drawn}
    # The residents were put anywhere, and so may overfill a node through no fault of the scheduler.
    delete_all(cluster.api, "Pod")


def disagreement(cluster, probe, accepted, words):
    ours = cluster.command("--explain", "{namespace}/{name}".format(**probe["metadata"]), *NO_RESERVE)
    if set(ours["feasible_nodes"]) == accepted:
        return None
    return f"""{json.dumps(probe)}
        only we accept {sorted(set(ours["feasible_nodes"]) - accepted)}
        only kube-scheduler accepts {sorted(accepted - set(ours["feasible_nodes"]))}
        we say {ours["refused_nodes"]}
        it says {words}"""


def node_given_to(cluster, probe):
    """Submits a copy to our scheduler, and takes it away again."""
    copy = probe | {"spec": probe["spec"] | {"schedulerName": "unidle"}}
    cluster.kubelet.remove(name_of(probe))
    cluster.add(copy)
    cluster.outcome(name_of(copy))
    given = cluster.pod(name_of(copy))["spec"].get("nodeName")
    cluster.kubelet.remove(name_of(copy))
    return given


def test_we_accept_the_nodes_that_kube_scheduler_accepts_and_bind_to_one_of_them(cluster, probes):
    verdicts = oracle.verdicts(cluster.plane, probes)
    with ThreadPoolExecutor(3) as pool:
        found = [
            text for text in pool.map(lambda name: disagreement(cluster, probes[name], *verdicts[name]), probes) if text
        ]
    assert not found, "\n".join(found)

    accepted = {name: nodes for name, (nodes, _) in verdicts.items()}
    empty = [name for name, nodes in accepted.items() if not nodes]
    sample = empty[: SAMPLE // 5] + [name for name in probes if name not in empty][:SAMPLE]
    cluster.start("--preempt", "no", *NO_RESERVE)
    for name in sample:
        assert node_given_to(cluster, probes[name]) in (accepted[name] or {None}), json.dumps(probes[name])

    assert empty
    assert sum(0 < len(nodes) < len(NODES) for nodes in accepted.values()) > PROBES / 3
    assert len(set(map(frozenset, accepted.values()))) > PROBES / 8
    # A cluster this small may have no node that is cordoned, say.
    unseen = [cause for cause in CAUSES if not any(cause in words for _, words in verdicts.values())]
    assert len(unseen) <= 3, unseen
