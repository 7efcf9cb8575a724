"""Many different waiting jobs: each gets its own answer, and nothing is asked that cannot change one."""

import pytest

from pumice.api import SHARES, hookimpl
from pumice.reservations.planner import Planner
from tests.nodes.test_predicates import HOSTNAME, REQUIRED

PLUGINS = ["priority", "gang", "predicates", "capacity"]
ACTIONS = "enqueue, allocate, backfill, reclaim, preempt"


@pytest.fixture
def asked():
    return {"job_valid": [], "score_nodes": [], "may_reclaim": []}


@pytest.fixture
def witness(asked):
    class Witness:
        treats_alike = True

        @hookimpl
        def job_valid(self, job):
            asked["job_valid"].append(job.name)

        @hookimpl
        def may_reclaim(self, bid):
            asked["may_reclaim"].append(bid.job.name)

        @hookimpl
        def score_nodes(self, session, task, nodes):
            asked["score_nodes"].append(task.request["cpu"])

    return [Witness, *PLUGINS]


def test_after_a_refusal_nodes_are_scored_only_for_a_job_that_fits(cluster, witness, asked):
    cluster.node("n1", cpu=8, gpu=1).running("full", cpu=7)
    cluster.submit("first", cpu=4, age="4m").submit("second", cpu=3, age="3m").submit("third", gpu=2, age="2m")
    run = cluster.submit("small", cpu=1, age="1m").settle(witness, actions=ACTIONS)
    assert run.running == {"full", "small"}
    assert run.reasons["second"] == "0/1 nodes are available: 1 Insufficient cpu"
    assert run.reasons["third"] == "0/1 nodes are available: 1 Insufficient nvidia.com/gpu"
    assert 3000 not in asked["score_nodes"]


