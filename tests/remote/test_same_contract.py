"""What the reference promises a plugin holds in process and behind gRPC alike."""

import pytest

from pumice.api import GPU, PERMIT, Domain, Reason, hookimpl, kinds
from pumice.testing import objects
from tests.promises import kueue_side

TEN_MINUTES = {"pumice.dev/estimate": "10m"}
DONGLE = {"labels": {"dongle": "yes"}}


def config_map(**data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "feed"}, "data": data}


class ThreeLicences:
    @hookimpl
    def filter_task(self, session):
        return Reason("no licence is free") if sum(task.state.stays for task in session.tasks.values()) >= 3 else None


class ThreePerJob:
    @hookimpl
    def filter_task(self, task):
        return Reason("three are enough") if task.job.seated >= 3 else None


@pytest.mark.parametrize("cls", [ThreeLicences, ThreePerJob])
@pytest.mark.parametrize(("pods", "started"), [(3, 3), (4, 0)])
def test_a_task_filter_that_counts_is_asked_before_each_pod(cluster, plugin, cls, pods, started):
    assert cluster.node("n1").submit("gang", pods=pods).settle(["gang", plugin(cls)]).pods["gang"] == started


def test_any_other_task_filter_is_asked_once_for_equal_pods(cluster, plugin):
    asked = []

    class Counting:
        @hookimpl
        def filter_task(self, task):
            asked.append(task.request["cpu"])

    assert cluster.node("n1").submit("gang", pods=20).settle(["gang", plugin(Counting)]).pods["gang"] == 20
    assert len(asked) < 5


class OneDongleEach:
    @hookimpl
    def filter_node(self, task, node):
        taken = any("dongle" in other.labels and other.state.stays for other in node.tasks)
        return "its dongle is taken" if taken and "dongle" in task.labels else None


class TwoLicences:
    def __init__(self):
        self.used = 0

    @hookimpl
    def task_counted(self, task, sign):
        self.used += sign * task.state.stays

    @hookimpl
    def filter_task(self, session):
        return Reason("no licence is free") if self.used >= 2 else None


@pytest.mark.parametrize("cls", [OneDongleEach, TwoLicences])
def test_a_gang_that_a_plugin_keeps_out_is_not_passed(cluster, plugin, cls):
    cluster.node("n1").node("n2").running("old", on="n1", annotations=TEN_MINUTES, **DONGLE)
    cluster.submit("gang", pods=2, age="1h", **DONGLE).settle(["gang", plugin(cls)])
    assert cluster.submit("small", **DONGLE).settle().running == {"old"}
    assert cluster.delete("old").settle().running == {"gang"}


def test_reserved_room_counts_on_its_node_but_not_in_its_job_or_queue(cluster, plugin):
    seen = set()

    class Looking:
        @hookimpl
        def filter_node(self, session, node):
            for task in node.tasks:
                if task.reserved and session.tasks[task.uid] is task:
                    job = task.job
                    seen.add((task.state.name, job.name, len(job.tasks), job.seated, job.queue.allocated.get(GPU)))

    cluster.node("n1", cpu=8, gpu=2).running("old", gpu=1).submit("gang", pods=2, gpu=1, age="1h")
    cluster.settle(["gang", plugin(Looking)])
    assert cluster.submit("plain").settle().running == {"old", "plain"}
    assert ("CLAIMED", "gang", 2, 0, 1) in seen


def test_refresh_ends_a_column(cluster, plugin):
    class AvoidBusy:
        watches = (kinds.CONFIG_MAP,)

        @hookimpl
        def object_changed(self, session, new):
            self.busy = new["data"]["busy"]
            session.refresh()

        @hookimpl
        def filter_nodes(self, nodes):
            return nodes.column("calm", lambda node: node.name != self.busy, bool)

    assert not cluster.node("n1").apply(config_map(busy="n1")).submit("job").settle([plugin(AvoidBusy)]).running
    assert cluster.apply(config_map(busy="none")).settle().running == {"job"}


def test_retry_after_ends_a_column(cluster, plugin):
    class OpensLater:
        @hookimpl
        def filter_node(self, session, task, node):
            is_open = session.nodes.column("open", lambda _: session.now >= task.created + 60, bool)
            return None if is_open[node.row] else Reason("not yet", retry_after=60)

    assert not cluster.node("n1").submit("job").settle([plugin(OpensLater)]).running
    assert cluster.settle(wait="2m").running == {"job"}


