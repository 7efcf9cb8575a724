"""Volcano's vGPUs."""

from pathlib import Path

import pytest
from pytest import param

from pumice.api import InputError, format_time, kinds
from pumice.loading import parse_conf
from pumice.manifests.writes import Outcome
from pumice.simulator.controllers.device_plugins import NodeUnlocks
from pumice.testing.checker import BrokenPromise
from pumice_plugins.deviceshare import DeviceShare

IDS = "volcano.sh/vgpu-ids-new"
T4, A10 = "10,16000,NVIDIA-T4,true,hami-core", "10,24000,NVIDIA-A10,true,hami-core"


def conf(**arguments):
    given = ", ".join(f"deviceshare.{name}: {value}" for name, value in {"VGPUEnable": True, **arguments}.items())
    plugins = f"{{name: priority}}, {{name: gang}}, {{name: deviceshare, arguments: {{{given}}}}}"
    text = f"actions: enqueue, allocate, gangpreempt\ntiers: [{{plugins: [{plugins}]}}]"
    return parse_conf(text, extra={"deviceshare": DeviceShare})


def vgpu(**amounts):
    return {f"volcano.sh/vgpu-{name.replace('_', '-')}": n for name, n in {"number": 1, **amounts}.items()}


def with_gpus(cluster, *gpus, name="n1"):
    register = {"volcano.sh/node-vgpu-register": "".join(f"G{index},{gpu}:" for index, gpu in enumerate(gpus))}
    return cluster.node(name, annotations=register, resources=vgpu(number=99, memory=99_000, cores=999))


def notes(cluster, pod):
    return cluster.get(pod, "Pod")["metadata"]["annotations"]


def test_the_binding_has_what_the_device_plugin_reads(cluster):
    sizes = vgpu(number=2, memory=1000, cores=10), {}, vgpu(memory_percentage=25)
    containers = [{"name": f"c{i}", "image": "x", "resources": {"limits": each}} for i, each in enumerate(sizes)]
    with_gpus(cluster, T4, T4).submit("job", spec={"containers": containers}).settle(conf=conf())
    devices, now = "G0,NVIDIA,1000,10:G1,NVIDIA,1000,10:;G0,NVIDIA,4000,0:", str(int(cluster.now))
    assert {key.removeprefix("volcano.sh/"): text for key, text in notes(cluster, "job-0").items()} == {
        "scheduling.k8s.io/group-name": "job",
        "vgpu-node": "n1",
        "vgpu-time": now,
        "bind-time": now,
        "bind-phase": "allocating",
        "vgpu-ids-new": devices,
        "devices-to-allocate": devices,
    }


@pytest.mark.parametrize(("gpu", "first", "second", "fits"), [
    param(T4, vgpu(memory=8000), vgpu(memory=8000), True, id="two halves"),
    param(T4, vgpu(memory=8000), vgpu(memory=8001), False, id="memory"),
    param(T4, vgpu(), vgpu(memory=1), False, id="all memory by default"),
    param(T4, vgpu(memory=1, cores=60), vgpu(memory=1, cores=50), False, id="cores"),
    param(T4, vgpu(memory=1), vgpu(memory=1, cores=100), False, id="all cores need an unused GPU"),
    param(T4, vgpu(memory=1, cores=100), vgpu(memory=1), False, id="and keep it"),
    param("1,16000,T4,true,hami-core", vgpu(memory=1), vgpu(memory=1), False, id="slots"),
])  # fmt: skip
def test_what_shares_one_gpu_after_a_restart(cluster, gpu, first, second, fits):
    assert with_gpus(cluster, gpu).submit("first", resources=first).settle(conf=conf()).running == {"first"}
    run = cluster.restart().submit("second", resources=second).settle()
    assert fits == ("second" in run.running)
    assert fits or "no GPU with room" in run.reasons["second"]


