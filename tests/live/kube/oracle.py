"""Asks the real kube-scheduler which nodes it would accept for each pod, without letting it bind any."""

import http.server
import json
import threading

from kube.api import name_of
from kube.cluster import condition
from kube.scheduler import until


class Extender(http.server.BaseHTTPRequestHandler):
    """Is shown the nodes that passed every filter, if any did, and rejects them all."""

    def do_POST(self):
        question = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.shown[name_of(question["Pod"])] = set(question["NodeNames"])
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"NodeNames": []}')

    def log_message(self, *_):
        pass


def verdicts(plane, names):
    """For each of these pending pods of kube-scheduler, the nodes that it accepts and its words on the others."""

    def conditions():
        found = {name_of(each): condition(each) for each in plane.api.list("Pod")}
        return all(found[name] for name in names) and found

    with http.server.HTTPServer(("127.0.0.1", 0), Extender) as server:
        server.shown = {}
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        extender = {"urlPrefix": url, "filterVerb": "filter", "nodeCacheCapable": True, "httpTimeout": "60s"}
        no_preemption = {"plugins": {"postFilter": {"disabled": [{"name": "*"}]}}}
        try:
            with plane.kube_scheduler(percentageOfNodesToScore=100, extenders=[extender], profiles=[no_preemption]):
                found = until(conditions, "kube-scheduler's judging every pod", 90)
        finally:
            server.shutdown()
    assert [found[name] for name in names if found[name].get("reason") != "Unschedulable"] == []
    return {name: (server.shown.get(name, set()), found[name]["message"]) for name in names}
