"""Streams in which jobs say when they will end: truly, too early, by a deadline, or not at all.

Every job ends, or is a service. Large gangs get reservations soon, and small jobs ask for the room that is kept idle.
"""

import itertools
from random import Random

from pumice.api import quantity
from pumice.manifests.pods import held_request
from pumice.testing import objects
from tests.promises import kueue_side
from tests.promises.scenario import Scenario, Step
from tests.promises.streams import RUN_TIME, Stream

ESTIMATE = "pumice.dev/estimate"
_HONEST, _MIXED = ("true", "true", "generous", "deadline"), ("true", "true", "deadline", "missing", "overrun")


def _times(random, manners):
    """A manner of declaring, the seconds that a job really runs, and those that it declares."""
    manner, seconds = random.choice(manners), random.choice([8, 8, 15, 25, 40, 70])
    if manner == "overrun":
        return manner, random.choice([30, 200, 200]), random.choice([5, 10])
    return manner, seconds, seconds + random.choice([5, 20]) if manner == "generous" else seconds


def _service(name, replicas, spec, metadata=None, **annotations):
    template = {"metadata": {"labels": {"app": name}, "annotations": annotations}, "spec": spec}
    fields = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}
    return objects.manifest("apps/v1", "Deployment", name, metadata, spec=fields)


class WithEstimates(Stream):
    """One queue without limits, often beside a service."""

    ticks = 8
    evicting_actions = ("", "", "", "gangpreempt")
    gather_after = ("5s", "15s")

    def __init__(self, random: Random) -> None:
        super().__init__(random)
        self.queues = ["a"]
        self.manners = random.choice([_HONEST, _HONEST, _MIXED, _MIXED, ("true", "overrun")])

    def node_count(self):
        return self.random.choice([1, 2, 2])

    def setup(self):
        yield from super().setup()
        if self.random.random() < 0.4:
            yield self.pod_group("service", 1, self.random.choice([0, 20]))
            yield _service("service", 1, self.plain_spec(1), **{objects.GROUP_NAME: "service"})

    def events(self, tick):
        random = self.random
        if random.random() < 0.75:
            return []
        spec = self.plain_spec(random.randint(2, self.cpus))
        return self.gang(f"wide-{tick}", random.randint(1, len(self.nodes)), spec, random.choice([0, 10, 20]))

    def gang(self, name, count, spec, priority):
        random, (manner, seconds, declared) = self.random, _times(self.random, self.manners)
        spec = spec | ({"activeDeadlineSeconds": seconds + 1} if manner == "deadline" else {})
        job, *pods = super().gang(name, count, spec, priority)
        annotations = job["metadata"]["annotations"] = {RUN_TIME: f"{seconds}s"}
        if manner not in ("missing", "deadline") and not pods and random.random() < 0.5:
            job["spec"]["runningEstimate"] = f"{declared}s"
        elif manner not in ("missing", "deadline"):
            annotations[ESTIMATE] = f"{declared}s"
        if manner == "overrun" and random.random() < 0.15:
            annotations["volcano.sh/preemptable"] = "false"
        return [job, *pods]


class WithLimits(WithEstimates):
    """Two or three queues with shares, some of which have a capability or a guarantee."""

    evicting_actions = ("", "", "gangreclaim", "gangreclaim, gangpreempt")

    def __init__(self, random: Random) -> None:
        super().__init__(random)
        self.queues = random.choice([["a", "b"], ["a", "a", "a", "b"], ["a", "b", "c"]])

    def node_count(self):
        return 2

    def conf(self):
        conf = super().conf()
        for plugin in conf["tiers"][0]["plugins"]:
            if plugin["name"] == "capacity" and self.random.random() < 0.25:
                plugin["name"] = "proportion"
        return conf

    def setup(self):
        random, total = self.random, len(self.nodes) * self.cpus
        yield from (obj for obj in super().setup() if obj["kind"] != "Queue")
        for name in dict.fromkeys(self.queues):
            share = random.randint(1, self.cpus + 1)
            capability = {"cpu": random.randint(max(share, self.cpus), total)} if random.random() < 0.4 else None
            guarantee = {"cpu": 1} if random.random() < 0.1 else None
            yield objects.queue(name, deserved={"cpu": share}, capability=capability, guarantee=guarantee)


class WithMinResources(WithLimits):
    """Every PodGroup names what its pods ask for, so that `enqueue` has a say in all of them."""

    def gang(self, name, count, spec, priority):
        job, *pods = super().gang(name, count, spec, priority)
        if pods:
            job["spec"]["minResources"] = {"cpu": quantity("cpu", count * held_request(pods[0])["cpu"])}
        return [job, *pods]


