"""On random clusters that keep changing, the fast path decides as the slow reference does."""

import random

import pytest

from pumice.manifests import kinds
from pumice.model.records import Placed
from pumice.testing import objects
from tests.nodes.reference import GPU, PREFERRED, REQUIRED, Reference, name_of

HOSTNAME = "kubernetes.io/hostname"
EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
SCORES = ("leastrequested", "mostrequested", "balancedresource", "nodeaffinity", "podaffinity", "tainttoleration")
SCORES += ("imagelocality", "podtopologyspread")


class Dice(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        # A cluster without rules takes the shortcuts that one with rules never reaches.
        self.fussiness = self.choice([0, 0.1, 0.25])

    def sometimes(self, fields):
        return {key: make() for key, make in fields.items() if self.random() < self.fussiness}

    def few(self, make):
        return [make() for _ in range(self.choice([1, 1, 2]))]

    def node(self, name):
        sizes = {"cpu": self.choice([4, 8, 16]), "memory": f"{self.choice([8, 24, 64])}Gi", GPU: self.choice([0, 4])}
        sizes |= {"pods": self.choice([3, 110, 110])} | self.sometimes({"memory": lambda: self.choice(["0", "9Gi"])})
        labels = {HOSTNAME: name, "zone": self.choice("abc"), "gen": str(self.randrange(4))}
        labels.pop(self.choice([*labels, *"nothing"]), None)
        taint = {"key": self.choice(["spot", "old"]), "value": "x", "effect": self.choice(EFFECTS)}
        spec = self.sometimes({"taints": lambda: [taint], "unschedulable": lambda: self.random() < 0.5})
        node = objects.node(name, sizes, {"labels": labels}, **spec)
        node["status"] |= self.sometimes({"images": lambda: [{"names": ["big:1"], "sizeBytes": 3 * 2**30}]})
        return node

    def namespace(self, name):
        return objects.manifest("v1", "Namespace", name, {"labels": {"team": self.choice("xy")}})

    def node_term(self):
        rules = [("zone", "In", self.sample("abc", 2)), ("zone", "NotIn", ["a"]), ("gen", "Gt", ["0"])]
        rules += [("gen", "Lt", ["3"]), ("gen", "Exists", []), ("zone", "DoesNotExist", [])]
        fields = ("key", "operator", "values")
        return {"matchExpressions": self.few(lambda: dict(zip(fields, self.choice(rules), strict=True)))}

    def pod_labels(self):
        return {"app": self.choice("pqr"), **self.choice([{}, {"tier": "web"}])}

    def selection(self, key=None):
        rule = {"key": "app", "operator": self.choice(["In", "NotIn"]), "values": self.sample("pqr", 2)}
        selector = self.choice([{"matchLabels": self.pod_labels()}] * 2 + [{"matchExpressions": [rule]}])
        return {"topologyKey": key or self.choice([HOSTNAME, HOSTNAME, "zone", "gen"]), "labelSelector": selector}

    def pod_term(self):
        scopes = [{"namespaces": ["other"]}, {"namespaceSelector": {"matchLabels": {"team": "x"}}}]
        return self.selection() | self.choice([{}, {}, {"namespaceSelector": {}}, *scopes])

    def spread(self, key):
        spread = self.selection(key) | {
            "maxSkew": self.choice([1, 1, 2]),
            "whenUnsatisfiable": self.choice(["DoNotSchedule", "ScheduleAnyway"]),
            "nodeAffinityPolicy": self.choice(["Honor", "Ignore"]),
            "nodeTaintsPolicy": self.choice(["Honor", "Ignore"]),
        }
        hard = spread["whenUnsatisfiable"] == "DoNotSchedule"
        return spread | (self.sometimes({"minDomains": lambda: 4}) if hard else {})

    def affinity(self):
        def weighted(field, make):
            return lambda: self.few(lambda: {"weight": self.randint(1, 100), field: make()})

        on_pods = {REQUIRED: lambda: self.few(self.pod_term), PREFERRED: weighted("podAffinityTerm", self.pod_term)}
        on_nodes = {
            REQUIRED: lambda: {"nodeSelectorTerms": self.few(self.node_term)},
            PREFERRED: weighted("preference", self.node_term),
        }
        sides = {"nodeAffinity": on_nodes, "podAffinity": on_pods, "podAntiAffinity": on_pods}
        return {side: terms for side, fields in sides.items() if (terms := self.sometimes(fields))}

    def job(self):
        tolerations = [{"operator": "Exists"}, {"key": "spot", "value": "x"}]
        tolerations += [{"key": "old", "operator": "Exists", "effect": "NoSchedule"}]
        port = {"containerPort": 80, "hostPort": 80, "protocol": self.choice(["TCP", "UDP"])}
        port["hostIP"] = self.choice(["0.0.0.0", "10.0.0.1", "10.0.0.2"])
        spec = {
            "nodeSelector": lambda: {"zone": self.choice("abc")},
            "tolerations": lambda: [self.choice(tolerations)],
            "topologySpreadConstraints": lambda: list(
                map(self.spread, self.sample([HOSTNAME, "zone"], self.randint(1, 2)))
            ),
        }
        return {
            "pods": self.choice([1, 1, 3, 5]),
            "cpu": self.choice([0, 1, 1, 3]),
            "memory": self.choice([0, "1Gi", "1Gi", "5Gi"]),
            "gpu": self.choice([0, 0, 1]),
            "labels": self.pod_labels(),
            "spec": {"affinity": self.affinity(), **self.sometimes(spec)},
            "container": self.sometimes({"ports": lambda: [port], "image": lambda: "big:1"}),
        }


def disturb(cluster, dice, step):
    api = cluster.simulation.api
    node, pods = dice.choice(list(api.all(kinds.NODE))), list(api.all(kinds.POD).values())
    match dice.choice(["edit", "add", "remove", "namespace", "finish", "relabel", "stranger"]):
        case "edit":
            cluster.apply(dice.node(node))
        case "add":
            cluster.apply(dice.node(f"new-{step}"))
        case "remove" if not any(pod["spec"].get("nodeName") == node for pod in pods):
            cluster.delete(node, "Node")
        case "namespace":
            cluster.apply(dice.namespace(dice.choice(["default", "other"])))
        case "finish" if groups := [key for key in api.all(kinds.POD_GROUP) if "/job-" in key]:
            cluster.delete(dice.choice(groups))
        case "relabel" if running := [pod for pod in pods if pod["spec"].get("nodeName")]:
            pod = dice.choice(running)
            cluster.apply(pod | {"metadata": pod["metadata"] | {"labels": dice.pod_labels()}})
        case "stranger":
            spec = {"nodeName": node, "affinity": dice.affinity(), "schedulerName": "default-scheduler"}
            cluster.apply(objects.pod(f"stranger-{step}", {"cpu": 1}, {"labels": dice.pod_labels()}, **spec))


@pytest.mark.parametrize("seed", range(40))
def test_the_fast_path_agrees_with_the_reference(cluster, seed):
    dice, api, checked = Dice(seed), cluster.simulation.api, []
    weights = {name: dice.choice([0, 1, 2, 3]) for name in (*SCORES, "binpack")}

    def reference():
        return Reference(*(api.all(kind).values() for kind in (kinds.NODE, kinds.POD, kinds.NAMESPACE)), weights)

    def check_placements(step):
        slow = reference()
        for record in (record for record in step.records if isinstance(record, Placed)):
            pods, before = [api.get(kinds.POD, key) for key in record.nodes], list(slow.seats)
            greedy = True
            for pod, node in zip(pods, record.nodes.values(), strict=True):
                assert slow.fits(pod, slow.nodes[node]), f"{name_of(pod)} cannot run on {node}"
                greedy = greedy and node in slow.best(pod)
                slow.seat(pod, node)
            if not greedy:
                after, slow.seats = slow.seats, before
                assert slow.can_get_stuck(pods), f"{record.nodes} are not the best nodes"
                slow.seats = after
            checked.extend(pods)

    cluster.simulation.on_step.append(check_placements)
    cluster.apply(*map(dice.namespace, ("default", "other")))
    cluster.apply(*(dice.node(f"n{number}") for number in range(dice.randint(5, 14))))
    nodeorder = ("nodeorder", {f"{name}.weight": weights[name] for name in SCORES})
    binpack = ("binpack", {"binpack.weight": weights["binpack"], "binpack.resources": GPU})
    cluster.settle(["gang", "predicates", nodeorder, binpack], actions="enqueue, allocate, backfill")
    for step in range(8):
        for number in range(dice.randint(1, 2)):
            cluster.submit(f"{dice.choice(['default', 'other'])}/job-{step}-{number}", **dice.job())
        disturb(cluster, dice, step)
        cluster.settle()
        waiting = {}
        for key, pod in api.all(kinds.POD).items():
            if not pod["spec"].get("nodeName"):
                waiting.setdefault(key.rpartition("-")[0], []).append(pod)
        for job, pods in waiting.items():
            assert reference().can_get_stuck(pods), f"{job} waits although it fits"
    assert checked
