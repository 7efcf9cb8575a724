"""Random Kueue trees and Workloads, and edits of their quota."""

import itertools
from random import Random

from pumice.testing import objects
from tests.promises.scenario import Ingredients
from tests.promises.volcano_side import HOSTNAME

KUEUE = "kueue.x-k8s.io"
API = f"{KUEUE}/v1beta2"
ONE_CPU = {"spec": objects.pod("any", {"cpu": 1}, restartPolicy="Never")["spec"]}
_TOPOLOGY_REQUESTS = [{"required-topology": "rack"}] * 3 + [
    {"required-topology": HOSTNAME},
    {"preferred-topology": "rack"},
    {},
]


def conf(random, chance_of_fair_sharing):
    """A conf that only admits Workloads."""
    final, initial = "LessThanOrEqualToFinalShare", "LessThanInitialShare"
    strategies = random.choice([[final, initial], [final, initial], [final], [initial]])
    fair = {"fairSharing": {"preemptionStrategies": strategies}} if random.random() < chance_of_fair_sharing else {}
    return {
        "actions": "enqueue, allocate",
        "configurations": [{"name": "enqueue", "arguments": fair}],
        "tiers": [{"plugins": [{"name": "gang"}, {"name": "capacity"}]}],
    }


def priority_classes():
    return [objects.manifest(API, "WorkloadPriorityClass", f"p{value}", value=value) for value in range(3)]


def resource_groups(cpus):
    flavors = [{"name": "plain", "resources": [{"name": "cpu", "nominalQuota": cpus}]}]
    return [{"coveredResources": ["cpu"], "flavors": flavors}]


def cluster_queue(name, cpus, cohort, preemption, **spec):
    """A ClusterQueue with quota in the flavor `plain`, and its LocalQueue."""
    spec |= {"namespaceSelector": {}, "preemption": preemption, "resourceGroups": resource_groups(cpus)}
    yield objects.manifest(API, "ClusterQueue", name, spec=spec | ({"cohortName": cohort} if cohort else {}))
    yield objects.manifest(API, "LocalQueue", name, spec={"clusterQueue": name})


def one_queue(cpus):
    """For tests that are written out: a ClusterQueue that preempts lower priorities, its flavor and its LocalQueue."""
    yield objects.manifest(API, "ResourceFlavor", "plain")
    yield from cluster_queue("team", cpus, None, {"withinClusterQueue": "LowerPriority"})


def topology(flavors):
    yield objects.manifest(API, "Topology", "racks", spec={"levels": [{"nodeLabel": "rack"}, {"nodeLabel": HOSTNAME}]})
    for name in flavors:
        labels = {"zone": "z0"} if name == "spot" else {"pool": "main"}
        yield objects.manifest(API, "ResourceFlavor", name, spec={"topologyName": "racks", "nodeLabels": labels})


def job(name, priority=None, queue="team", count=1, template=ONE_CPU, **spec):
    spec |= {"suspend": True, "parallelism": count, "completions": count, "template": template}
    return objects.manifest("batch/v1", "Job", name, _sent_to(queue, priority), spec=spec)


def workload(name, priority=0, queue="team", count=1, template=ONE_CPU):
    pod_sets = [{"name": "main", "count": count, "template": template}]
    return objects.manifest(API, "Workload", name, spec={"queueName": queue, "priority": priority, "podSets": pod_sets})


def _sent_to(queue, priority):
    labels = {f"{KUEUE}/queue-name": queue} | ({} if priority is None else {f"{KUEUE}/priority-class": f"p{priority}"})
    return {"labels": labels}


