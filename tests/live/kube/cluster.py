"""What one test does with the shared control plane."""

import contextlib
from collections import Counter

from kube import chart, crds
from kube.api import ApiError, collection, name_of
from kube.capacity import overfilled
from kube.kubelet import Kubelet
from kube.objects import HOME, budget, pod, thing
from kube.proxy import Proxy
from kube.scheduler import PATIENCE, Scheduler, until
from support import Cli

NAMESPACES = (HOME, "vision", "speech", "robots")
PRIORITIES = {"low": -10, "train": 50, "build": 100, "high": 1000}
SHARED = {"Namespace", "PriorityClass", "CustomResourceDefinition", *chart.RIGHTS}
MADE_BY_OTHERS = ("Pod", "ResourceClaim", "Event")


def prepare(plane):
    """Makes what all tests share. Each namespace has the label `team`, and the class `polite` is `high` but never preempts."""
    api = plane.api
    api.create_all(thing("Namespace", name, {"team": name}) for name in NAMESPACES)
    api.create_all(thing("PriorityClass", name, value=value) for name, value in PRIORITIES.items())
    api.create(thing("PriorityClass", "polite", value=PRIORITIES["high"], preemptionPolicy="Never"))
    crds.install(api)
    until(lambda: admits(api, pod("probe", priorityClassName="polite")), "the admission of the priority classes")


def admits(api, item):
    with contextlib.suppress(ApiError):
        return api.call("POST", collection("Pod", "default") + "?dryRun=All", item)
    return None


def delete_all(api, kind):
    """Returns what there was."""
    items = api.list(kind)
    for item in items:
        if item["metadata"].get("finalizers"):
            with contextlib.suppress(ApiError):
                api.patch(kind, name_of(item), {"metadata": {"finalizers": None}})
    for namespace in {item["metadata"].get("namespace") for item in items}:
        api.call("DELETE", collection(kind, namespace), {"gracePeriodSeconds": 0, "propagationPolicy": "Background"})
    return items


def wipe(api):
    at_home = {"Lease", "ConfigMap"}
    for kind in at_home:
        api.call("DELETE", collection(kind, HOME))
    # Jobs go before their pods, which they would make again.
    kinds = [*sorted(api.created_kinds - SHARED - at_home - {*MADE_BY_OTHERS}), *MADE_BY_OTHERS]
    api.created_kinds.clear()
    for kind in kinds:
        until(lambda kind=kind: not delete_all(api, kind) or not api.list(kind), f"the deletion of every {kind}")


def condition(item):
    return next((each for each in item["status"].get("conditions", []) if each["type"] == "PodScheduled"), {})