class FrozenJobs:
    watches = (kinds.CONFIG_MAP,)

    @hookimpl
    def job_valid(self, session):
        return Reason("frozen") if session.objects(kinds.CONFIG_MAP) else None


class FrozenNodes:
    watches = (kinds.CONFIG_MAP,)

    @hookimpl
    def object_changed(self, new):
        self.frozen = new is not None

    @hookimpl
    def filter_node(self):
        return not self.frozen


@pytest.mark.parametrize("cls", [FrozenJobs, FrozenNodes])
def test_a_refused_job_is_tried_again_when_a_watched_object_changes(cluster, plugin, cls):
    assert not cluster.node("n1").apply(config_map()).submit("job").settle([plugin(cls)]).running
    assert cluster.delete(config_map()).settle().running == {"job"}


def test_several_methods_of_one_hook_combine_by_its_rule(cluster, plugin):
    class TwoKeys:
        @hookimpl(specname="job_order")
        def first(self, job):
            return 5 if job.name == "young" else None

        @hookimpl(specname="job_order")
        def second(self):
            return 0

    cluster.node("n1", cpu=1).submit("old", age="1m").submit("young")
    assert cluster.settle([plugin(TwoKeys)]).running == {"young"}


def test_a_permit_settles_the_vote_for_later_tiers(cluster, plugin):
    class Permits:
        @hookimpl
        def job_enqueueable(self):
            return PERMIT

    class Refuses:
        @hookimpl
        def job_enqueueable(self):
            return Reason("no")

    cluster.node("n1").submit("job", group={"minResources": {"cpu": 1}})
    assert cluster.settle([[plugin(Permits)], [Refuses]]).running == {"job"}


def test_a_plugin_without_can_spare_does_not_keep_gangs_from_being_evicted(cluster, plugin):
    cluster.node("n1", cpu=2).running("low", pods=2).submit("high", priority=9)
    gang = {"name": "gang", "enablePreemptable": False}
    assert cluster.settle(["priority", gang, plugin(OneDongleEach)], actions="allocate, preempt").evicted == {"low"}


def test_a_plugin_sees_nominated_pods_and_declared_features(cluster, plugin):
    class Reporting:
        @hookimpl
        def filter_node(self, task, node):
            return f"{node.declared_features} {[each.name for each in node.tasks if each.reserved and not each.job]}"

    node = objects.node("n1", {"cpu": 4})
    node["status"]["declaredFeatures"] = ["New"]
    nominee = objects.pod("urgent", {"cpu": 1}, nodeSelector={"no": "node"}) | {"status": {"nominatedNodeName": "n1"}}
    assert (
        "('New',) ['urgent']" in cluster.apply(node, nominee).submit("job").settle([plugin(Reporting)]).reasons["job"]
    )


def test_a_pool_follows_a_watched_object(cluster, plugin):
    class Licences:
        watches = (kinds.CONFIG_MAP,)

        @hookimpl
        def pool_sizes(self, session):
            return {"example.com/matlab": int(session.objects(kinds.CONFIG_MAP)["default/feed"]["data"]["size"])}

    cluster.node("n1").node("n2").submit("job", pods=5, min_member=1, cpu=1, resources={"example.com/matlab": 1})
    assert cluster.apply(config_map(size="2")).settle(["gang", plugin(Licences)]).pods["job"] == 2
    assert cluster.job("job").reason.code == "PoolFull"
    assert cluster.apply(config_map(size="4")).settle().pods["job"] == 4


def test_shares_reach_reports(cluster, plugin):
    class ByWeight:
        @hookimpl
        def queue_share(self, queue):
            return {"cpu": int(1000 * queue.weight)} if queue.name != "c" else None

    def shares():
        view = cluster.simulation.engine.view
        return [view.computed_share(cluster.job(name).queue) for name in "abc"]

    for weight, name in enumerate("abc", 1):
        cluster.queue(name, weight=weight).submit(name, queue=name)
    cluster.node("n1").settle([plugin(ByWeight)])
    assert shares() == [{"cpu": 1000}, {"cpu": 2000}, None]
    cluster.queue("a", weight=5).settle()
    assert shares() == [{"cpu": 5000}, {"cpu": 2000}, None]


