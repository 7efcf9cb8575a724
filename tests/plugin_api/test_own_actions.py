"""Whatever an action asks of a statement, gangs stay whole and vetoes hold."""

from functools import partial

import pytest
from pytest import param

from pumice.api import Reason, Victim, hookimpl
from pumice.model.records import LoopStopped
from pumice.simulator import Simulation
from pumice.simulator.history import History
from pumice.testing.confs import make_conf
from tests.plugin_api.objects import KUEUE_QUEUES, budget, queued_job

NO_VOTE = {"name": "gang", "enablePreemptable": False, "enableReclaimable": False}


def once(act):
    """An action that calls `act(session, statement)` in its first cycle, and the list that gets the result."""
    results = []

    class Once:
        def run(self, session):
            if not results:
                results.append(None)
                with session.statement() as statement:
                    results[0] = act(session, statement)

    return Once, results


def pods(session, *prefixes):
    return [task for prefix in prefixes for task in session.tasks.values() if task.name.startswith(prefix)]


def evicting(*prefixes, claimant=None):
    def act(session, statement):
        for task in pods(session, *prefixes):
            statement.evict(Victim(task.job, [task]))
        if claimant is None:
            return statement.commit_evictions("mine", "it is in the way")
        job = session.jobs[f"default/{claimant}"]
        return statement.place_job(job) or statement.commit(job, "mine", "it is in the way")

    return once(act)


class KeepsTheChief:
    @hookimpl
    def can_spare(self, tasks):
        return all(task.rank != 0 for task in tasks)


@pytest.mark.parametrize(
    ("plugins", "min_member", "victims", "left"),
    [
        param(["gang"], 4, ["job-3"], 4, id="not one pod of the minimum"),
        param(["gang"], 3, ["job-3"], 3, id="a surplus pod"),
        param(["gang"], 3, ["job-2", "job-3"], 4, id="not two pods of which each alone is surplus"),
        param(["gang"], 4, ["job"], 0, id="the whole gang, pod by pod"),
        param([NO_VOTE], 4, ["job-3"], 4, id="whatever the flags say"),
        param(["gang", KeepsTheChief], 1, ["job-0"], 4, id="not a pod that a plugin cannot spare"),
        param(["gang", KeepsTheChief], 1, ["job-1"], 3, id="one that it can"),
    ],
)
def test_an_action_takes_a_surplus_or_everything(cluster, plugins, min_member, victims, left):
    action, results = evicting(*victims)
    run = cluster.node("n1").running("job", pods=4, min_member=min_member).settle(plugins, actions=[action])
    assert run.pods["job"] == left
    assert [reason and reason.code for reason in results] == ["SplitsGang" if left == 4 else None]


@pytest.mark.parametrize(("victims", "left"), [(["job-0"], 2), (["job-0", "job-1"], 3)])
@pytest.mark.parametrize("pdb", ["pdb", {"name": "pdb", "enablePreemptable": False}])
def test_a_disruption_budget_holds_over_all_of_a_statements_victims(cluster, pdb, victims, left):
    cluster.node("n1").running("job", pods=3, min_member=1, labels={"app": "db"}).apply(budget("db", min_available=2))
    cluster.settle(["gang"])
    action, _ = evicting(*victims)
    run = cluster.settle(["gang", pdb], actions=[action])
    assert run.pods["job"] == left
    assert any(event.reason == "EvictionRefused" for event in run.events) == (left == 3)


@pytest.mark.parametrize(
    ("victim", "queue", "code"),
    [
        param({"priority": 1}, {}, None, id="a lower priority goes"),
        param({"priority": 9}, {}, "HigherPriority", id="a higher one in the same queue does not"),
        param({"queue": "other"}, {}, None, id="another queue's job goes"),
        param({"queue": "other"}, {"guarantee": {"gpu": 1}, "deserved": {"gpu": 1}}, "Guarantee", id="a guarantee"),
        param({"queue": "other"}, {"reclaimable": False}, "NotReclaimable", id="a queue that is not reclaimable"),
        param({"annotations": {"volcano.sh/preemptable": "false"}}, {}, "NotPreemptable", id="a shielded pod"),
    ],
)
def test_vetoes_are_asked_with_the_real_claimant(cluster, victim, queue, code):
    cluster.node("n1", gpu=1).node("n2", gpu=1, taints=[{"key": "broken", "effect": "NoSchedule"}])
    cluster.queue("other", **queue).running("old", gpu=1, on="n1", **victim).submit("new", gpu=1, priority=5)
    action, results = evicting("old", claimant="new")
    run = cluster.settle(["priority", "gang", "predicates", "capacity"], actions=["enqueue", action])
    assert [reason and reason.code for reason in results] == [code]
    assert run.running == {"old" if code else "new"}


