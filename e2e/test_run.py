"""`pumice run` on a cluster where nothing goes wrong."""

import pytest

from e2e.kube import eventually
from e2e.objects import gang, node, pod, pod_group, pod_spec, queue


def condition(obj, kind):
    return {each["type"]: each for each in obj["status"]["conditions"]}[kind]


def test_a_gang_waits_whole_and_starts_whole(kube, pumice):
    kube.apply(queue("default"), node("n1", cpu=2), *gang("train", 3))
    pumice()
    waiting = eventually(lambda: condition(kube.get("pods", "train-0"), "PodScheduled"))
    assert (waiting["status"], waiting["reason"]) == ("False", "Unschedulable")
    eventually(lambda: condition(kube.get("podgroups", "train"), "Unschedulable"))
    eventually(lambda: kube.events("FailedScheduling", "train-0"))
    assert kube.bound() == {}

    kube.apply(node("n2", cpu=2))
    eventually(lambda: len(kube.bound()) == 3)
    eventually(lambda: kube.get("podgroups", "train")["status"]["running"] == 3)
    assert kube.get("podgroups", "train")["status"]["phase"] == "Running"
    eventually(lambda: kube.get("queues", "default")["status"]["allocated"]["cpu"] == "3")
    eventually(lambda: len(kube.events("Scheduled", "train-")) == 3)


def test_other_schedulers_pods_take_room_and_are_left_alone(kube, pumice):
    theirs = {"schedulerName": "default-scheduler"}
    kube.apply(node("n1", cpu=2), pod("running", cpu=2, nodeName="n1", **theirs), pod("waiting", **theirs), pod("ours"))
    pumice()
    eventually(lambda: kube.events("FailedScheduling", "ours"))
    kube.delete("pods", "running")
    eventually(lambda: kube.bound() == {"ours": "n1"})
    assert kube.names("podgroups") == kube.names("queues") == set()


def test_a_pod_that_is_resized_in_place_holds_its_room_until_it_has_shrunk(kube, pumice):
    def report(cpu):
        sizes = {"allocatedResources": {"cpu": cpu}, "resources": {"requests": {"cpu": cpu}}}
        status = {"name": "main", "image": "pause", "imageID": "", "ready": True, "restartCount": 0, **sizes}
        kube.patch("pods", "web", {"status": {"containerStatuses": [status]}}, subresource="status")

    kube.apply(node("n1", cpu=4), pod("web", cpu=4, nodeName="n1"))
    report("4")
    smaller = {"spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": "1"}}}]}}
    kube.call("PATCH", "/api/v1/namespaces/default/pods/web/resize", smaller, "application/strategic-merge-patch+json")
    kube.apply(pod("next", cpu=3))
    pumice()
    eventually(lambda: kube.events("FailedScheduling", "next"))
    report("1")
    eventually(lambda: kube.bound("next"))


def test_a_pod_recreated_under_its_name_is_another_pod(kube, pumice):
    on_small = {"nodeSelector": {"kubernetes.io/hostname": "small"}}
    kube.apply(node("small", cpu=1), node("large", cpu=4), pod("p", **on_small))
    pumice()
    eventually(lambda: kube.bound() == {"p": "small"})
    kube.delete("pods", "p", gracePeriodSeconds=0)
    kube.apply(pod("p", cpu=4), pod("q", **on_small))
    eventually(lambda: kube.bound() == {"p": "large", "q": "small"})


def test_volcanos_controllers_make_queues_and_pod_groups(kube, pumice):
    labels = {"app": "web"}
    template = {"metadata": {"labels": labels}, "spec": pod_spec(schedulerName="volcano")}
    spec = {"replicas": 2, "selector": {"matchLabels": labels}, "template": template}
    kube.apply(node("n1"), {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec})
    pumice("--scheduler-name=volcano", "--controllers=volcano")
    eventually(lambda: len(kube.bound("web")) == 2)
    eventually(lambda: kube.names("queues") == {"default", "root"})
    [owner] = kube.list("replicasets")
    eventually(lambda: kube.names("podgroups") == {f"podgroup-{owner['metadata']['uid']}"})


def test_a_malformed_object_gets_an_event_and_is_left_out(kube, pumice):
    broken = pod_group("broken", 1, minResources={"cpu": "-1"})
    kube.apply(node("n1"), broken, pod("broken-0", "broken"), *gang("fine", 2))
    pumice()
    eventually(lambda: [event for event in kube.events("Invalid", "broken") if event["type"] == "Warning"])
    eventually(lambda: kube.bound().keys() == {"fine-0", "fine-1"})


def test_instances_split_a_cluster_by_node_selector(kube, pumice):
    for pool in ("a", "b"):
        pumice(f"--scheduler-name={pool}", f"--node-selector=pool:{pool}")
        kube.apply(node(pool, labels={"pool": pool}), *gang(pool, 2, schedulerName=pool))
    eventually(lambda: kube.bound() == {"a-0": "a", "a-1": "a", "b-0": "b", "b-1": "b"})


@pytest.mark.parametrize(
    ("flag", "message"),
    [("--scheduler-configmap=default/nothing", "no such ConfigMap"), ("--context=other", "other")],
)
def test_a_start_that_cannot_work_says_why(plane, flag, message):
    done = plane.run("pumice", "run", flag, check=False)
    assert done.returncode == 2
    assert message in done.stderr.splitlines()[-1]


def test_a_missing_permission_is_named(plane, pumice):
    certificate, key = plane.authority.issue("nobody")
    kubeconfig = plane.write_kubeconfig({"client-certificate": certificate, "client-key": key})
    scheduler = pumice("--resource-sync-timeout=1s", kubeconfig=kubeconfig)
    assert scheduler.wait(30) == 2
    assert "no permission to read pods" in scheduler.log()
