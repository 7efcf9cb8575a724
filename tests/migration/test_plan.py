"""From what is installed to a set-up, findings and commands. `e2e/test_migration.py` runs the commands."""

import copy
import json
import subprocess

import pytest
import yaml
from pytest import param

from pumice.cluster.credentials import Login
from pumice.errors import InputError
from pumice.inspect.deployments import find_deployed
from pumice.migration import obstacles
from pumice.migration.scripts import Scripts, as_shell
from pumice.migration.survey import Survey
from pumice.migration.target import found_projects, make_target
from tests.kueue.objects import cluster_queue, flavor, obj, provisioned_queue, queue, workload

STOCK = 'actions: "enqueue, allocate"\ntiers: [{plugins: [{name: gang}, {name: predicates}, {name: proportion}]}]\n'
JOBS_ONLY = {"integrations": {"frameworks": ["batch/job"]}}


def survey(*programs, replicas=1, confs=None, crds=()):
    """Each program is its image, followed by its arguments."""
    found = Survey("here", confs=confs or {}, kueue_crds=list(crds))
    for image, *args in map(str.split, programs):
        spec = {"replicas": replicas, "template": {"spec": {"containers": [{"image": image, "args": args}]}}}
        meta = {"name": image.partition(":")[0], "namespace": "kueue-system"}
        [each] = find_deployed([{"apiVersion": "apps/v1", "kind": "Deployment", "metadata": meta, "spec": spec}])
        found.deployed[each.program.name] = each
    return found


def target_of(found, *choices):
    return make_target(found, choices or list(found_projects(found)), None)


def arguments_of(target):
    return yaml.safe_load(target.values["conf"])["configurations"][0]["arguments"]


@pytest.mark.parametrize(("kueue", "version", "given", "expected"), [
    param("kueue:v0.18.0", "v1beta2", {"webhook": {"port": 1}}, {}, id="defaults"),
    param("kueue:v0.19.1", "v1beta2", {}, {"waitForPodsReady": {"timeout": "30m"}}, id="0.19 waits for pods"),
    param("kueue:v0.19.1 --feature-gates=DisableWaitForPodsReady=true", "v1beta2", {}, {}, id="unless told not to"),
    param("kueue:v0.16.0", "v1beta2", {"fairSharing": {}}, {"fairSharing": True}, id="on by being there"),
    param("kueue:v0.14.0", "v1beta1", {"fairSharing": {}, "waitForPodsReady": {"timeout": "1m"}}, {}, id="not enabled"),
    param("kueue:v0.14.0", "v1beta1", {"waitForPodsReady": {"enable": True}},
          {"waitForPodsReady": {"timeout": "5m", "blockAdmission": True, "recoveryTimeout": "0s"}}, id="v1beta1"),
    param("kueue:v0.16.0 --feature-gates=PartialAdmission=false", "v1beta2", {},
          {"featureGates": {"PartialAdmission": False}}, id="a gate as a flag"),
    param("kueue:v0.16.0", "v1beta2", {"managedJobsNamespaceSelector": {}}, {"managedJobsNamespaceSelector": {}},
          id="every namespace"),
])  # fmt: skip
def test_kueues_configuration_keeps_its_meaning(kueue, version, given, expected):
    text = yaml.safe_dump({"apiVersion": f"config.kueue.x-k8s.io/{version}", **given})
    target = target_of(survey(kueue, confs={"kueue": text}))
    assert (arguments_of(target), target.findings) == (JOBS_ONLY | expected, [])


def test_what_is_left_out_of_the_configuration_is_named():
    given = {"multiKueue": {"origin": "a"}, "featureGates": {"MultiKueue": True}}
    given["integrations"] = {"frameworks": ["batch/job", "example.org/render"], "externalFrameworks": ["Foo.v1.a.b"]}
    target = target_of(survey("kueue", confs={"kueue": json.dumps(given)}))
    [finding] = target.findings
    assert arguments_of(target) == JOBS_ONLY
    assert finding.message.endswith(
        "multiKueue, integrations.externalFrameworks, example.org/render, featureGates.MultiKueue"
    )


@pytest.mark.parametrize("text", ["[1]", "fairSharing: yes please", "waitForPodsReady: {timeout: soon}", "a: [b"])
def test_a_broken_configuration_is_an_error(text):
    with pytest.raises(InputError):
        target_of(survey("kueue", confs={"kueue": text}))


