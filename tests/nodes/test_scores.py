import json

import pytest
from pytest import param

from pumice.errors import InputError
from pumice.testing import objects

GPU = "nvidia.com/gpu"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
DB = {"topologyKey": "name", "labelSelector": {"matchLabels": {"app": "db"}}}
FIT = "resource-strategy-fit"


@pytest.fixture
def chosen(cluster):
    """The node that one pod gets: `cores` has half of its cores in use, and `devices` half of its GPUs."""
    for name in ("cores", "devices", "empty"):
        cluster.node(name, cpu=16, memory="16Gi", gpu=8, labels={"name": name})
    cluster.running("a", on="cores", cpu=8, labels={"app": "db"}).running("b", on="devices", cpu=1, gpu=4)

    def choose(*plugins, **job):
        run = cluster.submit("job", **{"cpu": 1, "memory": "1Gi"} | job).settle(["gang", *plugins])
        return next(iter(run.nodes["job"]), None)

    return choose


def near_db(side):
    return {"affinity": {side: {PREFERRED: [{"weight": 5, "podAffinityTerm": DB}]}}}


LIKES_CORES = {
    "weight": 1,
    "preference": {"matchExpressions": [{"key": "name", "operator": "In", "values": ["cores"]}]},
}
SPREAD = {"topologySpreadConstraints": [DB | {"maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"}]}
PACKING = {"leastrequested.weight": 0, "mostrequested.weight": 3}


@pytest.mark.parametrize(
    ("weights", "job", "node"),
    [
        param({}, {}, "empty", id="the emptiest"),
        param(PACKING, {}, "cores", id="the fullest"),
        param({"leastrequested.weight": 0}, {"memory": "9Gi"}, "cores", id="the most even"),
        param({}, {"spec": {"affinity": {"nodeAffinity": {PREFERRED: [LIKES_CORES]}}}}, "cores", id="node affinity"),
        param({}, {"spec": near_db("podAffinity")}, "cores", id="pod affinity"),
        param({"podaffinity.weight": 0}, {"spec": near_db("podAffinity")}, "empty", id="a weight of 0"),
        param(PACKING, {"spec": near_db("podAntiAffinity")}, "devices", id="pod anti-affinity"),
        param(PACKING, {"spec": SPREAD}, "devices", id="soft spread"),
    ],
)
def test_nodeorder(chosen, weights, job, node):
    assert chosen(("nodeorder", weights), **job) == node


def test_nodeorder_avoids_soft_taints(cluster):
    cluster.node("large", cpu=64, taints=[{"key": "old", "effect": "PreferNoSchedule"}]).node("small", cpu=2)
    cluster.submit("picky").submit("easy", spec={"tolerations": [{"operator": "Exists"}]})
    assert cluster.settle(["nodeorder"]).nodes == {"picky": {"small": 1}, "easy": {"large": 1}}


def test_nodeorder_prefers_the_node_that_has_the_image(cluster):
    node = objects.node("warm", {"cpu": 32, "memory": "256Gi"})
    node["status"]["images"] = [{"names": ["example.com:5000/train:latest"], "sizeBytes": 2**32}]
    cluster.node("cold").apply(node).submit("job", container={"image": "example.com:5000/train"}).submit("other")
    assert cluster.settle(["nodeorder"]).nodes == {"job": {"warm": 1}, "other": {"cold": 1}}


@pytest.mark.parametrize(("memory", "cpu"), [param("8Gi", 0, id="no requests"), param(0, 1, id="no memory")])
def test_nodeorder_spreads_without_all_amounts(cluster, memory, cpu):
    cluster.node("n1", cpu=8, memory=memory).node("n2", cpu=8, memory=memory).submit("job", pods=4, cpu=cpu)
    assert cluster.settle(["gang", "nodeorder"]).nodes["job"] == {"n1": 2, "n2": 2}


@pytest.mark.parametrize(
    ("arguments", "node"),
    [
        param({}, "cores", id="cpu and memory"),
        param({"binpack.resources": f"a/b, {GPU}", f"binpack.resources.{GPU}": 2}, "devices", id="a listed resource"),
        param({f"binpack.resources.{GPU}": 2}, "cores", id="a weight alone lists nothing"),
        param({"binpack.resources": GPU, "binpack.cpu": 5}, "cores", id="cpu weighs more"),
        param({"binpack.weight": -1}, "empty", id="a negative weight spreads"),
    ],
)
def test_binpack(chosen, arguments, node):
    assert chosen(("binpack", arguments), gpu=1) == node


def own_strategy(scoring_type, weights):
    prefix = "volcano.sh/resource-strategy"
    return {f"{prefix}-scoring-type": scoring_type, f"{prefix}-weight": weights}


MOST, LEAST = {"type": "MostAllocated", "weight": 2}, {"type": "LeastAllocated"}


@pytest.mark.parametrize(
    ("resources", "annotations", "node"),
    [
        param({}, {}, "empty", id="spreads by default"),
        param({GPU: MOST, "cpu": LEAST}, {}, "devices", id="packs devices"),
        param({"nv*": LEAST, "nvidia.com/*": MOST}, {}, "devices", id="the longest prefix"),
        param({"nvidia.com/*": MOST, GPU: LEAST, "cpu": LEAST}, {}, "empty", id="the name before a prefix"),
        param({}, own_strategy("MostAllocated", json.dumps({GPU: 1})), "devices", id="the pod's own"),
        param({}, own_strategy("MostAllocated", "{"), "cores", id="unreadable annotations give no score"),
    ],
)
def test_resource_strategies(chosen, resources, annotations, node):
    assert chosen((FIT, {"resources": resources}), gpu=1, annotations=annotations) == node


@pytest.mark.parametrize("resources", [{"*": MOST}, {"*/gpu": MOST}, {"cpu": {"type": "Most"}}])
def test_a_bad_strategy_is_refused(cluster, resources):
    with pytest.raises(InputError, match="resources"):
        cluster.settle([(FIT, {"resources": resources})])


@pytest.mark.parametrize(("enable", "node"), [(True, "plain"), (False, "gpu")])
def test_scarce_resources_are_avoided(cluster, enable, node):
    cluster.node("gpu", gpu=8).node("plain", cpu=4).submit("job")
    sra = {"enable": enable, "resources": GPU, "weight": 10}
    assert cluster.settle([(FIT, {"sra": sra})]).nodes["job"] == {node: 1}


@pytest.mark.parametrize(
    ("job", "pods"),
    [
        param({"cpu": 2}, 4, id="leaves four cores for each GPU"),
        param({"memory": "8G"}, 2, id="leaves eight GB for each GPU"),
        param({"cpu": 8, "gpu": 1}, 2, id="pods with GPUs use all"),
    ],
)
def test_proportions(cluster, job, pods):
    cluster.node("n", cpu=16, memory="32G", gpu=2).submit("job", pods=8, min_member=1, **job)
    proportional = {"enable": True, "resources": GPU, "resourceProportion": {f"{GPU}.cpu": 4, f"{GPU}.memory": 8}}
    assert cluster.settle(["gang", (FIT, {"proportional": proportional})]).pods["job"] == pods
