"""Scenarios in which Workloads have to preempt for nodes as well as for quota, and borrowers have little to give."""

from random import Random

from pumice.testing import objects
from tests.promises import kueue_side
from tests.promises.kueue_side import API, KUEUE
from tests.promises.scenario import Scenario, Step
from tests.promises.volcano_side import HOSTNAME

GPU = "nvidia.com/gpu"
_WITH_BLOCKER = [{GPU: 2}, {"cpu": 3}]
_FILLINGS = [[{GPU: 1}, {GPU: 1}], [{GPU: 1}, {GPU: 1, "cpu": 2}], _WITH_BLOCKER, [{GPU: 2}], [{GPU: 1}]]
"""What runs on one node, of 2 GPUs and 4 CPUs."""


def scenario(random: Random) -> Scenario:
    """Two queues fill two racks with small jobs, node by node in any order. Then larger jobs arrive."""
    racks = {f"n{number}": f"r{number % 2}" for number in range(random.randint(2, 4))}
    flavors = random.choice([["plain"]] * 3 + [["plain", "spot"]])
    setup = [*kueue_side.topology(flavors), *kueue_side.priority_classes()]
    for name, rack in racks.items():
        pool = {"zone": "z0"} if rack == "r1" and "spot" in flavors else {"pool": "main"}
        size = {"cpu": 4, GPU: 2, "pods": random.choice([2, 110, 110])}
        setup.append(objects.node(name, size, {"labels": {"rack": rack, HOSTNAME: name, **pool}}))
    setup.append(objects.manifest(API, "Cohort", "side", spec={"parentName": "top"}))
    gpus = 2 * len(racks) // len(flavors)
    own = random.choice([2, 2, min(4, gpus)])
    lent = random.choice([gpus - own, random.randint(0, gpus - own)])
    for name, quota in {"owner": own, "one": lent, "two": gpus - own - lent + random.choice([0, 0, 0, 2])}.items():
        setup += _queue(random, name, flavors, quota)
    steps = [Step(setup, 1)]
    fillings = _FILLINGS if random.random() < 0.6 else [_WITH_BLOCKER]
    fillers = [(node, request) for node in racks for request in random.choice(fillings)]
    queues = random.choice([["one"], ["one"], ["one", "two"], ["one", "one", "two", "owner"]])
    for number, (node, request) in enumerate(random.sample(fillers, len(fillers))):
        template = _template(request, {}, nodeSelector={HOSTNAME: node})
        small = kueue_side.job(f"small-{number}", random.randint(0, 1), random.choice(queues), 1, template)
        steps.append(Step([small], 2))
    for name in ("first", "second"):
        asked = random.choice([{"required": "rack"}, {"required": HOSTNAME}, {"preferred": "rack"}, {}])
        template = _template({GPU: random.choice([1, 2, 2, 2]), "cpu": random.choice([2, 4])}, asked)
        steps.append(Step([kueue_side.job(name, 2, "owner", own // 2, template)], 100))
    return Scenario(kueue_side.conf(random, 0.4) | _WITH_FILTERS, steps)


_WITH_FILTERS = {"tiers": [{"plugins": [{"name": name} for name in ("gang", "capacity", "predicates")]}]}


def _queue(random, name, flavors, gpus):
    quotas = [
        {"name": "cpu", "nominalQuota": random.choice([8, 99] if name == "owner" else [2, 99, 99])},
        {"name": GPU, "nominalQuota": gpus},
    ]
    groups = [{"coveredResources": ["cpu", GPU], "flavors": [{"name": each, "resources": quotas} for each in flavors]}]
    preemption = {
        "withinClusterQueue": random.choice(["LowerPriority", "Never"]),
        "reclaimWithinCohort": random.choice(["Any", "Any", "LowerPriority"]),
    }
    cohort = random.choice(["top", "top", "side"])
    spec = {"namespaceSelector": {}, "cohortName": cohort, "preemption": preemption, "resourceGroups": groups}
    yield objects.manifest(API, "ClusterQueue", name, spec=spec)
    yield objects.manifest(API, "LocalQueue", name, spec={"clusterQueue": name})


def _template(request, topology, **spec):
    pod = objects.pod("any", request, schedulerName="pumice", restartPolicy="Never", **spec)
    annotations = {f"{KUEUE}/podset-{kind}-topology": level for kind, level in topology.items()}
    return {"metadata": {"annotations": annotations}, "spec": pod["spec"]}