@pytest.mark.parametrize(("whole", "admissions"), [(True, 2), (False, 1)])
def test_a_workload_goes_whole_and_waits_for_quota_again(cluster, whole, admissions):
    told = []

    class Listener:
        @hookimpl
        def tasks_evicted(self, tasks):
            told.extend(tasks)

    def act(session, statement):
        tasks = pods(session, "train")[: 2 if whole else 1]
        statement.evict(Victim(tasks[0].job, tasks))
        return statement.commit_evictions("mine", "it is in the way")

    first = cluster.node("n1").apply(KUEUE_QUEUES, queued_job("train", backoffLimit=0)).settle(["gang", "capacity"])
    run = cluster.settle(["gang", "capacity", Listener], actions=["enqueue", once(act)[0], "allocate"])
    reserved = [event for event in (*first.events, *run.events) if event.reason == "QuotaReserved"]
    assert (len(reserved), len(told), run.pods["train"]) == (admissions, 2 * whole, 2)
    assert not cluster.get("train", "Job")["status"].get("failed")


def test_the_pods_of_an_evicted_workload_are_reported_once(cluster):
    def act(session, statement):
        tasks = pods(session, "train")
        statement.evict(Victim(tasks[0].job, tasks))
        return statement.commit_evictions("mine", "it is in the way")

    cluster.node("n1").apply(KUEUE_QUEUES, queued_job("train"))
    cluster.settle(["gang", "capacity"])
    history = History(cluster.simulation)
    cluster.settle(["gang", "capacity"], actions=["enqueue", once(act)[0], "allocate"])
    assert [eviction.pods for eviction in history.evictions] == [2]


class SparesTheLabelled:
    @hookimpl
    def protect_victim(self, victim):
        return Reason("it is labelled") if "safe" in victim.job.labels else None


@pytest.mark.parametrize(
    ("gpus", "evicted"),
    [
        param(1, {"small"}, id="the lowest priority"),
        param(2, {"gang"}, id="a gang goes whole, which spares the small job"),
        param(4, {"small", "gang"}, id="both"),
        param(5, set(), id="nobody if the protected job would have to go"),
    ],
)
def test_an_action_can_use_the_eviction_search(cluster, gpus, evicted):
    def act(session, statement):
        job = session.jobs["default/new"]
        refusal = statement.evict_until(lambda: statement.would_fit(job), session.tasks.values(), job)
        return refusal or statement.place_job(job) or statement.commit(job, "mine", "it is in the way")

    cluster.node("n1", gpu=5).running("safe", gpu=1, labels={"safe": "yes"}).running("small", gpu=1, priority=1)
    cluster.running("gang", pods=3, gpu=1, priority=2).submit("new", gpu=gpus, priority=9)
    action, results = once(act)
    run = cluster.settle(["gang", SparesTheLabelled], actions=["enqueue", action])
    assert (run.evicted, "new" in run.running) == (evicted, bool(evicted))
    assert evicted or "it is labelled" in results[0].message


def test_a_pod_that_has_yet_to_start_does_not_stand_in_for_a_victim(cluster):
    def swap(session, statement):
        job = session.jobs["default/job"]
        statement.evict(Victim(job, [next(task for task in job.tasks.values() if task.node)]))
        return statement.place_job(job, [*job.pending][:1]) or statement.commit(job)

    cluster.node("n1", gpu=2).submit("job", pods=3, min_member=2, gpu=1).settle(["gang"])
    action, results = once(swap)
    assert not cluster.settle(["gang"], actions=[action]).evicted
    assert results[0].code == "SplitsGang"


def test_job_valid_is_asked_before_a_turn_in_any_action(cluster):
    class Frozen:
        @hookimpl
        def job_valid(self, job):
            return Reason("frozen") if job.name == "cold" else None

    class PlaceAll:
        def run(self, session):
            for job in session.waiting():
                with session.statement() as statement:
                    statement.place_job(job) or statement.commit(job)

    run = cluster.node("n1").submit("cold").submit("warm").settle([Frozen], actions=["enqueue", PlaceAll])
    assert (run.running, run.reasons["cold"]) == ({"warm"}, "frozen")


