"""Each hook is asked when the reference says so, and what a plugin remembers ends when the reference says so."""

import pytest
from pytest import param

from pumice.api import Arguments, Reason, hookimpl, kinds, patch
from tests.plugin_api.objects import KUEUE_QUEUES, config_map, queued_job

CONVERGES = {"pumice.dev/converge": "true"}


class Licences:
    @hookimpl
    def filter_task(self, session):
        return Reason("no licence is free") if sum(task.state.stays for task in session.tasks.values()) >= 3 else None


@pytest.mark.parametrize(("pods", "min_member", "running"), [(3, 3, 3), (4, 4, 0), (5, 2, 3), (40, 40, 0)])
def test_a_task_filter_with_the_session_sees_each_earlier_pod_of_a_gang(cluster, pods, min_member, running):
    run = cluster.node("n1").submit("gang", pods=pods, min_member=min_member).settle(["gang", Licences])
    assert run.pods["gang"] == running
    assert pods == running or "no licence is free" in run.reasons["gang"]


def lowered_to(cluster, gpus, plugin):
    cluster.settle(["priority", "gang", "capacity", plugin])
    return cluster.queue("lab", capability={"gpu": gpus}, annotations=CONVERGES).settle(wait="2m")


@pytest.mark.parametrize(("spares", "lost"), [(True, 1), (None, 1), (False, 3)])
def test_convergence_asks_can_spare(cluster, spares, lost):
    class Elastic:
        @hookimpl
        def can_spare(self):
            return spares

    cluster.node("n1", gpu=8).queue("lab").running("job", queue="lab", pods=3, min_member=1, gpu=1)
    assert lowered_to(cluster, 2, Elastic).lost == {"job": lost}


@pytest.mark.parametrize(("first", "priority", "gone"), [("a-0", 0, "a-0"), ("b-1", 0, "b-1"), ("b-1", 5, "a-1")])
def test_convergence_follows_victim_order_pod_by_pod_within_a_priority(cluster, first, priority, gone):
    told = []

    class ThisOneFirst:
        @hookimpl
        def victim_order(self, victim):
            return [task.name for task in victim.tasks] != [first]

        @hookimpl
        def tasks_evicted(self, tasks):
            told.extend(task.name for task in tasks)

    cluster.node("n1", gpu=8).queue("lab").running("a", queue="lab", pods=2, min_member=1, gpu=1, age="1h")
    cluster.running("b", queue="lab", pods=2, min_member=1, gpu=1, age="2h", priority=priority)
    lowered_to(cluster, 3, ThisOneFirst)
    assert told == [gone]


def test_quota_fits_stops_a_workload_before_anyone_is_preempted_for_it_until_its_object_changes(cluster):
    class Freeze:
        watches = (kinds.CONFIG_MAP,)

        @hookimpl
        def quota_fits(self, session):
            return False if session.objects(kinds.CONFIG_MAP) else None

    cluster.node("n1").apply(KUEUE_QUEUES, queued_job("low")).settle([Freeze, "gang", "capacity"])
    run = cluster.apply(config_map("freeze"), queued_job("high", urgent=True)).settle()
    assert (run.admitted, run.evicted) == ({"low"}, set())
    assert "plugin Freeze finds no quota" in run.reasons["high"]
    assert cluster.delete(config_map("freeze")).settle().admitted == {"high"}


@pytest.mark.parametrize(
    "change",
    [
        param(queued_job("high", urgent=True), id="preempted"),
        param(KUEUE_QUEUES.replace("nominalQuota: 2", "nominalQuota: 1"), id="no longer covered"),
        param(KUEUE_QUEUES.replace("namespaceSelector: {}", "stopPolicy: HoldAndDrain"), id="drained"),
    ],
)
def test_tasks_evicted_hears_once_of_each_pod_of_a_workload(cluster, change):
    told = []

    class Listener:
        @hookimpl
        def tasks_evicted(self, tasks):
            told.extend(task.name for task in tasks)

    cluster.node("n1").apply(KUEUE_QUEUES, queued_job("low")).settle(["gang", "capacity", Listener])
    assert cluster.apply(change).settle(wait="2m").lost == {"low": 2}
    assert len(told) == len(set(told)) == 2


