"""Random scenarios, small enough for brute force and crowded enough that jobs must fight.

Every choice comes from one `Random`: Hypothesis supplies it in the tests, and a seed in the soak.
"""

from itertools import pairwise
from random import Random

from tests.promises.kueue_side import KueueSide
from tests.promises.scenario import Family, Fault, Scenario, Step
from tests.promises.volcano_side import VolcanoSide

LONG_ENOUGH = 2000
"""Seconds for every back-off, grace period and claim to run out."""

FAMILIES = {
    "capacity": Family("capacity"),
    "hierarchy": Family("hierarchy"),
    "proportion": Family("proportion"),
    "hdrf": Family("hdrf"),
    "one-queue": Family("one-queue"),
    "topology": Family("capacity", racks=True),
    "kueue": Family("hierarchy", volcano=False, kueue=True),
    "fair": Family("hierarchy", volcano=False, kueue=True, fair=1),
    "mixed": Family("hierarchy", kueue=True, fair=0.3),
    "subgroups": Family("capacity", racks=True, subgroups=True),
    "kueue-topology": Family("capacity", racks=True, kueue=True, fair=0.3),
    "converge": Family("hierarchy", converges=True),
}


def scenario(random: Random, name: str) -> Scenario:
    family, sides = FAMILIES[name], []
    if family.volcano:
        sides.append(VolcanoSide(random, family))
    if family.kueue:
        sides.append(KueueSide(random, family))
    fair = random.random() < family.fair
    troubled = random.random() < 0.4
    steps = [Step([obj for side in sides for obj in (*side.setup(), *side.occupants())], 5)]
    for _ in range(random.randint(2, 6)):
        objects = [obj for _ in range(random.choice([1, 1, 2])) for obj in random.choice(sides).change()]
        steps.append(Step(objects, random.choice([100, 100, 0, 0, 10, 45])))
        if troubled:
            steps[-1].restart = random.random() < 0.15
            steps[-1].faults = [_fault(random) for _ in range(random.choice([0, 1, 1, 2]))]
    return Scenario(_conf(random, family.shares, racks=family.racks, fair=fair), steps)


def _fault(random: Random) -> Fault:
    sort = random.choice(["bind", "evict", "claim", "any"])
    mishap = random.choice(["refused", "lost-request", "lost-answer", "crash"])
    nth = random.randint(0, 12 if sort == "any" else 2)
    return Fault(sort, nth, mishap, 1 if mishap == "crash" else random.choice([1, 1, 3, 50]))


def _conf(random: Random, shares: str, *, racks: bool, fair: bool) -> dict:
    plugins = [{"name": "gang"}, {"name": "predicates"}]
    plugins += [{"name": name} for name in ("priority", "conformance") if random.random() < 0.9]
    plugins += [{"name": name} for name in ("nodeorder", "binpack", "overcommit") if random.random() < 0.3]
    plugins += [{"name": "network-topology-aware"}] if racks else []
    if shares == "hdrf":
        plugins.append({"name": "drf", "enableHierarchy": True})
    elif random.random() < 0.6:
        plugins.append({"name": "drf", "enablePreemptable": random.random() < 0.5})
    if shares in ("capacity", "hierarchy"):
        plugins.append({"name": "capacity", "enableHierarchy": shares == "hierarchy"})
    elif shares == "proportion":
        plugins.append({"name": "proportion"})
    random.shuffle(plugins)
    cuts = [0, *sorted(random.randint(1, len(plugins)) for _ in range(2)), len(plugins)]
    tiers = [{"plugins": plugins[start:end]} for start, end in pairwise(cuts) if start < end]
    evicting = random.choice(
        [["reclaim", "preempt"], ["preempt", "reclaim"], ["reclaim"], ["gangreclaim", "gangpreempt"]]
    )
    evicting = ["preempt"] if shares == "one-queue" else evicting
    arguments = {"allocate": {"gatherAfter": random.choice(["24h", "24h", "24h", "60s"])}}
    arguments |= {"preempt": {"allowWholeBundle": True}} if "preempt" in evicting and random.random() < 0.7 else {}
    arguments |= {"enqueue": {"fairSharing": True}} if fair else {}
    return {
        "actions": ", ".join(["enqueue", "allocate", "backfill", *evicting]),
        "configurations": [{"name": name, "arguments": values} for name, values in arguments.items()],
        "tiers": tiers,
    }
