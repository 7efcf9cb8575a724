"""Scenarios in which gangs compete for few devices, by claims of every kind, while writes fail and slices change."""

from random import Random

from pumice.testing import objects
from tests.devices.objects import DRIVER, GPUS, ask, claim, device_class, gpu, pool, template, using
from tests.promises.scenario import Fault, Scenario, Step

_PLUGINS = ("priority", "gang", "predicates", "capacity", "nodeorder")
_TEMPLATES = {
    "any": template("any"),
    "two": template("two", ask(count=2)),
    "a100": template("a100", ask("a100")),
    "all": template("all", ask("l4", allocationMode="All")),
    "either": template("either", [ask("a100"), ask("l4", count=2)]),
    "pair": template("pair", ask(), ask(), constraints=[{"matchAttribute": f"{DRIVER}/numa"}]),
}
_SHARED = ("team-a", "team-b")


def scenario(random: Random) -> Scenario:
    nodes = [f"n{index}" for index in range(random.randint(1, 3))]
    setup = [*map(objects.priority_class, (0, 5, 10)), device_class(), *_TEMPLATES.values(), *map(claim, _SHARED)]
    setup += [objects.node(name, {"cpu": random.choice([4, 8])}) for name in nodes]
    setup += [_pool(random, name, 1) for name in nodes]
    setup += [pool("net", "l4", allNodes=True)] if random.random() < 0.2 else []
    for name in ("a", "b"):
        capability = {GPUS: random.randint(3, 5)} if random.random() < 0.3 else {}
        setup.append(
            objects.queue(name, deserved={GPUS: random.randint(1, 3)}, capability=capability, reclaimable=True)
        )
    steps, jobs = [Step(setup)], []
    for number in range(random.randint(5, 8)):
        changes = [_job(random, f"job-{number}")]
        if jobs and random.random() < 0.3:
            changes.append(objects.deletion(jobs.pop(random.randrange(len(jobs)))))
        if random.random() < 0.1:
            changes.append(_pool(random, random.choice(nodes), number + 2))
        jobs.append(changes[0])
        mishap = random.choice(["refused", "lost-request", "lost-answer", "crash"])
        faults = [Fault(random.choice(["bind", "any"]), random.randrange(12), mishap)] if random.random() < 0.3 else []
        steps.append(Step(changes, random.choice([2, 20, 700]), restart=random.random() < 0.1, faults=faults))
    conf = {
        "actions": "enqueue, allocate, reclaim, gangpreempt",
        "tiers": [{"plugins": [{"name": name} for name in _PLUGINS]}],
    }
    return Scenario(conf, steps)


def _pool(random, node, generation):
    devices = [gpu(random.choice(["l4", "a100"]), random.randrange(2)) for _ in range(random.randint(2, 4))]
    return pool(node, *devices, generation=generation)


def _job(random, name):
    def task(number):
        shared = [random.choice(_SHARED)] if random.random() < 0.2 else []
        own = [random.choice(["any", *_TEMPLATES])] if random.random() < (0.3 if shared else 0.8) else []
        fields = {"terminationGracePeriodSeconds": random.choice([0, 10]), **using(*own, shared=shared)}
        spec = objects.pod("any", {"cpu": 1}, schedulerName="pumice", restartPolicy="Never", **fields)["spec"]
        return {"name": f"task-{number}", "replicas": random.randint(1, 2), "template": {"spec": spec}}

    tasks = [task(number) for number in range(random.choice([1, 1, 2]))]
    fields = {
        "schedulerName": "pumice",
        "queue": random.choice("ab"),
        "minAvailable": random.choice([1, *[sum(each["replicas"] for each in tasks)] * 2]),
        "priorityClassName": f"priority-{random.choice([0, 5, 10])}",
        "tasks": tasks,
    }
    return objects.manifest("batch.volcano.sh/v1alpha1", "Job", name, spec=fields)
