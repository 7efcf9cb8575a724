import pytest
from pytest import param

from tests.integrations.objects import V2, K, flavor, obj, queues, template


def member(name, pod_set):
    return obj("v1", "Pod", name, {f"{K}podset": pod_set}, {f"{K}workload": "w"}, **template()["spec"])


@pytest.fixture
def admitted(cluster):
    pod_sets = [{"name": name, "count": 1, "template": template()} for name in ("main", "submitter")]
    workload = obj(V2, "Workload", "w", queueName="team", podSets=pod_sets)
    cluster.node("n1").apply(flavor(), *queues(), workload, member("first", "main")).settle()
    return cluster


def test_a_pod_beyond_its_pod_set_waits_for_a_seat(admitted):
    run = admitted.apply(member("copy", "main")).settle()
    assert run.running == {"first"} and "admitted for 1 pod(s) of pod set main" in run.reasons["copy"]
    assert admitted.delete("first", "Pod").settle().running == {"copy"}


def test_pods_of_no_pod_set_count_against_the_total(admitted):
    assert admitted.apply(member("a", "other"), member("b", "other")).settle().running == {"first", "a"}


def test_a_copy_does_not_block_another_pod_set(admitted):
    assert admitted.apply(member("copy", "main"), member("late", "submitter")).settle().running == {"first", "late"}


def asking(spec, **devices):
    spec["containers"][0]["resources"]["limits"] = {f"nvidia.com/{name}": count for name, count in devices.items()}
    return spec


@pytest.mark.parametrize(("in_template", "in_pod", "cpu", "runs"), [
    param({"gpu": 1}, {"gpu": 1},            1, True,  id="as admitted"),
    param({"gpu": 1}, {"gpu": 4},            1, False, id="more GPUs"),
    param({},         {"gpu": 1},            1, False, id="a GPU on a Workload that has none"),
    param({"gpu": 1}, {"gpu": 1},            2, True,  id="a sidecar's CPU"),
    param({"gpu": 1}, {"gpu": 1, "rdma": 1}, 1, True,  id="a device that has no quota"),
])  # fmt: skip
def test_pods_get_no_more_devices_than_were_admitted(cluster, in_template, in_pod, cpu, runs):
    limit, local = queues()
    group = limit["spec"]["resourceGroups"][0]
    group["coveredResources"].append("nvidia.com/gpu")
    group["flavors"][0]["resources"].append({"name": "nvidia.com/gpu", "nominalQuota": 8})
    pod_sets = [{"name": "main", "count": 1, "template": {"spec": asking(template()["spec"], **in_template)}}]
    pod = member("pod", "main") | {"spec": asking(template(cpu)["spec"], **in_pod)}
    room = {"cpu": 8, "pods": 9, "nvidia.com/gpu": 8, "nvidia.com/rdma": 1}
    cluster.apply({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n1"}, "status": {"allocatable": room}})
    workload = obj(V2, "Workload", "w", queueName="team", podSets=pod_sets)
    run = cluster.apply(flavor(), limit, local, workload, pod).settle()
    assert ("pod" in run.running) == runs
    assert runs or f"admitted for {in_template.get('gpu', 0)} nvidia.com/gpu" in run.reasons["pod"]
