"""A plugin with `managed_pods` hears only of those pods, in process and behind gRPC alike."""

import pytest
from pytest import param

from pumice.api import InputError, ManagedPods, Reason, hookimpl
from pumice.remote.v1 import plugin_pb2 as pb
from pumice.testing import objects
from tests.remote.conftest import grpc

MATLAB = "example.com/matlab"
MANAGED = ManagedPods(resources=[MATLAB], labels=["licensed"], annotations=["example.com/licence"])
LICENSED = {"labels": {"licensed": ""}}


def refusing(hook, managed=MANAGED):
    return type("Refusing", (), {hook: hookimpl(lambda self: Reason("no")), "managed_pods": managed})


@pytest.fixture
def cluster(cluster):
    return cluster.node("n1", cpu=64, resources={MATLAB: 8})


@pytest.mark.parametrize("hook", ["filter_task", "filter_node", "job_valid", "allocatable", "task_domains"])
def test_only_pods_with_a_named_resource_label_or_annotation_are_judged(cluster, plugin, hook):
    cluster.submit("plain").submit("by-resource", cpu=1, resources={MATLAB: 1}).submit("by-label", **LICENSED)
    cluster.submit("by-annotation", annotations={"example.com/licence": "1"}).submit("other", labels={"team": "a"})
    assert cluster.settle([plugin(refusing(hook))]).running == {"plain", "other"}


def test_naming_nothing_means_all_pods(cluster, plugin):
    assert not cluster.submit("plain").settle([plugin(refusing("filter_task", ManagedPods()))]).running


def test_jobs_that_differ_only_in_being_managed_are_not_equivalent(cluster, plugin):
    cls = refusing("allocatable")
    cls.treats_alike = True
    cluster.submit("first", age="1h", **LICENSED).submit("second")
    assert cluster.settle([plugin(cls)]).running == {"second"}


def test_one_managed_pod_makes_its_job_managed_even_if_it_comes_later(cluster, plugin):
    def pod(name, **metadata):
        metadata["annotations"] = {objects.GROUP_NAME: "job"}
        return objects.pod(name, {"cpu": 1}, metadata, schedulerName="pumice")

    assert cluster.submit("job").settle([plugin(refusing("job_valid"))]).pods["job"] == 1
    assert cluster.apply(pod("plain"), pod("licensed", **LICENSED)).settle().pods["job"] == 1


def test_a_job_without_pods_is_asked_about(cluster, plugin):
    cluster.apply(objects.pod_group("empty", minMember=1, minResources={"cpu": 1}))
    cluster.settle([plugin(refusing("job_enqueueable"))])
    assert not cluster.job("empty").admitted


def test_only_managed_victims_are_protected(cluster, plugin):
    cluster.running("kept", cpu=32, **LICENSED).running("plain", cpu=32, age="1h").submit("high", priority=9)
    assert cluster.settle(["priority", plugin(refusing("protect_victim"))]).evicted == {"plain"}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        param(lambda: ManagedPods(resources=MATLAB), "resources must be a list of names", id="one name"),
        param(lambda: ManagedPods(labels=[1]), "labels must be a list of names", id="a number"),
        param(lambda: [MATLAB], "managed_pods must be a ManagedPods", id="a plain list"),
    ],
)
def test_a_wrong_declaration_fails_when_the_conf_loads(cluster, plugin, make, message):
    cls = refusing("filter_task")
    cls.__init__ = lambda self: setattr(self, "managed_pods", make())
    with pytest.raises(InputError, match=message):
        cluster.settle([plugin(cls)])


class TwoLicences:
    managed_pods = MANAGED

    def __init__(self):
        self.used = 0

    @hookimpl
    def task_counted(self, task, sign):
        self.used += sign * task.state.stays * ("licensed" in task.labels)

    @hookimpl
    def filter_task(self, session):
        return Reason("no licence is free") if self.used >= 2 else None

    @hookimpl
    def score_node(self, session):
        return 1

    @hookimpl
    def before_bind(self):
        return None

    @hookimpl
    def tasks_placed(self):
        pass


def test_other_pods_cost_no_call(cluster, serve, calls):
    for index in range(5):
        cluster.submit(f"job{index}", pods=10)
    assert len(cluster.settle(["gang", grpc(serve(TwoLicences))]).running) == 5
    assert {(method, request.hook) for method, request in calls} == {("notify", pb.HOOK_SESSION_OPEN)}
    run = cluster.submit("two", pods=2, age=1, **LICENSED).submit("third", **LICENSED).settle()
    assert (run.pods["two"], run.pods["third"]) == (2, 0)


def test_an_outage_stops_only_managed_pods(cluster, serve):
    server = serve(TwoLicences)
    cluster.settle([grpc(server)])
    server.stop()
    assert cluster.submit("plain").submit("licensed", **LICENSED).settle(allow_failures=True).running == {"plain"}


def test_a_server_that_restarts_to_manage_other_pods(cluster, serve):
    server = serve(refusing("filter_task"))
    cluster.submit("licensed", **LICENSED).settle([grpc(server)])
    server.stop()
    serve(refusing("filter_task", ManagedPods(labels=["team"])), server.address)
    assert cluster.submit("of-team", labels={"team": "a"}).settle().running == {"licensed"}
