"""Scenarios that run over time: jobs keep arriving, run for a while and end, so that room is always being freed.

Only here can a job be passed again and again, so this is where order and starvation show. The pods also have what
real ones have: init containers, sidecars, overhead, tolerations, node affinity and harmless volumes.
"""

import itertools
from random import Random

from pumice.testing import objects
from tests.promises import kueue_side
from tests.promises.scenario import Scenario, Step

RUN_TIME = "pumice.dev/run-time"
_TICK = 10
"""Seconds from one step to the next."""
_TAINT = {"key": "dedicated", "value": "batch", "effect": "NoSchedule"}
_TOLERATIONS = [
    {"key": "dedicated", "operator": "Exists"},
    {"key": "dedicated", "value": "batch", "effect": "NoSchedule"},
    {"key": "dedicated", "value": "web"},
    {"key": "dedicated", "operator": "Exists", "effect": "NoExecute"},
    {"operator": "Exists"},
]
_HOST_PORT = {"ports": [{"containerPort": 80, "hostPort": 8080}]}
_PRIORITIES = (0, 10, 20)


class Stream:
    """Small jobs that keep a small cluster full, and early on one gang that needs most of it.

    A subclass adds to the first step in `setup`, and to the later ones in `events`.
    """

    ticks = 16
    evicting_actions = ("", "", "gangpreempt")
    """One entry is chosen. With `reclaim`, the check of starvation would mostly be skipped."""
    gather_after = ("30s", "24h")
    extra_plugins = ()

    def __init__(self, random: Random) -> None:
        self.random = random
        self.numbers = itertools.count(1)
        self.cpus = random.randint(3, 4)
        self.nodes = [f"n{number}" for number in range(self.node_count())]
        self.queues = random.choice([["a"], ["a"], ["a", "b"]])
        self.has_taints = len(self.nodes) > 1 and random.random() < 0.4

    @classmethod
    def scenario(cls, random: Random) -> Scenario:
        stream = cls(random)
        gang_comes = random.randint(1, 2)
        steps = [Step([*stream.setup(), *stream.arrivals(len(stream.nodes) * stream.cpus)], _TICK)]
        for tick in range(1, cls.ticks):
            gang = stream.large_gang() if tick == gang_comes else []
            arrivals = stream.arrivals(random.randint(len(stream.nodes) - 1, len(stream.nodes)) or 1)
            steps.append(Step([*gang, *stream.events(tick), *arrivals], _TICK))
        return Scenario(stream.conf(), steps)

    def node_count(self):
        return self.random.choice([1, 1, 2])

    def conf(self):
        random = self.random
        names = ["gang", "predicates", "capacity", *self.extra_plugins]
        names += [
            name for name, chance in (("priority", 0.9), ("drf", 0.5), ("binpack", 0.5)) if random.random() < chance
        ]
        random.shuffle(names)
        plugins = [{"name": name} | ({"enablePreemptable": False} if name == "drf" else {}) for name in names]
        return {
            "actions": f"enqueue, allocate, backfill, {random.choice(self.evicting_actions)}".removesuffix(", "),
            "configurations": [{"name": "allocate", "arguments": {"gatherAfter": random.choice(self.gather_after)}}],
            "tiers": [{"plugins": plugins}],
        }

    def setup(self):
        yield from map(objects.priority_class, _PRIORITIES)
        overhead = {"podFixed": {"cpu": "500m"}}
        yield objects.manifest("node.k8s.io/v1", "RuntimeClass", "sandbox", handler="sandbox", overhead=overhead)
        for name in self.nodes:
            yield self.node(name, taints=[_TAINT] if self.has_taints and name == "n0" else [])
        share = len(self.nodes) * self.cpus // len(self.queues)
        yield from (objects.queue(name, deserved={"cpu": share}) for name in self.queues)

    def events(self, tick):
        return []

    def node(self, name, **spec):
        return objects.node(name, {"cpu": self.cpus}, {"labels": {"kubernetes.io/hostname": name}}, **spec)

    def arrivals(self, count):
        return [obj for _ in range(count) for obj in self.small_job()]

    def small_job(self):
        random = self.random
        priority = random.choice([0, 0, 0, 10, 10, 10, 10, 20])
        return self.gang(f"j{next(self.numbers)}", random.choice([1, 1, 1, 1, 2]), self.pod_spec(), priority)

    def large_gang(self):
        cpus, container = self.random.choice([(self.cpus, None), (self.cpus, None), (self.cpus - 1, _HOST_PORT)])
        spec = self.plain_spec(cpus, container=container, tolerations=[{"operator": "Exists"}])
        return self.gang("large", self.random.randint(1, len(self.nodes)), spec, self.random.choice([10, 20, 20]))

    def gang(self, name, count, spec, priority):
        """A Volcano Job, whose evicted pods come back, or a PodGroup with bare pods, which do not."""
        random = self.random
        metadata = {"annotations": {RUN_TIME: f"{random.randint(12, 40)}s"}}
        if random.random() < 0.8:
            return [self.pod_group(name, count, priority, metadata), *self.pods(name, name, count, spec)]
        tasks = [{"name": "main", "replicas": count, "template": {"spec": spec}}]
        fields = {"schedulerName": "pumice", "minAvailable": count, "tasks": tasks, **self._queue_and_class(priority)}
        return [objects.manifest("batch.volcano.sh/v1alpha1", "Job", name, metadata, spec=fields)]

    def pod_group(self, name, minimum, priority, metadata=None, **spec):
        return objects.pod_group(name, metadata, minMember=minimum, **self._queue_and_class(priority), **spec)

    def pods(self, group, prefix, count, spec, **annotations):
        metadata = {"annotations": {objects.GROUP_NAME: group, **annotations}}
        return [objects.manifest("v1", "Pod", f"{prefix}-{index}", metadata, spec=spec) for index in range(count)]

    def plain_spec(self, cpus, **fields):
        grace = self.random.choice([0, 0, 5])
        pod = objects.pod("any", {"cpu": cpus}, schedulerName="pumice", terminationGracePeriodSeconds=grace, **fields)
        return pod["spec"]

    def pod_spec(self):
        random = self.random
        helper = {"name": "helper", "image": "pause", "resources": {"requests": {"cpu": "500m"}}}
        setup = {"name": "setup", "image": "pause", "resources": {"requests": {"cpu": "1500m"}}}
        elsewhere = {"key": "kubernetes.io/hostname", "operator": "NotIn", "values": ["n1"]}
        required = {
            "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{"matchExpressions": [elsewhere]}]}
        }
        extras = [
            {"initContainers": [setup]},
            {"initContainers": [helper | {"restartPolicy": "Always"}]},
            {"initContainers": [helper | {"restartPolicy": "Always"}, setup]},
            {"runtimeClassName": "sandbox"},
            {"volumes": [{"name": "scratch", "emptyDir": {}}]},
            {"affinity": {"nodeAffinity": required}},
            {"container": _HOST_PORT},
        ]
        fields = random.choice(extras) if random.random() < 0.25 else {}
        if self.has_taints and random.random() < 0.8:
            fields |= {"tolerations": [random.choice(_TOLERATIONS)]}
        return self.plain_spec(1, **fields)

    def _queue_and_class(self, priority):
        priority_class = objects.priority_class(priority)["metadata"]["name"]
        return {"queue": self.random.choice(self.queues), "priorityClassName": priority_class}