@pytest.mark.parametrize(("annotations", "arguments", "gpus"), [
    param({}, {}, "G1 G1", id="packed by default"),
    param({}, {"SchedulePolicy": "spread"}, "G1 G2", id="spread"),
    param({"volcano.sh/vgpu-podgroup-policy": "spread"}, {}, "G1 G2", id="a group apart"),
    param({"nvidia.com/use-gputype": "v100,a10"}, {}, "G2 G2", id="a model"),
    param({"nvidia.com/nouse-gputype": "T4"}, {}, "G2 G2", id="not a model"),
    param({"volcano.sh/vgpu-use-gpuuuid": "G2"}, {}, "G2 G2", id="a GPU"),
    param({"volcano.sh/vgpu-nouse-gpuuuid": "G1"}, {}, "G2 G2", id="not a GPU"),
])  # fmt: skip
def test_which_gpu_a_pod_gets(cluster, annotations, arguments, gpus):
    with_gpus(cluster, T4.replace("true", "false"), T4, A10, "garbled")
    cluster.submit("job", pods=2, resources=vgpu(memory=1000), annotations=annotations).settle(conf=conf(**arguments))
    assert " ".join(notes(cluster, f"job-{index}")[IDS][:2] for index in (0, 1)) == gpus


@pytest.mark.parametrize(("policy", "nodes"), [("binpack", {"n1": 2}), ("spread", {"n1": 1, "n2": 1})])
def test_the_policy_scores_nodes(cluster, policy, nodes):
    with_gpus(with_gpus(cluster, T4), T4, name="n2").submit("job", pods=2, resources=vgpu(memory=1000))
    assert cluster.settle(conf=conf(SchedulePolicy=policy, ScheduleWeight=10)).nodes["job"] == nodes


def test_one_victim_frees_a_share_of_one_gpu(cluster):
    with_gpus(cluster, T4, T4).submit("kept", priority=9, resources=vgpu(memory=9600))
    cluster.submit("low", resources=vgpu(memory=9600), spec={"terminationGracePeriodSeconds": 30})
    cluster.submit("tiny", resources=vgpu(memory=100)).settle(conf=conf())
    run = cluster.submit("urgent", priority=5, resources=vgpu(memory=8000)).settle()
    assert (run.evicted, notes(cluster, "urgent-0")[IDS]) == ({"low"}, "G1,NVIDIA,8000,0:")


def test_a_reservation_keeps_a_gpu_from_filling_up_again(cluster):
    with_gpus(cluster, T4).submit("first", resources=vgpu(memory=4000), annotations={"pumice.dev/estimate": "1h"})
    cluster.settle(conf=conf())
    cluster.submit("whole", resources=vgpu()).settle(wait="11m")
    assert cluster.submit("small", resources=vgpu(memory=4000)).settle().running == {"first"}
    assert cluster.delete("first").settle().running == {"whole"}


@pytest.mark.parametrize(("gpu", "resources", "arguments", "why"), [
    (T4.replace("hami-core", "mig"), vgpu(), {}, "mode mig, which Pumice does not serve"),
    (T4, vgpu(memory=20_000), {}, "no GPUs that suit its vGPUs"),
])  # fmt: skip
def test_what_cannot_be_served_is_named(cluster, gpu, resources, arguments, why):
    assert (
        why in with_gpus(cluster, gpu).submit("job", resources=resources).settle(conf=conf(**arguments)).reasons["job"]
    )


def sent(cluster, refuse=lambda write: None):
    """Fills with the seconds from now at which each lock and each bind is sent."""
    log, start = [], cluster.now

    def note(write):
        if write.kind is kinds.NODE or write.verb == "bind":
            log.append((write.name, round(cluster.now - start)))
        return refuse(write)

    cluster.simulation.refuse = note
    return log


def test_a_gang_is_bound_one_pod_for_each_lock(cluster):
    with_gpus(cluster, T4).settle(conf=conf(NodeLockEnable=True))
    log = sent(cluster.submit("gang", pods=2, resources=vgpu(memory=1000)).submit("plain"))
    assert cluster.settle(wait=5).running == {"gang", "plain"}
    assert [each for each in log if each[0] != "plain-0"] == [("n1", 0), ("gang-0", 0), ("n1", 1), ("gang-1", 1)]
    assert ("plain-0", 0) in log


@pytest.mark.parametrize(("age", "waits"), [(100, 200), (400, 0), (None, 0), (-9999, 0)])
def test_another_lock_is_respected_until_it_expires(cluster, monkeypatch, age, waits):
    monkeypatch.setattr(NodeUnlocks, "affected", lambda *_: ())
    with_gpus(cluster, T4).settle(conf=conf(NodeLockEnable=True))
    cluster.submit("job", resources=vgpu())
    lock = {"hamivgpu": "soon" if age is None else format_time(cluster.now - age)}
    cluster.simulation.api.patch(kinds.NODE, cluster.get("n1", "Node"), {"metadata": {"annotations": lock}})
    log = sent(cluster)
    cluster.settle(wait="6m")
    assert log == [("n1", waits), ("job-0", waits)]


