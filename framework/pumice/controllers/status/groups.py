"""A PodGroup's phase, counts and conditions."""

from collections.abc import Iterable

from pumice.controllers.base import Context, Controller, Effect
from pumice.controllers.status.reporter import Reporter
from pumice.manifests.kinds import POD, POD_GROUP, VOLCANO_JOB, Kind, Object
from pumice.manifests.meta import annotations_of, condition_of, controller_of, key_of, status_of
from pumice.manifests.pods import GROUP_NAME
from pumice.manifests.store import Store
from pumice.manifests.writes import Event, patch
from pumice.model.job import Job
from pumice.model.task import BINDING, CLAIMED, FAILED, LEAVING, RUNNING, SUCCEEDED
from pumice.model.values import format_time

_SCHEDULED = {"type": "Scheduled", "reason": "tasks in gang are ready to be scheduled"}


def named_group(pod: Object) -> tuple[str, ...]:
    """For an index: the key of the PodGroup that a pod names."""
    name = annotations_of(pod).get(GROUP_NAME)
    return (f"{pod['metadata']['namespace']}/{name}",) if name else ()


def _group_of(job: Job | None, store: Store) -> Object | None:
    group = store.get(POD_GROUP, job.key) if job else None
    return group if job and group and group["metadata"]["uid"] == job.uid else None


def _holds_pods_back(job: Job, group: Object) -> bool:
    """Job controllers create pods only once the PodGroup has left Pending."""
    return job.admitted and not job.tasks and status_of(group).get("phase", "Pending") == "Pending"


class GroupAdmission(Controller[str]):
    """Moves an admitted PodGroup to the phase Inqueue, at which its job's controller makes the pods.

    Work waits for this status write alone, so it goes out with the binds.
    """

    kinds = (POD_GROUP,)
    needs = ((POD_GROUP, "patch"),)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._feed = context.cluster.job_feed(with_reasons=True)

    def affected(self, kind: Kind, old: Object | None, new: Object | None) -> Iterable[str]:
        return (key_of(new),) if new and status_of(new).get("phase", "Pending") == "Pending" else ()

    def noticed(self) -> Iterable[str]:
        keys = [job.key for job in self._feed if job.admitted and not job.tasks]
        self._feed.clear()
        return keys

    def reconcile(self, key: str, now: float) -> Iterable[Effect]:
        job = self.context.cluster.jobs.get(key)
        if job and (group := _group_of(job, self.store)) and _holds_pods_back(job, group):
            yield patch(POD_GROUP, group, {"status": {"phase": "Inqueue"}})


class GroupStatus(Reporter):
    """Writes the phase, pod counts and conditions of each PodGroup. Keys are those of the PodGroups."""

    kinds = (POD_GROUP, POD)
    needs = ((POD_GROUP, "patch"),)

    def affected(self, kind: Kind, old: Object | None, new: Object | None) -> Iterable[str]:
        if new and kind is POD_GROUP:
            return (key_of(new),)
        if old and new and status_of(old).get("phase") != status_of(new).get("phase"):
            task = self.cluster.tasks.get(new["metadata"]["uid"])
            return (task.job.key,) if task and task.job else ()
        return ()

    def noticed(self) -> Iterable[str]:
        return [job.key for job in self.changed_jobs() if job.uid and not job.workload]

    def only_informs(self, key: str) -> bool:
        """A Volcano Job acts on its PodGroup's phases Pending and Unknown, and the intake on the first Running."""
        job = self.cluster.jobs.get(key)
        if not (job and (group := _group_of(job, self.store)) and self._volcano_job(group)):
            return True
        phases = {status_of(group).get("phase"), _observe(job)[0]["phase"]}
        return len(phases) == 1 or (job.was_whole and phases <= {"Inqueue", "Running", "Completed"})

    def report(self, key: str, now: float) -> tuple[Effect, bool] | None:
        job = self.cluster.jobs.get(key)
        if not job or not (group := _group_of(job, self.store)) or _holds_pods_back(job, group):
            return None
        if not job.tasks and self.store.index(POD, named_group)[key]:
            return None  # its pods are another scheduler's, and so is its status
        old = status_of(group)
        fields, condition = _observe(job)
        changes: Object = {name: value for name, value in fields.items() if value != old.get(name, 0)}
        events, only_rewords = [], False
        conditions = old.get("conditions") or []
        latest = conditions[-1] if conditions else {}
        if condition and any(latest.get(name) != value for name, value in condition.items()):
            only_rewords = not changes and latest.get("type") == condition["type"]
            others = [other for other in conditions if other.get("type") != condition["type"]]
            # Only `Scheduled` tells a later reader that a gang which broke before its status was written had run.
            is_missing = job.is_broken and not condition_of(group, _SCHEDULED["type"])
            added = (_SCHEDULED, condition) if is_missing else (condition,)
            changes["conditions"] = others + [
                {**each, "status": "True", "lastTransitionTime": format_time(now)} for each in added
            ]
            message = condition.get("message", "pod group is ready")
            events.append(Event(group, condition["type"], message, warning=condition is not _SCHEDULED))
            if condition is not _SCHEDULED and (owner := self._volcano_job(group)):
                events.append(Event(owner, "PodGroupPending", message, warning=True))
        if not changes:
            return None
        # Reports may be overtaken, and a late "Pending" must not undo an admission.
        unchanged = changes.get("phase") == "Pending"
        return patch(POD_GROUP, group, {"status": changes}, unchanged=unchanged, events=events), only_rewords

    def _volcano_job(self, group: Object) -> Object | None:
        """The PodGroup's owner, if that is a Volcano Job which Pumice controls."""
        if "volcano" not in self.context.options.controllers:
            return None
        reference = controller_of(group) or {}
        owner = self.store.get(VOLCANO_JOB, f"{group['metadata']['namespace']}/{reference.get('name')}")
        return owner if owner and owner["metadata"]["uid"] == reference.get("uid") else None


def _observe(job: Job) -> tuple[Object, Object | None]:
    """The job's phase and counts, and the condition that describes it now."""
    tasks = job.tasks.values()
    states = [task.state.label for task in tasks]
    running = sum(task.state is RUNNING and status_of(task.pod).get("phase") == "Running" for task in tasks)
    succeeded, failed = states.count(SUCCEEDED.label), states.count(FAILED.label)
    placed = states.count(RUNNING.label) + states.count(LEAVING.label) + succeeded + failed
    unbound = [task for task in tasks if task.state is BINDING or task.state is CLAIMED]
    whole = job.members > len(unbound) and job.is_whole(without=unbound)
    stuck = not whole and job.reason is not None

    if running and not whole and (stuck or failed):
        phase = "Unknown"
    elif placed and placed >= job.min_member:
        phase = "Completed" if succeeded + failed == len(tasks) else "Running"
    else:
        phase = "Inqueue" if job.admitted else "Pending"

    condition = _SCHEDULED if whole else None
    if stuck:
        waiting = len(job.pending) + states.count(CLAIMED.label)
        message = f"{waiting}/{len(tasks)} tasks in gang unschedulable: {job.reason}"
        condition = {"type": "Unschedulable", "reason": "NotEnoughResources", "message": message}
    return {"phase": phase, "running": running, "succeeded": succeeded, "failed": failed}, condition