def test_pods_that_cannot_be_evicted_are_limited(cluster, plugin):
    class OneCore:
        @hookimpl
        def may_shield(self, request):
            return Reason("too much") if request["cpu"] > 1000 else None

    shielded = {"annotations": {"volcano.sh/preemptable": "false"}}
    cluster.node("n1").submit("small", **shielded).submit("large", cpu=2, **shielded).submit("plain", cpu=2)
    assert cluster.settle([plugin(OneCore)], actions="allocate, reclaim").running == {"small", "plain"}


def test_the_pods_of_workloads_are_limited(cluster, plugin):
    class Reporting:
        @hookimpl
        def workload_allocatable(self, session, job, request):
            if own := job.volcano_queue:
                used, outside = own.allocated["cpu"], session.outside_queues["cpu"]
                return Reason(f"{job.workload.local_queue} {own.name} {request['cpu']} {used} {outside}")
            return None

    def template(cpu, annotations):
        pod = objects.pod("any", {"cpu": cpu}, schedulerName="pumice", restartPolicy="Never")
        return {"metadata": {"annotations": annotations}, "spec": pod["spec"]}

    cluster.node("n1").queue("q").running("old", queue="q", cpu=2).apply(*kueue_side.one_queue(8))
    assert "free" in cluster.apply(kueue_side.job("free", template=template(3, {}))).settle([plugin(Reporting)]).running
    run = cluster.apply(
        kueue_side.job("named", template=template(1, {"scheduling.volcano.sh/queue-name": "q"}))
    ).settle()
    assert "default/team q 1000 2000 3000" in run.reasons["named"]


def test_annotations_go_on_the_binding(cluster, plugin):
    class Stamps:
        @hookimpl
        def bind_annotations(self, task, node):
            return {"example.com/stamp": f"{task.name} on {node.name}"}

    cluster.node("n1").submit("job").settle([plugin(Stamps)])
    assert cluster.get("job-0", "Pod")["metadata"]["annotations"]["example.com/stamp"] == "job-0 on n1"


def test_a_binding_is_put_off(cluster, plugin):
    class NotYet:
        @hookimpl
        def bind_annotations(self, session, task):
            return Reason("locked", retry_after=5) if session.now < task.created + 5 else None

    cluster.node("n1").submit("job").settle([plugin(NotYet)])
    assert not cluster.get("job-0", "Pod")["spec"].get("nodeName")
    cluster.settle(wait=6)
    assert cluster.get("job-0", "Pod")["spec"]["nodeName"] == "n1"


def lazy_failure():
    yield 1 / 0


@pytest.mark.parametrize(
    ("hook", "answer"),
    [
        ("task_domains", list),
        ("task_domains", lambda: Reason("no rack")),
        ("task_domains", lazy_failure),
        ("task_domains", lambda: [[Domain("rack", [True])]]),
        ("task_groups", lambda: [["a"], ["b"]]),
        ("bind_annotations", lambda: {"index": 0}),
    ],
)
def test_a_refusal_or_a_wrong_answer_about_placement_starts_nothing(cluster, plugin, hook, answer):
    cls = type("Wrong", (), {hook: hookimpl(lambda self: answer())})
    assert not cluster.node("n1").submit("job", pods=2).settle(["gang", plugin(cls)], allow_failures=True).running


def test_jobs_with_other_traits_get_their_own_turns(cluster, plugin):
    class NotBob:
        treats_alike = True

        @hookimpl
        def job_valid(self, job):
            return Reason("not bob") if job.name.startswith("bob") else None

        @hookimpl
        def job_traits(self, job):
            return ((1, 2), ()) if job.name.startswith("bob") else ((1,), (2,))

    cluster.node("n1").submit("bob-1").submit("bob-2").submit("carol").submit("bob-3")
    assert cluster.settle([plugin(NotBob)]).running == {"carol"}


def test_a_plugin_says_why_a_job_goes_later(cluster, plugin):
    class Explains:
        @hookimpl
        def queue_order_reason(self, queue):
            return Reason(f"{queue.name} is late")

        @hookimpl
        def job_order_reason(self, job):
            return Reason(f"{job.name} is later")

    cluster.submit("job").settle([plugin(Explains)])
    reasons = cluster.simulation.engine.view.order_reasons(cluster.job("job"))
    assert [reason.message for reason in reasons] == ["default is late", "job is later"]
