"""Volumes, with the real PersistentVolume controller."""

from e2e.kube import eventually
from e2e.objects import node, pod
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


def test_a_gang_starts_once_all_of_its_claims_are_bound(kube, pumice):
    def claim_named(name):
        return kube.get("persistentvolumeclaims", name)

    kube.apply(node("n1"), node("n2"), storage_class("local", "kubernetes.io/no-provisioner"))
    kube.apply(storage_class("cloud", DRIVER), volume("disk", on="n2"), claim("static"), claim("made", storage="cloud"))
    kube.apply(*gang(["static"], ["made"], cpu=8))
    scheduler = pumice("--controllers=volcano")

    eventually(lambda: claim_named("static")["status"]["phase"] == "Bound")
    eventually(lambda: claim_named("made")["metadata"].get("annotations", {}).get(SELECTED_NODE) == "n1")
    assert claim_named("static")["spec"]["volumeName"] == "disk"
    assert not kube.bound("job")

    # The provisioner answers while no scheduler runs.
    scheduler.end()
    holder = {field: claim_named("made")["metadata"][field] for field in ("namespace", "name", "uid")}
    kube.apply(volume("new", on="n1", storage="cloud", claimRef=holder))
    pumice("--controllers=volcano")
    eventually(lambda: kube.bound("job") == {"job-0": "n2", "job-1": "n1"})


def test_a_claim_goes_to_another_node_when_its_provisioner_refuses(kube, pumice):
    def selected():
        return kube.get("persistentvolumeclaims", "data")["metadata"].get("annotations", {}).get(SELECTED_NODE)

    kube.apply(node("full", cpu=64), node("roomy", cpu=32), node("small"), driver(storageCapacity=True))
    sizes = {"full": "1Gi", "roomy": "1Ti", "small": "1Ti"}
    kube.apply(*(capacity(name, {HOSTNAME: name}, size) for name, size in sizes.items()))
    kube.apply(storage_class("cloud", DRIVER), claim("data", storage="cloud"), pod("train", **using("data")))
    pumice()
    eventually(lambda: selected() == "roomy")
    eventually(lambda: kube.get("pods", "train")["status"].get("nominatedNodeName"))
    kube.patch("persistentvolumeclaims", "data", {"metadata": {"annotations": {SELECTED_NODE: None}}})
    eventually(selected)
    assert selected() == "small"

    holder = {
        field: kube.get("persistentvolumeclaims", "data")["metadata"][field] for field in ("namespace", "name", "uid")
    }
    kube.apply(volume("new", on="small", storage="cloud", claimRef=holder))
    eventually(lambda: kube.bound() == {"train": "small"})


def test_bound_claims_decide_where_and_when_pods_start(kube, pumice):
    def waits(name, why):
        conditions = kube.get("pods", name)["status"]["conditions"]
        return any(why in condition.get("message", "") for condition in conditions) and not kube.bound(name)

    # Without its volume, each pod would take the roomy node.
    kube.apply(node("roomy", cpu=64, labels={ZONE: "a"}), node("small", labels={ZONE: "b"}))
    limit = {"drivers": [{"name": DRIVER, "nodeID": "small", "allocatable": {"count": 2}}]}
    kube.apply({"apiVersion": "storage.k8s.io/v1", "kind": "CSINode", "metadata": {"name": "small"}, "spec": limit})
    kube.apply(*bound("local", "ReadWriteOncePod", on="small"), *bound("zonal", labels={ZONE: "b"}))
    kube.apply(*bound("third", on="small"), pod("by-affinity", **using("local")), pod("by-zone", **using("zonal")))
    pumice()
    eventually(lambda: kube.bound() == {"by-affinity": "small", "by-zone": "small"})

    kube.apply(pod("second-user", **using("local")), pod("over-the-limit", **using("third")))
    eventually(lambda: waits("second-user", "ReadWriteOncePod claim default/local is in use"))
    eventually(lambda: waits("over-the-limit", f"no room to attach more volumes of {DRIVER}"))
    kube.delete("pods", "by-zone")
    eventually(lambda: kube.bound() == {"by-affinity": "small", "over-the-limit": "small"})
    kube.delete("pods", "by-affinity")
    eventually(lambda: kube.bound() == {"second-user": "small", "over-the-limit": "small"})
