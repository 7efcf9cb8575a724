"""`check` reports jobs that wait for what only waiting jobs can give back, and nothing else."""

import json

import pytest
from pytest import param

from pumice.manifests.kinds import POD
from pumice.manifests.meta import controller_reference
from tests.integrations import objects as kueue
from tests.scheduling.test_broken_gangs import gang, nodes
from tests.simulator import builders
from tests.simulator.builders import merge


def deadlocks(shell, *objects, options=()):
    """The jobs and the message of each, from a cluster or from manifests."""
    file = shell.save(objects[0]) if len(objects) == 1 else shell.file(*objects)
    result = shell.run("check", "-f", file, *options, "-o", "json", status=None)
    found = [each for each in json.loads(result.stdout)["findings"] if each["code"] == "Deadlock"]
    assert all(each["severity"] == "error" and result.exit_code == 1 for each in found)
    return {tuple(job.removeprefix("default/") for job in each["jobs"]): each["message"] for each in found}


def partly_placed(cluster, name, on, *, has_run=True, **options):
    """A gang of two 8-CPU pods, of which one runs."""
    cluster.submit(name, pods=2, cpu=8, **options)
    api = cluster.simulation.api
    api.patch(POD, cluster.get(f"{name}-0", "Pod"), {"spec": {"nodeName": on}})
    return cluster.apply(
        merge(cluster.get(name, "PodGroup"), {"status": {"phase": "Running" if has_run else "Inqueue"}})
    )


@pytest.mark.parametrize(("has_run", "within"), [(True, "10m"), (False, "1m")], ids=["broken", "half bound"])
def test_two_gangs_that_each_hold_what_the_other_needs(shell, cluster, has_run, within):
    nodes(cluster, "n1", "n2")
    partly_placed(partly_placed(cluster, "a", "n1", has_run=has_run), "b", "n2", has_run=has_run).submit("c")
    ((jobs, message),) = deadlocks(shell, cluster).items()
    assert jobs == ("a", "b", "c")
    assert "default/a and default/b each hold" in message and "default/c waits" in message
    assert f"within {within}, if it schedules this cluster" in message
    assert deadlocks(shell, cluster, options=("-n", "default")) and not deadlocks(shell, cluster, options=("-n", "x"))


@pytest.mark.parametrize(("third", "found"), [
    param(lambda cluster: cluster, False, id="idle"),
    param(lambda cluster: cluster.running("other", cpu=8, on="n3"), False, id="a job that will end"),
    param(lambda cluster: cluster.apply(builders.pod("other", 8, nodeName="n3", schedulerName="x")), False, id="other"),
    param(lambda cluster: cluster.apply(builders.deployment("web", 1, nodeName="n3")), True, id="a service"),
])  # fmt: skip
def test_a_third_node_that_will_come_free_is_a_way_out(shell, cluster, third, found):
    partly_placed(partly_placed(nodes(cluster, "n1", "n2", "n3"), "a", "n1"), "b", "n2")
    assert list(deadlocks(shell, third(cluster))) == [("a", "b")] * found


def test_a_broken_gang_that_nobody_waits_for_is_in_no_deadlock(shell, cluster):
    nodes(cluster, "n1", "n2").apply(builders.deployment("web", 1, nodeName="n2"))
    assert not deadlocks(shell, partly_placed(cluster, "a", "n1").submit("huge", cpu=99))


def test_a_gang_that_only_waits_too_is_not_named(shell, cluster):
    partly_placed(partly_placed(nodes(cluster, "n1", "n2"), "a", "n1"), "b", "n2").node("own", cpu=8, labels={"x": "y"})
    cluster.apply(merge(cluster.get("own", "Node"), {"spec": {"taints": [{"key": "x", "effect": "NoSchedule"}]}}))
    partly_placed(cluster, "z", "own", spec={"nodeSelector": {"x": "y"}, "tolerations": [{"operator": "Exists"}]})
    assert list(deadlocks(shell, cluster)) == [("a", "b")]


