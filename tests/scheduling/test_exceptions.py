"""An exception in the work on one object is undone, shown on that object and retried, and stops nothing else."""

import pkgutil

import pytest
from pytest import param

from pumice.model.records import HandlingFailed
from tests.kueue import objects as kueue
from tests.volcano.vcjobs import task, vcjob


@pytest.fixture
def break_for(cluster, monkeypatch):
    """Makes a function raise whenever "bad" is in the name of one of its arguments. `monkeypatch.undo` mends it."""

    def names(value):
        if isinstance(value, dict):
            return str(value.get("metadata", {}).get("name"))
        if isinstance(value, str):
            return value
        return getattr(getattr(value, "job", None) or value, "key", "")

    def install(target, *, after=False):
        real = pkgutil.resolve_name(target)

        def broken(*args, **kwargs):
            if not any("bad" in str(names(each)) for each in args):
                return real(*args, **kwargs)
            if after:
                real(*args, **kwargs)
            raise OverflowError("too much")

        monkeypatch.setattr(target.replace(":", "."), broken)
        cluster.checker.allows_exceptions = True

    return install


def stages(run):
    return {record.stage for record in run.records if isinstance(record, HandlingFailed)}


def warned(run):
    events = (event for event in run.events if event.reason == "InternalError")
    return {event.about["metadata"]["name"] for event in events if "OverflowError: too much" in event.message}


@pytest.mark.parametrize(
    ("target", "after", "stage", "about"),
    [
        param("pumice.manifests.intake.tasks:read_task", False, "intake", "bad-0", id="reading a pod"),
        param("pumice.manifests.intake.jobs:read_group", False, "intake", "bad", id="reading a PodGroup"),
        param("pumice.actions.enqueue:queue_refusal", False, "enqueue", "bad", id="enqueue"),
        param("pumice.placement.placer:Placer.place_next", True, "allocate", "bad", id="with pods on trial"),
        param("pumice.session.starts:Starts.start", True, "allocate", "bad", id="in the middle of a commit"),
        param("pumice.controllers.binds:bind", False, "Binds", "bad-0", id="making its bind"),
    ],
)
def test_a_job_like_it_starts_and_so_does_the_job_once_the_fault_has_passed(
    cluster, break_for, monkeypatch, target, after, stage, about
):
    group = {"minResources": {"cpu": 1}}
    cluster.node("n", cpu=2).submit("bad", age=9, group=group).submit("good", group=group)
    break_for(target, after=after)
    run = cluster.settle(actions="enqueue, allocate")
    assert (run.running, stages(run)) == ({"good"}, {stage})
    assert about in warned(run)
    monkeypatch.undo()
    assert cluster.settle(wait="10s").running == {"bad", "good"}


def test_the_job_says_why_it_waits_and_its_tries_back_off(cluster, break_for):
    cluster.node("n").submit("bad")
    break_for("pumice.placement.placer:Placer.place_next")
    run = cluster.settle(actions="enqueue, allocate", wait=100)
    assert cluster.job("bad").reason.code == "InternalError"
    assert run.reasons["bad"] == "Pumice failed on it in allocate: OverflowError: too much; it will try again"
    tries = [record for record in run.records if isinstance(record, HandlingFailed)]
    assert len(tries) == len([0, 1, 3, 7, 15, 31, 63])


@pytest.mark.parametrize(
    "target", ["pumice.session.pod_claims:PodClaims.extend", "pumice.session.pod_claims:PodClaims.record"]
)
def test_a_preemption_that_fails_halfway_evicts_nobody(cluster, break_for, monkeypatch, target):
    cluster.node("a", cpu=1, labels={"for": "bad"}).node("b", cpu=1).running("low", on="a").running("other", on="b")
    cluster.submit("bad", priority=9, spec={"nodeSelector": {"for": "bad"}}).submit("good", priority=5)
    break_for(target, after=True)
    run = cluster.settle()
    assert (len(run.evicted), "good" in run.running, stages(run)) == (1, True, {"preempt"})
    assert (cluster.job("bad").seated, cluster.job("bad").claim) == (0, None)
    monkeypatch.undo()
    assert cluster.settle(wait="1m").running == {"bad", "good"}


def test_a_claim_that_cannot_be_written_holds_up_no_other_bind(cluster, break_for, monkeypatch):
    cluster.node("n", gpu=1).running("low", gpu=1).submit("bad", gpu=1, priority=9).submit("good")
    break_for("pumice.manifests.claim_annotation:encode")
    run = cluster.settle()
    assert (run.running, stages(run), warned(run)) == ({"low", "good"}, {"ClaimRecords"}, {"bad"})
    monkeypatch.undo()
    assert cluster.settle(wait="10s").running == {"bad", "good"}


@pytest.mark.parametrize(
    ("target", "stage"),
    [
        param("pumice.reservations.planner:Planner.plan", "reservations", id="planning it"),
        param("pumice.reservations.reservation:GangReservation.hold_nodes", "reservations", id="applying it"),
        param("pumice.actions.allocate:Allocate._limit", "allocate", id="the gang's own turn"),
    ],
)
def test_a_reservation_that_fails_keeps_nobody_out(cluster, break_for, target, stage):
    cluster.node("n", cpu=4).running("old", cpu=2).submit("bad", cpu=4, age="1h").settle()
    break_for(target)
    run = cluster.node("tiny", cpu="1m").submit("good").settle(wait=100)
    assert (run.running, stages(run), warned(run)) == ({"old", "good"}, {stage}, {"bad"})


