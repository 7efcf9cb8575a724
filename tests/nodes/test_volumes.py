import pytest
from pytest import param

from pumice.manifests import kinds
from pumice.manifests.writes import Outcome
from pumice.testing import objects
from tests.nodes.storage import (
    DRIVER,
    HOSTNAME,
    SELECTED_NODE,
    ZONE,
    bound,
    capacity,
    claim,
    driver,
    gang,
    storage_class,
    using,
    volume,
)

PLUGINS = ["priority", "gang", "predicates", "nodeorder"]


def volume_of(cluster, name):
    return cluster.get(name, "PersistentVolumeClaim")["spec"].get("volumeName")


def storage_writes(cluster):
    writes = []
    cluster.simulation.on_step.append(
        lambda step: writes.extend(write for write in step.writes if write.kind in (kinds.VOLUME, kinds.VOLUME_CLAIM))
    )
    return writes


@pytest.fixture(autouse=True)
def two_zones(cluster):
    for name in ("a1", "a2", "b1"):
        cluster.node(name, cpu=4, labels={HOSTNAME: name, ZONE: name[0]})
    cluster.apply(storage_class("local", "kubernetes.io/no-provisioner"), storage_class("cloud", DRIVER))


@pytest.mark.parametrize(
    ("fields", "node"),
    [
        param({"on": "a2"}, "a2", id="node affinity"),
        param({"labels": {ZONE: "c__b"}}, "b1", id="a zone label"),
        param({"labels": {"failure-domain.beta.kubernetes.io/zone": "b"}}, "b1", id="the old zone label"),
    ],
)
def test_a_pod_goes_where_its_volume_is(cluster, fields, node):
    run = cluster.apply(*bound("data", **fields)).submit("job", spec=using("data")).settle(PLUGINS)
    assert run.nodes["job"] == {node: 1}


@pytest.mark.parametrize(
    ("before", "why"),
    [
        param([], "default/data does not exist", id="missing"),
        param([claim("data", storage="")], "default/data is not bound", id="unbound"),
    ],
)
def test_a_pod_waits_for_its_claim(cluster, before, why):
    run = cluster.apply(*before).submit("job", spec=using("data")).settle(PLUGINS)
    assert why in run.reasons["job"]
    assert cluster.apply(volume("v", on="b1", storage=""), claim("data", storage="")).settle().nodes["job"] == {"b1": 1}


@pytest.mark.parametrize(
    ("other", "chosen"),
    [
        param(volume("other", "a1", "12Gi"), "other", id="the smallest that is enough"),
        param(volume("other", "a1", "5Gi"), "large", id="too small"),
        param(volume("other", "a1", storage="cloud"), "large", id="another class"),
        param(volume("other", "a1", mode="ReadOnlyMany"), "large", id="another access mode"),
        param(volume("other", "a1", volumeMode="Block"), "large", id="another volume mode"),
        param(volume("other", "a1", claimRef={"namespace": "x", "name": "y"}), "large", id="reserved"),
    ],
)
def test_which_volume_is_bound(cluster, other, chosen):
    cluster.apply(volume("large", "a1", "50Gi"), other, claim("data")).submit("job", spec=using("data"))
    assert (cluster.settle(PLUGINS).running, volume_of(cluster, "data")) == ({"job"}, chosen)


def test_two_pods_do_not_count_on_one_volume(cluster):
    writes = storage_writes(cluster)
    run = cluster.apply(volume("v1", "a1"), claim("x"), claim("y"), *gang("x", "y")).settle(PLUGINS)
    assert (run.running, writes) == (set(), [])
    assert "no volume for claim default/y" in run.reasons["job"]
    assert cluster.apply(volume("v2", "b1")).settle().nodes["job"] == {"a1": 1, "b1": 1}
    assert sorted(write.name for write in writes) == ["v1", "v2"]


def test_a_gang_finds_the_one_way_to_share_out_the_volumes(cluster):
    cluster.apply(volume("large", "a1", "50Gi"), volume("small", "b1"), claim("x"), claim("y", "50Gi"))
    cluster.apply(*gang("x", "y")).settle(PLUGINS)
    assert (volume_of(cluster, "x"), volume_of(cluster, "y")) == ("small", "large")


def test_a_pod_needs_all_its_volumes_on_one_node(cluster):
    fast = {"speed": "fast"}
    cluster.apply(volume("v1", "a1", labels=fast), volume("v2", "b1", labels=fast), volume("v3", "b1", "50Gi"))
    run = cluster.apply(claim("x"), claim("y", selector={"matchLabels": fast}), *gang("xy")).settle(PLUGINS)
    assert (run.nodes["job"], volume_of(cluster, "x"), volume_of(cluster, "y")) == ({"b1": 1}, "v3", "v2")


