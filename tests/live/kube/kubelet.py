"""Does to pods what a kubelet would. Until then a bound pod stays Pending, and a deleted one keeps its room."""

from datetime import datetime, timedelta, timezone

from kube.api import name_of


def moment(seconds_ago=0):
    return (datetime.now(timezone.utc) - timedelta(seconds=seconds_ago)).strftime("%Y-%m-%dT%H:%M:%SZ")


class Kubelet:
    def __init__(self, api):
        self.api = api

    def report(self, name, status, **conditions):
        status = status | {"conditions": [{"type": key} | fields for key, fields in conditions.items()]}
        self.api.patch("Pod", name, {"status": status}, "status", "strategic-merge")

    def run(self, *names, seconds_ago=0):
        true = {"status": "True", "lastTransitionTime": moment(seconds_ago)}
        for name in names:
            self.report(name, {"phase": "Running", "startTime": moment(seconds_ago)}, PodScheduled=true, Ready=true)

    def end(self, name, **status):
        self.report(name, status, Ready={"status": "False", "lastTransitionTime": moment()})

    def succeed(self, *names):
        for name in names:
            self.end(name, phase="Succeeded")

    def fail(self, *names):
        for name in names:
            self.end(name, phase="Failed")

    def reject(self, name, reason="OutOfnvidia.com/gpu"):
        """As when another scheduler's pod reached the node first."""
        message = "Pod was rejected: Node didn't have enough resource"
        status = {"phase": "Failed", "reason": reason, "message": message, "startTime": moment()}
        self.api.patch("Pod", name, {"status": status}, "status")

    def remove(self, *names):
        for name in names:
            self.api.delete("Pod", name, gracePeriodSeconds=0)

    def finish_terminating(self):
        """Returns the names of the pods that were."""
        names = [name_of(pod) for pod in self.api.list("Pod") if "deletionTimestamp" in pod["metadata"]]
        self.remove(*names)
        return names
