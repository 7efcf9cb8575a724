"""Jobs and pods that wait for Kueue's quota, against the API server's own rules for changing them."""

import json

import pytest
import yaml

from e2e.kube import eventually
from e2e.objects import node
from tests.integrations.objects import (
    K,
    conditions,
    flavor,
    job,
    leader_worker_set,
    obj,
    pod,
    priority,
    queued,
    queues,
    ray_job,
    replicated,
    runtime,
    spark,
    template,
    train_job,
)
from tests.integrations.test_operators import owned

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


def test_an_elastic_job_grows_and_keeps_its_pods(kube, apply, pumice):
    apply(node("plain"), flavor(), *queues())
    pumice("--controllers=kueue")
    apply(job("x", 2, completions=99, annotations={f"{K}elastic-job": "true"}))
    before = eventually(lambda: len(bound := kube.bound("x")) == 2 and bound)
    kube.patch("jobs", "x", {"spec": {"parallelism": 5}})
    eventually(lambda: len(kube.list("workloads")) == 2 and len(kube.list("pods")) == 5)
    assert kube.bound("x") == before
    apply(*queues(cpu=5))
    eventually(lambda: len(kube.bound("x")) == 5)
    assert before.items() <= kube.bound("x").items() and not kube.events("WriteRefused")
    ends = [conditions(each).get("Finished") for each in kube.list("workloads")]
    assert set(ends) == {None, ("True", "WorkloadSliceReplaced")}


def test_operators_kinds_get_workloads_and_a_label_on_any_other_is_reported(kube, plane, apply, pumice):
    manifests = [
        runtime(),
        train_job("train"),
        spark("etl", executor={"instances": 0}),
        leader_worker_set("serve", 1, 1),
    ]
    flow = obj("example.org/v1", "Workflow", "flow", queued())
    for manifest in (*manifests, flow):
        crd, (group, version) = yaml.safe_load(RAY_JOB_CRD), manifest["apiVersion"].split("/")
        plural, scope = f"{manifest['kind'].lower()}s", "Cluster" if "Cluster" in manifest["kind"] else "Namespaced"
        crd["metadata"]["name"], crd["spec"]["versions"][0]["name"] = f"{plural}.{group}", version
        crd["spec"] |= {"group": group, "scope": scope, "names": {"kind": manifest["kind"], "plural": plural}}
        crd["metadata"]["annotations"] = {"api-approved.kubernetes.io": "unapproved"}
        kube.apply(crd)
        eventually(lambda plural=plural: kube.list(plural) == [])
    apply(node("plain"), flavor(), *queues(), *manifests, flow)
    group = {f"leaderworkerset.sigs.k8s.io/{key}": text for key, text in (("name", "serve"), ("worker-index", "0"))}
    step = owned(obj("v1", "Pod", "step", **template()["spec"]), kube.get("workflows", "flow"))
    apply(obj("v1", "Pod", "serve-0", group, **template()["spec"]), step)
    pumice("--controllers=kueue")
    eventually(lambda: [conditions(each)["Admitted"][0] for each in kube.list("workloads")] == ["True"] * 3)
    eventually(lambda: kube.bound("serve") and kube.get("trainjobs", "train")["spec"]["runtimePatches"])
    [event] = eventually(lambda: kube.events("NotHeldForQuota"))
    assert event["involvedObject"]["name"] == "step" and "Workflow default/flow" in event["message"]
    checked = plane.run("pumice", "check", "-o", "json", check=False)
    findings = json.loads(checked.stdout)["findings"]
    assert [each["subject"] for each in findings if each["code"] == "NotHeldForQuota"] == ["Workflow default/flow"]
    assert not kube.events("WriteRefused")


def test_both_spellings_show_in_the_cohort_column(kube, plane):
    for version, field in (("v1beta1", "cohort"), ("v1beta2", "cohortName")):
        if any(each["version"] == version for each in kube.call("GET", f"/apis/{K}")["versions"]):
            kube.apply(queues(version, **{field: f"pool-{version}"})[0] | {"apiVersion": K + version})
    rows = [line.split() for line in plane.run("kubectl", "get", "cq").stdout.splitlines()[1:]]
    assert rows and all(row[1] == f"pool-{row[0]}" for row in rows)
