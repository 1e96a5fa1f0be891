"""Random nodes, volumes and pods, drawn from so few values that their constraints often meet."""

import random

from kube.objects import HOST, RACK, ZONE, container, expression, foreign, members, node, required, taint, thing
from kube.storage import mounts

NODES = members("n", 12)
VOLUMES = members("v", 5)
NAMESPACES = ["default", "vision", "speech"]
NODE_LABELS = {
    ZONE: ["a", "b", "c"],
    RACK: ["r1", "r2", "r3", "r4"],
    "disk": ["ssd", "hdd", ""],
    "age": ["1", "5", "12", "old"],
}
POD_LABELS = {"app": ["web", "db", "cache"], "rev": ["1", "2"]}
TAINT_KEYS = ["pool", "repair"]
NOT_READY = "node.kubernetes.io/not-ready"
CORDON = "node.kubernetes.io/unschedulable"
EFFECTS = ["NoSchedule", "NoExecute", "PreferNoSchedule"]
SET_OPERATORS = ["In", "In", "NotIn", "Exists", "DoesNotExist"]
NIC = "example.com/nic"
OVERHEAD = {"cpu": "1500m", "memory": "3Gi"}
RUNTIME_CLASS = thing("RuntimeClass", "sandbox", handler="sandbox", overhead={"podFixed": OVERHEAD})


