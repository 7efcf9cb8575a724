"""Every eviction says what it cost, and why this victim."""

import json
import logging

import pytest
from pytest import param

from pumice.cluster.logs import LineFormatter, log_record
from pumice.cluster.metrics import Metrics
from pumice.model.lost_work import Account, LostWork, Stint
from pumice.model.records import Evicted
from pumice.model.resources import GPU
from pumice.model.values import format_time
from pumice.testing import objects
from tests.kueue.objects import flavor, job, message, queue, workload

HOUR = 3600
CHECKPOINT = "pumice.dev/checkpointed-at"
LEAST = "at the lowest priority that suffices, no other victims would lose less work"


def evictions(run):
    return [record for record in run.records if isinstance(record, Evicted)]


def told(run, reason):
    return {event.message for event in run.events if event.reason == reason}


@pytest.mark.parametrize(
    ("stints", "text"),
    [
        ([Stint({GPU: 4, "cpu": 8000}, 8 * HOUR, True)], "32 GPU-hours (4 GPUs for 8h since its checkpoint)"),
        ([Stint({GPU: 1}, HOUR, False)], "1 GPU-hour (1 GPU for 1h)"),
        ([Stint({GPU: 1}, HOUR, True), Stint({GPU: 1}, 3 * HOUR, False)], "4 GPU-hours (2 GPUs for 2h on average)"),
        ([Stint({"cpu": 500, "memory": 2**30}, 600, False)], "5 core-minutes (0.5 cores for 10m)"),
        ([Stint({"a.io/nic": 1, "amd.com/gpu": 256}, 10 * HOUR, False)], "2,560 GPU-hours (256 GPUs for 10h)"),
        ([Stint({"a.io/npu": 2}, HOUR, False)], "2 a.io/npu-hours (2 a.io/npu for 1h)"),
        ([Stint({GPU: 0}, HOUR, False, pods=3)], "3 pod-hours (3 pods for 1h)"),
        ([Stint({GPU: 2}, 5, False)], "less than a minute of work on 2 GPUs"),
        ([], "no work"),
    ],
)
def test_lost_work_in_words(stints, text):
    assert str(LostWork.of(stints)) == text
    account = Account("preempted; for a/b", text, "it is the youngest")
    assert Account.read(str(account)) == account


@pytest.fixture
def preempted(cluster):
    saved = {CHECKPOINT: format_time(cluster.now - 8 * HOUR)}
    cluster.node("n1", gpu=4).running("low", pods=2, gpu=2, cpu=1, age="20h", annotations=saved)
    return cluster.submit("urgent", gpu=4, priority=100).settle()


def test_events_and_the_story_tell_the_cost_and_the_choice(cluster, preempted):
    cost = "32 GPU-hours (4 GPUs for 8h since its checkpoint)"
    why = "preempted by default/urgent (priority 100) in queue default"
    assert told(preempted, "Evict") == {f"{why}; it loses {cost}; {LEAST}"}
    assert {event.about["kind"] for event in preempted.events if event.reason == "Evict"} == {"Pod", "PodGroup"}
    (entry,) = (entry for entry in cluster.story("low") if entry.event == "evicted")
    assert (entry.message, str(entry.lost), entry.choice) == (why, cost, LEAST)


def test_the_log_line_and_the_counter(preempted, caplog):
    (record,), metrics = evictions(preempted), Metrics()
    with caplog.at_level(logging.INFO, "pumice"):
        log_record(record)
    metrics.count(record)
    line = json.loads(LineFormatter(as_json=True).format(caplog.records[-1]))
    assert (line["lost"], line["choice"]) == ("32 GPU-hours (4 GPUs for 8h since its checkpoint)", LEAST)
    assert line["lost_seconds"] == pytest.approx({"cpu": 16 * HOUR, GPU: 32 * HOUR, "pods": 16 * HOUR}, abs=10)
    assert f'lost="{line["lost"]}" lost_seconds="cpu:' in LineFormatter(as_json=False).format(caplog.records[-1])
    for resource, seconds in line["lost_seconds"].items():
        labels = {"queue": "default", "action": "preempt", "resource": resource}
        assert metrics.registry.get_sample_value("pumice_lost_resource_seconds_total", labels) == seconds