def test_provisioning_keeps_to_the_allowed_topologies(cluster):
    in_b = [{"matchLabelExpressions": [{"key": ZONE, "values": ["b"]}]}]
    cluster.apply(storage_class("zonal", DRIVER, allowedTopologies=in_b), claim("x", storage="zonal"), *gang("x"))
    assert cluster.settle(PLUGINS).nodes["job"] == {"b1": 1}
    assert cluster.get("x", "PersistentVolumeClaim")["metadata"]["annotations"][SELECTED_NODE] == "b1"


@pytest.mark.parametrize(
    ("mode", "cpu", "nodes"),
    [
        param("ReadWriteOnce", 1, {"a1": 2}, id="one node for ReadWriteOnce"),
        param("ReadWriteOnce", 4, {}, id="or none"),
        param("ReadWriteMany", 4, {"a1": 1, "a2": 1}, id="several for ReadWriteMany"),
    ],
)
def test_pods_that_share_a_claim_agree(cluster, mode, cpu, nodes):
    writes = storage_writes(cluster)
    run = cluster.apply(claim("x", storage="cloud", mode=mode), *gang("x", "x", cpu=cpu)).settle(PLUGINS)
    assert (run.nodes["job"], len(writes)) == (nodes, bool(nodes))


def test_a_gang_moves_when_its_shared_volume_turns_out_to_be_zonal(cluster):
    cluster.node("a2", cpu=4, labels={ZONE: "a"}).node("b1", cpu=8, labels={ZONE: "b"})
    run = cluster.apply(claim("x", storage="cloud", mode="ReadWriteMany"), *gang("x", "x", cpu=3)).settle(PLUGINS)
    assert run.nodes["job"] == {"b1": 2}


@pytest.mark.parametrize("restart", [False, True])
def test_no_pod_binds_until_every_claim_is_bound(cluster, restart):
    cluster.simulation.refuse = lambda write: Outcome(500) if write.name == "y" else None
    cluster.apply(claim("x", storage="cloud"), claim("y", storage="cloud"), *gang("x", "y", cpu=4))
    run = cluster.settle(PLUGINS)
    assert (run.running, bool(volume_of(cluster, "x"))) == (set(), True)
    assert "default/y" in run.reasons["job"]
    assert cluster.submit("rival", pods=3, min_member=1, cpu=4).settle().pods["rival"] == 1
    cluster.simulation.refuse = None
    assert (cluster.restart() if restart else cluster).settle(wait=10).pods["job"] == 2


def test_a_gang_looks_elsewhere_when_its_volume_is_taken_first(cluster):
    cluster.simulation.refuse = lambda write: Outcome(409) if write.name == "v1" else None
    assert not cluster.apply(volume("v1", "a1"), volume("v2", "b1"), claim("x"), *gang("x")).settle(PLUGINS).running
    cluster.apply(volume("v1", "a1", claimRef={"namespace": "default", "name": "other"}))
    assert (cluster.settle(wait=5).nodes["job"], volume_of(cluster, "x")) == ({"b1": 1}, "v2")


def test_each_pod_gets_its_ephemeral_volume(cluster):
    scratch = {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim("")["spec"]}}}
    cluster.apply(volume("v1", "a2"), volume("v2", "b1")).submit("job", pods=2, spec={"volumes": [scratch]})
    assert cluster.settle(PLUGINS).nodes["job"] == {"a2": 1, "b1": 1}


def test_an_ephemeral_volume_does_not_take_over_a_claim(cluster):
    scratch = {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim("")["spec"]}}}
    run = cluster.apply(*bound("job-0-scratch")).submit("job", spec={"volumes": [scratch]}).settle(PLUGINS)
    assert "was not made for this pod" in run.reasons["job"]


@pytest.mark.parametrize(
    ("claims", "runs"),
    [
        param(["x", "y"], False, id="one too many"),
        param(["x", "x"], True, id="a shared volume counts once"),
        param(["ox"], True, id="and so does one that is attached"),
        param(["x", "n"], False, id="one that is yet to be made counts"),
    ],
)
def test_attach_limits(cluster, claims, runs):
    drivers = [{"name": DRIVER, "nodeID": "id", "allocatable": {"count": 2}}]
    cluster.delete("a2", "Node").delete("b1", "Node")
    cluster.apply(objects.manifest("storage.k8s.io/v1", "CSINode", "a1", spec={"drivers": drivers}))
    cluster.apply(*bound("o"), *bound("x"), *bound("y"), claim("n", storage="cloud")).running("old", spec=using("o"))
    assert ("job" in cluster.apply(*gang(*claims)).settle(PLUGINS).running) == runs
    assert cluster.delete("old").settle().running == {"job"}


