"""What Kubernetes 1.34 has only behind feature gates, on an API server of its own. No driver runs."""

import pytest

from e2e.controlplane import ControlPlane, load_crds
from e2e.kube import eventually
from e2e.objects import node, pod
from pumice.testing.objects import manifest
from tests.devices.objects import device_class, held, pool

GATES = {"feature-gates": "DRAExtendedResource=true,DRADeviceTaints=true", "runtime-config": "resource.k8s.io/v1alpha3"}


@pytest.fixture
def plane(binaries):
    with ControlPlane(GATES) as plane:
        plane.install_crds([crd for crd in load_crds() if crd["spec"]["group"] == "scheduling.volcano.sh"])
        plane.start_controllers("resource-claim-controller,garbagecollector")
        yield plane


def test_an_extended_resource_gets_an_untainted_device_which_is_then_handed_on(kube, pumice):
    spec = {"deviceSelector": {"device": "d0"}, "taint": {"key": "repair", "effect": "NoSchedule"}}
    kube.apply(node("n1"), device_class(extendedResourceName="example.com/gpu"), pool("n1", "l4", "l4"))
    kube.apply(manifest("resource.k8s.io/v1alpha3", "DeviceTaintRule", "repair", spec=spec))
    container = {"name": "main", "image": "pause", "resources": {"limits": {"example.com/gpu": "1"}}}
    pumice()
    for name in ("first", "second"):
        kube.apply(pod(name, containers=[container], terminationGracePeriodSeconds=0))
        eventually(lambda name=name: name in kube.bound())
        assert held(kube.list("resourceclaims")) == {name: ["n1/d1"]}
        claim = kube.get("pods", name)["status"]["extendedResourceClaimStatus"]["resourceClaimName"]
        assert held([kube.get("resourceclaims", claim)]) == {name: ["n1/d1"]}
        kube.delete("pods", name)
