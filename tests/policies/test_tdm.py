import time

import pytest
from pytest import param

from pumice.api import InputError
from tests.plugin_api.objects import budget

ZONE = "volcano.sh/revocable-zone"
REVOCABLE, PREEMPTABLE = {ZONE: "*"}, {"volcano.sh/preemptable": "true"}
ACTIONS = "enqueue, allocate, preempt, shuffle"


@pytest.fixture(autouse=True)
def in_utc(monkeypatch):
    """The simulated clock then starts at midnight."""
    monkeypatch.setenv("TZ", "UTC")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


def settle(cluster, hours, actions=ACTIONS, flags=None, **options):
    tdm = {"name": "tdm", "arguments": {"tdm.revocable-zone.lent": hours}, **(flags or {})}
    return cluster.settle(["gang", "pdb", tdm], actions=actions, **options)


@pytest.mark.parametrize(
    ("hours", "annotations", "node"),
    [
        param("00:00-06:00", REVOCABLE, "lent", id="a revocable pod prefers the zone"),
        param("00:00-06:00", PREEMPTABLE, "lent", id="so does a preemptable one"),
        param("00:00-06:00", {}, "own", id="others keep off"),
        param("00:00-06:00", PREEMPTABLE | {ZONE: "lent"}, "own", id="only the star counts, as in Volcano"),
        param("10:00-21:00", REVOCABLE, "own", id="outside the hours"),
        param("22:00-06:00", REVOCABLE, "lent", id="past midnight"),
        param("07:00-07:00", REVOCABLE, "lent", id="all day"),
    ],
)
def test_where_a_pod_goes(cluster, hours, annotations, node):
    cluster.node("own").node("lent", labels={ZONE: "lent"}).submit("job", annotations=annotations)
    assert settle(cluster, hours).nodes == {"job": {node: 1}}


def test_a_job_starts_when_the_zone_opens_and_goes_when_it_closes(cluster):
    cluster.node("lent", labels={ZONE: "lent"}).submit("job", annotations=REVOCABLE)
    assert "outside the hours of revocable zone lent" in settle(cluster, "01:00-02:00").reasons["job"]
    assert cluster.settle(wait="61m").running == {"job"}
    assert cluster.settle(wait="58m").evicted == set()
    run = cluster.settle(wait="2m")
    assert (run.lost, run.waiting) == ({"job": 1}, {"job"})


@pytest.mark.parametrize(
    ("job", "lost"),
    [
        param({}, 1, id="one pod in a round"),
        param({"min_member": 4}, 4, id="a gang as a whole"),
        param({"annotations": {"volcano.sh/jdb-max-unavailable": "50%"}}, 2, id="as many as may be unavailable"),
        param({"annotations": {"volcano.sh/jdb-min-available": "1"}}, 3, id="down to those that must be available"),
        param({"min_member": 4, "annotations": {"volcano.sh/jdb-min-available": "1"}}, 0, id="no gang past its budget"),
        param({"annotations": {"volcano.sh/preemptable": "false"}}, 0, id="no shielded pod"),
        param({"labels": {"app": "kept"}}, 0, id="no pod that a veto protects"),
    ],
)
def test_what_a_closed_zone_evicts(cluster, job, lost):
    cluster.node("lent", labels={ZONE: "lent"}).running("job", **{"pods": 4, "min_member": 1} | job)
    assert settle(cluster.apply(budget("kept", 4)), "10:00-21:00").lost.get("job", 0) == lost


def test_a_round_comes_every_period(cluster):
    cluster.node("lent", labels={ZONE: "lent"}).running("job", pods=4, min_member=1)
    assert settle(cluster, "10:00-21:00", wait=130).lost == {"job": 3}


@pytest.mark.parametrize("off", [{"actions": "enqueue, allocate"}, {"flags": {"enabledVictim": False}}])
def test_it_evicts_only_through_shuffle(cluster, off):
    cluster.node("lent", labels={ZONE: "lent"}).running("job")
    assert settle(cluster, "10:00-21:00", **off).evicted == set()


@pytest.mark.parametrize(
    ("victim", "claimant", "evicted"),
    [
        param(PREEMPTABLE, {}, {"running"}, id="an ordinary job preempts a preemptable one"),
        param({}, {}, set(), id="but no other"),
        param(PREEMPTABLE, PREEMPTABLE, set(), id="a preemptable job preempts nobody"),
        param(PREEMPTABLE, REVOCABLE, set(), id="nor does a revocable one"),
    ],
)
def test_preemption(cluster, victim, claimant, evicted):
    cluster.node("own", gpu=1).running("running", gpu=1, annotations=victim).submit("new", gpu=1, annotations=claimant)
    assert settle(cluster, "00:00-06:00", actions="enqueue, allocate, gangpreempt").evicted == evicted


@pytest.mark.parametrize("hours", ["10:00", "25:00-26:00", "day", "1:00-2:00-3:00"])
def test_bad_hours_do_not_load(cluster, hours):
    with pytest.raises(InputError, match=r"tdm.revocable-zone.lent must be hours such as"):
        settle(cluster, hours)