class WithServices(Stream):
    """Deployments that never end run beside the jobs, and most of them have something that vetoes their eviction."""

    ticks = 10
    evicting_actions = ("gangreclaim, gangpreempt",)
    gather_after = ("30s", "24h", "24h", "24h")
    extra_plugins = ("conformance", "pdb", "cdp", "min-runtime")

    def node_count(self):
        return 2

    def setup(self):
        yield from super().setup()
        if self.random.random() < 0.3:
            yield objects.queue("a", {"annotations": {"pumice.dev/min-runtime": "25s"}}, deserved={"cpu": self.cpus})
        for number in range(self.random.randint(1, 2)):
            yield from self._service(f"service-{number}")

    def _service(self, name):
        random, replicas = self.random, self.random.randint(2, 3)
        veto = random.choice(["budget", "budget", "cooldown", "annotation", "critical", None])
        annotations = {objects.GROUP_NAME: name}
        annotations |= {"volcano.sh/cooldown-time": "45s"} if veto == "cooldown" else {}
        annotations |= {"volcano.sh/preemptable": "false"} if veto == "annotation" else {}
        spec = self.plain_spec(1, priorityClassName="system-cluster-critical" if veto == "critical" else None)
        selector = {"matchLabels": {"app": name}}
        template = {"metadata": {"labels": {"app": name}, "annotations": annotations}, "spec": spec}
        yield self.pod_group(name, 1, 0)
        yield objects.manifest(
            "apps/v1", "Deployment", name, spec={"replicas": replicas, "selector": selector, "template": template}
        )
        if veto == "budget":
            budget = random.choice([{"minAvailable": random.randint(1, replicas)}, {"maxUnavailable": 1}])
            yield objects.manifest("policy/v1", "PodDisruptionBudget", name, spec={"selector": selector} | budget)