def place_in_room_that_is_given_back(session, placing):
    with session.statement() as evicting:
        evicting.evict(Victim(session.jobs["default/old"], pods(session, "old")))
        placing.place_job(session.jobs["default/new"])


def split_by_two_statements(session, outer):
    first, second = pods(session, "old")
    outer.evict(Victim(first.job, [first]))
    with session.statement() as inner:
        inner.evict(Victim(second.job, [second]))
        inner.commit_evictions("mine", "")


@pytest.mark.parametrize(
    ("slip", "words"),
    [
        param(lambda s, st: st.evict(pods(s, "old")[0]), "takes a Victim, such as", id="evicts a task"),
        param(lambda s, st: st.place(pods(s, "new")[0], "n1"), "takes a Node, such as", id="places on a name"),
        param(lambda s, st: st.place("new-0", s.nodes.get("n1")), "takes a Task, such as", id="places a name"),
        param(lambda s, st: st.place_job("default/new"), "takes a Job, such as", id="places a key"),
        param(
            lambda s, st: st.place_job(s.jobs["default/old"], pods(s, "old")), "not pending", id="moves running pods"
        ),
        param(lambda s, st: st.evict(Victim(s.jobs["default/new"], pods(s, "old"))), "its one job", id="mixes jobs up"),
        param(lambda s, st: st.evict_until(True, pods(s, "old")), "takes a function", id="has no goal"),
        param(lambda s, st: s.refuse(s.jobs["default/new"], "no"), "takes a Reason", id="refuses in words"),
        param(lambda s, st: Victim(s.jobs["default/old"], s.jobs["default/old"].tasks), "takes Tasks", id="names UIDs"),
        param(lambda s, st: st.commit_evictions("mine", Reason("why")), "takes text", id="gives a Reason as message"),
        param(lambda s, st: st.rollback(None), "statement.mark()", id="has no mark"),
        param(lambda s, st: s.wake_at("1h"), "session.now + 60", id="wakes after a duration"),
        param(place_in_room_that_is_given_back, "another open statement", id="builds on another's evictions"),
        param(split_by_two_statements, "another open statement", id="halves a gang between two statements"),
    ],
)
def test_a_wrong_call_says_what_a_right_one_is(cluster, slip, words):
    cluster.node("n1").running("old", pods=2).submit("new")
    run = cluster.settle(["gang"], actions=["enqueue", once(slip)[0]], allow_failures=True)
    assert words in run.failures[0].message
    assert run.pods == {"old": 2, "new": 0}


@pytest.mark.parametrize("period", [300, 24 * 3600])
def test_an_action_that_evicts_on_a_timer_is_no_loop(cluster, period):
    class Periodic:
        due = None

        def run(self, session):
            if self.due is not None and session.now >= self.due:
                with session.statement() as statement:
                    statement.evict_until(lambda: not session.jobs["default/job"].seated, session.tasks.values())
                    statement.commit_evictions("periodic", "its time is up")
            if self.due is None or session.now >= self.due:
                self.due = session.now + period
                session.wake_at(self.due)

    cluster.node("n1").running("job").settle(["gang"], actions=[Periodic, "allocate"])
    runs = [cluster.settle(wait=period) for _ in range(15)]
    assert [run.lost for run in runs] == [{"job": 1}] * 15
    assert not any(isinstance(record, LoopStopped) for run in runs for record in run.records)


