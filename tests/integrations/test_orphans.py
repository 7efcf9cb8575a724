"""Workloads whose job is gone."""

import pytest
from pytest import param

from tests.integrations.objects import K, conditions, job, obj, template
from tests.kueue.objects import admitted_by_kueue

IN_USE = f"{K}resource-in-use"
JOB_UID = {f"{K}job-uid": "old-uid"}


def owners(api_version, kind, name="old"):
    return [{"apiVersion": api_version, "kind": kind, "name": name, "uid": "old-uid", "controller": True}]


def left_behind(**metadata):
    """An admitted Workload that has all of the queue's quota."""
    workload = admitted_by_kueue("left", 4)
    workload["spec"]["queueName"] = workload["status"]["admission"]["clusterQueue"] = "team"
    workload["metadata"] |= {"finalizers": [IN_USE], **metadata}
    return workload


@pytest.mark.parametrize(
    ("metadata", "finished"),
    [
        param({"labels": JOB_UID}, True, id="its job was deleted without its dependents"),
        param({"ownerReferences": owners("batch/v1", "Job")}, True, id="its job is gone"),
        param({"ownerReferences": owners("batch/v1", "Job", "next")}, True, id="another job has the name"),
        param({"ownerReferences": owners("v1", "Pod")}, True, id="its pod is gone"),
        param({}, False, id="it never had a job"),
        param({"ownerReferences": owners("example.com/v1", "Training")}, False, id="its job is of an unknown kind"),
    ],
)
def test_a_workload_without_its_job_is_finished(team, metadata, finished):
    run = team.apply(left_behind(**metadata), job("next", 4)).settle(wait=10)
    left = team.get("left", "Workload")
    assert conditions(left).get("Finished") == (("True", "OwnerNotFound") if finished else None)
    assert ("next" in run.running, not left["metadata"].get("finalizers")) == (finished, finished)


def test_nobody_is_preempted_for_the_quota_of_an_orphan(team):
    team.apply(job("low", 2)).settle()
    orphan = left_behind(labels=JOB_UID)
    orphan["spec"]["priority"] = 1000
    run = team.apply(orphan, job("urgent", 2, rank="high")).settle()
    assert (run.running, run.evicted) == ({"low", "urgent"}, set())


def test_a_job_may_be_seen_a_little_later_than_its_workload(team):
    team.apply(left_behind(ownerReferences=owners("batch/v1", "Job"))).settle(wait=2)
    late = job("old", 1, cpu=4)
    late["metadata"]["uid"] = "old-uid"
    assert team.apply(late).settle(wait=10).running == {"old"}
    assert "Finished" not in conditions(team.get("left", "Workload"))


def test_the_deleted_workload_of_an_unknown_kind_goes_with_its_last_pod(team):
    pod = obj("v1", "Pod", "p", None, {f"{K}workload": "left"}, **template(scheduler="default-scheduler")["spec"])
    team.apply(left_behind(ownerReferences=owners("example.com/v1", "Training")), pod, job("next", 4)).settle()
    assert "next" not in team.delete("left", "Workload").settle().admitted
    assert "next" in team.delete("p", "Pod").settle().running
