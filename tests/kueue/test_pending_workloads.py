"""PendingWorkloads against a plain model: a set of parked classes, and a comparison of two Workloads."""

import random

import pytest

from pumice.model.job import Job
from pumice.model.pending_workloads import PendingWorkloads, size_of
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
def test_pending_workloads_agree_with_their_plain_model(seed):
    chance, pending, waiting, parked, skipped = random.Random(seed), PendingWorkloads(), [], {}, 0

    def awake():
        """A class that gets another first member is awake again."""
        classes = sorted(pending.classes.values(), key=lambda alike: alike.head.position)
        for alike in classes:
            if parked.get(alike) is not alike.head.job:
                parked.pop(alike, None)
        return [alike for alike in classes if alike not in parked]

    for serial in range(400):
        step = chance.choice(["add", "add", "remove", "wake", "fail", "fail", "fail"])
        if step == "add":
            waiting.append(draw(chance, serial))
            pending.add(*waiting[-1])
        elif step == "remove" and waiting:
            pending.remove(*waiting.pop(chance.randrange(len(waiting))))
        elif step == "wake":
            pending.wake()
            parked.clear()
        elif step == "fail" and (first := pending.first()):
            failed = [first.head.workload, draw(chance, serial)[1]]
            first.verdict.reason, parked[first] = Reason("no"), first.head.job
            pending.park(first)
            pending.park_while_as_large([size_of(each) for each in failed])
            for alike in awake():
                if not (alike.verdict.reason and any(asks_as_much(alike.head.workload, each) for each in failed)):
                    break
                parked[alike], skipped = alike.head.job, skipped + 1
        assert pending.awake() == awake() and pending.first() is next(iter(awake()), None)
    assert skipped
