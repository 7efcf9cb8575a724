"""The status of Kubernetes' own PodGroups."""

from collections.abc import Iterable

from pumice.controllers.base import Effect
from pumice.controllers.status.reporter import Reporter
from pumice.manifests.kinds import SCHEDULING_GROUP, Kind, Object
from pumice.manifests.meta import condition_of, key_of
from pumice.manifests.scheduling_groups import group_of_job, job_of_group
from pumice.manifests.writes import patch
from pumice.model.task import BINDING, CLAIMED
from pumice.model.values import format_time


class SchedulingGroupStatus(Reporter):
    """Writes whether a PodGroup's minimum has been scheduled, and if not why. Keys are those of the PodGroups."""

    kinds = (SCHEDULING_GROUP,)
    needs = ((SCHEDULING_GROUP, "patch status"),)

    def affected(self, kind: Kind, old: Object | None, new: Object | None) -> Iterable[str]:
        return (key_of(new),) if new else ()

    def noticed(self) -> Iterable[str]:
        return [key for job in self.changed_jobs() if (key := group_of_job(job.key))]

    def report(self, key: str, now: float) -> tuple[Effect, bool] | None:
        group, job = self.store.get(SCHEDULING_GROUP, key), self.cluster.jobs.get(job_of_group(key))
        if not (group and job):
            return None
        is_first_version = self.store.api_version(SCHEDULING_GROUP) == SCHEDULING_GROUP.api_version("v1alpha2")
        name = "PodGroupScheduled" if is_first_version else "PodGroupInitiallyScheduled"
        old = condition_of(group, name) or {}
        if old.get("status") == "True":  # It is never taken back.
            return None
        unbound = [task for task in job.tasks.values() if task.state in (BINDING, CLAIMED)]
        if job.members > len(unbound) and job.is_whole(without=unbound):
            condition = {"status": "True", "reason": "Scheduled", "message": "", "lastTransitionTime": format_time(now)}
        elif job.reason and job.reason.message != old.get("message"):
            since = old.get("lastTransitionTime") or format_time(now)
            condition = {"status": "False", "reason": "Unschedulable", "message": job.reason.message}
            condition["lastTransitionTime"] = since
        else:
            return None
        changes = {"status": {"conditions": [{"type": name, **condition}]}}
        only_rewords = condition["status"] == old.get("status")
        return patch(SCHEDULING_GROUP, group, changes, unchanged=True, strategic=True), only_rewords
