"""Users, controllers, kubelets and an autoscaler, all played by one thread from one seed."""

import contextlib
import itertools
import random
from collections import Counter
from dataclasses import dataclass

from kube.api import ApiError, name_of
from kube.capacity import amounts, holds_room, requests
from kube.cluster import PRIORITIES
from kube.objects import controller, node, pod
from kube.scheduler import until

FEWEST_NODES, MOST_NODES = 5, 8
MOST_LOAD = 1.4


@dataclass
class Workload:
    """`size` equal pods, which are a gang if there are several."""

    owner: dict
    size: int
    gpus: int
    cpu: int
    priority: str

    def pod(self, name):
        labels = {"unidle/gang": name_of(self.owner), "unidle/gang-size": str(self.size)} if self.size > 1 else {}
        return pod(name, self.gpus, self.cpu, labels=labels, owner=self.owner, priorityClassName=self.priority)

    def fits(self, rooms):
        need = requests(self.pod("any"))
        return sum(min(room[key] // amount for key, amount in need.items()) for room in rooms) >= self.size

    def outranks(self, other):
        return PRIORITIES[self.priority] > PRIORITIES[other.priority]


def is_leaving(item):
    return "deletionTimestamp" in item["metadata"]


class Churn:
    def __init__(self, cluster, seed):
        self.api = cluster.api
        self.kubelet = cluster.kubelet
        self.random = random.Random(seed)
        self.numbers = itertools.count()
        self.every_node = {}
        self.nodes = set()
        self.cordoned = set()
        self.workloads = {}
        self.pods = []
        for _ in range(FEWEST_NODES):
            self.add_node()

    def open_nodes(self):
        return sorted(self.nodes - self.cordoned)

    def add_node(self):
        name = f"n{next(self.numbers)}"
        self.every_node[name] = self.api.create(node(name, self.random.choice([4, 8, 8]), cpu=32))
        self.nodes.add(name)

    def change_nodes(self):
        name = self.random.choice(sorted(self.nodes))
        if len(self.open_nodes()) <= FEWEST_NODES and len(self.nodes) < MOST_NODES:
            self.add_node()
        elif name in self.cordoned or len(self.open_nodes()) > FEWEST_NODES:
            if self.random.random() < 0.5:
                self.cordoned ^= {name}
                self.api.patch("Node", name, {"spec": {"unschedulable": name in self.cordoned}})
            else:
                self.api.delete("Node", name)
                self.nodes.remove(name)
                self.cordoned.discard(name)

    def submit(self, size, gpus, cpu, priority):
        name = f"w{next(self.numbers)}"
        self.workloads[name] = Workload(controller(name), size, gpus, cpu, priority)
        return name

    def members(self, name):
        return [each for each in self.pods if name_of(each).startswith(f"{name}-") and not is_leaving(each)]

    def placed(self, name):
        return sum(map(holds_room, self.members(name)))

    def end(self, name):
        """A workload that runs succeeds, and any other is withdrawn."""
        members, size = self.members(name), self.workloads.pop(name).size
        has_run = [each["status"]["phase"] for each in members] == ["Running"] * size
        for each in map(name_of, members):
            self.kubelet.succeed(each) if has_run else self.api.delete("Pod", each)

    def change_workloads(self):
        choice = self.random.choice
        gpus = sum(room["nvidia.com/gpu"] for room in self.rooms([]))
        if sum(each.size * each.gpus for each in self.workloads.values()) < MOST_LOAD * gpus:
            size, priority = choice([1, 1, 1, 2, 3, 4]), choice(["low", "train", "train", "build"])
            self.submit(size, choice([1, 1, 2, 2, 4, 8][: 6 if size < 3 else 5]), choice([1, 4, 12]), priority)
        else:
            self.end(choice(sorted(self.workloads)))

    def look(self):
        self.pods = self.api.list("Pod")

    def tend(self):
        """One round of the kubelets and controllers. A pod that is on its way out lingers for some rounds."""
        self.look()
        for each in self.pods:
            name, home, phase = name_of(each), each["spec"].get("nodeName"), each["status"]["phase"]
            if is_leaving(each) or phase == "Succeeded" or (home and home not in self.nodes):
                if self.random.random() < 0.2:
                    # A pod that is evicted just as it succeeds is gone at once.
                    with contextlib.suppress(ApiError):
                        self.kubelet.remove(name)
            elif home and phase == "Pending":
                self.kubelet.run(name)
        for name, workload in self.workloads.items():
            for _ in range(workload.size - len(self.members(name))):
                self.api.create(workload.pod(f"{name}-{next(self.numbers)}"))

    def step(self):
        self.look()
        self.change_nodes() if self.random.random() < 0.15 else self.change_workloads()
        self.tend()

    def run(self, steps):
        left = itertools.count(steps, -1)
        self.until(lambda: next(left) == 0, "the churn", seconds=120)

    def until(self, condition, what, calm=False, seconds=40):
        """Keeps going until the condition holds. In a calm, no workload or node comes or goes."""

        def attempt():
            self.tend() if calm else self.step()
            self.look()
            return condition()

        return until(attempt, what, seconds)

    def rooms(self, pods):
        """What these pods leave of each node that takes any."""
        rooms = {name: amounts(self.every_node[name]["status"]["allocatable"]) for name in self.open_nodes()}
        for each in filter(holds_room, pods):
            rooms.get(each["spec"]["nodeName"], Counter()).subtract(requests(each))
        return list(rooms.values())

    def waiting(self):
        """The workloads with no pod placed, as those that fit now and those that do not."""
        rooms = self.rooms(self.pods)
        waiting = {name: each for name, each in self.workloads.items() if not self.placed(name)}
        fitting = {name: each for name, each in waiting.items() if each.fits(rooms)}
        return fitting, {name: each for name, each in waiting.items() if name not in fitting}

    def loose_ends(self):
        """What keeps the cluster from being at rest. Backfill may keep room for work that does not fit yet."""
        fitting, too_large = self.waiting()
        homes = {*self.nodes, None}
        leaving = [each for each in self.pods if is_leaving(each) or each["spec"].get("nodeName") not in homes]
        partial = [name for name, each in self.workloads.items() if 0 < self.placed(name) < each.size]
        forgotten = [name for name, each in fitting.items() if all(map(each.outranks, too_large.values()))]
        return (
            [f"{name_of(each)} is leaving" for each in leaving]
            + [f"{name} is partly placed" for name in partial]
            + [f"{name} fits, and waits" for name in forgotten]
        )

    def settle(self):
        try:
            self.until(lambda: not self.loose_ends(), "rest", calm=True)
        except TimeoutError:
            raise AssertionError(self.loose_ends()) from None
