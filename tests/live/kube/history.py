"""Follows every change to every pod, across restarts of the API server, and adds up each node after each change."""

import contextlib
import http.client
import json
import threading
import time
from collections import defaultdict

from kube.api import ApiError, collection
from kube.capacity import overfilled_nodes
from kube.objects import foreign
from kube.scheduler import until

LAST = "end-of-history"


class History(contextlib.AbstractContextManager):
    """Begins with no pods. Its `changes` are complete once the `with` block has ended."""

    def __init__(self, api):
        self.api = api
        self.version = int(api.version("Pod"))
        self.pods = {}
        self.changes = []
        self.is_abandoned = False
        self.thread = threading.Thread(target=self.follow, daemon=True)
        self.thread.start()

    def __exit__(self, error, *_):
        try:
            if not error:
                self.api.create(foreign(LAST))
                until(lambda: LAST in self.pods, "the reading of the whole history")
        finally:
            self.is_abandoned = True

    def is_over(self):
        return self.is_abandoned or LAST in self.pods

    def note(self, name, pod):
        self.changes.append((self.version, name, pod))
        self.pods[name] = pod

    def follow(self):
        while not self.is_over():
            try:
                self.watch()
            except (OSError, ApiError, http.client.HTTPException, json.JSONDecodeError):
                time.sleep(0.1)

    def watch(self):
        for event in map(json.loads, self.api.watch("Pod", self.version)):
            if event["type"] == "ERROR":
                self.read_next_version()
                return
            self.version = int(event["object"]["metadata"]["resourceVersion"])
            self.note(event["object"]["metadata"]["name"], None if event["type"] == "DELETED" else event["object"])
            if self.is_over():
                return

    def read_next_version(self):
        """A server that has restarted cannot be watched from before that, but etcd still has every version."""
        query = f"?resourceVersionMatch=Exact&resourceVersion={self.version + 1}"
        listed = {pod["metadata"]["name"]: pod for pod in self.api.call("GET", collection("Pod") + query)["items"]}
        self.version += 1
        for name in self.pods.keys() | listed.keys():
            before, after = (pod and pod["metadata"] for pod in (self.pods.get(name), listed.get(name)))
            if before != after:
                self.note(name, listed.get(name))

    def bound(self):
        return {name for _, name, pod in self.changes if pod and "nodeName" in pod["spec"]}

    def overfillings(self, nodes):
        """`nodes` are all that there ever were, by name."""
        found, residents, homes = [], defaultdict(dict), {}
        for version, name, pod in self.changes:
            if pod is None:
                residents[homes.get(name)].pop(name, None)
            elif home := pod["spec"].get("nodeName"):
                homes[name] = home
                residents[home][name] = pod
                for excess in overfilled_nodes([nodes[home]], residents[home].values()):
                    found.append(f"at version {version}, {excess}: {sorted(residents[home])}")
        return found
