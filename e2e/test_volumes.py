"""Volumes that wait for their first pod, with the real PersistentVolume controller."""

from e2e.kube import eventually
from e2e.objects import node
from tests.nodes.storage import DRIVER, SELECTED_NODE, claim, gang, storage_class, volume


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
