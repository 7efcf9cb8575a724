"""Scenarios in which Workloads and Volcano's jobs meet the same guarantees and capabilities."""

from random import Random

from pumice.testing import objects
from tests.promises import kueue_side
from tests.promises.rings import service
from tests.promises.scenario import Scenario, Step

_SHARES = [{"name": "capacity", "enableHierarchy": True}] * 2 + [{"name": "capacity"}, {"name": "proportion"}]


def scenario(random: Random) -> Scenario:
    """Jobs of both kinds come and go, and some Workloads name a PodGroup or a Queue."""
    setup = [*kueue_side.one_queue(12), *kueue_side.priority_classes(), objects.priority_class(0)]
    setup += [objects.node(f"n{number}", {"cpu": 5}) for number in range(2)]
    setup += [_queue(random, "org", None), *(_queue(random, name, random.choice([None, "org"])) for name in "abc")]
    steps, present = [Step(setup, 1)], []
    for number in range(random.randint(5, 9)):
        roll, name, queue = random.random(), f"j{number}", random.choice("abc")
        if roll < 0.15 and present:
            changes = [objects.deletion(obj) for obj in present.pop(random.randrange(len(present)))]
        else:
            cpus, pods = random.randint(1, 3), random.randint(1, 2)
            made = _workload(random, name, queue, cpus, pods) if roll < 0.65 else service(random, name, queue, cpus, 0)
            present.append(changes := list(made))
        steps.append(Step(changes, random.choice([40, 100, 700]), restart=random.random() < 0.1))
    plugins = [{"name": "gang"}, random.choice(_SHARES)]
    return Scenario({"actions": "enqueue, allocate, reclaim", "tiers": [{"plugins": plugins}]}, steps)


def _queue(random, name, parent):
    share = random.randint(1, 4)
    guarantee = {"cpu": random.randint(1, share)} if random.random() < 0.5 else None
    capability = {"cpu": share + random.randint(0, 4)} if random.random() < 0.4 else None
    return objects.queue(name, parent=parent, deserved={"cpu": share}, guarantee=guarantee, capability=capability)


def _workload(random, name, queue, cpus, pods):
    annotations = random.choice([{}, {objects.GROUP_NAME: name}, {"scheduling.volcano.sh/queue-name": queue}])
    if objects.GROUP_NAME in annotations:
        spec = {"queue": queue, "minMember": pods}
        yield objects.manifest("scheduling.volcano.sh/v1beta1", "PodGroup", name, spec=spec)
    pod = objects.pod("any", {"cpu": cpus}, schedulerName="pumice", restartPolicy="Never")
    template = {"metadata": {"annotations": annotations}, "spec": pod["spec"]}
    yield kueue_side.job(name, random.randint(0, 2), count=pods, template=template)
