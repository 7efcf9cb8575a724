"""What the commands say of an eviction's cost, and of why nobody is evicted."""

import pytest

from pumice.model.resources import GPU
from pumice.model.values import format_time
from tests.kueue.objects import flavor, job, queue, workload

COST = "32 GPU-hours (4 GPUs for 8h since its checkpoint)"
COST_SOON = "32.1 GPU-hours (4 GPUs for 8h1m since its checkpoint)"
"""A change is tried once the saved cluster has had a grace period to come to rest."""
LEAST = "no other victims would lose less work"
SHIELD = {"volcano.sh/preemptable": "false"}


def changes(answer):
    return [each["change"] for each in answer["suggestions"]]


def as_objects(events):
    for number, event in enumerate(events):
        about = {key: event.about["metadata"][key] for key in ("namespace", "name", "uid")}
        meta = {"name": f"e{number}", "namespace": "default"}
        fields = {"involvedObject": about, "reason": event.reason, "message": event.message}
        yield {"apiVersion": "v1", "kind": "Event", "metadata": meta, **fields}


@pytest.fixture
def busy(cluster):
    saved = {"pumice.dev/checkpointed-at": format_time(cluster.now - 8 * 3600)}
    cluster.node("n1", gpu=4).running("low", gpu=4, age="20h", annotations=saved).settle()
    return cluster


def test_explain_tells_the_cost_before_and_after(shell, busy):
    busy.submit("urgent", gpu=4, priority=100)
    assert f"it loses {COST}" in shell.json("explain", "low", "-f", shell.save(busy))["imminent"]
    events = [event for event in busy.settle().events if event.reason == "Evict"]
    saved = shell.save(busy, *as_objects(events))
    (past,) = shell.json("explain", "low", "-f", saved)["evictions"]
    assert (past["reason"], past["lost"]) == ("preempted by default/urgent (priority 100) in queue default", COST)
    assert f"It loses {COST}. At the lowest priority that suffices, {LEAST}." in shell.text(
        "explain", "low", "-f", saved
    )


def test_a_suggestion_says_what_it_would_cost(shell, busy):
    answer = shell.json("explain", "equal", "-f", shell.save(busy.submit("equal", gpu=4)))
    (evicting,) = (each for each in answer["suggestions"] if each["evicts"])
    assert (evicting["change"], evicting["lost"]) == ("Give it a priority above 0", COST_SOON)


def test_diff_and_a_drain_count_from_the_checkpoint(shell, busy):
    saved, known = shell.save(busy), {each["metadata"]["uid"] for each in busy.simulation.api.objects()}
    busy.submit("urgent", gpu=4, priority=100)
    new = shell.file(*(each for each in busy.simulation.api.objects() if each["metadata"]["uid"] not in known))
    low = shell.json("diff", "--snapshot", saved, "-f", new, status=1)["jobs"]["default/low"]
    assert (low["lost"], round(low["lost_hours"][GPU]), LEAST in low["choice"]) == (COST_SOON, 32, True)
    assert "it loses 32" in shell.text("diff", "--snapshot", saved, "-f", new, status=1)
    drained = shell.json("diff", "--snapshot", saved, "--drain", "n1", status=1)["jobs"]["default/low"]
    assert round(drained["cost"]["lost_hours"][GPU]) == 32


def test_a_workloads_cost_comes_from_its_events(shell, cluster):
    own = queue("a", 4, preemption={"withinClusterQueue": "LowerPriority"})
    cluster.apply(flavor(), *own, workload("a-low", 4)).settle(wait="1h")
    run = cluster.apply(workload("a-high", 4, priority=9)).settle()
    (past,) = shell.json("explain", "a-low", "-f", shell.save(cluster, *as_objects(run.events)))["evictions"]
    assert (past["claimant"], past["lost"]) == ("default/a-high", "4 core-hours (4 cores for 1h)")


def test_shielded_pods_are_told_who_has_the_share_and_what_would_help(shell, cluster):
    cluster.node("n1", gpu=8).queue("lab", deserved={GPU: 2})
    cluster.running("safe", gpu=2, queue="lab", annotations=SHIELD).running("loan", gpu=3, queue="lab")
    answer = shell.json(
        "explain", "more", "-f", shell.save(cluster.submit("more", gpu=1, queue="lab", annotations=SHIELD))
    )
    assert (answer["cause"]["code"], answer["cannot_evict"]) == ("ShieldedAboveShare", {})
    assert [each["job"] for each in answer["holders"]] == ["default/safe"]
    assert changes(answer) == [
        f"Raise `deserved` of queue lab to 3 {GPU}",
        'Remove `volcano.sh/preemptable: "false"`, so that it may borrow',
        "Wait for default/safe to end, or delete it",
    ]


def test_a_queue_that_borrows_only_what_is_plentiful_is_within_its_share(shell, cluster):
    cluster.node("n1", gpu=4, cpu=32).queue("etl", deserved={GPU: 4, "cpu": 1}).queue("prod", deserved={GPU: 4})
    cluster.running("etl", gpu=4, cpu=8, queue="etl").submit("serve", gpu=1, queue="prod")
    message = shell.json("explain", "serve", "-f", shell.save(cluster))["cannot_evict"]["reclaim"]["message"]
    assert f"within its share, with 4 of 4 {GPU} (it borrows only cpu, which this job does not lack)" in message


def test_a_leaf_without_a_share_is_told_whose_it_uses(shell, cluster):
    cluster.node("n1", gpu=8).queue("org", deserved={GPU: 4}).queue("team", parent="org").queue(
        "lab", deserved={GPU: 2}
    )
    cluster.running("loan", pods=8, min_member=1, gpu=1, queue="lab").submit("big", gpu=5, queue="team")
    answer = shell.json("explain", "big", "-f", shell.save(cluster))
    assert "queue team has no share, so it reclaims on that of org" in answer["cannot_evict"]["reclaim"]["message"]
    assert f"Raise `deserved` of queue org to 5 {GPU}" in changes(answer)
    run = cluster.submit("small", gpu=1, queue="team").settle()
    assert {e.message.split(";")[0] for e in run.events if e.reason == "Evict"} == {
        "reclaimed for default/small: queue org is taking back its share"
    }


def test_preempting_and_reclaiming_together_is_said_to_have_been_tried(shell, cluster):
    cluster.node("n1", gpu=8).queue("prod", deserved={GPU: 4}).queue("lab", deserved={GPU: 0})
    cluster.running("own", gpu=2, queue="prod").running("loan", gpu=6, queue="lab")
    saved = shell.save(cluster.submit("urgent", gpu=5, queue="prod", priority=9))
    message = shell.json("explain", "urgent", "-f", saved)["cannot_evict"]["preempt"]["message"]
    assert message.endswith("would not make enough room: nor would preempting and reclaiming together")


def test_an_admitted_workload_needs_a_higher_pod_priority_for_nodes(shell, cluster):
    cluster.node("n1", cpu=4).running("serve", cpu=4).apply(flavor(), *queue("a", 4), job("a-train", 4)).settle()
    answer = shell.json("explain", "a-train", "-f", shell.save(cluster))
    assert "its pods have priority 0, and the lowest on its nodes is 0" in answer["cannot_evict"]["preempt"]["message"]
    assert "Give its pods a PriorityClass above 0" in changes(answer)
