"""Random Kueue trees and Workloads, and edits of their quota."""

import itertools
from random import Random

from pumice.testing import objects

KUEUE = "kueue.x-k8s.io"
API = f"{KUEUE}/v1beta2"
ONE_CPU = {"spec": objects.pod("any", {"cpu": 1}, restartPolicy="Never")["spec"]}


def one_queue(cpus):
    """For tests that are written out: a ClusterQueue that preempts lower priorities, its flavor and its LocalQueue."""
    flavors = [{"name": "plain", "resources": [{"name": "cpu", "nominalQuota": cpus}]}]
    spec = {
        "namespaceSelector": {},
        "preemption": {"withinClusterQueue": "LowerPriority"},
        "resourceGroups": [{"coveredResources": ["cpu"], "flavors": flavors}],
    }
    yield objects.manifest(API, "ResourceFlavor", "plain")
    yield objects.manifest(API, "ClusterQueue", "team", spec=spec)
    yield objects.manifest(API, "LocalQueue", "team", spec={"clusterQueue": "team"})


def job(name, priority=None, queue="team", count=1, template=ONE_CPU, **spec):
    labels = {f"{KUEUE}/queue-name": queue} | ({} if priority is None else {f"{KUEUE}/priority-class": f"p{priority}"})
    spec |= {"suspend": True, "parallelism": count, "completions": count, "template": template}
    return objects.manifest("batch/v1", "Job", name, {"labels": labels}, spec=spec)


def workload(name, priority=0, queue="team", count=1, template=ONE_CPU):
    pod_sets = [{"name": "main", "count": count, "template": template}]
    return objects.manifest(API, "Workload", name, spec={"queueName": queue, "priority": priority, "podSets": pod_sets})


class KueueSide:
    def __init__(self, random: Random, *, with_pods: bool) -> None:
        self.random = random
        self.with_pods = with_pods
        self.resources = random.choice([["cpu"], ["cpu"], ["cpu", "nvidia.com/gpu"]])
        self.flavors = random.choice([["plain"], ["plain"], ["plain", "spot"]])
        self.cohorts = random.choice([{"top": None}, {"top": None, "left": "top", "right": "top"}])
        self.queues = {f"cq{number}": random.choice(list(self.cohorts)) for number in range(random.randint(2, 4))}
        self.numbers = itertools.count(1)
        self.submitted: list[dict] = []

    def setup(self):
        yield from (objects.manifest(API, "ResourceFlavor", name) for name in self.flavors)
        yield from (objects.manifest(API, "WorkloadPriorityClass", f"p{value}", value=value) for value in range(3))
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
        request = {
            each: random.choice([1, 1, 2, 3]) for each in self.resources if each == "cpu" or random.random() < 0.6
        }
        count, priority = random.choice([1, 1, 1, 2]), random.randint(0, 2)
        scheduler = "pumice" if self.with_pods else None
        grace = random.choice([0, 30])
        pod = objects.pod(
            name, request, restartPolicy="Never", schedulerName=scheduler, terminationGracePeriodSeconds=grace
        )
        template = {"spec": pod["spec"]}
        if random.random() < (0.8 if self.with_pods else 0.25):
            return job(name, priority, queue, count, template)
        return workload(name, priority, queue, count, template)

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
            "resourceGroups": self._groups(4, bool(cohort)),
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