def behind_unknown_ends(random: Random) -> Scenario:
    """One gang waits for pods that never end, while nothing happens for hours but that a few small jobs come."""
    stream = Stream(random)

    def endless(name, count, cpus, **annotations):
        return [
            stream.pod_group(name, count, 10),
            *stream.pods(name, name, count, stream.plain_spec(cpus), **annotations),
        ]

    conf, setup = stream.conf(), list(stream.setup())
    conf["configurations"][0]["arguments"]["gatherAfter"] = "30s"
    for number in range(random.randint(1, 2)):
        setup += endless(f"stuck{number}", 1, 1, **random.choice([{}, {}, {ESTIMATE: "5m"}, {ESTIMATE: "1h"}]))
    steps = [Step(setup, 5), Step(endless("large", len(stream.nodes), stream.cpus), 60)]
    for hours in 4, 16:
        small = stream.gang(f"small{hours}", 1, stream.plain_spec(1), 0)
        steps += [Step(small, 60), Step([], hours * 3600), Step([], 3 * hours * 3600)]
    return Scenario(conf, steps)


def of_workloads(random: Random, *, with_nodes: bool) -> Scenario:
    """ClusterQueues with `pumice.dev/gather-after`, in one Cohort. `with_nodes`, most have `pumice.dev/fit-nodes`."""
    flavors = random.choice([["plain"], ["plain"], ["plain", "spot"]])
    queues = random.choice([["cq0"], ["cq0"], ["cq0", "cq0", "cq1"], ["cq0", "cq1", "cq2"]])
    manners, numbers = random.choice([_HONEST, _HONEST, _MIXED, ("true", "overrun")]), itertools.count(1)
    setup = [objects.manifest(kueue_side.API, "ResourceFlavor", name) for name in flavors]
    setup += kueue_side.priority_classes()
    setup += [objects.node(f"n{number}", {"cpu": 3}) for number in range(2 if with_nodes else 0)]
    quota = random.choice([6, 12]) if with_nodes else 6  # With 12, only the nodes are short.
    for name in dict.fromkeys(queues):
        setup += _gathering_queue(random, name, flavors, quota // len(set(queues)), with_nodes=with_nodes)

    def template(cpus, **spec):
        scheduler = "pumice" if with_nodes else None
        return {"spec": objects.pod("any", {"cpu": cpus}, schedulerName=scheduler, **spec)["spec"]}

    def work(count, cpus, priority):
        manner, seconds, declared = _times(random, manners)
        pods = template(cpus, restartPolicy="Never", terminationGracePeriodSeconds=random.choice([0, 5]))
        make = kueue_side.job if with_nodes else kueue_side.workload
        obj = make(f"w{next(numbers)}", priority, random.choice(queues), count, pods)
        annotations = obj["metadata"]["annotations"] = {RUN_TIME: f"{seconds}s"}
        if manner == "deadline" and with_nodes:
            pods["spec"]["activeDeadlineSeconds"] = seconds + 1
        elif manner == "deadline":
            obj["spec"]["maximumExecutionTimeSeconds"] = seconds + 1
        elif manner != "missing":
            annotations[ESTIMATE] = f"{declared}s"
        return obj

    def small(count):
        return [work(1, random.choice([1, 1, 1, 2]), random.choice([0, 1, 1, 1, 2])) for _ in range(count)]

    if random.random() < 0.3:
        sent_to = {"labels": {f"{kueue_side.KUEUE}/queue-name": random.choice(queues)}}
        setup.append(_service("service", 1, template(1)["spec"], sent_to))
    steps = [Step([*setup, *small(4 * len(flavors))], 5)]
    for tick in range(7):
        large = [work(2, random.randint(2, 3), random.randint(1, 2))] if tick == 0 or random.random() < 0.15 else []
        steps.append(Step([*large, *small(random.randint(1, 2))], 10, restart=random.random() < 0.03))
    conf = kueue_side.conf(random, chance_of_fair_sharing=0.4)
    conf["tiers"][0]["plugins"] += [{"name": "predicates"}, {"name": "network-topology-aware"}] if with_nodes else []
    return Scenario(conf, steps)


def _gathering_queue(random, name, flavors, cpus, *, with_nodes):
    preemption = {
        "withinClusterQueue": random.choice(["Never", "Never", "Never", "LowerPriority"]),
        "reclaimWithinCohort": random.choice(["Never", "Never", "Any", "LowerPriority"]),
    }
    strategy = "StrictFIFO" if random.random() < 0.05 else "BestEffortFIFO"
    queue, local = kueue_side.cluster_queue(name, cpus, "all", preemption, queueingStrategy=strategy)
    (group,) = queue["spec"]["resourceGroups"]
    group["flavors"] = [group["flavors"][0] | {"name": flavor} for flavor in flavors]
    annotations = queue["metadata"]["annotations"] = {}
    if name == "cq0" or random.random() < 0.6:
        annotations["pumice.dev/gather-after"] = random.choice(["5s", "15s"])
    if with_nodes and random.random() < 0.8:
        annotations["pumice.dev/fit-nodes"] = "true"
    return queue, local
