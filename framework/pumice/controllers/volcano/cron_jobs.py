"""The controller of Volcano's CronJobs."""

import math
from collections.abc import Iterable, Iterator
from datetime import datetime

from pumice.controllers.base import Context, Controller, Effect, WakeAt
from pumice.manifests.fields import dig
from pumice.manifests.kinds import VOLCANO_JOB, Kind, Object
from pumice.manifests.meta import annotations_of, controller_of, controller_reference, is_deleting, key_of, status_of
from pumice.manifests.volcano_cron_jobs import CRON_JOB, CronJob
from pumice.manifests.writes import Event, Outcome, Write, create, delete, difference, patch
from pumice.model.values import format_time, parse_time

_SCHEDULED = "volcano.sh/cronjob-scheduled-timestamp"
_ENDED = ("Completed", "Failed", "Terminated")


def _by_cron_job(job: Object) -> tuple[str, ...]:
    owner = controller_of(job)
    return (f"{job['metadata']['namespace']}/{owner['name']}",) if owner and owner["kind"] == CRON_JOB.name else ()


def _phase(job: Object) -> object:
    return dig(job, "status", "state", "phase")


class CronJobs(Controller[str]):
    """Makes a CronJob's Jobs on time, and deletes the old ones. Keys are those of the CronJobs.

    Of the times that were missed, only the last is made up for.
    """

    kinds = (CRON_JOB, VOLCANO_JOB)
    needs = ((CRON_JOB, "patch status"), (VOLCANO_JOB, "create"), (VOLCANO_JOB, "delete"))

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._horizon = context.horizon

    def affected(self, kind: Kind, old: Object | None, new: Object | None) -> Iterable[str]:
        if kind is CRON_JOB:
            return (key_of(new),) if new else ()
        return () if old and new and _phase(old) == _phase(new) else _by_cron_job(new or old or {})

    def noticed(self) -> Iterable[str]:
        before, self._horizon = self._horizon, self.context.horizon
        return () if before == self._horizon else list(self.store.all(CRON_JOB))

    def subject(self, key: str) -> Object | None:
        return self.store.get(CRON_JOB, key)

    def refused(self, key: str, write: Write, outcome: Outcome) -> Iterable[Event]:
        if write.verb == "create" and (obj := self.subject(key)):
            yield Event(obj, "FailedCreate", f"Could not create Job {write.name}: {outcome.message}", warning=True)

    def reconcile(self, key: str, now: float) -> Iterable[Effect]:
        obj = self.subject(key)
        if not obj or is_deleting(obj):
            return ()
        cron, named = CronJob(obj), self.store.index(VOLCANO_JOB, _by_cron_job)[key].values()
        jobs = [
            job for job in named if dig(controller_of(job), "uid") == obj["metadata"]["uid"] and not is_deleting(job)
        ]
        jobs.sort(key=lambda job: (job["metadata"].get("creationTimestamp", ""), job["metadata"]["name"]))
        # The status goes first, since it is what remembers a Job that has been deleted.
        if changes := difference(status_of(obj), _status(obj, jobs)):
            return [patch(CRON_JOB, obj, {"status": changes}, unchanged=True)]
        limits = {"Completed": cron.spec.successful_jobs_history_limit, "Failed": cron.spec.failed_jobs_history_limit}
        old = [
            job for phase, most in limits.items() for job in [j for j in reversed(jobs) if _phase(j) == phase][most:]
        ]
        if old or cron.spec.suspend:
            return [_delete(obj, job) for job in old]
        return self._schedule(obj, cron, [job for job in jobs if _phase(job) not in _ENDED], now)

    def _schedule(self, obj: Object, cron: CronJob, active: list[Object], now: float) -> Iterator[Effect]:
        last = status_of(obj).get("lastScheduleTime")
        since, horizon = (
            parse_time(last or obj["metadata"].get("creationTimestamp")),
            self._horizon if last else math.inf,
        )
        due, deadline = cron.latest_time(since, min(now, horizon)), cron.spec.starting_deadline_seconds
        upcoming = cron.next_time(due or since)
        if now < upcoming <= horizon and upcoming < math.inf:
            yield WakeAt(upcoming)
        if due is None or (deadline is not None and math.floor(now) - due > deadline):
            return
        job = _new_job(obj, cron, due)
        if self.store.get(VOLCANO_JOB, key_of(job)):
            yield Event(obj, "ForeignJob", f"A Job named {job['metadata']['name']} exists already", warning=True)
        elif active and cron.spec.concurrency_policy == "Forbid":
            yield Event(obj, "ForbidConcurrent", "No Job is created while the last one is active")
        elif active and cron.spec.concurrency_policy == "Replace":
            yield from (_delete(obj, each) for each in active)
        else:
            yield create(
                VOLCANO_JOB, job, events=[Event(obj, "SuccessfulCreate", f"Created job {job['metadata']['name']}")]
            )


def _status(obj: Object, jobs: list[Object]) -> Object:
    status = {name: value for name, value in status_of(obj).items() if name != "active"}
    if active := [_reference(job) for job in jobs if _phase(job) not in _ENDED]:
        status["active"] = active
    scheduled = [annotations_of(job).get(_SCHEDULED) for job in jobs]
    completed = [dig(job, "status", "state", "lastTransitionTime") for job in jobs if _phase(job) == "Completed"]
    for name, times in (("lastScheduleTime", scheduled), ("lastSuccessfulTime", completed)):
        if latest := max(map(parse_time, (status.get(name), *times))):
            status[name] = format_time(latest)
    return status


def _reference(job: Object) -> Object:
    meta = {name: job["metadata"][name] for name in ("namespace", "name", "uid")}
    return {"apiVersion": job["apiVersion"], "kind": job["kind"], **meta}


def _new_job(obj: Object, cron: CronJob, due: float) -> Object:
    template = cron.spec.job_template
    time = datetime.fromtimestamp(due, cron.zone).isoformat().replace("+00:00", "Z")
    meta = {
        "name": f"{obj['metadata']['name']}-{int(due) // 60}",
        "namespace": obj["metadata"]["namespace"],
        "labels": template.metadata.get("labels") or {},
        "annotations": {**(template.metadata.get("annotations") or {}), _SCHEDULED: time},
        "ownerReferences": [controller_reference(obj)],
    }
    return {"apiVersion": VOLCANO_JOB.api_version(), "kind": VOLCANO_JOB.name, "metadata": meta, "spec": template.spec}


def _delete(obj: Object, job: Object) -> Write:
    return delete(VOLCANO_JOB, job, events=[Event(obj, "SuccessfulDelete", f"Deleted job {job['metadata']['name']}")])