class Watcher:
    """Knows whether there is a ConfigMap, and never calls `wake` or `refresh`."""

    watches = (kinds.CONFIG_MAP,)
    frozen = False

    @hookimpl
    def object_changed(self, new):
        self.frozen = new is not None


def refusing(hook, refusal, otherwise=None):
    answer = hookimpl(specname=hook)(lambda self: refusal if self.frozen else otherwise)
    return type("Frozen", (Watcher,), {"answer": answer})


@pytest.mark.parametrize(
    "plugin",
    [
        *(param(refusing(hook, Reason("frozen")), id=hook) for hook in ("job_valid", "allocatable", "filter_task")),
        *(
            param(refusing(hook, Reason("frozen")), id=hook)
            for hook in ("filter_node", "protect_victim", "before_bind")
        ),
        *(param(refusing(hook, False), id=hook) for hook in ("job_ready", "job_starving", "grant_victim")),
    ],
)
def test_a_change_to_a_watched_object_retries_the_jobs_that_its_plugin_refused(cluster, plugin):
    cluster.node("n1", gpu=1).running("low", gpu=1).submit("high", gpu=1, priority=9).apply(config_map("freeze"))
    assert cluster.settle(["priority", "gang", plugin]).pods["high"] == 0
    assert cluster.delete(config_map("freeze")).settle().running == {"high"}


def test_a_change_to_a_watched_object_lets_convergence_go_on(cluster):
    cluster.node("n1", gpu=2).queue("lab").running("job", queue="lab", pods=2, min_member=1, gpu=1)
    assert not lowered_to(cluster.apply(config_map("freeze")), 1, refusing("protect_victim", Reason("no"))).evicted
    assert cluster.delete(config_map("freeze")).settle().lost == {"job": 1}


def test_a_change_to_a_watched_object_lets_a_workload_preempt(cluster):
    cluster.node("n1").apply(KUEUE_QUEUES, queued_job("low")).settle([refusing("victim_runs", []), "gang", "capacity"])
    assert cluster.apply(config_map("freeze"), queued_job("high", urgent=True)).settle().admitted == {"low"}
    assert cluster.delete(config_map("freeze")).settle().admitted == {"high"}


def test_a_change_to_a_watched_object_can_earn_a_gang_a_reservation(cluster):
    cluster.node("n1", gpu=2).running("first", gpu=1).submit("gang", pods=2, gpu=1, age="1h").apply(
        config_map("freeze")
    )
    cluster.settle(["gang", refusing("filter_node", False)])
    cluster.delete(config_map("freeze")).settle()
    assert cluster.submit("small", gpu=1).settle().running == {"first"}


def test_a_change_to_a_watched_object_retries_nobody_else(cluster):
    asked = []

    class Counting(Watcher):
        @hookimpl
        def job_valid(self, job):
            asked.append(job.name)

    cluster.node("n1").submit("large", gpu=1).settle([Counting])
    asked.clear()
    cluster.apply(config_map("other")).settle()
    assert not asked


class ByLabel:
    class Args(Arguments):
        label: str
        weight: float = 1

    def __init__(self, args):
        self.args = args

    @hookimpl
    def score_nodes(self, nodes):
        return self.args.weight * nodes.column("value", lambda node: self.args.label in node.labels)


def test_a_column_belongs_to_one_entry_of_one_conf(cluster):
    cluster.node("a", labels={"a": ""}).node("b", labels={"b": ""})
    both = [(ByLabel, {"label": "a"}), (type("Other", (ByLabel,), {}), {"label": "b", "weight": 2})]
    assert cluster.submit("first").settle(both).nodes["first"] == {"b": 1}
    assert cluster.submit("second").settle([(ByLabel, {"label": "b"})]).nodes["second"] == {"b": 1}


