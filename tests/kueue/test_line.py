"""The line against a plain model of it: a set of parked lots, and a comparison of one Workload with another."""

import random

import pytest

from pumice.model.job import Job
from pumice.model.line import Line, size_of
from pumice.model.quota import QuotaQueue
from pumice.model.reasons import Reason
from pumice.model.resources import FrozenMap
from pumice.model.rules import NodeRules
from pumice.model.selectors import Selector
from pumice.model.workload import PodSet, Workload

RULES = NodeRules(), NodeRules(selector=Selector.of({"pool": "spot"}))


def draw(chance, serial):
    job, workload = Job("default", f"w{serial}", QuotaQueue("a", "ClusterQueue")), Workload(serial)
    job.priority, workload.queued_at = chance.randrange(2), chance.randrange(9)
    request = FrozenMap({name: chance.randint(1, 3) for name in chance.sample(["cpu", "memory"], chance.randint(1, 2))})
    rules = RULES[chance.random() < 0.1]
    workload.pod_sets = (PodSet("main", 2, chance.randint(1, 2), request, rules),) * (1 + (chance.random() < 0.1))
    return job, workload


def asks_as_much(one, other):
    return len(one.pod_sets) == len(other.pod_sets) and all(
        ours.rules == theirs.rules
        and ours.min_count >= theirs.min_count
        and all(ours.request.get(name, 0) >= amount for name, amount in theirs.request.items())
        for ours, theirs in zip(one.pod_sets, other.pod_sets, strict=True)
    )


@pytest.mark.parametrize("seed", range(5))
def test_the_line_agrees_with_its_plain_model(seed):
    chance, line, waiting, parked, skipped = random.Random(seed), Line(), [], {}, 0

    def awake():
        """A lot that gets another first member is awake again."""
        lots = sorted(line.lots.values(), key=lambda lot: lot.members[0][0])
        for lot in lots:
            if parked.get(lot) is not lot.members[0][1]:
                parked.pop(lot, None)
        return [lot for lot in lots if lot not in parked]

    for serial in range(400):
        step = chance.choice(["add", "add", "remove", "wake", "fail", "fail", "fail"])
        if step == "add":
            waiting.append(draw(chance, serial))
            line.add(*waiting[-1])
        elif step == "remove" and waiting:
            line.remove(*waiting.pop(chance.randrange(len(waiting))))
        elif step == "wake":
            line.wake()
            parked.clear()
        elif step == "fail" and (first := line.first()):
            failed = [first.members[0][2], draw(chance, serial)[1]]
            first.verdict.reason, parked[first] = Reason("no"), first.members[0][1]
            line.park(first)
            line.park_while_as_large([size_of(each) for each in failed])
            for lot in awake():
                if not (lot.verdict.reason and any(asks_as_much(lot.members[0][2], each) for each in failed)):
                    break
                parked[lot], skipped = lot.members[0][1], skipped + 1
        assert line.awake() == awake() and line.first() is next(iter(awake()), None)
    assert skipped
