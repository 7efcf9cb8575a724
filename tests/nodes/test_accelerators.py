"""The default conf keeps whole accelerator nodes free."""

from pathlib import Path

import pytest
from pytest import param

from pumice.testing import Cluster, objects

PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
ACCELERATORS = ["nvidia.com/gpu", "amd.com/gpu", "google.com/tpu", "aws.amazon.com/neuron", "example.com/chip"]
OTHER_DEVICES = [
    *("hugepages-2Mi", "attachable-volumes-aws-ebs", "kubernetes.io/batch-cpu", "rdma/hca_shared_devices_a"),
    *("vpc.amazonaws.com/pod-eni", "devices.kubevirt.io/kvm", "intel.com/intel_sriov_netdevice", "github.com/fuse"),
]
SOFT_TAINT = {"key": "old", "effect": "PreferNoSchedule"}


def prefers(**weights):
    terms = [
        {
            "weight": weight,
            "preference": {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]},
        }
        for name, weight in weights.items()
    ]
    return {"affinity": {"nodeAffinity": {PREFERRED: terms}}}


@pytest.mark.parametrize("resource", ACCELERATORS)
@pytest.mark.parametrize("amounts", [{"cpu": 4, "memory": "16Gi"}, {"cpu": 1}, {}], ids=str)
def test_small_pods_fill_one_node_before_the_next(cluster, resource, amounts):
    for name in ("n1", "n2", "n3"):
        cluster.node(name, resources={resource: 8})
    nodes = cluster.submit("job", pods=10, resources={resource: 1}, **amounts).settle().nodes["job"]
    assert sorted(nodes.values()) == [2, 8]


def test_one_more_gpu_in_use_outweighs_cpu_memory_and_images(cluster):
    warm = objects.node("warm", {"cpu": 64, "memory": "256Gi", "gpu": 64})
    warm["status"]["images"] = [{"names": ["pause:latest"], "sizeBytes": 2**33}]
    cluster.apply(warm).node("fuller", gpu=64)
    cluster.running("a", on="warm", cpu=48, memory="192Gi", gpu=47).running("b", on="fuller", gpu=48)
    assert cluster.submit("job", cpu=1, memory="1Gi", gpu=1).settle().nodes["job"] == {"fuller": 1}


@pytest.mark.parametrize("resource", ACCELERATORS)
def test_other_pods_take_an_accelerator_node_only_when_the_rest_are_full(cluster, resource):
    cluster.node("large", resources={resource: 8}).node("plain", cpu=4)
    assert cluster.submit("job", pods=5).settle().nodes["job"] == {"plain": 4, "large": 1}


def test_other_pods_then_leave_the_idle_accelerator_nodes_whole(cluster):
    cluster.node("idle", gpu=8).node("busy", gpu=8).running("train", on="busy", cpu=32, gpu=8)
    assert cluster.submit("job", pods=4, cpu=4, memory="1Gi").settle().nodes["job"] == {"busy": 4}


@pytest.mark.parametrize("device", OTHER_DEVICES)
def test_a_known_device_is_no_accelerator(cluster, device):
    cluster.node("n1", resources={device: 8}).node("n2", resources={device: 8}).node("plain")
    cluster.submit("user", pods=2, cpu=1, resources={device: 1}).submit("other", pods=7, cpu=1)
    nodes = cluster.settle().nodes
    assert nodes["user"] == {"n1": 1, "n2": 1}
    assert nodes["other"].keys() == {"n1", "n2", "plain"}


def test_an_unknown_device_of_every_node_is_no_accelerator_beside_gpus(cluster):
    device = "example.com/dongle"
    cluster.node("gpu", gpu=8, resources={device: 8})
    cluster.node("n1", resources={device: 8}).node("n2", resources={device: 8})
    assert cluster.submit("job", pods=4, cpu=1, resources={device: 1}).settle().nodes["job"] == {"n1": 2, "n2": 2}


def test_a_new_node_can_change_what_counts_as_an_accelerator(cluster):
    chip = {"example.com/chip": 8}
    cluster.node("gpu", gpu=8, resources=chip).node("chip", resources=chip)
    assert cluster.submit("first").settle().nodes["first"] == {"chip": 1}
    assert cluster.node("plain", cpu=2).submit("second").settle().nodes["second"] == {"plain": 1}


@pytest.mark.parametrize("amounts", [{"cpu": 3, "memory": "20Gi"}, {"cpu": 3}, {"cpu": 0}], ids=str)
def test_cpu_nodes_are_chosen_as_without_the_arguments(cluster, amounts):
    default = (Path(__file__).parents[2] / "conf/default.conf").read_text()
    without = default.replace("keepFree: true", "keepFree: false").replace("accelerators: 1000", "accelerators: 0")

    def place(where, conf):
        where.node("n1", cpu=16).node("n2", cpu=32, memory="128Gi").node("n3")
        where.submit("job", pods=9, **amounts).submit("picky", pods=5, spec=prefers(n1=100, n2=97), **amounts)
        return where.settle(conf=conf).nodes

    assert place(cluster.node("gpu", gpu=8), default) == place(Cluster(), without)


@pytest.mark.parametrize(
    ("taints", "job", "node"),
    [
        param({}, {"gpu": 1}, "busy", id="no preference"),
        param({}, {"gpu": 1, "spec": prefers(idle=1)}, "idle", id="affinity before packing"),
        param({}, {"gpu": 1, "spec": prefers(idle=100, busy=99)}, "idle", id="however slight"),
        param({}, {"gpu": 1, "spec": prefers(idle=5, busy=5)}, "busy", id="packing among equals"),
        param({"busy": [SOFT_TAINT]}, {"gpu": 1}, "idle", id="a soft taint before packing"),
        param({}, {"spec": prefers(idle=100, plain=99)}, "idle", id="affinity for a GPU node"),
        param({}, {"spec": prefers(idle=5, plain=5)}, "plain", id="the plain node among equals"),
        param({"plain": [SOFT_TAINT]}, {}, "busy", id="a soft taint on the plain node"),
    ],
)
def test_preferences_come_first(cluster, taints, job, node):
    for name, gpus in (("idle", 8), ("busy", 8), ("plain", 0)):
        cluster.node(name, gpu=gpus, taints=taints.get(name))
    cluster.running("train", on="busy", gpu=7).submit("job", cpu=1, **job)
    assert cluster.settle().nodes["job"] == {node: 1}


def test_soft_spread_comes_before_packing(cluster):
    for name in ("n1", "n2"):
        cluster.node(name, gpu=32, labels={"zone": name})
    selector = {"matchLabels": {"app": "web"}}
    spread = {"topologyKey": "zone", "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": selector}
    cluster.running("train", on="n1", gpu=16)
    cluster.submit("web", pods=24, gpu=1, labels={"app": "web"}, spec={"topologySpreadConstraints": [spread]})
    assert cluster.settle().nodes["web"] == {"n1": 12, "n2": 12}


def test_a_conf_without_the_arguments_spreads_as_in_volcano(cluster):
    cluster.node("n1", gpu=8).node("n2", gpu=8).submit("job", pods=2, cpu=1, memory="1Gi", gpu=1)
    assert cluster.settle(["gang", "nodeorder", "binpack"]).nodes["job"] == {"n1": 1, "n2": 1}