def test_after_a_refusal_a_gang_starts_whose_first_pod_needs_its_mate(cluster):
    beside = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": "cache"}}}
    cluster.node("n1", cpu=4, labels={HOSTNAME: "n1"}).submit("huge", cpu=9, age="1m")
    cluster.submit("pair", min_member=2, spec={"affinity": {"podAffinity": {REQUIRED: [beside]}}})
    metadata = {"name": "pair-1", "labels": {"app": "cache"}, "annotations": {"scheduling.k8s.io/group-name": "pair"}}
    container = {"name": "main", "image": "cache", "resources": {"requests": {"cpu": "1"}}}
    spec = {"schedulerName": "pumice", "containers": [container]}
    cluster.apply({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
    assert cluster.settle(PLUGINS, actions=ACTIONS).nodes["pair"] == {"n1": 2}


def test_a_deleted_job_wakes_only_the_jobs_that_its_room_could_help(cluster, witness, asked):
    cluster.node("n1", cpu=8).running("stays", cpu=6).running("goes", cpu=2)
    cluster.submit("large", cpu=4, age="1m").submit("small", cpu=2).settle(witness, actions="enqueue, allocate")
    asked["job_valid"].clear()
    assert cluster.delete("goes").settle().running == {"stays", "small"}
    assert set(asked["job_valid"]) == {"small"}


def test_each_job_of_a_backlog_is_validated_once_and_told_why_it_evicts_nobody(cluster, witness, asked):
    cluster.node("n1", cpu=8).running("full", cpu=8)
    for cpu in range(1, 6):
        cluster.submit(f"needs-{cpu}", cpu=cpu)
    cluster.settle(witness, actions=ACTIONS)
    assert sorted(asked["job_valid"]) == [f"needs-{cpu}" for cpu in range(1, 6)]
    codes = {action: reason.code for action, reason in cluster.cannot_evict("needs-3").items()}
    assert codes == {"reclaim": "NoShare", "preempt": "NoVictims"}


def test_freed_room_reaches_a_job_that_needs_less_than_any_before_it(cluster):
    cluster.node("n1", cpu=8).running("stays", cpu=6).running("first", cpu=1).running("second", cpu=1)
    cluster.submit("large", cpu=4).submit("larger", cpu=5).settle(PLUGINS, actions="enqueue, allocate")
    cluster.delete("first").settle()
    assert "small" not in cluster.submit("small", cpu=2).settle().running
    assert cluster.delete("second").settle().running == {"stays", "small"}


def test_a_refused_job_is_hopeless_only_if_no_node_is_large_enough(cluster):
    cluster.node("small", cpu=2).node("large", cpu=8).running("a", cpu=2, on="small").running("b", cpu=8, on="large")
    for cpu in (1, 8, 9, 2):
        cluster.submit(f"needs-{cpu}", cpu=cpu, age=f"{cpu % 3}m")
    cluster.settle(PLUGINS, actions=ACTIONS)
    assert [cpu for cpu in (1, 2, 8, 9) if cluster.job(f"needs-{cpu}").verdict.hopeless] == [9]


def at_its_share(cluster, *, lent):
    """Five different jobs wait in `a`. Only the small node holds a pod of that queue, and none of them fits there."""
    cluster.queue("a", deserved={"nvidia.com/gpu": 1}).queue("b", deserved={"nvidia.com/gpu": 2 - lent})
    cluster.node("small", cpu=1, gpu=1).running("goes", queue="a", cpu=1, gpu=1, on="small")
    cluster.node("large", cpu=64, gpu=2).running("others", queue="b", pods=2, min_member=1, cpu=1, gpu=1, on="large")
    for cpu in range(2, 7):
        cluster.submit(f"needs-{cpu}", queue="a", cpu=cpu, gpu=1, age=f"{10 - cpu}s")
    return cluster


def with_all_grants(witness):
    return {"plugins": [*witness, "conformance", "drf"], "actions": ACTIONS}


def test_only_the_job_that_takes_back_the_share_has_a_turn(cluster, witness, asked):
    at_its_share(cluster, lent=1).settle(**with_all_grants(witness))
    asked["may_reclaim"].clear()
    assert cluster.delete("goes").settle().pods["needs-2"] == 1
    assert set(asked["may_reclaim"]) == {"needs-2"}


def test_one_job_finds_for_its_queue_that_there_is_nobody_to_evict(cluster, witness, asked):
    """It takes `grants_by_queue` from each of the built-in plugins that has a `may_grant`."""
    at_its_share(cluster, lent=0).settle(**with_all_grants(witness))
    asked["may_reclaim"].clear()
    assert cluster.delete("goes").settle().running == {"others"}
    assert set(asked["may_reclaim"]) == {"needs-2"}
    assert cluster.cannot_evict("needs-6")["reclaim"].code == "NoVictims"


def test_a_job_that_was_spared_its_turn_reclaims_once_a_queue_borrows(cluster, witness):
    at_its_share(cluster, lent=0).settle(**with_all_grants(witness))
    cluster.delete("goes").settle()
    cluster.delete("needs-2").settle()
    run = cluster.submit("borrower", queue="b", cpu=1, gpu=1).settle()
    assert (run.running, run.evicted) == ({"others", "borrower", "needs-3"}, {"others"})


def test_a_plugin_may_grant_by_request_unless_it_promises_not_to(cluster, witness):
    class OnlyForLargeJobs:
        treats_alike = True

        @hookimpl
        def may_grant(self, bid):
            return bid.action == "reclaim" and bid.request["cpu"] >= 5000

        @hookimpl
        def grant_victim(self, bid):
            return self.may_grant(bid)

    at_its_share(cluster, lent=1).settle([OnlyForLargeJobs, *witness], actions=ACTIONS)
    assert cluster.delete("goes").settle().running == {"others", "needs-5"}


def test_another_queue_that_borrows_wakes_no_job_that_is_above_its_share(cluster, witness, asked):
    class Borrowing:
        @hookimpl
        def tasks_placed(self, session):
            session.wake(SHARES)

    at_its_share(cluster, lent=0).settle([Borrowing, *witness], actions=ACTIONS)
    asked["job_valid"].clear()
    asked["may_reclaim"].clear()
    cluster.submit("without-gpu", queue="b", cpu=1).settle()
    assert {*asked["job_valid"], *asked["may_reclaim"]} == {"without-gpu"}


def test_a_reservation_that_a_change_does_not_touch_is_kept_and_is_what_planning_again_gives(cluster, monkeypatch):
    kept, still_stands_in = [], Planner.still_stands_in

    def compared(planner, reservation, ahead):
        if stands := still_stands_in(planner, reservation, ahead):
            fresh = planner.plan(reservation, ahead)
            kept.append((reservation.job.name, vars(fresh) | {"room": None}, vars(reservation.plan) | {"room": None}))
        return stands

    monkeypatch.setattr(Planner, "still_stands_in", compared)
    for name in "ab":
        cluster.queue(name, deserved={"cpu": 8}).node(name, cpu=8, labels={HOSTNAME: name})
        cluster.running(f"{name}1", queue=name, cpu=4, on=name).running(f"{name}2", queue=name, cpu=4, on=name)
        cluster.submit(f"{name}-waits", queue=name, cpu=8, age="1h", spec={"nodeSelector": {HOSTNAME: name}})
    cluster.settle(PLUGINS, actions=ACTIONS)
    assert cluster.delete("a1").settle().running == {"a2", "b1", "b2"}
    assert {name for name, _, _ in kept} == {"b-waits"}
    assert all(fresh == plan for _, fresh, plan in kept)


def foreign_pod(cpu):
    container = {"name": "main", "image": "agent", "resources": {"requests": {"cpu": str(cpu)}}}
    spec = {"schedulerName": "other", "nodeName": "n1", "containers": [container]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "agent"}, "spec": spec}


@pytest.mark.parametrize(("jobs", "wait"), [(1, 0), (80, 5)])
def test_a_job_is_hopeless_for_as_long_as_another_schedulers_pod_leaves_no_node_large_enough(cluster, jobs, wait):
    def hopeless():
        cluster.settle(wait=wait)
        return [cluster.job(f"large-{number}").verdict.hopeless for number in range(jobs)]

    cluster.node("n1", cpu=8).running("ours", cpu=4)
    for number in range(jobs):
        cluster.submit(f"large-{number}", cpu=f"{7000 + number}m")
    assert hopeless() == [False] * jobs
    cluster.apply(foreign_pod(2))
    assert hopeless() == [True] * jobs
    cluster.delete(foreign_pod(2))
    assert hopeless() == [False] * jobs


def test_a_job_that_was_hopeless_gets_its_reservation_once_the_other_schedulers_pod_has_gone(cluster):
    cluster.node("n1", cpu=8).running("ours", cpu=4).apply(foreign_pod(2)).submit("large", cpu=8, age="1h").settle()
    cluster.delete(foreign_pod(2)).settle()
    assert cluster.submit("small", cpu=1).settle().running & {"large", "small"} == set()


def behind_a_gang(cluster, witness, limit):
    """The gang waits for all 8 CPUs that queue `a` is to have, and 20 different jobs of about one wait behind it."""
    cluster.queue("a", **{limit: {"cpu": 8}}).queue("b").node("n1", cpu=8).node("n2", cpu=4)
    for number in range(4):
        cluster.running(f"own-{number}", queue="a", cpu=2, on="n1")
    cluster.running("other", queue="b", cpu=4, on="n2").submit("gang", queue="a", cpu=8, age="1h")
    for number in range(20):
        cluster.submit(f"small-{number}", queue="a", cpu=f"{900 + number}m", age=100 - number)
    return cluster.settle(witness, actions="enqueue, allocate")


@pytest.mark.parametrize("limit", ["deserved", "capability"])
def test_the_jobs_behind_a_reservation_have_no_turn_while_it_leaves_them_nothing(cluster, witness, asked, limit):
    behind_a_gang(cluster, witness, limit)
    asked["job_valid"].clear()
    for name in ("own-0", "other", "own-1", "own-2"):
        run = cluster.delete(name).settle()
    assert (run.running, set(asked["job_valid"])) == ({"own-3"}, set())
    assert "room is reserved for default/gang" in run.reasons["small-19"]


@pytest.mark.parametrize("limit", ["deserved", "capability"])
def test_the_room_that_a_reservation_kept_idle_goes_to_the_first_jobs_when_it_ends(cluster, witness, limit):
    behind_a_gang(cluster, witness, limit)
    cluster.delete("own-0").delete("other").settle()
    run = cluster.delete("gang").settle()
    started = {name for name in run.running if name.startswith("small")}
    assert started == {f"small-{number}" for number in range(6 if limit == "deserved" else 2)}
    assert "default/gang" not in run.reasons["small-19"]


def test_a_job_that_had_no_turn_is_told_its_own_numbers(cluster, witness, asked):
    cluster.queue("a", deserved={"cpu": 8}).queue("b").node("n1", cpu=8).node("n2", cpu=2)
    cluster.running("own", queue="a", cpu=8, on="n1").running("other", queue="b", cpu=2, on="n2")
    cluster.submit("gang", queue="a", cpu=8, age="9m").submit("one", queue="a", cpu=1).submit("two", queue="a", cpu=2)
    cluster.settle(witness, actions="enqueue, allocate", wait="2m")
    asked["job_valid"].clear()
    assert cluster.delete("other").settle().running == {"own"}
    assert asked["job_valid"] == []
    reasons = [cluster.job(name).reason for name in ("one", "two")]
    assert [(each.code, each.numbers["requested"]) for each in reasons] == [("ShareUsed", 1000), ("ShareUsed", 2000)]
