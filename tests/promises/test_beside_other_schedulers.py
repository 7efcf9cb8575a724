"""Random jobs among nominated pods and Kubernetes' own gangs. The checker judges every cycle."""

import random

import pytest

from pumice.testing import objects
from pumice.testing.checker.coverage import Check
from tests.promises.totals import audit


def scheduling_group(rng, name):
    size = rng.randint(1, 3)
    spec = {"schedulingPolicy": {"gang": {"minCount": rng.randint(1, size)}}, "priorityClassName": priority(rng)}
    spec["disruptionMode"] = {rng.choice(["single", "all"]): {}}
    queue = {"annotations": {"scheduling.volcano.sh/queue-name": rng.choice("ab")}}
    yield objects.manifest("scheduling.k8s.io/v1beta1", "PodGroup", name, queue, spec=spec)
    for index in range(size):
        yield objects.pod(f"{name}-{index}", {"cpu": 2}, schedulerName="pumice", schedulingGroup={"podGroupName": name})


def nominee(rng, name):
    """Half of them are never bound, and some wait for a node that does not exist."""
    selector = rng.choice([None, {"no-node-has": "this"}])
    pod = objects.pod(name, {"cpu": rng.randint(1, 6)}, priorityClassName=priority(rng), nodeSelector=selector)
    return pod | {"status": {"nominatedNodeName": rng.choice(["n0", "n1", "gone"])}}


def priority(rng):
    return f"priority-{rng.randrange(4)}"


@pytest.mark.parametrize("seed", range(20))
def test_the_promises_hold(cluster, seed):
    rng, deletable = random.Random(seed), []
    audit(cluster.simulation)
    cluster.node("n0", cpu=4).node("n1", cpu=8).queue("a", deserved={"cpu": 4}).queue("b", deserved={"cpu": 4})
    cluster.apply(*map(objects.priority_class, range(4))).submit("first", queue="a")
    cluster.settle(actions=rng.choice(["enqueue, allocate, reclaim, preempt", "enqueue, allocate, gangpreempt"]))
    for name in map("j{}".format, range(10)):
        match rng.choices(["job", "group", "nominee", "delete", "restart"], [7, 2, 5, 4, 1])[0]:
            case "job":
                sizes = {"pods": rng.randint(1, 3), "cpu": rng.randint(1, 4)}
                grace = {"terminationGracePeriodSeconds": rng.choice([0, 30])}
                cluster.submit(name, priority=rng.randrange(4), queue=rng.choice("ab"), spec=grace, **sizes)
                deletable.append((name, "PodGroup"))
            case "group":
                cluster.apply(*scheduling_group(rng, name))
            case "nominee":
                cluster.apply(nominee(rng, name))
                deletable.append((name, "Pod"))
            case "delete" if deletable:
                cluster.delete(*deletable.pop(rng.randrange(len(deletable))))
            case "restart":
                cluster.restart()
        cluster.settle(wait=rng.choice([0, 5, 20, 700]))
    assert cluster.checker.coverage.checked[Check.NODE_FIT]