@pytest.mark.parametrize(("refreshes", "node"), [(True, "b"), (False, "a")])
def test_what_is_derived_from_nodes_lasts_until_refresh(cluster, refreshes, node):
    class Favourite:
        watches = (kinds.CONFIG_MAP,)
        name = "a"

        @hookimpl
        def object_changed(self, session, new):
            self.name = new["data"]["node"]
            if refreshes:
                session.refresh()

        @hookimpl
        def score_node(self, session, node):
            return node.name == session.nodes.derived("favourite", lambda _: self.name)

    cluster.node("a").node("b").submit("first").settle([Favourite])
    assert cluster.apply(config_map("choice", node="b")).submit("second").settle().nodes["second"] == {node: 1}


def test_a_write_that_fails_is_logged_and_counted(cluster, caplog):
    class Labeller:
        @hookimpl
        def tasks_placed(self, session, tasks):
            missing = {**tasks[0].pod, "metadata": {**tasks[0].pod["metadata"], "name": "missing"}}
            session.write(patch(kinds.POD, missing, {"metadata": {"labels": {"seen": "yes"}}}))

    (failure,) = cluster.node("n1").submit("job").settle([Labeller]).failures
    assert (failure.plugin, failure.hook) == ("Labeller", "write")
    assert failure.message.startswith("could not patch Pod default/missing: 404")
    assert failure.message in caplog.text


@pytest.mark.parametrize(
    ("hook", "answer", "right"),
    [
        ("job_valid", "no", "must return a Reason, such as"),
        ("job_ready", 1, "must return True, False or None"),
        ("job_order", [1], "must return a number, a string, a tuple"),
        ("best_node", "n1", "must return a Node or None"),
        ("task_domains", [["n1"]], "a list of Domains"),
    ],
)
def test_the_error_for_a_wrong_answer_says_what_a_right_one_is(cluster, hook, answer, right):
    plugin = type("Wrong", (), {"answer": hookimpl(specname=hook)(lambda self: answer)})
    assert right in cluster.node("n1").submit("job").settle([plugin], allow_failures=True).failures[0].message


class OwnZoneFirst:
    @hookimpl
    def victim_order(self, bid, victim):
        return any(task.node.labels["zone"] != bid.job.labels["zone"] for task in victim.tasks)


@pytest.mark.parametrize("zone", ["east", "west"])
def test_victim_order_sees_the_claimant(cluster, zone):
    cluster.queue("lender", deserved={"gpu": 1}).queue("borrower", deserved={"gpu": 1})
    for name in ("east", "west"):
        cluster.node(name, gpu=1, labels={"zone": name}).running(f"in-{name}", on=name, queue="borrower", gpu=1)
    cluster.submit("owed", queue="lender", gpu=1, labels={"zone": zone})
    assert cluster.settle(["gang", "capacity", OwnZoneFirst]).evicted == {f"in-{zone}"}


def test_a_node_filters_topic_wakes_the_job_and_ends_its_cached_refusal(cluster):
    class UntilOpen:
        closed = True

        @hookimpl
        def session_open(self, session):
            if self.closed and "default/key" in session.jobs:
                self.closed = False
                session.wake("open")

        @hookimpl
        def filter_node(self):
            return Reason("closed", until="open") if self.closed else None

    assert not cluster.node("n1").submit("job").settle([UntilOpen]).running
    assert cluster.submit("key", gpu=1).settle().running == {"job"}


def test_the_fixture_says_why_nobody_is_evicted(cluster):
    cluster.node("n1", gpu=2).running("low", pods=2, gpu=1).submit("high", gpu=1, priority=9)
    cluster.settle(["priority", "gang"], actions="allocate, preempt")
    assert cluster.job("high").reason.code == "NoRoom"
    assert "allowWholeBundle is off" in cluster.cannot_evict("high")["preempt"].message