def executors(cluster, name, count, cpu):
    owner = {"metadata": {"ownerReferences": [controller_reference(cluster.get(name, "Pod"))]}}
    return cluster.apply(*(merge(builders.pod(f"{name}-exec-{index}", cpu), owner) for index in range(count)))


@pytest.mark.parametrize(("cpu", "found"), [(3, True), (2, False)], ids=["no executor fits", "one fits"])
def test_drivers_that_leave_no_room_for_their_executors(shell, cluster, cpu, found):
    cluster.node("n1", cpu=6).apply(builders.pod("a", 2), builders.pod("b", 2)).settle()
    executors(executors(cluster, "a", 2, cpu), "b", 2, cpu).settle()
    assert list(deadlocks(shell, cluster)) == [("a", "b")] * found
    assert all("Deleting default/b would end it" in message for message in deadlocks(shell, cluster).values())


@pytest.mark.parametrize(("group", "found"), [({"minResources": {"cpu": 4}}, True), ({}, False)])
def test_drivers_that_fill_a_queue(shell, cluster, group, found):
    cluster.node("n1", cpu=64).queue("q", capability={"cpu": 4})
    for name in "abc":
        member = {"metadata": {"annotations": {"scheduling.k8s.io/group-name": name}}}
        cluster.running(name, queue="q", group=group).apply(merge(builders.pod(f"{name}-exec", 3), member))
    assert list(deadlocks(shell, cluster)) == [("a", "b", "c")] * found


def test_jobs_that_run_with_their_minimum_and_want_more_will_end(shell, cluster):
    cluster.node("n1", cpu=2)
    for name in "ab":
        cluster.submit(name, pods=4, min_member=1, group={"minResources": {"cpu": 1}})
    cluster.settle()
    assert not deadlocks(shell, cluster)


@pytest.mark.parametrize("scheduler", ["pumice", "default-scheduler"])
@pytest.mark.parametrize(("holder", "waiter", "found"), [
    param(6, 4, True, id="its pod fits no node"),
    param(4, 4, False, id="it runs"),
    param(6, 6, False, id="the next would fit no node either"),
])  # fmt: skip
def test_an_admitted_workload_whose_pods_find_no_node(shell, scheduler, holder, waiter, found):
    jobs = [kueue.job(name, cpu=cpu, pod={"scheduler": scheduler}) for name, cpu in (("a", holder), ("b", waiter))]
    assert (
        list(deadlocks(shell, builders.node(cpu=4), kueue.flavor(), *kueue.queues(cpu=6), *jobs))
        == [("a", "b")] * found
    )


def test_an_admitted_workload_that_waits_for_a_running_job(shell):
    jobs = builders.pod("first", 4), kueue.job("a", cpu=4), kueue.job("b", cpu=4)
    assert not deadlocks(shell, builders.node(cpu=4), kueue.flavor(), *kueue.queues(cpu=6), *jobs)


def test_an_admitted_pod_group_behind_a_service_keeps_no_other_from_starting(shell, cluster):
    cluster.node("n1", cpu=8).queue("q", capability={"cpu": 8}).apply(builders.deployment("web", 1)).settle()
    cluster.apply(gang("a", 1, 8, queue="q")).settle()
    assert cluster.apply(gang("b", 1, 4, queue="q")).settle().running == {"web", "b"}
    assert not deadlocks(shell, cluster)


def test_a_gang_that_can_heal_beside_a_reservation(shell, cluster):
    nodes(cluster, "n1", "n2").apply(gang("train")).settle()
    nodes(cluster, "n3").apply(gang("next")).settle(wait="15m")
    assert not deadlocks(shell, cluster.delete("n1", "Node"))


def test_jobs_that_wait_in_turn_for_a_queues_limit(shell, cluster):
    nodes(cluster, "n1", "n2").queue("q", capability={"cpu": 8})
    cluster.apply(*(gang(name, 1, queue="q") for name in "abc")).settle(wait="1h")
    assert not deadlocks(shell, cluster) and not deadlocks(shell, cluster.delete(gang("a")))
