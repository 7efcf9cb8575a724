import asyncio

import pytest

from pumice.cluster.endpoints import GaugeText
from pumice.cluster.gauges import Gauges
from pumice.cluster.metrics import Metrics
from pumice.manifests.kinds import WORKLOAD
from pumice.model.values import format_time
from tests.kueue.objects import PREEMPTS, flavor, obj, queue, set_status, status, workload


@pytest.fixture
def counted(cluster):
    """Looks up one of Kueue's counters or histograms."""
    metrics, simulation = Metrics(), cluster.apply(flavor()).simulation
    simulation.on_step.append(lambda step: [metrics.count(record) for record in step.records])
    simulation.engine.store.listeners[WORKLOAD].append(lambda old, new: metrics.kueue.count(old, new, simulation.now))
    return lambda name, **labels: sample(metrics.registry, f"kueue_{name}", **labels)


def sample(collector, family, /, **labels):
    samples = [each for metric in collector.collect() for each in metric.samples if each.name == family]
    values = [each.value for each in samples if labels.items() <= each.labels.items()]
    return sum(values) if values else None


def test_the_life_of_workloads(cluster, counted):
    cluster.apply(*queue("a", 1, preemption=PREEMPTS), workload("a-low")).settle()
    cluster.apply(workload("a-high", priority=9)).settle(wait=40)
    assert counted("evicted_workloads_total", cluster_queue="a", reason="Preempted") == 1
    assert counted("preempted_workloads_total", preempting_cluster_queue="a", reason="InClusterQueue") == 1
    assert counted("workload_eviction_latency_seconds_count", cluster_queue="a", reason="Preempted") == 1

    done = {"type": "Finished", "status": "True", "reason": "Succeeded", "message": ""}
    done["lastTransitionTime"] = format_time(cluster.simulation.now)
    set_status(cluster, "a-high", conditions=[*status(cluster, "a-high")["conditions"], done]).settle()
    assert counted("finished_workloads_total", cluster_queue="a") == 1
    assert counted("admitted_workloads_total", cluster_queue="a") == 3
    assert counted("admission_wait_time_seconds_sum") == pytest.approx(40, abs=1)


def test_a_workload_counts_as_admitted_only_after_its_checks(cluster, counted):
    active = {"type": "Active", "status": "True", "reason": "Up", "message": "", "lastTransitionTime": format_time(0)}
    check = obj("AdmissionCheck", "slow", controllerName="example.com/slow") | {"status": {"conditions": [active]}}
    checks = {"admissionChecks": [{"name": "slow"}]}
    cluster.apply(check, *queue("a", 1, admissionChecksStrategy=checks), workload("a1")).settle(wait=30)
    assert (counted("quota_reserved_workloads_total"), counted("admitted_workloads_total")) == (1, None)
    [state] = status(cluster, "a1")["admissionChecks"]
    set_status(cluster, "a1", admissionChecks=[state | {"state": "Ready"}]).settle()
    assert counted("admission_checks_wait_time_seconds_sum") == pytest.approx(30, abs=1)
    assert counted("admitted_workloads_total") == 1


@pytest.mark.parametrize(("strategy", "state"), [("StrictFIFO", "active"), ("BestEffortFIFO", "inadmissible")])
def test_kueues_gauges(cluster, strategy, state):
    cluster.apply(flavor(), *queue("a", 3, "all", queueingStrategy=strategy), workload("a1", 2), workload("a2", 2))
    cluster.settle()
    gauges = Gauges(cluster.simulation.view)
    local = {"namespace": "default", "name": "a"}
    assert sample(gauges, "kueue_pending_workloads") == sample(gauges, "kueue_pending_workloads", status=state) == 1
    assert sample(gauges, "kueue_local_queue_pending_workloads", **local, status=state) == 1
    assert sample(gauges, "kueue_local_queue_resource_usage", **local, flavor="plain", resource="cpu") == 2
    assert sample(gauges, "kueue_cohort_subtree_quota", cohort="all", resource="cpu") == 3
    assert sample(gauges, "kueue_cluster_queue_info", cluster_queue="a", root_cohort="all") == 1


def test_an_idle_queue_uses_zero_gpus(cluster):
    cluster.node("n", gpu=8).queue("idle").settle()
    labels = {"queue_name": "idle", "resource": "nvidia.com/gpu"}
    assert sample(Gauges(cluster.simulation.view), "volcano_queue_allocated_scalar_resources", **labels) == 0


def test_the_last_gauges_stand_in_while_the_engine_is_busy(cluster):
    class Driver:
        idle = asyncio.Event()

        async def in_engine(self, work):
            await self.idle.wait()
            return work(cluster.simulation.engine)

    async def scrape():
        gauges = GaugeText(Driver(), timeout=None)
        Driver.idle.set()
        before = await gauges.latest()
        Driver.idle.clear()
        cluster.queue("late").settle()
        gauges._timeout = 0
        during = await gauges.latest()
        Driver.idle.set()
        gauges._timeout = None
        return before, during, await gauges.latest()

    cluster.queue("early").settle()
    before, during, after = asyncio.run(scrape())
    assert (b'"early"' in before, during, b'"late"' in after) == (True, before, True)
