"""The public API for devices, by way of the example plugin."""

from pathlib import Path

import pytest
from pytest import param

from pumice.api import Device, DeviceNeeds, Reason, Victim, hookimpl
from pumice.loading import parse_conf

PERCENT, INDEX = "example.com/gpu-percent", "example.com/gpu-index"


def conf():
    plugins = "{name: priority}, {name: gang}, {name: gpu-slices}"
    text = f"actions: enqueue, allocate, gangpreempt\ntiers: [{{plugins: [{plugins}]}}]"
    return parse_conf(text, plugins_dir=Path(__file__).parents[2] / "examples/plugins")


def gpu_of(cluster, pod):
    return cluster.get(pod, "Pod")["metadata"]["annotations"].get(INDEX)


def test_each_share_lies_within_one_gpu_also_after_a_restart(cluster):
    cluster.node("n1", resources={PERCENT: 200}).submit("big", pods=2, resources={PERCENT: 60})
    writes = []
    cluster.simulation.on_step.append(lambda step: writes.extend(step.writes))
    cluster.settle(conf=conf())
    assert [write.body["metadata"]["annotations"] for write in writes if write.verb == "bind"] == [
        {INDEX: "0"},
        {INDEX: "1"},
    ]
    run = cluster.restart().submit("half", resources={PERCENT: 50}).submit("small", resources={PERCENT: 40}).settle()
    assert (run.running, gpu_of(cluster, "small-0")) == ({"big", "small"}, "0")
    assert "no GPU with enough room" in cluster.delete("small").settle().reasons["half"]


def test_a_gang_that_does_not_fit_holds_nothing(cluster):
    cluster.node("n1", resources={PERCENT: 200}).submit("gang", pods=3, resources={PERCENT: 60}, age=9)
    assert cluster.submit("whole", pods=2, resources={PERCENT: 100}).settle(conf=conf()).running == {"whole"}


def test_a_claimant_waits_for_the_victim_on_its_gpu_though_the_node_has_room_in_sum(cluster):
    cluster.node("n1", resources={PERCENT: 200}).submit("kept", priority=9, resources={PERCENT: 60})
    cluster.submit("low", resources={PERCENT: 60}, spec={"terminationGracePeriodSeconds": 30}).settle(conf=conf())
    cluster.submit("urgent", priority=5, resources={PERCENT: 70}).simulation.settle(until=cluster.now + 20)
    assert gpu_of(cluster, "urgent-0") is None
    assert (cluster.settle().running, gpu_of(cluster, "urgent-0")) == ({"kept", "urgent"}, "1")


def test_a_claimant_does_not_start_on_a_gpu_that_another_scheduler_has_taken(cluster):
    cluster.node("n1", cpu=4, resources={PERCENT: 200})
    cluster.running("low", cpu=4, spec={"terminationGracePeriodSeconds": 30}).settle(conf=conf())
    cluster.submit("urgent", priority=5, cpu=1, resources={PERCENT: 70}).simulation.settle(until=cluster.now + 2)
    theirs = {"resources": {PERCENT: 60}, "annotations": {INDEX: "0"}, "spec": {"schedulerName": "other"}}
    cluster.running("theirs", on="n1", **theirs).settle()
    assert gpu_of(cluster, "urgent-0") == "1"


@pytest.mark.parametrize(("hook", "answer"), [
    param("read_devices", ZeroDivisionError(), id="reading raises"),
    param("read_devices", DeviceNeeds([]), id="details that cannot be hashed"),
    param("read_devices", DeviceNeeds(1, {"x": -1}), id="a negative request"),
    param("assign_devices", ZeroDivisionError(), id="assigning raises"),
    param("assign_devices", ["gpu"], id="no Device"),
    param("assign_devices", [Device(0)], id="a name that is no text"),
    param("assign_devices", Reason("none left", retry_after=10), id="a refusal"),
    param("bind_annotations", ZeroDivisionError(), id="annotating raises"),
    param("bind_annotations", {"index": 0}, id="an annotation that is no text"),
])  # fmt: skip
def test_no_pod_is_bound_without_its_devices(cluster, hook, answer):
    answers = {"read_devices": DeviceNeeds(1), "assign_devices": [Device("gpu")], "bind_annotations": {}}
    wrong = {hook: answer}

    def answer_to(name, task):
        given = (answers | wrong)[name] if PERCENT in task.request else None
        if isinstance(given, Exception):
            raise given
        return given

    class Faulty:
        device_resources = (PERCENT,)

        @hookimpl
        def read_devices(self, task):
            return answer_to("read_devices", task)

        @hookimpl
        def assign_devices(self, task):
            return answer_to("assign_devices", task)

        @hookimpl
        def bind_annotations(self, task):
            return answer_to("bind_annotations", task)

    cluster.node("n1", resources={PERCENT: 100}).submit("job", resources={PERCENT: 50}).submit("plain")
    assert cluster.settle([Faulty], allow_failures=True).running == {"plain"}
    wrong.clear()
    assert cluster.settle(wait=60, allow_failures=True).running == {"plain", "job"}


class Cards:
    """Gives each pod the device "0" of its node, at a charge."""

    device_resources = ("example.com/other",)
    is_broken = False

    @hookimpl
    def session_open(self, session):
        session.add_device_resources([PERCENT])

    @hookimpl
    def read_devices(self, task):
        if self.is_broken:
            raise ZeroDivisionError
        return DeviceNeeds(1, held=(Device("0", charge="cards"),), depends_on=("cards",))

    @hookimpl
    def assign_devices(self):
        return [Device("0", charge="cards")]

    @hookimpl
    def bind_annotations(self):
        return {INDEX: "0"}


def two_cards(cluster, plugin=Cards):
    cluster.node("n1", resources={PERCENT: 100}).node("n2", resources={PERCENT: 100})
    cluster.submit("job", pods=2, resources={PERCENT: 100}).settle([plugin])
    return cluster.job("job")


def test_a_resource_that_is_added_through_the_session_gets_its_annotations(cluster):
    two_cards(cluster)
    assert gpu_of(cluster, "job-0") == "0"


def test_devices_of_one_name_on_two_nodes_are_both_charged(cluster):
    job = two_cards(cluster)
    assert job.queue.allocated["cards"] == Victim(job, job.tasks.values()).request["cards"] == 2


def test_a_running_pod_keeps_its_devices_when_reading_it_fails(cluster, monkeypatch):
    class Rereading(Cards):
        @hookimpl
        def session_open(self, session):
            session.add_device_resources([PERCENT])
            session.reread_devices("cards")

    job = two_cards(cluster, Rereading)
    monkeypatch.setattr(Cards, "is_broken", True)
    cluster.submit("plain").settle(allow_failures=True)
    assert [(task.device_needs == (1,), len(task.devices)) for task in job.tasks.values()] == [(False, 1)] * 2