@pytest.mark.parametrize(("priority", "running"), [(0, "old"), (9, "new")])
def test_read_write_once_pod_has_one_user_at_a_time(cluster, priority, running):
    cluster.apply(*bound("data", "ReadWriteOncePod")).running("old", spec=using("data"))
    run = cluster.submit("new", priority=priority, spec=using("data")).settle(PLUGINS)
    assert run.running == {running}


@pytest.mark.parametrize(
    ("tracked", "reports", "node"),
    [
        param(True, [capacity("c", {ZONE: "b"}, "10Gi")], "b1", id="just enough"),
        param(True, [capacity("c", {ZONE: "a"}, "9Gi"), capacity("d", {HOSTNAME: "a2"}, "1Ti")], "a2", id="any one"),
        param(True, [capacity("c", {}, "6Gi"), capacity("d", {}, "6Gi")], None, id="reports do not add up"),
        param(True, [capacity("c", {}, "1Ti", maximumVolumeSize="9Gi")], None, id="the largest volume decides"),
        param(True, [capacity("c", {}, "1Gi", maximumVolumeSize="10Gi")], "a1", id="either way"),
        param(True, [capacity("c", None, "1Ti")], None, id="without a topology it is for no node"),
        param(True, [capacity("c", {}, None)], None, id="an unknown size"),
        param(True, [capacity("c", {}, "1Ti", storage="local")], None, id="another class"),
        param(True, [volume("v", "a2", storage="cloud")], "a2", id="a free volume needs no capacity"),
        param(False, [capacity("c", {}, "1Gi")], "a1", id="the driver does not ask for it"),
    ],
)
def test_storage_capacity(cluster, tracked, reports, node):
    run = cluster.apply(driver(storageCapacity=tracked), *reports, claim("x", storage="cloud"), *gang("x")).settle(
        PLUGINS
    )
    assert run.nodes["job"] == ({node: 1} if node else {})
    assert node or "3 not enough free storage for claim default/x" in run.reasons["job"]
    assert cluster.apply(capacity("more", {}, "1Ti")).settle().running == {"job"}


def test_a_node_that_the_provisioner_refuses_is_left_out_for_a_growing_pause(cluster, monkeypatch):
    def selected():
        return cluster.get("x", "PersistentVolumeClaim")["metadata"].get("annotations", {}).get(SELECTED_NODE)

    def refuse(wait=0):
        removal = {"metadata": {"annotations": {SELECTED_NODE: None}}}
        cluster.simulation.api.patch(kinds.VOLUME_CLAIM, cluster.get("x", "PersistentVolumeClaim"), removal)
        reason = cluster.settle(wait=wait).reasons["job"]
        return selected() or reason

    monkeypatch.setattr("pumice.simulator.controllers.volumes.Volumes._provision", lambda *_: None)
    cluster.apply(claim("x", storage="cloud"), *gang("x")).settle(PLUGINS)
    assert [selected(), refuse(wait=60), refuse(wait=60)] == ["a1", "a2", "b1"]
    assert "3 the provisioner has just refused claim default/x there" in refuse(wait=39)
    cluster.settle(wait=1)
    assert [selected(), refuse()] == ["a1", "a2"]


@pytest.mark.parametrize("storage", [[claim("x", storage="cloud")], bound("x")], ids=["to be made", "bound"])
@pytest.mark.parametrize(("prevent", "nodes"), [(True, {}), (False, {"a1": 1})])
def test_a_driver_may_ask_to_be_installed_first(cluster, storage, prevent, nodes):
    def csi_node(name, installed):
        drivers = [{"name": installed, "nodeID": name}]
        return objects.manifest("storage.k8s.io/v1", "CSINode", name, spec={"drivers": drivers})

    cluster.apply(driver(preventPodSchedulingIfMissing=prevent), csi_node("a1", "other"), *storage, *gang("x"))
    run = cluster.settle(PLUGINS)
    assert run.nodes["job"] == nodes
    assert nodes or f"3 CSI driver {DRIVER} is not installed" in run.reasons["job"]
    assert cluster.apply(csi_node("b1", DRIVER)).settle().nodes["job"] == (nodes or {"b1": 1})
