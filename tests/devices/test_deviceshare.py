"""Volcano's vGPUs."""

import pytest
from pytest import param

from pumice.loading import parse_conf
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
    (T4, vgpu(), {"NodeLockEnable": True}, "does not serve deviceshare.NodeLockEnable"),
    (T4, {"volcano.sh/gpu-memory": 1}, {"GPUSharingEnable": True}, "does not serve deviceshare.GPUSharingEnable"),
    (T4, vgpu(memory=20_000), {}, "no GPUs that suit its vGPUs"),
])  # fmt: skip
def test_what_cannot_be_served_is_named(cluster, gpu, resources, arguments, why):
    assert (
        why in with_gpus(cluster, gpu).submit("job", resources=resources).settle(conf=conf(**arguments)).reasons["job"]
    )