def test_a_gang_whose_preemption_fails_keeps_its_reservation(cluster, break_for):
    cluster.node("n", cpu=4).running("old", cpu=2).submit("bad", cpu=4, age="1h", priority=9).submit("small")
    break_for("pumice.eviction.bidding:Bidding.evict_for")
    assert cluster.settle(wait=100).running == {"old"}
    assert cluster.cannot_evict("bad")["preempt"].code == "InternalError"
    assert cluster.delete("old").settle().running == {"bad"}


@pytest.mark.parametrize(
    ("target", "after", "stage"),
    [
        param("pumice.manifests.kueue.intake:read_needs", False, "intake", id="reading it"),
        param("pumice.admission.rounds:propose", True, "admission", id="its proposal"),
        param("pumice.admission.context:AdmissionContext.reserve", False, "admission", id="admitting it"),
        param("pumice.controllers.kueue.workloads:Lifecycle", False, "Workloads", id="writing its status"),
    ],
)
def test_a_workload_behind_it_is_admitted(cluster, break_for, monkeypatch, target, after, stage):
    cluster.apply(kueue.flavor(), *kueue.queue("a", 2, queueingStrategy="StrictFIFO"))
    cluster.apply(kueue.workload("a-bad"), kueue.workload("a-good"))
    break_for(target, after=after)
    run = cluster.settle()
    assert (kueue.holding(cluster), stages(run), warned(run)) == ({"a-good"}, {stage}, {"a-bad"})
    monkeypatch.undo()
    cluster.settle(wait="10s")
    assert kueue.holding(cluster) == {"a-bad", "a-good"}


@pytest.mark.parametrize("after", [False, True])
def test_a_workloads_preemption_that_fails_halfway_evicts_nobody(cluster, break_for, after):
    cluster.apply(kueue.flavor(), *kueue.queue("a", 2, preemption=kueue.PREEMPTS), kueue.workload("a-low")).settle()
    break_for("pumice.model.ledger:Ledger.claim", after=after)
    run = cluster.apply(kueue.workload("a-bad", 2, priority=9), kueue.workload("a-good")).settle()
    assert (kueue.holding(cluster), kueue.victims(run), warned(run)) == ({"a-low", "a-good"}, [], {"a-bad"})


def test_a_volcano_job_is_reconciled_again(cluster, break_for, monkeypatch):
    cluster.node("n").apply(vcjob(task(), name="bad"), vcjob(task(), name="good"))
    break_for("pumice.controllers.volcano.jobs:JobStatus")
    run = cluster.settle()
    assert (run.running, stages(run), warned(run)) == ({"good"}, {"Jobs"}, {"bad"})
    monkeypatch.undo()
    assert cluster.settle(wait="10s").running == {"bad", "good"}


def test_an_action_of_a_plugin_goes_on_with_the_next_job(cluster):
    class Place:
        def run(self, session):
            for job in session.waiting():
                with session.statement() as statement:
                    statement.place_job(job)
                    assert job.name != "bad"
                    statement.commit(job)

    cluster.node("n", cpu=1).submit("bad", age=9).submit("good")
    run = cluster.settle(actions=["enqueue", Place], allow_failures=True)
    assert (run.running, cluster.job("bad").reason.code) == ({"good"}, "InternalError")


def test_the_fixture_fails_on_an_exception_that_the_scheduler_survives(cluster, break_for):
    break_for("pumice.placement.placer:Placer.place_next")
    cluster.checker.allows_exceptions = False
    with pytest.raises(AssertionError, match="default/bad' in allocate: OverflowError"):
        cluster.node("n").submit("bad").settle(allow_failures=True)


@pytest.mark.parametrize(
    ("target", "after"),
    [
        param("pumice.session.pending_jobs:PendingJobs._equivalence_key", False, id="finding its class"),
        param("pumice.session.pending_jobs:PendingJobs._join", True, id="joining its class"),
    ],
)
def test_a_job_that_cannot_be_classed_waits_alone(cluster, break_for, target, after):
    cluster.node("n", cpu=2).submit("bad", age=9).submit("good")
    break_for(target, after=after)
    run = cluster.settle()
    assert (run.running, stages(run), warned(run)) == ({"bad", "good"}, {"classes"}, {"bad"})


def test_a_job_whose_duration_cannot_be_told_keeps_no_other_from_backfilling(cluster, break_for):
    short = {"annotations": {"pumice.dev/estimate": "1m"}}
    cluster.node("n", cpu=4).running("old", cpu=2, annotations={"pumice.dev/estimate": "1h"}).running("goes", cpu=2)
    cluster.submit("gang", cpu=4, age="1h").submit("bad", cpu=2, age=9, **short).submit("good", **short)
    break_for("pumice.session.lines:expected_duration")
    cluster.settle()
    assert cluster.delete("goes").settle().running == {"old", "good"}


def test_a_job_without_min_resources_that_fails_in_enqueue_holds_up_no_other(cluster, break_for):
    cluster.node("n", cpu=2).submit("bad", age=9).submit("good")
    break_for("pumice.actions.enqueue:queue_refusal")
    run = cluster.settle(actions="enqueue, allocate")
    assert (run.running, stages(run), warned(run)) == ({"good"}, {"enqueue"}, {"bad"})