class Cluster(contextlib.AbstractContextManager):
    def __init__(self, plane, folder):
        self.plane = plane
        self.api = plane.api
        self.folder = folder
        self.kubelet = Kubelet(plane.api)
        self.schedulers = []
        self.proxies = contextlib.ExitStack()
        self.cli = Cli(folder / "cli", "schedule")

    def __exit__(self, *_):
        with contextlib.ExitStack() as stack:
            stack.callback(wipe, self.api)
            stack.push(self.proxies)
            for scheduler in self.schedulers:
                stack.push(scheduler.stack)
            for scheduler in self.schedulers:
                if not scheduler.stopped:
                    assert scheduler.metric("api_errors_total", code=403) == 0, "the chart's rights are not enough"
                    assert scheduler.stop() == 0
            assert overfilled(self.api) == []

    def token(self, name="unidle", shadow=False):
        """With the rights that the chart grants, and no others."""
        return chart.token(self.api, name, shadow)

    def kubeconfig(self, name="unidle", shadow=False):
        return self.plane.kubeconfig({"token": self.token(name, shadow)})

    def proxy(self):
        """Its `kubeconfig` has the chart's rights."""
        return self.proxies.enter_context(Proxy(self.plane, {"token": self.token()}))

    def launch(self, *flags, kubeconfig=None):
        """A scheduler that may not be ready yet."""
        folder = self.folder / f"scheduler{len(self.schedulers)}"
        flags = ["--kubeconfig", kubeconfig or self.kubeconfig(), "--home-namespace", HOME, *flags]
        self.schedulers.append(Scheduler(folder, *flags))
        return self.schedulers[-1]

    def start(self, *flags, kubeconfig=None):
        """A scheduler that leads. Its first decision sees all that was added before."""
        scheduler = self.launch(*flags, kubeconfig=kubeconfig)
        scheduler.wait_until_leading()
        return scheduler

    def command(self, *flags):
        """The JSON of one of the modes that end by themselves, run by an administrator."""
        return self.cli("--kubeconfig", self.plane.kubeconfig(), *flags)

    def add(self, *items):
        """Creates objects, and lists of them, in order. A pod that is bound already runs. Returns the last one."""
        made = None
        for item in items:
            made = self.add(*item) if isinstance(item, list) else self.api.create(item)
            if isinstance(item, dict) and item["kind"] == "Pod" and "nodeName" in item["spec"]:
                self.kubelet.run(name_of(item))
        return made

    def add_budget(self, name, labels, allowed):
        """A disruption budget, with the status that its controller would give it."""
        self.add(budget(name, labels, minAvailable=1))
        status = {"disruptionsAllowed": allowed, "currentHealthy": 1 + allowed, "expectedPods": 1 + allowed}
        self.api.patch(
            "PodDisruptionBudget", name, {"status": status | {"desiredHealthy": 1, "observedGeneration": 1}}, "status"
        )

    def pod(self, name):
        return self.api.get("Pod", name)

    def placed(self):
        """The node of each pod that has one now."""
        return {name_of(each): each["spec"]["nodeName"] for each in self.api.list("Pod") if "nodeName" in each["spec"]}

    def terminating(self):
        return {name_of(each) for each in self.api.list("Pod") if "deletionTimestamp" in each["metadata"]}

    def watch(self, name, test, what, seconds=PATIENCE):
        """Waits for `test` to hold of the pod, and returns what it gave."""
        try:
            return until(lambda: test(self.pod(name)), what, seconds)
        except TimeoutError:
            raise AssertionError(f"{name} is not {what}; its condition is {condition(self.pod(name))}") from None

    def bound(self, name, seconds=PATIENCE):
        """Waits for the pod to be bound, and returns its node."""
        return self.watch(name, lambda now: now["spec"].get("nodeName"), "bound", seconds)

    def all_bound(self, names):
        return [self.bound(name) for name in names]

    def waits(self, name, reason="Unschedulable", saying=""):
        """Waits for the pod to be pending for this reason, and returns the message."""

        def test(now):
            assert "nodeName" not in now["spec"], f"{name} was bound to {now['spec']['nodeName']}"
            found = condition(now)
            return found.get("reason") == reason and saying in found["message"] and found["message"]

        return self.watch(name, test, f"waiting as {reason} {saying}".strip())

    def all_wait(self, names, reason="Unschedulable"):
        return [self.waits(name, reason) for name in names]

    def outcome(self, name):
        """Waits for a verdict on the pod, which is `bound` or the reason that it waits for."""
        return self.watch(
            name, lambda now: "bound" if "nodeName" in now["spec"] else condition(now).get("reason"), "judged"
        )

    def outcomes(self, names):
        return Counter(map(self.outcome, names))

    def victims_of(self, *names):
        """Lets terminating pods go until these are bound, and returns the names of all that went."""
        gone = set()

        def is_bound(now):
            gone.update(self.kubelet.finish_terminating())
            return "nodeName" in now["spec"]

        for name in names:
            self.watch(name, is_bound, "bound")
        return gone

    def evicted(self, count):
        """Waits for at least this many pods to be terminating, and returns the names of all that are."""
        return until(lambda: len(names := self.terminating()) >= count and names, f"the eviction of {count} pods")

    def events(self, name, reason):
        events = self.api.list("Event")
        return [
            each
            for each in events
            if each.get("reason") == reason and name_of({"metadata": each["involvedObject"]}) == name
        ]

    def event(self, name, reason):
        return until(lambda: self.events(name, reason), f"the event {reason} of {name}")[0]
