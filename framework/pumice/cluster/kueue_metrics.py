"""Kueue's counters and histograms. As in Kueue, all but that of preemptions follow a Workload's conditions."""

from contextlib import suppress

from prometheus_client import CollectorRegistry, Counter, Histogram

from pumice.errors import InputError
from pumice.manifests.kinds import Object
from pumice.manifests.kueue.status import changed_at
from pumice.manifests.meta import condition_of, is_true, spec_of, status_of
from pumice.model.records import Evicted
from pumice.model.values import parse_time

_BUCKETS = [1.0, *(2.5 * 2**power for power in range(13))]
_QUEUE = "cluster_queue"
_QUEUE_AND_CLASS = _QUEUE, "priority_class"


class KueueMetrics:
    """Counts the changes of Workloads under Kueue's metric names."""

    def __init__(self, registry: CollectorRegistry) -> None:
        def counter(what: str, text: str, *labels: str) -> Counter:
            return Counter(f"kueue_{what}_workloads", text, labels or _QUEUE_AND_CLASS, registry=registry)

        def seconds(what: str, text: str, *labels: str) -> Histogram:
            labels = labels or _QUEUE_AND_CLASS
            return Histogram(f"kueue_{what}_seconds", text, labels, registry=registry, buckets=_BUCKETS)

        self._reserved = counter("quota_reserved", "Workloads that got quota")
        self._admitted = counter("admitted", "Workloads that got quota and passed their checks")
        self._finished = counter("finished", "Workloads that finished")
        self._evicted = counter(
            "evicted", "Workloads that were evicted", *_QUEUE_AND_CLASS, "reason", "underlying_cause"
        )
        self._preempted = counter("preempted", "Workloads evicted for another", "preempting_cluster_queue", "reason")
        self._until_reserved = seconds("quota_reserved_wait_time", "From joining the queue to getting quota")
        self._until_admitted = seconds("admission_wait_time", "From joining the queue to admission")
        self._until_ready = seconds("ready_wait_time", "From joining the queue to all pods being ready")
        self._checking = seconds("admission_checks_wait_time", "From getting quota to passing the checks")
        self._starting = seconds("admitted_until_ready_wait_time", "From admission to all pods being ready")
        self._leaving = seconds("workload_eviction_latency", "From eviction to giving up the quota", _QUEUE, "reason")

    def count(self, old: Object | None, new: Object | None, now: float) -> None:
        if old and new and old["metadata"]["uid"] == new["metadata"]["uid"]:
            # A CRD without a schema lets in a status of any shape. The intake reports such a Workload.
            with suppress(InputError, AttributeError, TypeError):
                self._count(old, new, now)

    def count_preemption(self, record: Evicted) -> None:
        self._preempted.labels(record.claimant_queue, record.cause).inc()

    def _count(self, old: Object, new: Object, now: float) -> None:
        def became(name: str) -> Object | None:
            return condition_of(new, name) if is_true(new, name) and not is_true(old, name) else None

        def since(name: str) -> float:
            condition = condition_of(new, name)
            began = changed_at(condition) if condition else parse_time(new["metadata"].get("creationTimestamp"))
            return max(now - began, 0.0)

        held, holds = status_of(old).get("admission"), status_of(new).get("admission")
        queue, spec = (holds or held or {}).get("clusterQueue", ""), spec_of(new)
        labels = queue, (spec.get("priorityClassRef") or {}).get("name") or spec.get("priorityClassName", "")
        reason, _, cause = (condition_of(new, "Evicted") or {}).get("reason", "").partition("DueTo")
        if became("QuotaReserved"):
            self._reserved.labels(*labels).inc()
            self._until_reserved.labels(*labels).observe(since("Requeued"))
        if became("Admitted"):
            self._admitted.labels(*labels).inc()
            self._until_admitted.labels(*labels).observe(since("Requeued"))
            if status_of(new).get("admissionChecks"):
                self._checking.labels(*labels).observe(since("QuotaReserved"))
        if (ready := became("PodsReady")) and ready.get("reason") != "Recovered":
            self._until_ready.labels(*labels).observe(since("Requeued"))
            self._starting.labels(*labels).observe(since("Admitted"))
        if became("Finished"):
            self._finished.labels(*labels).inc()
        if held and became("Evicted"):
            self._evicted.labels(*labels, reason, cause).inc()
        if held and not holds and is_true(new, "Evicted"):
            self._leaving.labels(queue, reason).observe(since("Evicted"))