class WithDrivers(Stream):
    """As with Spark, some jobs start with one driver pod, and add executors to their PodGroup in later steps."""

    ticks = 10
    evicting_actions = ("", "gangpreempt", "gangreclaim, gangpreempt")

    def __init__(self, random: Random) -> None:
        super().__init__(random)
        self.drivers = []

    def node_count(self):
        return 2

    def events(self, tick):
        random, made = self.random, []
        for name in self.drivers[-2:]:
            if random.random() < 0.5:
                run_time = {RUN_TIME: f"{random.randint(15, 30)}s"}
                made += self.pods(name, f"{name}-executor{tick}", random.randint(1, 2), self.pod_spec(), **run_time)
        if tick % 3 == 1:
            self.drivers.append(name := f"driver-{tick}")
            wanted = {"cpu": str(random.randint(1, 3))} if random.random() < 0.5 else None
            made.append(self.pod_group(name, 1, random.choice(_PRIORITIES), minResources=wanted))
            made += self.pods(name, name, 1, self.plain_spec(1), **{RUN_TIME: "70s"})
        return made


class WithLostNodes(Stream):
    """Nodes are deleted with their pods, cordoned or tainted, and come back."""

    ticks = 10
    evicting_actions = ("", "gangreclaim, gangpreempt")

    def node_count(self):
        return self.random.randint(2, 3)

    def events(self, tick):
        random, name = self.random, self.random.choice(self.nodes)
        if random.random() < 0.5:
            return []
        lost, back = objects.deletion(self.node(name)), self.node(name)
        return [
            random.choice(
                [lost, lost, back, back, self.node(name, unschedulable=True), self.node(name, taints=[_TAINT])]
            )
        ]


def of_workloads(random: Random) -> Scenario:
    """Workloads that end, in one Cohort whose ClusterQueues lend to each other and preempt."""
    queues = [f"cq{number}" for number in range(random.randint(2, 3))]
    setup = [objects.manifest(kueue_side.API, "ResourceFlavor", "plain")]
    setup += kueue_side.priority_classes()
    spare = kueue_side.resource_groups(random.choice([0, 2, 4]))
    setup.append(objects.manifest(kueue_side.API, "Cohort", "all", spec={"resourceGroups": spare}))
    for name in queues:
        preemption = {
            "withinClusterQueue": random.choice(["LowerPriority", "LowerOrNewerEqualPriority", "Never"]),
            "reclaimWithinCohort": random.choice(["Any", "Any", "Any", "LowerPriority", "Never"]),
        }
        strategy = "StrictFIFO" if random.random() < 0.1 else "BestEffortFIFO"
        spec = {"queueingStrategy": strategy, "fairSharing": {"weight": random.choice(["1", "1", "2"])}}
        setup += kueue_side.cluster_queue(name, random.randint(0, 3), "all", preemption, **spec)

    def work(name):
        make = kueue_side.job if random.random() < 0.15 else kueue_side.workload
        obj = make(name, random.randint(0, 2), random.choice(queues), random.choice([1, 1, 2, 3]))
        obj["metadata"]["annotations"] = {RUN_TIME: f"{random.randint(20, 60)}s"}
        return obj

    steps = [Step(setup, 1)]
    steps += [Step([work(f"w{tick}-{n}") for n in range(random.randint(1, 2))], _TICK) for tick in range(10)]
    return Scenario(kueue_side.conf(random, chance_of_fair_sharing=0.6), steps)
