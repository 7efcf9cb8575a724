from pathlib import Path

import pytest

FAULTS = Path(__file__).parents[2] / "examples" / "faults"
OUTCOMES = {
    "preemption-loop": [{"sweep": 3, "pretrain": 3}, {"pretrain": 3, "finetune": 3}],
    "quota-not-returned": [{"sweep": 3, "pretrain": 4}, {"pretrain": 4}],
}
"""The running pods by job, after each step."""


def conf(example):
    return (FAULTS / example / "scheduler.conf").read_text()


def steps(example):
    files = sorted((FAULTS / example).glob("*.yaml"))
    return zip((file.read_text() for file in files), OUTCOMES[example], strict=True)


@pytest.mark.parametrize("example", OUTCOMES)
def test_the_fault_is_gone(cluster, example):
    for manifests, running in steps(example):
        run = cluster.apply(manifests).settle(conf=conf(example), wait="1h")
        assert {job: pods for job, pods in run.pods.items() if pods} == running
    assert run.lost == {"sweep": 3}
