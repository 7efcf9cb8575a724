"""`activeDeadlineSeconds`, on pods and on batch Jobs."""

import pytest
from pytest import param

from pumice.errors import InputError
from pumice.loading import load_conf
from pumice.manifests.kinds import BATCH_JOB, POD
from pumice.simulator import Manifest, Simulation
from pumice.simulator.patches import merge
from pumice.simulator.replay import Input, replay
from pumice.simulator.validation import Validator
from tests.simulator.builders import deployment, job, kueue, node, pod, queued, template, thing, timed

FIRST = timed(pod("first", cpu=4), run_time="1000")


def play(*objects):
    """Each job's failure, and its runs in seconds from the start."""
    played = replay("", load_conf(None), [Input("", [Manifest(obj) for obj in (node(), *objects)])], for_charts=True)
    [step], history = played.steps, played.history
    assert step.result.settled
    return {
        key.removeprefix("default/"): (
            each.failure,
            [(run.start - history.start, run.end and run.end - history.start) for run in history.jobs[key].runs]
            if key in history.jobs
            else [],
        )
        for key, each in step.result.jobs.items()
    }


def limited(obj, seconds, **spec):
    return merge(obj, {"spec": {"activeDeadlineSeconds": seconds, **spec}})


@pytest.mark.parametrize(
    ("deadline", "run_time", "failure", "end"),
    [
        param(600, "1h", "DeadlineExceeded", 1600, id="counted from its start, not its creation"),
        param(600, None, "DeadlineExceeded", 1600, id="without a run time"),
        param(600, "600", "DeadlineExceeded", 1600, id="a tie"),
        param(600, "599", "", 1599, id="done in time"),
        param(None, None, "", None, id="no deadline"),
    ],
)
def test_a_pods_deadline(deadline, run_time, failure, end):
    assert play(FIRST, timed(limited(pod(), deadline), run_time=run_time))["p"] == (failure, [(1000, end)])


@pytest.mark.parametrize(
    ("deadline", "run_time", "failure", "runs"),
    [
        param(1600, "1h", "DeadlineExceeded", [(1000, 1600)], id="waiting for a node counts"),
        param(600, "1", "DeadlineExceeded", [], id="it fails while it waits"),
        param(0, "1", "DeadlineExceeded", [], id="no time at all"),
        param(1600, "599", "", [(1000, 1599)], id="done in time"),
        param(2**63 - 1, None, "", [(1000, None)], id="beyond the simulator's clock"),
    ],
)
def test_a_jobs_deadline(deadline, run_time, failure, runs):
    assert play(FIRST, timed(limited(job(), deadline), run_time=run_time))["train"] == (failure, runs)


def test_suspension_starts_a_jobs_deadline_anew():
    switches = (timed(limited(job(), 600, suspend=on), at) for at, on in (("500", True), ("2000", False)))
    assert play(limited(job(), 600), *switches)["train"] == ("DeadlineExceeded", [(0, 500), (2000, 2600)])


def test_a_deadline_counts_from_admission_and_frees_the_quota_once_the_pods_have_gone():
    jobs = play(*kueue(cpu=1), *(queued(limited(job(name), 600)) for name in "ab"))
    assert jobs == {"a": ("DeadlineExceeded", [(0, 600)]), "b": ("DeadlineExceeded", [(630, 1230)])}


def test_a_job_is_failed_only_when_its_pods_have_gone():
    simulation = Simulation(load_conf(None))
    simulation.apply([node(), limited(job(), 600)])
    start, seen = simulation.now, []
    for seconds in (599, 600, 630):
        simulation.settle(start + seconds)
        conditions = simulation.api.get(BATCH_JOB, "default/train")["status"].get("conditions", ())
        seen.append(([each["type"] for each in conditions], len(simulation.api.all(POD))))
    assert seen == [([], 1), (["FailureTarget"], 1), (["FailureTarget", "Failed"], 0)]


def test_pods_that_exceed_their_deadline_use_up_the_backoff_limit():
    retried = merge(job(activeDeadlineSeconds=100), {"spec": {"backoffLimit": 2}})
    assert play(retried)["train"] == ("BackoffLimitExceeded", [(0, 100), (100, 200), (200, 300)])


def test_a_job_that_retries_without_limit_never_comes_to_rest(monkeypatch):
    monkeypatch.setattr("pumice.simulator.watchdog._MOST_ROUNDS", 20)
    simulation = Simulation(load_conf(None))
    simulation.apply([node(), merge(job(activeDeadlineSeconds=100), {"spec": {"backoffLimit": 2**31 - 1}})])
    assert not simulation.settle(simulation.now + 100 * 500).settled


def test_a_pods_deadline_fails_a_job_of_another_kind_and_frees_its_quota():
    parts = [{"name": "work", "template": {"spec": {"template": template(activeDeadlineSeconds=100)}}}]
    job_set = queued(thing("JobSet", "set", {"suspend": True, "replicatedJobs": parts}))
    jobs = play(*kueue(cpu=1), job_set, timed(queued(job()), arrival="10"))
    assert jobs == {"set": ("DeadlineExceeded", [(0, 100)]), "train": ("", [(100, None)])}


@pytest.mark.parametrize(
    ("obj", "message"),
    [
        (limited(pod(), 0), "Pod p: spec.activeDeadlineSeconds: expected a number of seconds from 1 to"),
        (limited(job(), -1), "Job train: spec.activeDeadlineSeconds: expected a number of seconds from 0 to"),
        (job(activeDeadlineSeconds=2**31), "spec.template.spec.activeDeadlineSeconds: .* to 2,147,483,647"),
        (deployment(activeDeadlineSeconds=60), "the pods of a Deployment cannot have a deadline"),
    ],
)
def test_a_deadline_that_the_api_server_refuses_is_named(obj, message):
    with pytest.raises(InputError, match=message):
        Validator(pytest.fail).check(Manifest(obj))
