"""How things stand, read off the model at each scrape, so that deleted queues and jobs leave no series behind."""

from collections import Counter
from collections.abc import Iterable

from prometheus_client.core import GaugeMetricFamily

from pumice.engine import EngineView
from pumice.model.job import Job
from pumice.model.local_queue import LocalQueue
from pumice.model.queue import Queue, unpair
from pumice.model.quota import QuotaQueue, Tally
from pumice.model.resources import CPU, MEMORY, PODS, Resources

_JOB_SERIES = 1000
"""At most this many jobs get a series of their own in each family."""
_PHASES = ("pending", "inqueue", "running", "completed")


class Gauges:
    """A Prometheus collector with the gauges of one moment. Create it in the engine's thread."""

    def __init__(self, view: EngineView) -> None:
        self._families: dict[str, GaugeMetricFamily] = {}
        self._jobs(view)
        for queue in view.queues.values():
            if queue.exists or queue.jobs:
                self._queue(queue, view)
        for cluster_queue in view.cluster_queues.values():
            if cluster_queue.exists:
                self._cluster_queue(cluster_queue)
        for local in view.local_queues:
            if local.exists:
                self._local_queue(local, view.cluster_queues.get(local.cluster_queue))
        for cohort in view.cohorts:
            self._set("kueue_cohort_weighted_share", cohort.share, cohort=cohort.name)
            self._quota("kueue_cohort_subtree_quota", cohort.subtree, cohort=cohort.name)

    def collect(self) -> Iterable[GaugeMetricFamily]:
        return self._families.values()

    def _set(self, name: str, value: float, /, **labels: str) -> None:
        if name not in self._families:
            self._families[name] = GaugeMetricFamily(name, name.partition("_")[2].replace("_", " "), labels=[*labels])
        self._families[name].add_metric([*labels.values()], value)

    def _jobs(self, view: EngineView) -> None:
        stuck = [job for job in view.jobs.values() if job.reason and not job.is_whole()]
        self._set("volcano_unschedule_job_count", len(stuck))
        missing: Counter[str] = Counter()
        for job in stuck[:_JOB_SERIES]:
            missing[job.name] += max(job.min_member - job.members, 0)
        for name, count in missing.items():
            self._set("volcano_unschedule_task_count", count, job_id=name)
        for job in [job for job in view.jobs.values() if job.seated][-_JOB_SERIES:]:
            self._set("volcano_job_share", _share(job.allocated, view.total), job_ns=job.namespace, job_id=job.name)
            labels = {"job_name": job.name, "queue": job.queue.name, "job_namespace": job.namespace}
            last = max(task.started_at for task in job.tasks.values())
            self._set("volcano_e2e_job_scheduling_start_time", job.created, **labels)
            self._set("volcano_e2e_job_scheduling_last_time", last, **labels)
            self._set("volcano_e2e_job_scheduling_duration", max(1000 * (last - job.created), 0), **labels)

    def _queue(self, queue: Queue, view: EngineView) -> None:
        name, total = queue.name, view.total
        deserved: Resources = view.computed_share(queue) or queue.deserved
        unused = dict.fromkeys(total.keys() - {PODS}, 0)  # so that an idle queue's GPUs read 0, not "no data"
        reachable = {key: min(each.capability.get(key, all_) for each in queue.path) for key, all_ in total.items()}
        figures = {
            "allocated": {**unused, **queue.allocated},
            "request": {**unused, **queue.requested},
            "deserved": deserved,
            "inqueue": view.promised(queue),
            "capacity": queue.capability,
            "real_capacity": {key: min(amount, total[key]) for key, amount in reachable.items()},
        }
        for figure, amounts in figures.items():
            self._set(f"volcano_queue_{figure}_milli_cpu", amounts.get(CPU, 0), queue_name=name)
            self._set(f"volcano_queue_{figure}_memory_bytes", amounts.get(MEMORY, 0), queue_name=name)
            for resource, amount in amounts.items():
                if resource not in (CPU, MEMORY):
                    scaled = amount if resource == PODS else 1000 * amount  # Volcano reports these in thousandths
                    self._set(f"volcano_queue_{figure}_scalar_resources", scaled, queue_name=name, resource=resource)
        share = _share(queue.allocated, deserved)
        self._set("volcano_queue_share", share, queue_name=name)
        self._set("volcano_queue_overused", share > 1, queue_name=name)
        self._set("volcano_queue_weight", queue.weight, queue_name=name)
        phases = Counter(map(_phase, queue.all_jobs()))
        for phase in _PHASES:
            self._set(f"volcano_queue_pod_group_{phase}_count", phases[phase], queue_name=name)

    def _cluster_queue(self, queue: QuotaQueue) -> None:
        name, cohort, tally = queue.name, queue.parent.name if queue.parent else "", queue.tally
        self._workloads("kueue", tally, queue, cluster_queue=name)
        root = queue.root.name if cohort else ""
        self._set("kueue_cluster_queue_info", 1, cluster_queue=name, parent_cohort=cohort, root_cohort=root)
        self._set("kueue_cluster_queue_weighted_share", queue.share, cluster_queue=name, cohort=cohort)
        self._set("kueue_cluster_queue_status", not queue.inactive, cluster_queue=name, status="active")
        self._set("kueue_cluster_queue_status", bool(queue.inactive), cluster_queue=name, status="pending")
        unused = dict.fromkeys(queue.deserved, 0)
        figures = {
            "resource_usage": unused | tally.used,
            "resource_reservation": unused | tally.reserved,
            "nominal_quota": queue.deserved,
            "borrowing_limit": queue.borrowing_limit,
            "lending_limit": queue.lending_limit,
        }
        for figure, amounts in figures.items():
            self._quota(f"kueue_cluster_queue_{figure}", amounts, cohort=cohort, cluster_queue=name)

    def _local_queue(self, local: LocalQueue, queue: QuotaQueue | None) -> None:
        namespace, _, name = local.key.partition("/")
        self._workloads("kueue_local_queue", local.tally, queue, name=name, namespace=namespace)
        unused = dict.fromkeys(queue.deserved if queue else (), 0)
        for figure, amounts in (("usage", local.tally.used), ("reservation", local.tally.reserved)):
            self._quota(f"kueue_local_queue_resource_{figure}", unused | amounts, name=name, namespace=namespace)

    def _workloads(self, prefix: str, tally: Tally, queue: QuotaQueue | None, /, **labels: str) -> None:
        # Those that wait have been tried. Kueue sets such Workloads aside, except under StrictFIFO.
        active = tally.pending if queue and queue.policy.strict and not queue.inactive else 0
        self._set(f"{prefix}_pending_workloads", active, **labels, status="active")
        self._set(f"{prefix}_pending_workloads", tally.pending - active, **labels, status="inadmissible")
        self._set(f"{prefix}_reserving_active_workloads", tally.reserving, **labels)
        self._set(f"{prefix}_admitted_active_workloads", tally.admitted, **labels)

    def _quota(self, family: str, amounts: Resources, /, **labels: str) -> None:
        for key, amount in amounts.items():
            flavor, resource = unpair(key)
            self._set(family, amount / 1000 if resource == CPU else amount, **labels, flavor=flavor, resource=resource)


def _share(amounts: Resources, whole: Resources) -> float:
    return max((amounts.get(key, 0) / amount for key, amount in whole.items() if amount), default=0.0)


def _phase(job: Job) -> str:
    if job.members and job.is_whole():
        return "running" if job.seated else "completed"
    return "inqueue" if job.admitted else "pending"