class Lottery(random.Random):
    def chance(self, share):
        return self.random() < share

    def some(self, values, most=2):
        return self.sample(list(values), self.randint(1, most))

    def several(self, draw, most=2):
        return [draw() for _ in range(self.randint(1, most))]

    def maybe(self, share, **fields):
        """Each of the fields, with this chance."""
        return {key: value for key, value in fields.items() if self.chance(share)}

    def labels(self, choices):
        return {key: self.choice(values) for key, values in choices.items() if self.chance(0.85)}

    def node(self, name):
        keys = self.some(TAINT_KEYS) if self.chance(0.25) else []
        taints = [taint(key, self.choice(EFFECTS), self.choice(["", "x", "y"])) for key in keys]
        ready, cordoned = self.chance(0.95), self.chance(0.1)
        # As the node controller would. Topology spread goes by the taints alone.
        taints += [taint(NOT_READY)] * (not ready) + [taint(CORDON)] * cordoned
        return node(
            name,
            gpus=self.choice([0, 4, 8, 8]),
            cpu=self.choice([8, "11500m", 16]),
            memory=self.choice(["16Gi", "24G", "32Gi"]),
            pods=self.choice([2, 4, 110, 110, 110]),
            resources=self.maybe(0.7, **{NIC: 2, "ephemeral-storage": "100Gi", "hugepages-2Mi": "1Gi"}),
            labels=self.labels(NODE_LABELS),
            ready=ready,
            taints=taints,
            unschedulable=cordoned,
        )

    def expression(self, choices, operators=SET_OPERATORS):
        key, operator = self.choice(list(choices)), self.choice(operators)
        if operator in ("Gt", "Lt"):
            return expression("age", operator, self.choice(["1", "5", "9"]))
        return expression(key, operator, *(self.some(choices[key]) if operator.endswith("In") else []))

    def node_expression(self):
        return self.expression(NODE_LABELS, [*SET_OPERATORS, "Gt", "Lt"])

    def volume(self):
        """The keywords of `add_bound`."""
        zones = {ZONE: "__".join(self.some(NODE_LABELS[ZONE]))}
        return {"where": self.node_expression()} if self.chance(0.75) else {"labels": zones}

    def node_term(self):
        by_name = [expression("metadata.name", self.choice(["In", "NotIn"]), self.choice(NODES))]
        return self.maybe(0.85, matchExpressions=self.several(self.node_expression)) | self.maybe(
            0.25, matchFields=by_name
        )

    def toleration(self):
        key = self.choice([*TAINT_KEYS, *TAINT_KEYS, "", CORDON, NOT_READY])
        match = {"value": self.choice(["", "x", "y"])} if key and self.chance(0.4) else {"operator": "Exists"}
        return {"key": key} | match | self.maybe(0.4, effect=self.choice(EFFECTS))

    def port(self):
        address = self.choice(["0.0.0.0", "10.0.0.1", "10.0.0.2"])
        protocol = self.choice(["TCP", "UDP", "SCTP"])
        number = self.choice([80, 80, 443])
        return (
            {"containerPort": number}
            | self.maybe(0.9, hostPort=number)
            | self.maybe(0.5, hostIP=address, protocol=protocol)
        )

    def container(self, name, scale, **fields):
        amounts = self.maybe(
            0.5,
            gpus=self.randint(1, scale),
            cpu=f"{500 * self.randint(1, 3 * scale)}m",
            memory=f"{self.randint(1, 3 * scale)}{self.choice(['Gi', 'G'])}",
        )
        others = self.maybe(0.1, **{NIC: 1, "ephemeral-storage": "40Gi"})
        if "cpu" in amounts:
            others |= self.maybe(0.1, **{"hugepages-2Mi": "512Mi"})
        return container(name, resources=others, **amounts, **fields)

    def resources(self, scale):
        if self.chance(0.1):
            whole = {"cpu": str(self.randint(1, 3 * scale)), "memory": f"{self.randint(1, 6 * scale)}Gi"}
            spec = {"resources": {"requests": whole}, "containers": [container(gpus=self.randint(0, scale))]}
        else:
            inits = [
                self.container(name, scale, **self.maybe(0.5, restartPolicy="Always")) for name in self.some("abc", 3)
            ]
            spec = {"containers": [self.container(name, scale) for name in self.some("xy")]}
            spec |= self.maybe(0.4, initContainers=inits)
        return spec | self.maybe(0.25, runtimeClassName="sandbox")

    def selector(self):
        """`lone` is the label of no resident, so a pod that has it is the first of its kind."""
        by_label = {"matchLabels": {"app": self.choice([*POD_LABELS["app"], "lone"])}}
        return self.choice([by_label] * 5 + [{"matchExpressions": [self.expression(POD_LABELS)]}] * 2 + [{}, None])

    def pod_term(self, selector, keys, team_operators=SET_OPERATORS):
        teams = self.choice([{}, {"matchExpressions": [self.expression({"team": NAMESPACES[1:]}, team_operators)]}])
        term = {"labelSelector": selector, "topologyKey": self.choice(keys)}
        term |= self.maybe(0.3, namespaces=self.some(NAMESPACES), namespaceSelector=teams)
        if selector and "matchLabels" in selector:
            term |= self.maybe(0.2, **{self.choice(["matchLabelKeys", "mismatchLabelKeys"]): ["rev"]})
        return term

    def spread(self, selector, key):
        policies = {name: self.choice(["Honor", "Ignore"]) for name in ("nodeAffinityPolicy", "nodeTaintsPolicy")}
        rule = {"labelSelector": selector, "topologyKey": key, "maxSkew": self.choice([1, 1, 2])}
        if self.chance(0.1):
            return rule | {"whenUnsatisfiable": "ScheduleAnyway"}
        if selector and "matchLabels" in selector:
            rule |= self.maybe(0.3, matchLabelKeys=["rev"])
        return (
            rule
            | {"whenUnsatisfiable": "DoNotSchedule"}
            | self.maybe(0.5, **policies)
            | self.maybe(0.3, minDomains=self.randint(2, 5))
        )

    def pod(self, name, labels, port_chance, **spec):
        made = foreign(f"{self.choice(['default', *NAMESPACES])}/{name}", 0, labels=labels, **spec)
        if self.chance(port_chance):
            self.choice(made["spec"]["containers"] + made["spec"].get("initContainers", []))["ports"] = [self.port()]
        return made

    def resident(self, name):
        repels = required("podAntiAffinity", [self.pod_term(self.selector(), [HOST, HOST, HOST, RACK, ZONE])])
        spec = self.maybe(0.15, affinity=repels) | (self.resources(1) if self.chance(0.6) else {})
        made = self.pod(name, self.labels(POD_LABELS), 0.4, on=self.choice(NODES), **spec)
        made["spec"] |= self.maybe(0.5, schedulerName="unidle")
        return made

    def probe(self, name):
        labels = self.labels(POD_LABELS) | self.maybe(0.15, app="lone")
        keys = [HOST, RACK, ZONE]

        def selector():
            return {"matchLabels": {"app": labels["app"]}} if "app" in labels and self.chance(0.5) else self.selector()

        def terms():
            # Against the API's documentation, kube-scheduler 1.34 takes NotIn and DoesNotExist in the namespaceSelector
            # of the pod that it is placing to match every namespace. It reads those of residents properly.
            return self.several(lambda: self.pod_term(selector(), keys, ["In", "Exists"]))

        affinity = self.maybe(0.3, **required("nodeAffinity", {"nodeSelectorTerms": self.several(self.node_term)}))
        affinity |= self.maybe(0.25, **required("podAffinity", terms()), **required("podAntiAffinity", terms()))
        key = self.choice(list(NODE_LABELS))
        spec = {"affinity": affinity} | (self.resources(3) if self.chance(0.4) else {})
        spec |= self.maybe(0.12, nodeSelector={key: self.choice(NODE_LABELS[key])})
        spec |= self.maybe(0.6, tolerations=self.several(self.toleration, 3))
        spec |= self.maybe(0.35, topologySpreadConstraints=[self.spread(selector(), key) for key in self.some(keys)])
        made = self.pod(name, labels, 0.25, **spec)
        if made["metadata"]["namespace"] == "default":
            made["spec"] |= self.maybe(0.25, volumes=mounts(*self.some(VOLUMES)))
        return made