def test_vc_schedulers_flags_and_conf_are_carried_over():
    flags = "--scheduler-name=batch --node-selector pool:gpu --priority-class=false --schedule-period=1s"
    conf = STOCK.replace("proportion", "in-house")
    target = target_of(survey(f"vc-scheduler {flags}", confs={"vc-scheduler": conf}), "vc-scheduler")
    assert target.values == {
        "schedulerNames": ["pumice", "batch"],
        "controllers": {"volcano": False, "kueue": False},
        "crds": {"volcano": False, "kueue": False},
        "existingConfigMap": "",
        "conf": conf,
        "extraArgs": ["--node-selector=pool:gpu", "--priority-class=false", "--ignore-unknown-plugins"],
    }
    assert [(each.severity, "'in-house'" in each.message) for each in target.findings] == [("error", True)]


def test_replacing_volcano_after_kueue_keeps_kueues_settings():
    had = "actions: enqueue\nconfigurations: [{name: enqueue, arguments: {fairSharing: true}}]"
    confs = {"pumice": had, "vc-scheduler": STOCK.replace("enqueue, ", "")}
    target = target_of(survey("pumice run --controllers=kueue", "vc-scheduler", confs=confs))
    assert target.values["controllers"] == {"volcano": True, "kueue": True}
    assert (arguments_of(target), [each.code for each in target.findings]) == ({"fairSharing": True}, ["EnqueueAdded"])


def crd(*stored, versions=("v1beta1", "v1beta2")):
    spec = {"group": "kueue.x-k8s.io", "names": {"kind": "Workload"}, "conversion": {"strategy": "Webhook"}}
    spec["versions"] = [{"name": name, "served": True, "storage": name == stored[-1]} for name in versions]
    return {"metadata": {"name": "workloads.kueue.x-k8s.io"}, "spec": spec, "status": {"storedVersions": stored}}


@pytest.mark.parametrize(("definition", "errors", "patched"), [
    param(crd("v1beta1"), [], True, id="0.15"),
    param(crd("v1beta1", versions=["v1beta1"]), [], False, id="0.14 never calls its webhook"),
    param(crd("v1beta1", "v1beta2"), ["StoredVersions"], True, id="two stored versions"),
    param(crd("v1alpha1", versions=["v1alpha1"]), ["VersionNotServed"], False, id="too old"),
])  # fmt: skip
def test_after_a_switch_by_hand_only_the_crds_are_left(definition, errors, patched):
    found = survey("kueue", replicas=0, crds=[definition])
    found.deployed |= survey("pumice run --controllers=kueue").deployed
    target = target_of(found)
    assert [each.code for each in obstacles.in_installation(found, target) if each.severity == "error"] == errors
    script = as_shell(Scripts(found, target, Login(), "chart", {}).switch())
    assert ('"strategy": "None"' in script, "helm" in script, "scale" in script) == (patched, False, False)


def test_what_pumice_does_not_serve_is_an_error(cluster):
    check = obj("AdmissionCheck", "far", controllerName="kueue.x-k8s.io/multikueue")
    remote = cluster_queue("b", 1, admissionChecksStrategy={"admissionChecks": [{"name": "far"}]})
    cluster.apply(*provisioned_queue("c"))
    cluster.apply(flavor(), check, remote, *queue("a", 4), workload("a1", owned=True), workload("a2")).settle()
    flow = {"apiVersion": "flow.volcano.sh/v1alpha1", "kind": "JobFlow", "metadata": {"name": "f", "namespace": "x"}}
    target = target_of(survey("kueue", "vc-scheduler"))
    findings = obstacles.in_objects([*cluster.simulation.api.objects(), flow], target, cluster.now)
    errors = {each.subject for each in findings if each.severity == "error"}
    assert errors == {"JobFlow x/f", "Workload default/a1", "ClusterQueue b"}


def test_workloads_that_kueue_could_not_take_back_are_named(cluster):
    cluster.apply(flavor(), *queue("a", 4), workload("a1"), workload("a2")).settle()
    objects = copy.deepcopy(list(cluster.simulation.api.objects()))
    for each in (each for each in objects if each["kind"] == "Workload"):
        manager = "pumice" if each["metadata"]["name"] == "a1" else "kueue-admission"
        each["metadata"]["managedFields"] = [{"manager": manager, "operation": "Update", "subresource": "status"}]
    [found] = obstacles.in_objects(objects, target_of(survey("kueue")), cluster.now)
    assert (found.severity, found.code, found.subject) == ("warning", "NotHandedOver", "Workload default/a1")


def test_a_conf_stays_text_in_the_script(tmp_path):
    conf = f"# $(touch made) `touch made` 'é\n{STOCK}\nnote: 'a\nEND\ntouch made'\n"
    found = survey("vc-scheduler", confs={"vc-scheduler": conf})
    [write, *_] = Scripts(found, target_of(found), Login(), "chart", {}).switch()[0].commands
    subprocess.run(["sh", "-eu", "-c", write], cwd=tmp_path, check=True)
    [values] = tmp_path.iterdir()
    assert yaml.safe_load(values.read_text())["conf"] == conf
