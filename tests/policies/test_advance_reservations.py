import pytest
from pytest import param

from pumice.api import GPU, InputError
from pumice.loading.conf import parse_conf
from tests.policies.docs import example

NODES, AMOUNT = {"nodeSelector": {"rack": "r7"}}, {"resources": {GPU: 8}}
TIMES = {"name": "booked", "start": "2020-01-01T02:00:00Z", "end": "2020-01-01T03:00:00Z"}


def lasting(duration):
    return {"annotations": {"pumice.dev/estimate": duration}}


def settle(cluster, *bookings, **options):
    plugin = "advance-reservations", {"reservations": [TIMES | booking for booking in bookings]}
    return cluster.settle(["priority", "gang", {"name": "capacity", "enableHierarchy": True}, plugin], **options)


@pytest.fixture
def cluster(cluster):
    """Only the 8 GPUs of `n2` are idle."""
    cluster.queue("vision").queue("faces", parent="vision").queue("speech")
    return cluster.node("n1", gpu=8).node("n2", gpu=8, labels={"rack": "r7"}).running("old", gpu=8, on="n1")


@pytest.mark.parametrize("what", [NODES, AMOUNT], ids=["nodes", "amount"])
@pytest.mark.parametrize(
    ("booking", "job", "starts"),
    [
        param({}, lasting("1h"), True, id="a job that ends in time"),
        param({}, lasting("3h"), False, id="one that does not"),
        param({}, {}, False, id="one that declares no end"),
        param({"notice": "1h"}, {}, True, id="before the notice"),
        param({"queue": "vision"}, {"queue": "faces"}, True, id="the owner's"),
        param({"queue": "vision"}, {"queue": "speech"}, False, id="another queue's"),
        param({"start": "2019-12-31T00:00:00Z"}, lasting("1m"), False, id="once it has begun"),
        param({"start": "2019-12-30T00:00:00Z", "end": "2019-12-31T00:00:00Z"}, {}, True, id="after its end"),
    ],
)
def test_who_starts(cluster, what, booking, job, starts):
    run = settle(cluster.submit("job", gpu=4, pods=2, **job), what | booking)
    assert ("job" in run.running, run.evicted) == (starts, set())
    assert starts or "to 2020-01-01T03:00:00+00:00 (booked)" in run.reasons["job"]


@pytest.mark.parametrize("what", [NODES, AMOUNT], ids=["nodes", "amount"])
def test_a_short_job_passes_a_long_one_which_starts_at_the_end(cluster, what):
    cluster.submit("long", gpu=8, age="1h", **lasting("9h")).submit("short", gpu=8, **lasting("1h"))
    assert settle(cluster, what).waiting == {"long"}
    assert cluster.delete("short").settle(wait="179m").waiting == {"long"}
    assert cluster.settle(wait="2m").waiting == set()


def test_the_notice_begins_by_itself(cluster):
    settle(cluster, NODES | {"notice": "1h"}, wait="61m")
    assert cluster.submit("job", gpu=1).settle().waiting == {"job"}


@pytest.mark.parametrize(
    ("second", "pods"),
    [
        param({}, 3, id="amounts at the same time add up"),
        param({"start": "2020-01-01T04:00:00Z", "end": "2020-01-01T05:00:00Z"}, 5, id="others do not"),
    ],
)
def test_what_is_left_beside_two_amounts(cluster, second, pods):
    cluster.submit("job", gpu=1, pods=8, min_member=1)
    assert settle(cluster, {"resources": {GPU: 2}}, {"resources": {GPU: 3}} | second).pods["job"] == pods
    assert cluster.job("job").reason.code == "Reserved"


def test_a_pod_that_will_have_ended_leaves_room_for_a_long_job(cluster):
    cluster.delete("old").running("ending", gpu=8, on="n1", **lasting("1h")).submit("job", gpu=8)
    assert settle(cluster, AMOUNT).waiting == set()


def test_a_large_gang_gathers_what_is_left_beside_an_amount(cluster):
    cluster.delete("old").running("first", gpu=4, on="n1").running("second", gpu=4, on="n2")
    settle(cluster.submit("large", gpu=1, pods=8), AMOUNT, wait="11m")
    assert cluster.delete("first").submit("small", gpu=1).settle().waiting == {"large", "small"}
    assert cluster.delete("second").settle().running == {"large"}


def test_nobody_is_preempted_for_reserved_nodes(cluster):
    cluster.running("low", gpu=8, on="n2").running("high", cpu=64 - 1, on="n1", priority=99)
    run = settle(cluster.submit("urgent", gpu=8, cpu=2, priority=9), NODES, actions="enqueue, allocate, gangpreempt")
    assert run.evicted == set()


