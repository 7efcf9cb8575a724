"""Each job's recent history: what it tells, and that it stays small."""

import pytest

from pumice.engine import story
from tests.integrations.objects import flavor, job, priority, queues
from tests.kueue import objects as kueue


def events(cluster, name):
    return [entry.reason.code if entry.reason else entry.event for entry in cluster.story(name)]


def test_it_follows_a_victim_and_its_claimant(cluster):
    slow = {"terminationGracePeriodSeconds": 30}
    cluster.node("n1", cpu=2).submit("low", pods=2, spec=slow).settle(wait="1h")
    cluster.submit("high", pods=2, priority=9).settle()
    admitted, placed, evicted, *_, refused = cluster.story("low")
    assert (admitted.event, placed.event, placed.pods) == ("admitted", "placed", 2)
    assert placed.time + 3600 < evicted.time < cluster.now
    assert (evicted.event, evicted.pods, evicted.action, evicted.claimant) == ("evicted", 2, "preempt", "high")
    assert (refused.event, refused.reason.code, refused.reason.resources) == ("refused", "NoRoom", ("cpu",))

    claimed, placed = (entry for entry in cluster.story("high") if entry.pods)
    assert (claimed.event, claimed.action, claimed.time) == ("claimed", "preempt", evicted.time)
    assert (placed.event, placed.time) == ("placed", evicted.time + 30)


def test_a_claim_that_is_dropped_says_why(cluster):
    cluster.node("n1", cpu=1).running("low", spec={"terminationGracePeriodSeconds": 30}).settle()
    cluster.submit("high", priority=9).simulation.settle(until=cluster.now)
    cluster.delete("n1", "Node").settle()
    (dropped,) = (entry for entry in cluster.story("high") if entry.event == "claim dropped")
    assert dropped.message


def test_pods_that_go_in_one_decision_are_one_entry(cluster):
    cluster.node("n1", cpu=4).running("low", pods=4, min_member=1).submit("high", cpu=3, priority=9).settle()
    assert [entry.pods for entry in cluster.story("low") if entry.event == "evicted"] == [3]


def test_only_a_new_cause_is_a_new_entry_for_every_job_that_shares_it(cluster):
    cluster.node("n1", cpu=1).submit("a", cpu=2).submit("b", cpu=2).settle()
    cluster.node("n2", cpu=1).settle(["gang", "predicates"], wait="1h")
    assert events(cluster, "a") == events(cluster, "b") == ["admitted", "NoRoom"]
    cluster.node("n3", cpu=2, taints=[{"key": "k", "effect": "NoSchedule"}]).settle()
    assert [entry.reason.plugin for entry in cluster.story("b")[1:]] == ["", "predicates"]


def test_a_kueue_job_goes_by_the_name_that_the_user_wrote(cluster):
    cluster.node("n1").apply(flavor(), *queues(), priority("high", 100), job("low", 4)).settle()
    cluster.apply(job("urgent", 2, rank="high")).settle()
    (evicted,) = (entry for entry in cluster.story("low") if entry.event == "evicted")
    assert (evicted.claimant, events(cluster, "low")) == (
        "urgent",
        ["admitted", "placed", "evicted", "WaitingForQuota"],
    )
    assert evicted.message.endswith("prioritization in the ClusterQueue, for default/urgent")
    (waited,) = (entry for entry in cluster.story("urgent") if entry.reason and entry.reason.jobs)
    assert waited.message.endswith("1 workload(s): default/low")


def test_a_pod_group_and_a_workload_of_one_name_each_have_their_own(cluster):
    cluster.node("n1").apply(kueue.flavor(), *kueue.queue("a", 1), kueue.workload("a1")).submit("a1").settle()
    view = cluster.simulation.view
    stories = (view.story(jobs["default/a1"]) for jobs in (view.jobs, view.workloads))
    assert [[entry.event for entry in each] for each in stories] == [["admitted", "placed"], ["admitted"]]


def test_only_the_latest_entries_of_a_job_stay(cluster):
    cluster.node("n1", cpu=1).submit("low").settle()
    for _ in range(story.MOST_PER_JOB):
        cluster.submit("high", priority=9).settle()
        cluster.delete("high").settle()
    entries = cluster.story("low")
    assert (len(entries), entries[-1].event, entries[-1].time) == (story.MOST_PER_JOB, "placed", cluster.now)


def test_the_quietest_stories_go_when_all_are_too_many_but_gone_jobs_do_not_count(cluster, monkeypatch):
    monkeypatch.setattr(story, "MOST_IN_ALL", 4)
    cluster.node("n1").submit("old").settle()
    for _ in range(3):
        cluster.submit("brief").settle()
        cluster.delete("brief").settle()
    assert events(cluster, "old") == ["admitted", "placed"]
    cluster.submit("new").submit("newer").settle()
    assert [len(cluster.story(name)) for name in ("old", "new", "newer")] == [0, 2, 2]


def test_a_story_is_forgotten_with_its_job(cluster):
    cluster.node("n1").apply(kueue.flavor(), *kueue.queue("a", 1), kueue.workload("a-short-lived"))
    cluster.submit("short-lived").settle()
    view = cluster.simulation.view
    gone = view.jobs["default/short-lived"], view.workloads["default/a-short-lived"]
    assert all(map(view.story, gone))
    cluster.delete("short-lived").delete("a-short-lived", "Workload").settle()
    assert not any(map(view.story, gone))
    with pytest.raises(KeyError, match="no job named 'short-lived'"):
        cluster.story("short-lived")


def test_a_step_looks_at_no_job_that_only_waits(cluster, monkeypatch):
    cluster.node("n1", cpu=1)
    for number in range(10):
        cluster.submit(f"stuck-{number}", cpu=2)
    cluster.settle()
    seen, exists = set(), story.Stories._exists
    monkeypatch.setattr(story.Stories, "_exists", lambda self, job: seen.add(job.name) or exists(self, job))
    cluster.submit("small").settle()
    assert seen == {"small"}
