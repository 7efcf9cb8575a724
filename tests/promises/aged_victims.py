"""Scenarios in which the choice of victims matters: jobs of unequal size and age fill the GPUs, in a tree of queues.

Shares name CPUs too, which are sometimes plentiful and sometimes short.
"""

from random import Random

from pumice.testing import objects
from tests.promises import kueue_side
from tests.promises.scenario import Scenario, Step

_PARENTS = {"org": "root", "a": "org", "b": "org", "c": "root"}
_HOUR = 3600


def scenario(random: Random, *, nodes: int, with_workloads: bool = False) -> Scenario:
    """Brute force demands the least loss on two nodes. On more, it only measures how far off the scheduler is."""
    gpus, cpus = 4, random.choice([6, 8, 32])
    setup = [objects.priority_class(priority) for priority in range(3)]
    setup += [objects.node(f"n{number}", {"cpu": cpus, "gpu": gpus}) for number in range(nodes)]
    setup += [_queue(random, name, nodes * cpus, nodes * gpus) for name in _PARENTS]
    setup += kueue_side.one_queue(nodes * cpus) if with_workloads else ()
    steps, priorities = [Step(setup, 1)], random.choice([[0], [0], [0, 0, 1]])
    for number in range(3 * nodes):
        job = _job(
            random, f"old-{number}", random.choice("bbc"), random.choice(priorities), random.choice([1, 1, 2, 3])
        )
        steps.append(Step(job, random.choice([60, _HOUR, 5 * _HOUR])))
    for number in range(2):
        name, priority, pods = f"new-{number}", random.randint(0, 2), random.randint(1, nodes)
        if with_workloads:
            spec = {"schedulerName": "pumice", "restartPolicy": "Never", "priorityClassName": _class(priority)}
            template = {"spec": objects.pod(name, {"cpu": random.randint(2, cpus)}, **spec)["spec"]}
            steps.append(Step([kueue_side.job(name, count=pods, template=template)], 100))
        else:
            steps.append(Step(_job(random, name, random.choice("aaab"), priority, pods), 100))
    return Scenario(_conf(random), steps)


def _queue(random, name, cpus, gpus):
    owed = name in ("a", "org")
    least, most = (1 / 2, 1) if owed else (0, 1 / 3)
    deserved = {"gpu": random.randint(int(least * gpus), int(most * gpus))}
    deserved |= {"cpu": random.choice([2, cpus // 2, cpus])} if random.random() < 0.7 else {}
    return objects.queue(
        name, parent=_PARENTS[name], deserved={} if name == "a" and random.random() < 0.15 else deserved
    )


def _class(priority):
    return objects.priority_class(priority)["metadata"]["name"]


def _job(random, name, queue, priority, pods):
    """Its pods are bare, and so gone once evicted, or a Deployment's."""
    request = {"cpu": random.randint(1, 3), "gpu": random.choice([1, 1, 2, 3])}
    annotations = {objects.GROUP_NAME: name} | ({"volcano.sh/preemptable": "false"} if random.random() < 0.05 else {})
    metadata = {"labels": {"app": name}, "annotations": annotations}
    spec = {"schedulerName": "pumice", "terminationGracePeriodSeconds": 0, "priorityClassName": _class(priority)}
    made = [
        objects.pod_group(name, minMember=random.choice([1, pods]), queue=queue, priorityClassName=_class(priority))
    ]
    if random.random() < 0.6:
        return made + [objects.pod(f"{name}-{index}", request, metadata, **spec) for index in range(pods)]
    template = {"metadata": metadata, "spec": objects.pod(name, request, **spec)["spec"]}
    replicas = {"replicas": pods, "selector": {"matchLabels": {"app": name}}, "template": template}
    return [*made, objects.manifest("apps/v1", "Deployment", name, spec=replicas)]


def _conf(random):
    """Nobody waits long enough for a reservation, which would leave brute force unsure."""
    gang, rest = {"name": "gang"}, [{"name": "priority"}, {"name": "predicates"}]
    rest.append({"name": "capacity", "enableHierarchy": True})
    tiers = [[gang], rest] if random.random() < 0.2 else [[gang, *rest]]
    return {
        "actions": f"enqueue, allocate, {random.choice(['gangreclaim, gangpreempt', 'gangpreempt, gangreclaim'])}",
        "configurations": [{"name": "allocate", "arguments": {"gatherAfter": "1000h"}}],
        "tiers": [{"plugins": plugins} for plugins in tiers],
    }