@pytest.mark.parametrize(
    ("booking", "words"),
    [
        param({}, "either nodeSelector or resources", id="nothing"),
        param(NODES | AMOUNT, "either nodeSelector or resources", id="both"),
        param(NODES | {"end": TIMES["start"]}, "must end after it starts", id="no time"),
        param(NODES | {"start": "2020-01-01T02:00:00"}, "start", id="no time zone"),
        param({"resources": {GPU: "many"}}, "many", id="no amount"),
    ],
)
def test_a_bad_reservation_does_not_load(cluster, booking, words):
    with pytest.raises(InputError, match=words):
        settle(cluster, booking)


@pytest.mark.parametrize("plugin", ["advance-reservations", "tdm"])
def test_the_conf_in_the_docs_loads(plugin):
    assert parse_conf(example("yaml", f"name: {plugin}")).warnings == ()


@pytest.mark.parametrize(("length", "kept"), [("20m", "n2"), ("1h", "n1")], ids=["in time", "too late"])
def test_a_gang_reserves_booked_nodes_only_if_it_ends_in_time_from_its_start(cluster, length, kept):
    cluster.delete("old").running("late", gpu=4, on="n1", **lasting("100m"))
    cluster.running("soon", gpu=4, on="n2", **lasting("90m")).submit("gang", gpu=8, **lasting(length))
    settle(cluster, NODES, wait="11m")
    run = cluster.submit("fill", gpu=4, pods=2, min_member=1, **lasting("105m")).settle()
    assert run.nodes["fill"] == {({"n1", "n2"} - {kept}).pop(): 1}


def test_a_gang_leaves_booked_nodes_once_it_is_too_late_for_them(cluster):
    cluster.running("unknown", gpu=4, on="n2", age="1m").delete("old").running("long", gpu=8, on="n1", **lasting("9h"))
    settle(cluster.submit("gang", gpu=8, **lasting("1h")), NODES, wait="11m")
    assert "short" in cluster.submit("short", gpu=4, **lasting("30m")).settle().waiting
    assert "short" in cluster.settle(wait="50m").running


@pytest.mark.parametrize("restarts", [False, True], ids=["", "restarted"])
@pytest.mark.parametrize("what", [NODES, AMOUNT], ids=["nodes", "amount"])
@pytest.mark.parametrize(
    ("booking", "annotations", "owner_waits", "is_evicted"),
    [
        param({}, {}, False, True, id="for maintenance"),
        param({"queue": "vision"}, {}, True, True, id="for an owner that waits"),
        param({"queue": "vision"}, {}, False, False, id="but not for one that does not"),
        param({"notice": "30m"}, {}, False, False, id="it started before the notice"),
        param({}, {"volcano.sh/preemptable": "false"}, False, False, id="a veto holds"),
    ],
)
def test_a_false_estimate_gains_nothing(cluster, what, booking, annotations, owner_waits, is_evicted, restarts):
    cluster.submit("liar", gpu=8, annotations={"pumice.dev/estimate": "1h", **annotations})
    run = settle(cluster, what | booking, wait="115m", actions="enqueue, allocate")
    assert (run.running, run.evicted) == ({"old", "liar"}, set())
    if restarts:
        cluster.restart()
    if owner_waits:
        cluster.submit("owner", gpu=8, queue="faces")
    run = cluster.settle(wait="10m")
    assert (run.evicted, "owner" in run.waiting) == ({"liar"} if is_evicted else set(), False)


def test_a_pod_from_before_the_booking_stays(cluster):
    cluster.running("earlier", gpu=8, on="n2", age="10m", **lasting("1h"))
    assert settle(cluster, NODES, wait="150m").evicted == set()


def test_an_overrun_stays_if_the_amount_is_free_without_it(cluster):
    settle(cluster.submit("liar", gpu=8, **lasting("1h")), AMOUNT)
    assert cluster.delete("old").settle(wait="150m").evicted == set()


def test_an_overrun_stays_if_it_holds_nothing_of_what_is_short(cluster):
    cluster.running("also-old", gpu=8, on="n2", age="1m").submit("liar", cpu=1, **lasting("1h"))
    run = settle(cluster, {"resources": {GPU: 8, "cpu": 1}}, wait="150m")
    assert ("liar" in run.running, run.evicted) == (True, set())


@pytest.mark.parametrize(
    "before", [{"nodeSelector": {"rack": "r8"}}, NODES | {"queue": "default"}], ids=["other nodes", "another owner"]
)
def test_a_pod_from_before_an_edit_of_the_booking_stays(cluster, before):
    assert "earlier" in settle(cluster.submit("earlier", gpu=8, **lasting("1h")), before, wait="10m").running
    assert settle(cluster, NODES, wait="150m").evicted == set()
