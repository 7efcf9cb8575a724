"""`objectRetentionPolicies`."""

import pytest

from pumice.manifests.kinds import BATCH_JOB, WORKLOAD
from tests.integrations.objects import K, job, workloads


def conf(policy):
    return f"""
actions: "enqueue, allocate"
configurations: [{{name: enqueue, arguments: {{objectRetentionPolicies: {{workloads: {{{policy}}}}}}}}}]
tiers: [{{plugins: [{{name: gang}}, {{name: predicates}}, {{name: capacity}}]}}]
"""


def left(cluster):
    return len(cluster.simulation.api.all(BATCH_JOB)), len(workloads(cluster))


@pytest.mark.parametrize(
    ("policy", "after_five", "after_fifteen"),
    [("", 1, 1), ("afterFinished: 10m", 1, 0), ("afterFinished: 0s", 0, 0), ("afterDeactivatedByKueue: 0s", 1, 1)],
)
def test_a_finished_workload_goes_and_its_job_stays(team, policy, after_five, after_fifteen):
    team.apply(job("x", annotations={"pumice.dev/run-time": "1m"})).settle(conf=conf(policy), wait="5m")
    assert left(team) == (1, after_five)
    team.settle(wait="10m")
    assert left(team) == (1, after_fifteen)


@pytest.mark.parametrize(("by_user", "expected"), [(False, (0, 0)), (True, (1, 1))])
def test_a_job_goes_only_if_pumice_deactivated_it(team, by_user, expected):
    limit = {} if by_user else {f"{K}max-exec-time-seconds": "60"}
    team.apply(job("x", labels=limit)).settle(conf=conf("afterDeactivatedByKueue: 10m"), wait="5m")
    if by_user:
        team.simulation.api.patch(WORKLOAD, workloads(team)[0], {"spec": {"active": False}})
    assert left(team) == (1, 1)
    team.settle(wait="20m")
    assert left(team) == expected
