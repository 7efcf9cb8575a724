"""Which runs count as useful in the summary."""

import pytest
from pytest import approx, param

from pumice.loading import load_conf
from pumice.report.figures import figure_rows
from pumice.simulator import Manifest
from pumice.simulator.patches import merge
from pumice.simulator.replay import Input, replay
from tests.simulator.builders import deleted, deployment, job, kueue, node, pod, template, thing, timed, workload

HIGH = thing("PriorityClass", "high", value=100)
TAINTED = timed(node(spec={"taints": [{"key": "k", "effect": "NoExecute"}]}), "1h")


def summary_of(*objects):
    """Two hours on a node of 4 CPUs."""
    inputs = [Input("", [Manifest(obj) for obj in (node(), *objects)])]
    return replay("", load_conf(None), inputs, span=7200, for_charts=True).summary


def volcano_job(event, action, first):
    """Two pods of 1 CPU. `first` is patched into the template of one of them."""
    tasks = [
        {"name": "first", "replicas": 1, "template": merge(template(terminationGracePeriodSeconds=0), first)},
        {"name": "second", "replicas": 1, "template": template(terminationGracePeriodSeconds=0)},
    ]
    spec = {"schedulerName": "pumice", "tasks": tasks, "policies": [{"event": event, "action": action}]}
    return thing("Job", "train", spec, apiVersion="batch.volcano.sh/v1alpha1")


def at_one(obj, **spec):
    return timed(merge(obj, {"spec": spec}), "1h")


@pytest.mark.parametrize(
    ("objects", "useful", "evicted", "otherwise"),
    [
        param([timed(job(), run_time="1h")], 1, 0, 0, id="it succeeds"),
        param([job()], 2, 0, 0, id="it still runs"),
        param([job(), at_one(deleted(job()))], 1, 0, 0, id="the user deletes it"),
        param([deployment(), at_one(deployment(replicas=1))], 3, 0, 0, id="it is scaled down"),
        param([volcano_job("TaskCompleted", "CompleteJob", timed({}, run_time="1h"))], 2, 0, 0, id="it completes"),
        param(
            [HIGH, job(cpu=4, terminationGracePeriodSeconds=0), at_one(pod(priorityClassName="high"))],
            1,
            4,
            0,
            id="it is preempted",
        ),
        param([pod(activeDeadlineSeconds=3600)], 0, 0, 1, id="a pod's deadline"),
        param([merge(job(), {"spec": {"activeDeadlineSeconds": 3600}})], 0, 0, 1, id="a Job's deadline"),
        param([job(), at_one(job(), suspend=True)], 0, 0, 1, id="it is suspended"),
        param([deployment(), TAINTED], 0, 0, 2, id="a taint"),
        param([deployment(), at_one(deleted(node())), at_one(node("n2"))], 2, 0, 2, id="its node is deleted"),
        param(
            [volcano_job("PodFailed", "RestartJob", {"spec": {"activeDeadlineSeconds": 5400}})],
            1,
            0,
            3,
            id="it restarts with the pod that failed",
        ),
    ],
)
def test_core_hours(objects, useful, evicted, otherwise):
    summary = summary_of(*objects)
    assert summary.useful_utilisation == {"cpu": approx(useful / 8)}
    assert summary.utilisation == {"cpu": approx((useful + evicted + otherwise) / 8)}
    assert (summary.lost_hours.get("cpu", 0), summary.other_lost_hours.get("cpu", 0)) == (evicted, otherwise)


def test_a_workload_without_pods_loses_no_time_of_the_nodes():
    queues = kueue(preemption={"withinClusterQueue": "LowerPriority"})
    summary = summary_of(pod(), *queues, workload("low", 4), timed(workload("high", 4, priority=5), "1h"))
    assert (summary.useful_utilisation, summary.lost_hours["cpu"]) == ({"cpu": 0.25}, 4)


def test_useful_utilisation_comes_first():
    rows = figure_rows([summary_of(pod(), pod("late", activeDeadlineSeconds=3600))])
    assert rows[:2] == [["Useful utilisation", ""], ["  cpu", "25.0%"]]
    assert rows[2:4] == [["Utilisation, with lost work", ""], ["  cpu", "37.5%"]]
    assert rows[-3:] == [["Work lost in other ways", ""], ["  core hours", "1.0"], ["  pod hours", "1.0"]]