class KueueSide:
    """Makes the quota tree and the Workloads of one scenario, with the same methods as `VolcanoSide`."""

    def __init__(self, random: Random, ingredients: Ingredients) -> None:
        self.random = random
        self.with_pods = ingredients.volcano
        self.racks = ingredients.racks
        self.with_roles = self.with_pods and random.random() < 0.25
        """Some jobs have two pod sets. The checker then knows less about quota, so most scenarios have none."""
        self.resources = ["cpu"] if self.racks else random.choice([["cpu"], ["cpu"], ["cpu", "nvidia.com/gpu"]])
        self.flavors = random.choice([["plain"], ["plain"], ["plain", "spot"]])
        self.cohorts = random.choice([{"top": None}, {"top": None, "left": "top", "right": "top"}])
        self.queues = {f"cq{number}": random.choice(list(self.cohorts)) for number in range(random.randint(2, 4))}
        self.numbers = itertools.count(1)
        self.submitted: list[dict] = []

    def setup(self):
        if self.racks:
            yield from topology(self.flavors)
        else:
            yield from (objects.manifest(API, "ResourceFlavor", name) for name in self.flavors)
        yield from priority_classes()
        yield from map(self._cohort, self.cohorts)
        for name in self.queues:
            yield self._queue(name)
            yield objects.manifest(API, "LocalQueue", name, spec={"clusterQueue": name})

    def change(self):
        random, roll = self.random, self.random.random()
        if roll < 0.1 and self.submitted:
            return [objects.deletion(self.submitted.pop(random.randrange(len(self.submitted))))]
        if roll < 0.3:
            name = random.choice(list(self.queues))
            self.queues[name] = random.choice([self.queues[name], None, *self.cohorts])
            return [self._queue(name)]
        if roll < 0.35:
            return [self._cohort(random.choice(list(self.cohorts)))]
        return self.arrival()

    def occupants(self):
        queue = self.random.choice(list(self.queues))
        return [obj for _ in range(len(self.flavors) + 1) for obj in self.arrival(queue)]

    def arrival(self, queue=None):
        queue = queue or self.random.choice(list(self.queues))
        made = [self._work(queue) for _ in range(self.random.randint(1, 2 if self.with_pods else 3))]
        self.submitted += made
        return made

    def _work(self, queue):
        random, name = self.random, f"w{next(self.numbers)}"
        count, priority = random.choice([1, 2, 2, 3, 4] if self.racks else [1, 1, 1, 2]), random.randint(0, 2)
        if self.with_roles and random.random() < 0.5:
            roles = {"Master": 1, "Worker": count}
            replicas = {
                role: {"replicas": n, "template": self._template(n, indexed=False)} for role, n in roles.items()
            }
            spec = {"runPolicy": {"suspend": True}, "pytorchReplicaSpecs": replicas}
            return objects.manifest("kubeflow.org/v1", "PyTorchJob", name, _sent_to(queue, priority), spec=spec)
        if self.racks and random.random() < 0.7:
            return job(name, priority, queue, count, self._template(count, indexed=True), completionMode="Indexed")
        as_job = self.racks or random.random() < (0.8 if self.with_pods else 0.25)
        return (job if as_job else workload)(name, priority, queue, count, self._template(count, indexed=False))

    def _template(self, count, *, indexed):
        random = self.random
        sizes = [1, 1, 1, 2] if self.racks else [1, 1, 2, 3]
        request = {each: random.choice(sizes) for each in self.resources if each == "cpu" or random.random() < 0.6}
        spec = {"restartPolicy": "Never", "terminationGracePeriodSeconds": random.choice([0, 30])}
        template = {
            "spec": objects.pod("any", request, schedulerName="pumice" if self.with_pods else None, **spec)["spec"]
        }
        if not self.racks:
            return template
        wanted = random.choice(_TOPOLOGY_REQUESTS)
        if indexed and count % 2 == 0 and random.random() < 0.5:
            wanted = wanted | {
                "slice-required-topology": HOSTNAME if wanted else random.choice([HOSTNAME, "rack"]),
                "slice-size": "2",
            }
        return template | {
            "metadata": {"annotations": {f"{KUEUE}/podset-{key}": value for key, value in wanted.items()}}
        }

    def _cohort(self, name):
        parent = self.cohorts[name]
        spec = {"parentName": parent} if parent else {}
        spec["resourceGroups"] = self._groups(2, bool(parent)) if self.random.random() < 0.4 else []
        return objects.manifest(API, "Cohort", name, spec=spec)

    def _queue(self, name):
        random, cohort = self.random, self.queues[name]
        preemption = {
            "withinClusterQueue": random.choice(["LowerPriority", "LowerOrNewerEqualPriority", "Never"]),
            "reclaimWithinCohort": random.choice(["Any", "Any", "LowerPriority", "Never"]),
        }
        if preemption["reclaimWithinCohort"] != "Never" and random.random() < 0.3:
            preemption["borrowWithinCohort"] = {"policy": "LowerPriority"}
        spec = {
            "namespaceSelector": {},
            "queueingStrategy": random.choice(["BestEffortFIFO"] * 4 + ["StrictFIFO"]),
            "preemption": preemption,
            "fairSharing": {"weight": random.choice(["1", "1", "2", "0"])},
            "resourceGroups": self._groups(8 if self.racks else 4, bool(cohort)),
        }
        return objects.manifest(API, "ClusterQueue", name, spec=spec | ({"cohortName": cohort} if cohort else {}))

    def _groups(self, most, has_parent):
        def quota(resource):
            nominal = self.random.choice([0, *range(1, most + 1), 2, 2])
            limits = {"borrowingLimit": self.random.randint(0, 4), "lendingLimit": self.random.randint(0, nominal)}
            chosen = {limit: n for limit, n in limits.items() if has_parent and self.random.random() < 0.2}
            return {"name": resource, "nominalQuota": nominal, **chosen}

        flavors = [{"name": flavor, "resources": list(map(quota, self.resources))} for flavor in self.flavors]
        return [{"coveredResources": self.resources, "flavors": flavors}]
