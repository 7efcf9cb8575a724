import pytest

from tests.promises import faults


@pytest.mark.parametrize("example", faults.RUNNING)
def test_the_fault_is_gone(cluster, example):
    lost = []
    for manifests, running in faults.steps(example):
        run = cluster.apply(manifests).settle(conf=faults.conf(example), wait="1h")
        assert {job: pods for job, pods in run.pods.items() if pods} == running
        lost.append(run.lost)
    assert lost == [*[{}] * (len(lost) - 1), faults.EVICTED[example]]