def test_surplus_pods_are_counted_once_each_and_told_as_one_sum(cluster):
    cluster.node("n1", gpu=4).running("low", pods=4, min_member=1, gpu=1, age="2h")
    run = cluster.submit("urgent", gpu=3, priority=100).settle()
    assert [round(record.lost.hours[GPU]) for record in evictions(run)] == [2, 2, 2]
    assert {Account.read(each).cost for each in told(run, "Evict")} == {"6 GPU-hours (3 GPUs for 2h)"}


def test_the_pods_that_a_jobs_policy_restarts_count_once(cluster):
    container = {"name": "main", "image": "x", "resources": {"limits": {GPU: 1}}}
    task = {"name": "w", "replicas": 4, "minAvailable": 1, "template": {"spec": {"containers": [container]}}}
    spec = {"minAvailable": 1, "policies": [{"event": "PodEvicted", "action": "RestartJob"}], "tasks": [task]}
    spec["policies"][0]["timeout"] = "1m"
    job = {"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job", "metadata": {"name": "low"}, "spec": spec}
    cluster.node("n1", gpu=4).apply(job).settle(wait=2 * HOUR)
    records = evictions(cluster.submit("urgent", gpu=2, priority=100).settle())
    assert sum(len(record.pods) for record in records) == 2
    assert str(sum((record.lost for record in records), LostWork())) == "8 GPU-hours (4 GPUs for 2h)"


def test_a_queue_above_its_capability(cluster):
    cluster.node("n1", gpu=4).queue("lab").running("a", gpu=2, queue="lab", age="1h")
    cluster.running("b", gpu=2, queue="lab", age="5h").settle()
    (record,) = evictions(
        cluster.queue("lab", capability={GPU: 2}, annotations={"pumice.dev/converge": "true"}).settle(wait="1h")
    )
    assert (record.action, record.job, record.lost.held[GPU]) == ("converge", "default/a", 2)
    assert "lose the least work" in record.choice


@pytest.mark.parametrize(
    ("saved", "cost"),
    [
        param(None, "12 core-hours (4 cores for 3h)", id="since its admission"),
        param(2 * HOUR, "4 core-hours (4 cores for 1h since its checkpoint)", id="since its checkpoint"),
    ],
)
def test_a_workload_without_pods_counts_by_its_quota_and_keeps_kueues_conditions(cluster, saved, cost):
    annotations = {CHECKPOINT: format_time(cluster.now + saved)} if saved else None
    own = queue("main", 4, preemption={"withinClusterQueue": "LowerPriority"})
    cluster.apply(flavor(), *own, workload("low", 2, count=2, queue="main", annotations=annotations)).settle(
        wait=3 * HOUR
    )
    run = cluster.apply(workload("high", 4, priority=9, queue="main")).settle()
    (account,) = map(Account.read, told(run, "Preempted") | told(run, "EvictedDueToPreempted"))
    assert (account.why, account.cost) == (message(cluster, "low", "Preempted"), cost)
    assert "Kueue's order" in account.choice
    assert [str(record.lost) for record in evictions(run)] == [cost]


def test_a_workload_that_loses_its_pods_is_counted_once(cluster):
    low = job("a-low", 2, count=2)
    cluster.node("n1", cpu=4).apply(flavor(), *queue("a", 8), objects.priority_class(9), low).settle(wait=HOUR)
    run = cluster.apply(job("a-high", 2, priorityClassName=objects.priority_class(9)["metadata"]["name"])).settle()
    cost = "4 core-hours (4 cores for 1h)"
    assert [str(record.lost) for record in evictions(run)] == [cost, "no work"]
    assert {Account.read(each).cost for each in told(run, "Preempted")} == {cost}


def test_a_deactivated_workload_tells_its_cost_too(cluster):
    cluster.apply(flavor(), *queue("main", 4), workload("low", 4, queue="main")).settle(wait=HOUR)
    run = cluster.apply(workload("low", 4, queue="main", spec={"active": False})).settle()
    cost = "4 core-hours (4 cores for 1h)"
    assert told(run, "EvictedDueToDeactivated") == {f"The workload is deactivated; it loses {cost}"}
    assert [str(record.lost) for record in evictions(run)] == [cost]