def test_two_jobs_can_take_turns_by_a_plugins_clock(cluster):
    class Shifts:
        """The day job may preempt in even hours, and the night job in odd ones."""

        @hookimpl
        def session_open(self, session):
            session.wake_at((session.now // 3600 + 1) * 3600)

        @hookimpl
        def job_starving(self):
            return True

        @hookimpl
        def job_valid(self, session, job):
            on_duty = ("day", "night")[int(session.now // 3600) % 2]
            return None if job.name == on_duty else Reason("off duty", retry_after=3600 - session.now % 3600)

        @hookimpl
        def grant_victim(self):
            return True

    cluster.node("n1", gpu=1).submit("day", gpu=1).submit("night", gpu=1)
    cluster.settle([Shifts], actions="allocate, preempt")
    assert [cluster.settle(wait="1h").running for _ in range(30)] == [{"night"}, {"day"}] * 15


def test_an_action_can_tell_equal_jobs_apart(cluster):
    class OnlyLabelled:
        def run(self, session):
            for job in session.waiting(lambda job: "go" in job.labels):
                with session.statement() as statement:
                    statement.place_job(job) or statement.commit(job)

    cluster.node("n1").submit("older", age="1h").settle(["gang"], actions=["enqueue", OnlyLabelled])
    assert cluster.submit("newer", labels={"go": "yes"}).settle().running == {"newer"}


def test_the_search_tries_other_victims_when_the_first_uses_up_a_budget(cluster):
    class OneVictim:
        @hookimpl
        def protect_victim(self, bid):
            return Reason("one is enough") if bid.victims else None

    def act(session, statement):
        job = session.jobs["default/new"]
        refusal = statement.evict_until(lambda: statement.would_fit(job), pods(session, "small", "large"), job)
        return refusal or statement.place_job(job) or statement.commit(job)

    cluster.node("n1", gpu=4).running("small", gpu=1).running("large", gpu=3).submit("new", gpu=3)
    assert cluster.settle(["gang", OneVictim], actions=["enqueue", once(act)[0]]).evicted == {"large"}


def test_no_action_evicts_for_a_pod_that_never_preempts(cluster):
    cluster.node("n1", gpu=1).running("old", gpu=1).submit("new", gpu=1, spec={"preemptionPolicy": "Never"})
    action, results = evicting("old", claimant="new")
    assert not cluster.settle(["gang"], actions=["enqueue", action]).evicted
    assert results[0].code == "NeverPreempts"


def test_an_action_that_evicts_at_every_start_is_stopped():
    class Spiteful:
        def run(self, session):
            with session.statement() as statement:
                statement.evict_until(
                    lambda: not any(job.seated for job in session.jobs.values()), session.tasks.values()
                )
                statement.commit_evictions("spite", "it runs")

    simulation = Simulation(make_conf(["gang"], [Spiteful, "allocate"], None))
    job = queued_job("job", backoffLimit=100)
    job["metadata"]["labels"], job["spec"]["suspend"], job["spec"]["parallelism"] = {}, False, 1
    simulation.apply(
        [{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n1"}, "status": {"allocatable": {"cpu": 1}}}, job]
    )
    result = simulation.settle()
    assert (result.settled, result.jobs["default/job"].evicted, result.jobs["default/job"].running) == (True, 12, 1)


def test_a_statement_that_is_used_after_its_block_is_undone_all_the_same(cluster):
    def late(session, _):
        with session.statement() as statement:
            pass
        statement.evict(Victim(session.jobs["default/old"], pods(session, "old")))

    cluster.node("n1", gpu=1).running("old", gpu=1).submit("new", gpu=1)
    assert cluster.settle(["gang"], actions=[once(late)[0], "allocate"]).running == {"old"}


def test_no_grouping_of_pods_gets_one_past_a_veto(cluster):
    class KeepsMinimums:
        @hookimpl
        def protect_victim(self, victim):
            return Reason("it is the minimum") if victim.whole else None

    def act(session, statement):
        statement.evict(Victim(session.jobs["default/job"], pods(session, "job")))
        return statement.commit_evictions("mine", "it is in the way")

    cluster.node("n1").running("job", pods=3, min_member=2)
    assert not cluster.settle(["gang", KeepsMinimums], actions=[once(act)[0]]).evicted


def test_a_claimant_is_tried_again_when_a_veto_ends(cluster):
    requests = []

    class Listener:
        @hookimpl
        def protect_victim(self, bid):
            requests.append(bid.request)

    class MakeWay:
        def run(self, session):
            for job in session.waiting(lambda job: job.name == "new"):
                with session.statement() as statement:
                    if not statement.evict_until(partial(statement.would_fit, job), session.tasks.values(), job):
                        statement.place_job(job)
                        statement.commit(job)

    cluster.node("n1", gpu=1).running("old", gpu=1, labels={"app": "db"}).apply(budget("db", 1)).submit("new", gpu=1)
    assert not cluster.settle(["gang", Listener, "pdb"], actions=["allocate", MakeWay]).evicted
    assert cluster.delete(budget("db", 1)).settle().running == {"new"}
    assert requests[0] == requests[-1] == {"nvidia.com/gpu": 1}


def test_an_undo_function_that_fails_stops_no_rollback(cluster):
    def act(session, statement):
        statement.evict(Victim(session.jobs["default/old"], pods(session, "old")))
        for _ in range(3):
            statement.on_rollback(lambda: 1 / 0)

    run = cluster.node("n1").running("old").settle(["gang"], actions=[once(act)[0]], allow_failures=True)
    assert (cluster.job("old").seated, run.failures[0].hook) == (1, "on_rollback")
