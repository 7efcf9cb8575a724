"""Jobs and pods that wait for Kueue's quota, against the API server's own rules for changing them."""

import pytest
import yaml

from e2e.kube import eventually
from e2e.objects import node
from tests.integrations.objects import K, conditions, flavor, job, pod, priority, queues, ray_job, replicated

SPOT = {"key": "spot", "operator": "Exists", "effect": "NoSchedule"}
SHORT_GRACE = """
actions: "enqueue, allocate"
configurations: [{name: enqueue, arguments: {convergenceGracePeriod: 1s}}]
tiers: [{plugins: [{name: gang}, {name: predicates}, {name: capacity}]}]
"""
RAY_JOB_CRD = """
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: rayjobs.ray.io}
spec:
  group: ray.io
  scope: Namespaced
  names: {kind: RayJob, plural: rayjobs}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
"""


@pytest.fixture
def apply(kube):
    """Applies manifests, Kueue's in the version that the cluster serves."""
    version = kube.resource("clusterqueues").api_version

    def spelt(manifest):
        if not manifest["apiVersion"].startswith(K):
            return manifest
        text = yaml.safe_dump(manifest | {"apiVersion": version})
        return text.replace("cohortName:", "cohort:") if version.endswith("v1beta1") else text

    return lambda *manifests: kube.apply(*map(spelt, manifests))


def workload(kube, prefix):
    return [each for each in kube.list("workloads") if each["metadata"]["name"].startswith(prefix)][0]  # noqa: RUF015


def test_a_job_is_admitted_preempted_and_restored(kube, apply, pumice):
    apply(node("plain"), node("spot", labels={"pool": "spot"}), priority("high", 100), *queues())
    apply(flavor(nodeLabels={"pool": "spot"}, tolerations=[SPOT]))
    pumice("--controllers=kueue")
    elastic = {f"{K}job-min-parallelism": "2", f"{K}job-completions-equal-parallelism": "true"}
    apply(job("low", 6, completions=6, completionMode="Indexed", suspend=False, annotations=elastic))
    eventually(lambda: list(kube.bound("low").values()) == ["spot"] * 4)

    apply(job("urgent", 3, rank="high"))
    eventually(lambda: len(kube.bound("urgent")) == 3 and not kube.bound("low"))
    spec = kube.get("jobs", "low")["spec"]
    assert (spec["suspend"], spec["parallelism"], spec["completions"]) == (True, 6, 6)
    assert not {"nodeSelector", "tolerations"} & spec["template"]["spec"].keys() and K not in str(spec["template"])

    for name in kube.bound("urgent"):
        kube.finish_pod(name)
    eventually(lambda: conditions(workload(kube, "job-urgent"))["Finished"] == ("True", "Succeeded"))
    eventually(lambda: len(kube.bound("low")) >= 2)
    assert not kube.events("WriteRefused")


def test_pods_wait_without_a_webhook(kube, apply, pumice):
    apply(node("plain"), node("spot", labels={"pool": "spot"}), *queues(cpu=5))
    apply(flavor(nodeLabels={"pool": "spot"}, tolerations=[SPOT]))
    pumice("--controllers=kueue")
    apply(pod("group-a", group="g"), pod("group-b", group="g"), replicated("StatefulSet", "db", 2))
    eventually(lambda: len(kube.bound()) == 4)
    apply(replicated("Deployment", "web", 3))
    eventually(lambda: len(kube.list("workloads")) == 5 and len(kube.bound("web")) == 1)
    assert set(kube.bound().values()) == {"spot"}
    kube.delete("statefulsets", "db")
    eventually(lambda: len(kube.bound("web")) == 3)
    assert not kube.events("WriteRefused")


def test_a_ray_job_gives_way_after_its_queue_leaves_the_cohort(kube, apply, pumice):
    def operator_reports(name, state):
        kube.patch("rayjobs", name, {"status": {"jobDeploymentStatus": state}}, subresource="status")

    def suspended(name):
        return kube.get("rayjobs", name)["spec"]["suspend"]

    kube.apply(RAY_JOB_CRD)
    eventually(lambda: kube.list("rayjobs") == [])
    apply(flavor(), priority("high", 100), *queues("one", cohortName="pool"), *queues("two", cohortName="pool"))
    pumice("--controllers=kueue", conf=SHORT_GRACE)
    for name, rank in (("low", None), ("high", "high")):
        apply(ray_job(name, queue="one", rank=rank))
        eventually(lambda name=name: not suspended(name))
        operator_reports(name, "Running")

    apply(*queues("one"))
    eventually(lambda: suspended("low"))
    assert workload(kube, "rayjob-low")["status"]["admission"], "it holds its quota until the operator has stopped it"
    operator_reports("low", "Suspended")
    eventually(lambda: "admission" not in workload(kube, "rayjob-low")["status"])
    assert not suspended("high")

    apply(*queues("one", cohortName="pool"))
    eventually(lambda: not suspended("low"))


def test_both_spellings_show_in_the_cohort_column(kube, plane):
    for version, field in (("v1beta1", "cohort"), ("v1beta2", "cohortName")):
        if any(each["version"] == version for each in kube.call("GET", f"/apis/{K}")["versions"]):
            kube.apply(queues(version, **{field: f"pool-{version}"})[0] | {"apiVersion": K + version})
    rows = [line.split() for line in plane.run("kubectl", "get", "cq").stdout.splitlines()[1:]]
    assert rows and all(row[1] == f"pool-{row[0]}" for row in rows)
