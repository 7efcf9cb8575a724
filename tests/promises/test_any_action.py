"""The checker holds every action to whole gangs and vetoes, whatever its name and whatever else is in the conf.

The scheduler itself refuses such evictions, so most of these tests first take that refusal out.
"""

import pytest
from pytest import param

from pumice.api import Arguments, TaskState, Victim, hookimpl
from pumice.testing import BrokenPromise, objects
from pumice.testing.checker import Check
from tests.promises import kueue_side
from tests.promises.mutation import Mutant

PLUGINS = ["priority", "gang", "conformance", "pdb", "cdp", "min-runtime", "capacity"]


class Evict:
    """Evicts the first pods of the only running job, one by one. With a `claimant`, that job gets their room."""

    class Args(Arguments):
        pods: int = 1
        name: str = "tidy-up"
        claimant: str = ""

    def __init__(self, args):
        self.args, self.done = args, False

    def run(self, session):
        running = [task for task in session.tasks.values() if task.state is TaskState.RUNNING]
        if self.done or not running:
            return
        self.done = True
        with session.statement() as statement:
            for task in running[: self.args.pods]:
                statement.evict(Victim(task.job, (task,)))
            if claimant := session.jobs.get(self.args.claimant):
                statement.place_job(claimant)
                statement.commit(claimant, self.args.name, "it is in the way")
            else:
                statement.commit_evictions(self.args.name, "it is in the way")


class Opinionated:
    """Has a say in what fits, who may go and who is first, and so turns off every check that can be turned off."""

    @hookimpl
    def filter_node(self):
        return None

    @hookimpl
    def grant_victim(self):
        return None

    @hookimpl
    def protect_victim(self):
        return None


@pytest.fixture
def unguarded(cluster):
    with Mutant("pumice.eviction.evictor:Evictor.objection", returns="None").applied():
        yield cluster.node("n1", cpu=4)


def evict(cluster, **arguments):
    cluster.settle(PLUGINS)
    return cluster.settle([*PLUGINS, Opinionated], actions=[(Evict, arguments)])


@pytest.mark.parametrize("name", ["tidy-up", "rollback", "resume", "preempt"])
def test_a_split_gang_is_caught_under_any_name(unguarded, name):
    with pytest.raises(BrokenPromise, match=r"promise 1 .* part of its minimum"):
        evict(unguarded.running("gang", pods=4, min_member=3), pods=2, name=name)


@pytest.mark.parametrize("pods", [param(1, id="its surplus"), param(4, id="all of it")])
def test_a_gang_may_lose(unguarded, pods):
    assert evict(unguarded.running("gang", pods=4, min_member=3), pods=pods).lost == {"gang": pods}
    assert unguarded.checker.coverage.checked[Check.GANG_GOES_WHOLE] == 1


def budget(**spec):
    selector = {"matchExpressions": [{"key": "app", "operator": "Exists"}]}
    return objects.manifest("policy/v1", "PodDisruptionBudget", "web", spec={"selector": selector, **spec})


@pytest.mark.parametrize("name", ["tidy-up", "rollback", "resume"])
@pytest.mark.parametrize(
    ("job", "options", "veto"),
    [
        param("kube-system/dns", {}, "critical", id="conformance"),
        param("job", {"annotations": {"volcano.sh/preemptable": "false"}}, "not preemptable", id="annotation"),
        param("job", {"labels": {"volcano.sh/cooldown-time": "1h"}, "age": "59m"}, "cooldown", id="cdp"),
        param("job", {"queue": "patient", "age": "59m"}, "minimum time", id="min-runtime"),
        param("job", {"labels": {"app": "web"}}, "PodDisruptionBudget web", id="pdb"),
    ],
)
def test_an_ignored_veto_is_caught(unguarded, name, job, options, veto):
    unguarded.queue("patient", annotations={"pumice.dev/min-runtime": "1h"}).apply(budget(minAvailable=1))
    with pytest.raises(BrokenPromise, match=f"a veto is ignored.*{veto}"):
        evict(unguarded.running(job, **options), name=name)


def test_a_veto_that_has_run_out_is_none(unguarded):
    unguarded.queue("patient", annotations={"pumice.dev/min-runtime": "1h"})
    unguarded.running("job", queue="patient", labels={"volcano.sh/cooldown-time": "1h"}, age="61m")
    assert evict(unguarded).evicted == {"job"}


def test_a_budget_counts_all_the_victims_of_a_cycle(unguarded):
    unguarded.apply(budget(minAvailable=2)).running("web", pods=4, min_member=1, labels={"app": "web"})
    with pytest.raises(BrokenPromise, match=r"a veto is ignored.*web-2"):
        evict(unguarded, pods=3)


def test_an_inversion_is_caught(unguarded):
    unguarded.running("urgent", cpu=4, priority=9).submit("humble")
    with pytest.raises(BrokenPromise, match=r"promise 3 .* higher priority"):
        evict(unguarded, claimant="default/humble")


def _workload(cluster):
    template = {
        "metadata": {"labels": {"app": "web"}},
        "spec": kueue_side.ONE_CPU["spec"] | {"schedulerName": "pumice"},
    }
    return cluster.apply(*kueue_side.one_queue(cpus=2), kueue_side.job("job", count=2, template=template))


def test_a_workload_may_lose_its_pods_to_any_action(cluster):
    assert evict(_workload(cluster.node("n1")), pods=2).pods == {"job": 0}
    assert cluster.checker.coverage.checked[Check.VETOES]


def test_a_workload_that_is_preempted_despite_a_veto_is_caught(cluster):
    _workload(cluster.node("n1")).apply(budget(minAvailable=1)).settle()
    cluster.apply(kueue_side.workload("urgent", priority=9))
    no_vetoes = Mutant("pumice.eviction.victims:Victims.objection", returns="None")
    with no_vetoes.applied(), pytest.raises(BrokenPromise, match=r"a veto is ignored.*PodDisruptionBudget"):
        cluster.settle()
