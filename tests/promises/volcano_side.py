"""Random nodes, Volcano queues and gangs, and what users do to them."""

import copy
import itertools
from random import Random

from pumice.testing import objects
from tests.promises.scenario import Ingredients

PRIORITIES = (0, 10, 20)
HOSTNAME = "kubernetes.io/hostname"
ONE_RACK = {"mode": "hard", "highestTierAllowed": 1}


class VolcanoSide:
    """Makes the nodes, Queues and gangs of one scenario: `setup` and `occupants` first, then a `change` at a time."""

    def __init__(self, random: Random, ingredients: Ingredients) -> None:
        self.random = random
        self.ingredients = ingredients
        self.shares = ingredients.shares
        self.racks = racks = ingredients.racks
        self.resources = random.choice(
            [["cpu"], ["cpu"], ["cpu"], ["cpu", "gpu"], ["cpu", "gpu"], ["cpu", "gpu", "memory"]]
        )
        self.has_node_rules = random.random() < 0.3
        self.numbers = itertools.count(1)
        self.sizes = [
            self._amounts(2, 4) if racks else self._amounts(3, 6) for _ in range(4 if racks else random.randint(1, 3))
        ]
        self.parents = self._tree()
        self.leaves = [name for name in self.parents if name not in self.parents.values()] or ["default"]
        random.shuffle(self.leaves)
        self.weights = {name: random.randint(1, 3) for name in self.parents}
        self.converging = random.choice(self._path(self.leaves[0])[1:]) if ingredients.converges else None
        self.submitted: list[list[dict]] = []

    def setup(self):
        yield from map(objects.priority_class, PRIORITIES)
        yield objects.priority_class(30) | {"preemptionPolicy": "Never"}
        yield from map(self._node, range(len(self.sizes)))
        yield from map(self._queue, self.parents)
        if self.racks:
            yield hyper_node("rack-0", 1, "Node", ["n0", "n1"])
            yield hyper_node("rack-1", 1, "Node", ["n2", "n3"])
            yield hyper_node("spine", 2, "HyperNode", ["rack-0", "rack-1"])

    def change(self):
        random, roll = self.random, self.random.random()
        if self.converging and random.random() < 0.4:
            return [self._queue(self.converging, lowered=random.random() < 0.8)]
        if roll < 0.12 and self.submitted:
            return [objects.deletion(obj) for obj in self.submitted.pop(random.randrange(len(self.submitted)))]
        if roll < 0.20 and self.parents:
            return [self._queue(random.choice(list(self.parents)))]
        if roll < 0.23 and not self.racks and len(self.sizes) < 4:
            self.sizes.append(self._amounts(2, 6))
            return [self._node(len(self.sizes) - 1)]
        if roll < 0.25 and not self.racks and len(self.sizes) > 1:
            gone = objects.deletion(self._node(len(self.sizes) - 1))
            self.sizes.pop()
            return [gone]
        if roll < 0.30:
            node = f"n{random.randrange(len(self.sizes))}"
            self.submitted.append([objects.pod(f"other-{next(self.numbers)}", self._amounts(1, 2), nodeName=node)])
            return self.submitted[-1]
        return self.arrival()

    def occupants(self):
        """The first queue fills the cluster, so that whoever comes later has to fight."""
        count = self.random.randint(0, 1) if self.ingredients.kueue and self.racks else self._total("cpu") // 4 + 1
        jobs = (self.arrival(self.leaves[0], (0, 0, 10), 3) for _ in range(count))
        return [obj for job in jobs for obj in job]

    def arrival(self, queue=None, priorities=(0, *(10, 20, 20) * 5, 30), most=None):
        random, name = self.random, f"j{next(self.numbers)}"
        roles = {role: random.randint(1, most or random.choice([1, 3])) for role in random.choice(["a", "a", "ab"])}
        parts = {role: self._partitions() for role in roles if self.ingredients.subgroups and random.random() < 0.6}
        roles |= {role: each["totalPartitions"] * each["partitionSize"] for role, each in parts.items()}
        total = sum(roles.values())
        least = {role: random.randint(0, count) for role, count in roles.items()} if random.random() < 0.3 else {}
        least |= {role: each["minPartitions"] * each["partitionSize"] for role, each in parts.items()}
        minimum = max(random.choice([1, total, random.randint(1, total)]), sum(least.values()))
        priority = objects.priority_class(random.choice(priorities))["metadata"]["name"]
        common = {"queue": queue or random.choice(self.leaves + self.leaves[1:] * 2), "priorityClassName": priority}
        if self.racks and random.random() < (0.2 if parts else 0.6):
            common["networkTopology"] = ONE_RACK
        templates = {role: self._template(name, role) for role in roles}
        if random.random() < 0.25:
            tasks = [
                {"name": role, "replicas": count, "minAvailable": least.get(role, 0), "template": templates[role]}
                | ({"partitionPolicy": parts[role]} if role in parts else {})
                for role, count in roles.items()
            ]
            spec = {"schedulerName": "pumice", "minAvailable": minimum, "tasks": tasks, **common}
            made = [objects.manifest("batch.volcano.sh/v1alpha1", "Job", name, spec=spec)]
        else:
            policies = [subgroup_policy(name, role, each) for role, each in parts.items()]
            made = [objects.pod_group(name, minMember=minimum, minTaskMember=least, subGroupPolicy=policies, **common)]
            for role, count in roles.items():
                templates[role]["metadata"]["annotations"] |= {objects.GROUP_NAME: name, "volcano.sh/task-spec": role}
                if role not in parts:
                    made += self._pods(f"{name}-{role}", count, templates[role])
                for number in range(parts.get(role, {}).get("totalPartitions", 0)):
                    template = copy.deepcopy(templates[role])
                    template["metadata"]["labels"]["part"] = str(number)
                    made += self._pods(f"{name}-{role}{number}", parts[role]["partitionSize"], template)
        self.submitted.append(made)
        return made

    def _partitions(self):
        count, size = self.random.choice([(2, 2), (2, 2), (1, 2), (1, 3), (2, 1), (3, 1)])
        policy = {"totalPartitions": count, "partitionSize": size, "minPartitions": self.random.randint(0, count)}
        return policy | ({"networkTopology": ONE_RACK} if self.random.random() < 0.75 else {})

    def _pods(self, name, count, template):
        """Bare pods are gone once evicted; a Deployment's come back at once, a StatefulSet's later."""
        kind = self.random.choice(["Deployment", "Deployment", "StatefulSet", "Pod"])
        if kind == "Pod":
            if self.random.random() < 0.3:
                template["metadata"]["annotations"]["pumice.dev/run-time"] = self.random.choice(["20s", "150s"])
            metadata, spec = template["metadata"], template["spec"]
            return [objects.manifest("v1", kind, f"{name}-{index}", metadata, spec=spec) for index in range(count)]
        spec = {"replicas": count, "selector": {"matchLabels": template["metadata"]["labels"]}, "template": template}
        spec |= {"podManagementPolicy": "Parallel", "serviceName": name} if kind == "StatefulSet" else {}
        return [objects.manifest("apps/v1", kind, name, spec=spec)]

    def _template(self, job, role):
        random = self.random
        request = {
            name: n for name, n in self._amounts(1, random.choice([1, 2, 2, 3])).items() if random.random() < 0.85
        }
        team = random.choice("xy")
        metadata = {"labels": {"app": f"{job}-{role}", "team": team}, "annotations": {}}
        spec, container = {"schedulerName": "pumice", "terminationGracePeriodSeconds": random.choice([0, 5, 30])}, {}
        if random.random() < 0.04:
            metadata["annotations"]["volcano.sh/preemptable"] = "false"
        elif random.random() < 0.03:
            spec["priorityClassName"] = "system-cluster-critical"
        if self.has_node_rules and random.random() < 0.3:
            container["ports"] = [{"containerPort": 80, "hostPort": 8080}]
        if self.has_node_rules and random.random() < 0.25:
            selector = {"matchLabels": {"team": random.choice("xy")}}
            terms = [{"topologyKey": random.choice([HOSTNAME, HOSTNAME, "zone"]), "labelSelector": selector}]
            spec["affinity"] = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}
        if self.has_node_rules and random.random() < 0.2:
            spec["nodeSelector"] = {"zone": random.choice(["z0", "z1"])}
        return {"metadata": metadata, "spec": objects.pod(job, request, container=container, **spec)["spec"]}

    def _total(self, resource):
        return sum(int(size[resource].removesuffix("Gi")) for size in self.sizes)

    def _amounts(self, least, most):
        return {name: _written(name, self.random.randint(least, most)) for name in self.resources}

    def _node(self, index):
        labels = {HOSTNAME: f"n{index}", "zone": f"z{index % 2}", "rack": f"r{index // 2}", "pool": "main"}
        return objects.node(
            f"n{index}", self.sizes[index] | {"pods": self.random.choice([110] * 9 + [3])}, {"labels": labels}
        )

    def _tree(self):
        parents = {}
        count = {"one-queue": 0, "hierarchy": self.random.randint(3, 6), "hdrf": self.random.randint(2, 5)}
        for number in range(count.get(self.shares, self.random.randint(2, 3))):
            nested = self.shares in ("hierarchy", "hdrf") and number > 1
            parents[f"q{number}"] = self.random.choice(["root", *parents, "q0"]) if nested else "root"
        return parents

    def _path(self, name):
        return ["root"] if name == "root" else [*self._path(self.parents[name]), name]

    def _queue(self, name, lowered=False):
        random, path = self.random, self._path(name)
        spec = {"reclaimable": random.random() < 0.95, "weight": random.randint(1, 3)}
        if self.shares == "hdrf":
            weights = "/".join(str(self.weights.get(each, 1)) for each in path)
            annotations = {"volcano.sh/hierarchy": "/".join(path), "volcano.sh/hierarchy-weights": weights}
            return objects.queue(name, {"annotations": annotations}, **spec)
        limits = {"guarantee": {}, "deserved": {}, "capability": {}}
        for resource in self.resources:
            total = self._total(resource)
            borrows = name in self._path(self.leaves[0]) and random.random() < 0.8
            share = random.randint(0, total // 2) if borrows else random.randint(total // 4, total)
            if random.random() < 0.85:
                limits["deserved"][resource] = _written(resource, share)
                if random.random() < 0.15:
                    limits["guarantee"][resource] = _written(resource, min(share, random.randint(1, 3)))
            if random.random() < 0.15:
                limits["capability"][resource] = _written(resource, share + random.randint(1, 4))
        if lowered:
            named = [each for each in self.resources if random.random() < 0.8]
            less = {each: _written(each, random.randint(0, self._total(each) // 2)) for each in named}
            limits = {"capability": less, "deserved": less}
        opts_out = self.converging and name != self.converging and random.random() < 0.1
        says = {"pumice.dev/converge": "false" if opts_out else "true"} if opts_out or name == self.converging else {}
        return objects.queue(name, {"annotations": says}, parent=self.parents[name], **spec, **limits)


def subgroup_policy(job, role, partitions):
    """What a PodGroup says for a Job's `partitionPolicy`."""
    return {
        "name": role,
        "labelSelector": {"matchLabels": {"app": f"{job}-{role}"}},
        "matchLabelKeys": ["part"],
        "subGroupSize": partitions["partitionSize"],
        "minSubGroups": partitions["minPartitions"],
    } | {key: value for key, value in partitions.items() if key == "networkTopology"}


def _written(resource, count):
    return f"{count}Gi" if resource == "memory" else str(count)


def hyper_node(name, tier, kind, members):
    members = [{"type": kind, "selector": {"exactMatch": {"name": member}}} for member in members]
    return objects.manifest("topology.volcano.sh/v1alpha1", "HyperNode", name, spec={"tier": tier, "members": members})
