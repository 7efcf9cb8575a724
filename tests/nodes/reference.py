"""Placement the slow way: one pod and one node at a time, straight from the manifests, remembering nothing.

It shares no code with Pumice. Quantities are whole cores, devices and GiB.
"""

import math
from collections import Counter
from statistics import mean, pstdev

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
GPU = "nvidia.com/gpu"
ASSUMED = {"cpu": 0.1, "memory": 200 / 1024}


def dig(obj, *path):
    for key in path:
        obj = (obj or {}).get(key)
    return obj


def name_of(obj):
    return obj["metadata"]["name"]


def labels_of(obj):
    return dig(obj, "metadata", "labels") or {}


def amounts(quantities):
    return Counter({name: int(text.removesuffix("Gi")) for name, text in (quantities or {}).items()})


def container_of(pod):
    return pod["spec"]["containers"][0]


def request_of(pod):
    return amounts(dig(container_of(pod), "resources", "requests")) + Counter(pods=1)


def meets(rule, labels):
    value, values = labels.get(rule["key"]), rule.get("values")
    return {
        "In": lambda: value in values,
        "NotIn": lambda: value not in values,
        "Exists": lambda: value is not None,
        "DoesNotExist": lambda: value is None,
        "Gt": lambda: value is not None and int(value) > int(values[0]),
        "Lt": lambda: value is not None and int(value) < int(values[0]),
    }[rule["operator"]]()


def matches(selector, labels):
    return selector.get("matchLabels", {}).items() <= labels.items() and all(
        meets(rule, labels) for rule in selector.get("matchExpressions", ())
    )


def untolerated(pod, taints, *effects):
    def tolerates(toleration, taint):
        return (
            toleration.get("effect") in (None, taint["effect"])
            and toleration.get("key") in (None, taint["key"])
            and (toleration.get("operator") == "Exists" or toleration.get("value") == taint.get("value"))
        )

    tolerations = pod["spec"].get("tolerations", ())
    return [t for t in taints or () if t["effect"] in effects and not any(tolerates(each, t) for each in tolerations)]


def is_repelled(pod, node):
    return bool(untolerated(pod, dig(node, "spec", "taints"), "NoSchedule", "NoExecute"))


def is_selected(pod, node):
    terms = dig(pod, "spec", "affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms") or [{}]
    selector = {"matchLabels": pod["spec"].get("nodeSelector", {})}
    return matches(selector, labels_of(node)) and any(matches(term, labels_of(node)) for term in terms)


def terms_of(pod, side, strength):
    return dig(pod, "spec", "affinity", side, strength) or []


def spreads_of(pod, policy):
    return [each for each in pod["spec"].get("topologySpreadConstraints", ()) if each["whenUnsatisfiable"] == policy]


def together(key, one, other):
    return key in labels_of(one) and labels_of(one)[key] == labels_of(other).get(key)


