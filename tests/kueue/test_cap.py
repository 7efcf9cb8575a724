import pytest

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
