"""The ProvisioningRequest admission check on a real API server. The test plays the autoscaler."""

from e2e.kube import eventually
from pumice.manifests.meta import condition_of, is_true
from tests.kueue.objects import flavor, provisioned_queue, workload
from tests.kueue.test_provisioning import true

NAME = "provisioningrequests.autoscaling.x-k8s.io"
SCHEMA = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
CRD = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": NAME, "annotations": {"api-approved.kubernetes.io": "unapproved, for a test"}},
    "spec": {
        "group": "autoscaling.x-k8s.io",
        "scope": "Namespaced",
        "names": {"kind": "ProvisioningRequest", "plural": "provisioningrequests"},
        "versions": [{"name": "v1", "served": True, "storage": True, "subresources": {"status": {}}, "schema": SCHEMA}],
    },
}


def test_a_workload_is_admitted_once_its_second_request_is_provisioned(kube, plane, pumice):
    def answer(name, condition_type):
        eventually(lambda: kube.names("provisioningrequests") == {name})
        kube.patch(
            "provisioningrequests", name, {"status": {"conditions": [true(condition_type)]}}, subresource="status"
        )

    version = {"apiVersion": kube.resource("clusterqueues").api_version}
    objects = flavor(), *provisioned_queue("a", retryStrategy={"backoffBaseSeconds": 1}), workload("a1", 2)
    kube.apply(*(each | version for each in objects))
    pumice("--controllers=kueue")
    assert eventually(lambda: condition_of(kube.get("admissionchecks", "grow"), "Active"))["reason"] == "NoAutoscaler"

    plane.install_crds([CRD])
    answer("a1-grow-1", "Failed")
    answer("a1-grow-2", "Provisioned")
    eventually(lambda: is_true(kube.get("workloads", "a1"), "Admitted"))
    assert kube.names("podtemplates") == {"ppt-a1-grow-2-main"}
    assert not kube.events("FailedCreate") and not kube.events("UpdateRefused")