class Reference:
    def __init__(self, nodes, pods, namespaces, weights):
        self.nodes = {name_of(node): node for node in nodes}
        self.namespaces = {name_of(namespace): labels_of(namespace) for namespace in namespaces}
        self.weights = weights
        self.seats = [(pod, self.nodes[at]) for pod in pods if (at := pod["spec"].get("nodeName")) in self.nodes]

    def seat(self, pod, node_name):
        self.seats.append((pod, self.nodes[node_name]))

    def feasible(self, pod):
        return [node for node in self.nodes.values() if self.fits(pod, node)]

    def best(self, pod):
        """The names of the nodes that share the highest score."""
        scores = self.scores(pod, self.feasible(pod))
        return [name for name, score in scores.items() if score > max(scores.values()) - 1e-6]

    def can_get_stuck(self, pods):
        """Whether giving each pod a best node can leave a later one without any."""
        for name in (best := self.best(pods[0])) if len(pods) > 1 else ():
            self.seat(pods[0], name)
            stuck = self.can_get_stuck(pods[1:])
            self.seats.pop()
            if stuck:
                return True
        return not (best if len(pods) > 1 else self.feasible(pods[0]))

    def used(self, node):
        return sum((request_of(pod) for pod, at in self.seats if at is node), Counter())

    def selects(self, owner, term, pod):
        namespace = pod["metadata"]["namespace"]
        if "namespaceSelector" in term:
            inside = matches(term["namespaceSelector"], self.namespaces.get(namespace, {}))
        else:
            inside = "namespaces" not in term and namespace == owner["metadata"]["namespace"]
        return (inside or namespace in term.get("namespaces", ())) and matches(term["labelSelector"], labels_of(pod))

    def fits(self, pod, node):
        cordon = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
        return (
            request_of(pod) <= amounts(node["status"]["allocatable"]) - self.used(node)
            and not (dig(node, "spec", "unschedulable") and untolerated(pod, [cordon], "NoSchedule"))
            and not is_repelled(pod, node)
            and is_selected(pod, node)
            and self.ports_are_free(pod, node)
            and self.has_company(pod, node)
            and not self.has_bad_company(pod, node)
            and all(self.is_even(pod, node, spread) for spread in spreads_of(pod, "DoNotSchedule"))
        )

    def ports_are_free(self, pod, node):
        return not any(
            (mine["hostPort"], mine["protocol"]) == (theirs["hostPort"], theirs["protocol"])
            and len({mine["hostIP"], theirs["hostIP"]} - {"0.0.0.0"}) < 2
            for mine in container_of(pod).get("ports", ())
            for other, at in self.seats
            for theirs in container_of(other).get("ports", ())
            if at is node
        )

    def has_company(self, pod, node):
        terms = terms_of(pod, "podAffinity", REQUIRED)
        keys = [term["topologyKey"] for term in terms]
        homes = [at for other, at in self.seats if all(self.selects(pod, term, other) for term in terms)]
        if all(any(together(key, node, home) for home in homes) for key in keys):
            return True
        is_first = not any(key in labels_of(home) for key in keys for home in homes)
        return is_first and all(
            term["topologyKey"] in labels_of(node) and self.selects(pod, term, pod) for term in terms
        )

    def has_bad_company(self, pod, node):
        return any(
            together(term["topologyKey"], node, at) and self.selects(owner, term, target)
            for other, at in self.seats
            for owner, target in ((pod, other), (other, pod))
            for term in terms_of(owner, "podAntiAffinity", REQUIRED)
        )

    def peers_on(self, pod, spread, node):
        return sum(at is node and self.selects(pod, spread, other) for other, at in self.seats)

    def peers_by_domain(self, pod, spread):
        keys = {each["topologyKey"] for each in spreads_of(pod, spread["whenUnsatisfiable"])}
        counts = Counter()
        for node in self.nodes.values():
            if (
                keys <= labels_of(node).keys()
                and (spread.get("nodeAffinityPolicy") == "Ignore" or is_selected(pod, node))
                and not (spread.get("nodeTaintsPolicy") == "Honor" and is_repelled(pod, node))
            ):
                counts[labels_of(node)[spread["topologyKey"]]] += self.peers_on(pod, spread, node)
        return counts

    def is_even(self, pod, node, spread):
        counts, domain = self.peers_by_domain(pod, spread), labels_of(node).get(spread["topologyKey"])
        fewest = min(counts.values()) if len(counts) >= spread.get("minDomains", 1) else 0
        return domain is not None and counts[domain] + self.selects(pod, spread, pod) - fewest <= spread["maxSkew"]

    def scores(self, pod, nodes):
        def scaled(values, floor=0):
            return [(value - floor) / (max(values) - floor) if max(values) > floor else 0 for value in values]

        liked = [
            sum(t["weight"] for t in terms_of(pod, "nodeAffinity", PREFERRED) if matches(t["preference"], labels_of(n)))
            for n in nodes
        ]
        taints = [len(untolerated(pod, dig(node, "spec", "taints"), "PreferNoSchedule")) for node in nodes]
        pulls = [self.pull(pod, node) for node in nodes]
        parts = {
            "nodeaffinity": scaled(liked),
            "tainttoleration": [1 - value for value in scaled(taints)],
            "podaffinity": scaled(pulls, min(pulls, default=0)),
            "podtopologyspread": self.evenness(pod, nodes),
            "imagelocality": [self.image_locality(pod, node) for node in nodes],
        }
        totals = {}
        for index, node in enumerate(nodes):
            own = {name: values[index] for name, values in parts.items()} | self.fullness(pod, node)
            totals[name_of(node)] = 100 * sum(self.weights[name] * value for name, value in own.items())
        return totals

    def fullness(self, pod, node):
        size, used, request = amounts(node["status"]["allocatable"]), self.used(node), request_of(pod)
        fills = {r: min(1, (used[r] + request[r]) / size[r]) for r in ("cpu", "memory", GPU) if size[r]}
        assumed = [
            fills[r] if request[r] else min(1, (max(used[r], used["pods"] * each) + each) / size[r])
            for r, each in ASSUMED.items()
            if size[r]
        ]
        balance = [fill for r, fill in fills.items() if r != GPU or request[r]]
        return {
            "leastrequested": 1 - mean(assumed),
            "mostrequested": mean(assumed),
            "balancedresource": 1 - pstdev(balance) if len(request) > 1 else 0,
            "binpack": mean([fill for r, fill in fills.items() if request[r]] or [0]),
        }

    def pull(self, pod, node):
        return sum(
            sign * each["weight"]
            for other, at in self.seats
            for owner, target in ((pod, other), (other, pod))
            for side, sign in (("podAffinity", 1), ("podAntiAffinity", -1))
            for each in terms_of(owner, side, PREFERRED)
            if together(each["podAffinityTerm"]["topologyKey"], node, at)
            and self.selects(owner, each["podAffinityTerm"], target)
        )

    def evenness(self, pod, nodes):
        spreads = spreads_of(pod, "ScheduleAnyway")
        judged = [node for node in nodes if all(spread["topologyKey"] in labels_of(node) for spread in spreads)]
        crowding = dict.fromkeys(map(name_of, judged), 0)
        for spread in spreads:
            key, counts = spread["topologyKey"], self.peers_by_domain(pod, spread)
            domains = len({labels_of(node)[key] for node in judged})
            for node in judged:
                count = self.peers_on(pod, spread, node) if key.endswith("hostname") else counts[labels_of(node)[key]]
                crowding[name_of(node)] += count * math.log(domains + 2) + spread["maxSkew"] - 1
        crowding = {name: math.floor(value + 0.5) for name, value in crowding.items()}
        least, most = min(crowding.values(), default=0), max(crowding.values(), default=0)
        even = {name: (most + least - value) / most if most else 1 for name, value in crowding.items()}
        return [even.get(name_of(node), 0) for node in nodes]

    def image_locality(self, pod, node):
        def size_on(holder):
            images = holder["status"].get("images", ())
            return sum(each["sizeBytes"] for each in images if container_of(pod)["image"] in each["names"])

        share = mean(size_on(each) > 0 for each in self.nodes.values())
        return min(max(size_on(node) * share / 2**20 - 23, 0) / (1000 - 23), 1)
