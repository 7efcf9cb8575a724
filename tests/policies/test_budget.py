import json

import pytest
from click.testing import CliRunner
from pytest import param

from pumice.api import hookimpl
from pumice.cli import main
from pumice.manifests.stored_states import states_config_map

BUDGET, PER_USER = "pumice.dev/budget", "pumice.dev/budget-per-user"
SIXTEEN = "nvidia.com/gpu=16"


def plugins(**arguments):
    return ["priority", "gang", ("budget", {"period": "24h", **arguments}), "capacity"]


def spend(cluster, time, annotations, own=None, **arguments):
    """Have x/old use 8 GPUs of queue q from midnight on."""
    cluster.node("n1", gpu=16).queue("top", annotations=annotations).queue("q", parent="top", **own or {})
    cluster.submit("x/old", queue="q", gpu=8).settle(plugins(**arguments), wait=time)
    return cluster


@pytest.mark.parametrize(
    ("annotations", "time", "job", "request_", "starts"),
    [
        param({BUDGET: SIXTEEN}, "119m", "x/new", {"gpu": 1}, True, id="some is left"),
        param({BUDGET: SIXTEEN}, "121m", "y/new", {"gpu": 1}, False, id="a parent's is spent"),
        param({BUDGET: SIXTEEN}, "121m", "x/new", {"cpu": 1}, True, id="the job needs none of it"),
        param({BUDGET: f"cpu=1, {SIXTEEN}"}, "121m", "x/new", {"gpu": 1}, False, id="one of several"),
        param({BUDGET: SIXTEEN}, "25h", "x/new", {"gpu": 1}, True, id="only this period counts"),
        param({BUDGET: SIXTEEN}, "27h", "x/new", {"gpu": 1}, False, id="a running job spends the next one too"),
        param({BUDGET: "nvidia.com/gpu=0"}, 0, "x/new", {"gpu": 1}, False, id="none"),
        param({PER_USER: SIXTEEN}, "121m", "x/new", {"gpu": 1}, False, id="the user's is spent"),
        param({PER_USER: SIXTEEN}, "121m", "y/new", {"gpu": 1}, True, id="another user's is not"),
    ],
)
def test_whether_new_work_starts(cluster, annotations, time, job, request_, starts):
    run = spend(cluster, time, annotations).submit(job, queue="q", **request_).settle()
    assert (job in run.running, run.evicted) == (starts, set())


@pytest.mark.parametrize("ends", [True, False], ids=["ended", "running"])
@pytest.mark.parametrize("event", ["nothing", "restart", "new conf", "queue edit"])
def test_each_hour_counts_once(cluster, ends, event):
    spend(cluster, "2h", {BUDGET: SIXTEEN})
    if ends:
        cluster.delete("x/old")
    cluster.settle(wait="1h")
    match event:
        case "restart":
            cluster.restart()
        case "new conf":
            cluster.settle(plugins())
        case "queue edit":
            cluster.queue("other")
    cluster.submit("new", queue="q", gpu=1).settle()
    assert cluster.job("new").reason.numbers == {"used": 16 if ends else 24, "limit": 16}


def test_work_waits_with_a_reason_until_the_next_period(cluster):
    spend(cluster, "3h", {BUDGET: SIXTEEN}).delete("x/old").submit("new", queue="q", gpu=1).settle(wait="20h")
    reason = cluster.job("new").reason
    assert (reason.code, reason.plugin) == ("BudgetSpent", "budget")
    assert reason.message == (
        "queue top has spent its budget of 16 nvidia.com/gpu-hours, which is renewed at 2020-01-02 00:00 UTC"
    )
    assert cluster.settle(wait="1h").running == {"new"}


def test_a_raised_budget_lets_work_start(cluster):
    spend(cluster, "3h", {BUDGET: SIXTEEN}).submit("new", queue="q", gpu=1).settle()
    assert "new" in cluster.queue("top", annotations={BUDGET: "nvidia.com/gpu=99"}).settle().running


def test_a_new_budget_counts_what_running_pods_have_used(cluster):
    spend(cluster, "3h", {}).queue("top", annotations={BUDGET: SIXTEEN}).submit("new", queue="q", gpu=1).settle()
    assert cluster.job("new").reason.numbers["used"] == 24


