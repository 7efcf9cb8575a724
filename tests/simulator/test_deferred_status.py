"""In the middle of a trace, status that only informs people is not written. That must change no result."""

from collections import Counter

import pytest
from pytest import param

from pumice.loading import load_conf
from pumice.manifests.kinds import CLUSTER_QUEUE, LOCAL_QUEUE, QUEUE
from pumice.simulator import Simulation
from pumice.simulator.history import History
from pumice.simulator.patches import merge
from tests.simulator.builders import job, kueue, node, pod, queued, thing, timed
from tests.volcano.vcjobs import task, vcjob

HIGH = thing("PriorityClass", "high", value=100)
SIZES = (3, 2, 4, 1, 2, 3)
KUEUE_JOBS = [timed(queued(job(f"j{n}", pods)), f"{n + 1}m", "10m") for n, pods in enumerate(SIZES)]
VOLCANO_JOBS = [timed(vcjob(task(replicas=pods), name=f"j{n}"), f"{n + 1}m", "10m") for n, pods in enumerate(SIZES)]
URGENT = timed(vcjob(task(replicas=3), name="urgent", priorityClassName="high"), "5m", "1m")
ASTRAY = merge(timed(job("astray"), "2m"), {"metadata": {"labels": {"kueue.x-k8s.io/queue-name": "missing"}}})


def member(name, **spec):
    return merge(pod(name, **spec), {"metadata": {"annotations": {"scheduling.k8s.io/group-name": "mixed"}}})


MIXED_GROUP = [
    thing("PodGroup", "mixed", {"minMember": 1}),
    member("theirs", schedulerName="default-scheduler"),
    timed(member("ours"), "1m", "1m"),
    timed(pod("last"), "1h", "1m"),
]


def play(objects):
    """Everything that a user learns from the trace, and the number of status writes by kind."""
    simulation, reports = Simulation(load_conf(None)), Counter()
    history = History(simulation)
    simulation.on_step.append(lambda step: reports.update(write.kind for write in step.reports))
    simulation.apply([node(), HIGH, *objects])
    result = simulation.settle()
    queues = [
        merge(obj["status"], {"conditions": None})
        for kind in (QUEUE, CLUSTER_QUEUE, LOCAL_QUEUE)
        for obj in simulation.api.all(kind).values()
    ]
    return (result.jobs, result.warnings, history.jobs, history.evictions, queues), reports


@pytest.mark.parametrize(
    "objects",
    [
        param([*kueue(), *KUEUE_JOBS], id="Workloads"),
        param([*kueue(), *KUEUE_JOBS, ASTRAY], id="a Workload that gets a warning"),
        param(VOLCANO_JOBS, id="Volcano Jobs"),
        param([*VOLCANO_JOBS, URGENT], id="a Volcano Job that is evicted, and waits for admission again"),
        param(MIXED_GROUP, id="a PodGroup whose first pod is another scheduler's"),
    ],
)
def test_a_trace_ends_as_if_every_status_had_been_written(objects, monkeypatch):
    outcome, reports = play(objects)
    monkeypatch.setattr(Simulation, "_is_observed", lambda self: True)
    full_outcome, all_reports = play(objects)
    assert outcome == full_outcome
    assert reports.total() < all_reports.total()


def test_status_is_current_when_a_step_ends_in_the_middle_of_a_trace():
    simulation = Simulation(load_conf(None))
    simulation.apply([node(), *kueue(), *KUEUE_JOBS])
    simulation.settle(simulation.now + 200)
    status = simulation.api.get(CLUSTER_QUEUE, "team")["status"]
    assert (status["admittedWorkloads"], status["pendingWorkloads"]) == (1, 2)