def test_a_lock_that_fails_is_sent_again_before_any_bind(cluster):
    with_gpus(cluster, T4).settle(conf=conf(NodeLockEnable=True))
    cluster.submit("job", resources=vgpu())
    failures = [Outcome(500)]
    log = sent(cluster, lambda write: failures.pop() if write.kind is kinds.NODE and failures else None)
    cluster.settle(wait=10)
    assert log == [("n1", 0), ("n1", 5), ("job-0", 5)]


def test_the_lock_of_a_pod_that_has_gone_is_taken_over(cluster, monkeypatch):
    monkeypatch.setattr(NodeUnlocks, "affected", lambda *_: ())
    with_gpus(cluster, T4).submit("first", resources=vgpu()).settle(conf=conf(NodeLockEnable=True), wait=3)
    assert cluster.delete("first").submit("next", resources=vgpu()).settle(wait=40).running == {"next"}


MEMORY, NUMBER, INDEX = (f"volcano.sh/gpu-{name}" for name in ("memory", "number", "index"))


@pytest.mark.parametrize(("switch", "asked", "indexes"), [
    param("GPUSharingEnable", {MEMORY: 4000}, ["0", "0", "2", "2"], id="memory lies within one GPU"),
    param("GPUSharingEnable", {MEMORY: 10_001}, [], id="more than a GPU has"),
    param("GPUNumberEnable", {NUMBER: 1}, ["0", "2"], id="whole GPUs"),
    param("GPUNumberEnable", {NUMBER: 2}, ["0,2"], id="several"),
])  # fmt: skip
@pytest.mark.parametrize("locks", [False, True])
def test_the_older_device_plugin_is_told_indexes(cluster, switch, asked, indexes, locks):
    cluster.node("n1", resources={MEMORY: 30_000, NUMBER: 3}, annotations={"volcano.sh/gpu-unhealthy-ids": "1"})
    cluster.submit("job", pods=5, min_member=1, resources=asked)
    cluster.settle(conf=conf(VGPUEnable=False, NodeLockEnable=locks, **{switch: True}), wait=10)
    cluster.restart().settle(wait=10)
    bound = [each for each in (notes(cluster, f"job-{index}") for index in range(5)) if INDEX in each]
    assert [each[INDEX] for each in bound] == indexes
    assert len({each["volcano.sh/predicate-time"] for each in bound}) == len(bound)


def test_the_device_plugins_exclude_each_other():
    with pytest.raises(InputError, match="only one of"):
        conf(GPUSharingEnable=True)


def test_the_default_conf_packs_vgpus_onto_one_node_and_one_gpu(cluster):
    default, plugin = (Path(__file__).parents[2] / "conf/default.conf").read_text(), "  - name: predicates"
    text = default.replace(plugin, f"  - {{name: deviceshare, arguments: {{deviceshare.VGPUEnable: true}}}}\n{plugin}")
    with_gpus(with_gpus(cluster, T4, T4), T4, T4, name="n2").settle(conf=text)
    for name in "wxyz":
        cluster.submit(name, cpu=1, resources=vgpu(memory=4000)).settle()
    given = [notes(cluster, f"{name}-0") for name in "wxyz"]
    assert len({(each["volcano.sh/vgpu-node"], each[IDS]) for each in given}) == 1


def test_vgpus_of_an_init_container_are_named(cluster):
    spec = {"initContainers": [{"name": "init", "image": "pause", "resources": {"limits": vgpu(), "requests": vgpu()}}]}
    assert "init container" in with_gpus(cluster, T4).submit("job", spec=spec).settle(conf=conf()).reasons["job"]


@pytest.mark.parametrize("switch", ["VGPUEnable", "GPUSharingEnable"])
def test_the_checker_catches_an_overfull_gpu(cluster, monkeypatch, switch):
    monkeypatch.setattr("pumice_plugins.deviceshare._Load.has_room", lambda *_: True)
    with_gpus(cluster, T4, T4).node("n2", resources={"volcano.sh/gpu-number": 2, "volcano.sh/gpu-memory": 32_000})
    cluster.submit("job", pods=2, resources=vgpu(memory=9000) if switch[0] == "V" else {"volcano.sh/gpu-memory": 9000})
    with pytest.raises(BrokenPromise, match="overcommitted"):
        cluster.settle(conf=conf(**{"VGPUEnable": False, switch: True}))