@pytest.mark.parametrize(
    ("time", "rival", "running"),
    [
        param("3h", None, "new", id="it takes idle room"),
        param("3h", "submit", "rival", id="it goes last"),
        param("1h", "submit", "new", id="but not within its budget"),
        param("3h", "running", "rival", id="it reclaims nothing"),
        param("1h", "running", "new", id="but does within its budget"),
    ],
)
def test_a_spent_queue_only_borrows(cluster, time, rival, running):
    spend(cluster, time, {BUDGET: SIXTEEN}, {"deserved": {"gpu": 16}}, whenSpent="borrow").delete("x/old")
    if rival:
        getattr(cluster.queue("other", deserved={"gpu": 0}), rival)("rival", queue="other", gpu=16)
    assert cluster.submit("new", queue="q", gpu=16).settle().running == {running}


@pytest.mark.parametrize(("text", "words"), [("100", "is no budget; write it like"), ("cpu=much", "budget.cpu: ")])
def test_a_budget_that_cannot_be_read_starts_nothing(cluster, text, words):
    run = spend(cluster, 0, {BUDGET: text}).settle()
    assert (run.running, words in run.reasons["x/old"]) == (set(), True)


def test_many_users_still_fit_into_the_state(cluster):
    total = dict.fromkeys(("cpu", "memory", "nvidia.com/gpu", "ephemeral-storage"), 1234.56789)
    users = {f"namespace {number:030} in queue {'q' * 20}": [cluster.now - number, total] for number in range(3000)}
    cluster.apply(states_config_map("default", "s", {"budget.usage": json.dumps({"version": 1, "value": users})}))
    cluster.settle(plugins())
    assert list(json.loads(cluster.simulation.engine.states.texts["budget.usage"])["value"]) == list(users)[:1200]


def test_explain_answers_from_a_snapshots_state(cluster, tmp_path):
    spend(cluster, "3h", {BUDGET: SIXTEEN}).delete("x/old").submit("new", queue="q", gpu=1).settle()
    state = states_config_map("pumice-system", "pumice-state", cluster.simulation.engine.states.texts)
    (dump := tmp_path / "dump.json").write_text(
        json.dumps({"apiVersion": "v1", "kind": "List", "items": [*cluster.simulation.api.objects(), state]})
    )
    (conf := tmp_path / "a.conf").write_text("actions: enqueue, allocate\ntiers: [{plugins: [{name: budget}]}]")
    (snapshot := tmp_path / "snapshot.yaml").write_text(CliRunner().invoke(main, ["snapshot", "-f", str(dump)]).stdout)
    answer = CliRunner().invoke(main, ["explain", "new", "-f", str(snapshot), "--scheduler-conf", str(conf)])
    assert "Queue top has spent its budget of 16" in " ".join(answer.output.split())


@pytest.mark.parametrize("restarts", [False, True], ids=["", "restarted"])
@pytest.mark.parametrize("shares", ["capacity", "proportion"])
@pytest.mark.parametrize(("time", "evicted"), [("3h", {"new"}), ("1h", set())], ids=["spent", "within its budget"])
def test_what_a_spent_queue_starts_can_be_reclaimed_within_its_share(cluster, shares, time, evicted, restarts):
    cluster.node("n1", gpu=16).queue("q", deserved={"gpu": 16}, weight=99, annotations={BUDGET: SIXTEEN})
    cluster.queue("other", deserved={"gpu": 16}).submit("old", queue="q", gpu=8)
    cluster.settle([*plugins(whenSpent="borrow")[:-1], shares], wait=time)
    assert cluster.submit("new", queue="q", gpu=8).settle(wait="1m").running == {"old", "new"}
    if restarts:
        cluster.restart()
    assert cluster.submit("rival", queue="other", gpu=8).settle().evicted == evicted
    assert cluster.submit("second", queue="other", gpu=8).settle().evicted == set()  # What began within it stays.


def test_a_share_returns_with_the_next_period(cluster):
    spend(cluster, "3h", {BUDGET: SIXTEEN}, {"deserved": {"gpu": 16}}, whenSpent="borrow").delete("x/old")
    cluster.queue("other", deserved={"gpu": 0}).running("rival", queue="other", gpu=16)
    assert cluster.submit("new", queue="q", gpu=16).settle(wait="20h").running == {"rival"}
    assert cluster.settle(wait="2h").running == {"new"}


@pytest.mark.parametrize("amounts", [{"cpu": -1}, {"cpu": 0.5}, 3], ids=["negative", "not whole", "no mapping"])
def test_a_bad_share_limit_is_a_failure_and_limits_nothing(cluster, amounts):
    class Limits:
        @hookimpl
        def share_limits(self, session):
            return {session.queues["default"]: amounts}

    run = cluster.node("n1").submit("job").settle([Limits, "capacity"], allow_failures=True)
    assert (run.running, cluster.job("job").queue.share_limit) == ({"job"}, {})
    assert "whole amounts by Queue" in str(run.failures[0])
