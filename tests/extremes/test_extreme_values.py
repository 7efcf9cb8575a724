"""Whatever values one tenant's objects have, nothing raises or hangs, and another tenant's work goes as it would alone.

`EXTREME_SEEDS=2000 pytest tests/extremes` tries more of them.
"""

import json
import os
from functools import cache

import pytest
from click.testing import CliRunner

from pumice.cli import main
from pumice.cluster.gauges import Gauges
from pumice.cluster.metrics import Metrics
from pumice.loading import load_conf, parse_conf
from pumice.model.records import HandlingFailed, PluginFailed
from pumice.simulator import Simulation
from pumice.testing import objects as core
from tests.extremes.objects import Odd
from tests.integrations import objects as jobs
from tests.kueue import objects as kueue
from tests.volcano.vcjobs import task, vcjob

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")  # NumPy only warns of an overflow.

SEEDS = range(int(os.environ.get("EXTREME_SEEDS", 40)))
OTHER_PLUGINS = """
actions: enqueue, allocate, backfill, reclaim, gangpreempt
configurations:
- name: enqueue
  arguments:
    fairSharing: {preemptionStrategies: [LessThanOrEqualToFinalShare, LessThanInitialShare]}
    admissionFairSharing: {usageHalfLifeTime: 10m, usageSamplingInterval: 5m}
tiers:
- plugins: [{name: priority}, {name: gang}, {name: sla}, {name: cdp}, {name: pdb}]
- plugins:
  - {name: overcommit}
  - {name: drf, enablePreemptable: false}
  - {name: predicates}
  - {name: proportion}
  - {name: nodeorder}
  - {name: nodegroup, arguments: {strict: false}}
  - {name: task-topology}
  - {name: resource-strategy-fit}
"""
ON_OWN_NODE = {"nodeSelector": {"pool": "plain"}}


@cache
def conf(is_default):
    return load_conf(None) if is_default else parse_conf(OTHER_PLUGINS)


def plain_cluster():
    yield core.node("plain", {"cpu": 6, "memory": "8Gi"}, {"labels": {"pool": "plain"}})
    yield core.node("spare", {"cpu": 32})  # So the other tenant cannot use up the cluster by fair means.
    yield core.queue("plain", deserved={"cpu": 6})
    yield from (core.priority_class(5), kueue.flavor(), *jobs.queues("plain", cpu=2))
    yield vcjob(task(pod=ON_OWN_NODE, cpu=2), name="low", queue="plain")


def plain_work():
    """A Job that Kueue admits, a gang that has to preempt, and a Job that finds no quota."""
    yield jobs.job("admitted", pods=2, queue="plain", pod=ON_OWN_NODE)
    yield jobs.job("waits", queue="plain", pod=ON_OWN_NODE)
    yield vcjob(task(pod=ON_OWN_NODE, cpu=2), name="high", queue="plain", priorityClassName="priority-5")


def play(seed):
    odd, simulation = Odd(seed), Simulation(conf(seed % 2 == 0))
    steps = [*odd.cluster(), *plain_cluster(), *odd.work("low")], odd.work("high"), plain_work()
    for objects in steps:
        if seed % 3 == 0:
            simulation.restart()
        simulation.apply(objects)
        began = simulation.now
        result = simulation.settle(began + 700)
        assert result.settled and simulation.now == began + 700 < 2e9
    assert not [record for record in simulation.records if isinstance(record, HandlingFailed | PluginFailed)]
    return simulation, result


@pytest.mark.parametrize("seed", SEEDS)
def test_other_work_is_not_affected(seed):
    simulation, result = play(seed)
    running = {name: result.jobs[f"default/{name}"].running for name in ("low", "high", "admitted", "waits")}
    assert running == {"low": 0, "high": 2, "admitted": 2, "waits": 0}, result.jobs["default/high"].reason
    metrics = Metrics()
    for record in simulation.records:
        metrics.count(record)
    assert Gauges(simulation.view).collect()


@pytest.mark.parametrize("seed", SEEDS[::5])
def test_the_commands_read_a_snapshot_of_such_a_cluster(seed, tmp_path):
    simulation, result = play(seed)
    (file := tmp_path / "cluster.json").write_text(json.dumps(list(simulation.api.objects())))

    def run(*words):
        answer = CliRunner().invoke(main, [*words, "-f", str(file)], catch_exceptions=False)
        assert answer.exit_code in (0, 1) and "Pumice failed" not in answer.output, answer.output
        return answer.output

    assert "ClusterQueue plain" in run("explain", "waits")
    for command in ("jobs", "queues", "check"):
        run(command)
    for key in [key for key, job in result.jobs.items() if "odd" in key and job.kind != "Pod" and not job.running][:2]:
        run("explain", key.removeprefix("default/"))
