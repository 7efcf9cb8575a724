"""Finds out why the pods of Volcano Jobs leave, in time for their Jobs' histories."""

from collections.abc import Iterable, Set

from pumice.controllers.base import Context
from pumice.controllers.volcano.job_pods import JobPods, Slot, is_marked, is_outdated, job_key_of, job_uid_of, slot_of
from pumice.manifests import claim_annotation
from pumice.manifests.kinds import POD, VOLCANO_JOB, Object
from pumice.manifests.meta import condition_of, is_deleting, spec_of, status_of
from pumice.manifests.pod_status import phase_of


class Departures:
    """Keeps the last version of each pod that leaves after it succeeded, or because Pumice evicts it.

    Such a pod can be gone before its Job's status has been written, so it is kept here until then.
    """

    def __init__(self, context: Context) -> None:
        self._context = context
        self._by_job: dict[str, dict[str, Object]] = {}
        """The pods by their Job's UID, then by name."""
        self._victims: dict[str, Object] = {}
        """The pods that Pumice was evicting after the last session, by UID."""

    @classmethod
    def of(cls, context: Context) -> "Departures":
        """The one instance that listens to the store. It outlives the controllers, which a new conf replaces."""
        listeners = context.store.listeners[POD]
        if not (departures := next((each for each in listeners if isinstance(each, cls)), None)):
            listeners.append(departures := cls(context))
        return departures

    def __call__(self, old: Object | None, new: Object | None) -> None:
        """Hear of one change of a pod."""
        if new and not is_deleting(new):
            for uid in job_uid_of(new) if self._by_job else ():
                self._by_job.get(uid, {}).pop(new["metadata"]["name"], None)
        elif old and not is_deleting(old) and (phase_of(old) == "Succeeded" or self._is_victim(old)):
            job = self._context.store.get(VOLCANO_JOB, job_key_of(old))
            if job and job_uid_of(old) == (job["metadata"]["uid"],):
                self._by_job.setdefault(job["metadata"]["uid"], {})[old["metadata"]["name"]] = old

    def jobs_with_other_victims(self) -> list[str]:
        """The keys of the Jobs of which an eviction has begun, ended or been called off since the last call."""
        before = self._victims
        if not (before or self._context.cluster.evictions):
            return []
        self._victims = {uid: eviction.task.pod for uid, eviction in self._context.cluster.evictions.items()}
        pods = (self._victims.get(uid) or before[uid] for uid in sorted(before.keys() ^ self._victims.keys()))
        return [job_key_of(pod) for pod in pods if job_uid_of(pod)]

    def succeeded(self, job: Object) -> set[Slot]:
        """The slots whose pods left after they had succeeded, other than by the Job's own restart."""
        left = self._left(job).items()
        return {slot for slot, pod in left if phase_of(pod) == "Succeeded" and not is_marked(pod)}

    def victims(self, job: Object, pods: JobPods) -> dict[Slot, Object]:
        """The pods that Pumice is evicting, or has just evicted."""
        left = {slot: pod for slot, pod in self._left(job).items() if phase_of(pod) != "Succeeded"}
        return left | _of_this_run(job, filter(self._is_victim, pods.wanted.values()))

    def forget(self, job: Object) -> None:
        self._by_job.pop(job["metadata"]["uid"], None)

    def forget_slots(self, job: Object, slots: Set[Slot]) -> None:
        for slot, pod in self._left(job).items():
            if slot in slots:
                del self._by_job[job["metadata"]["uid"]][pod["metadata"]["name"]]

    def _left(self, job: Object) -> dict[Slot, Object]:
        left = self._by_job.get(job["metadata"]["uid"])
        return _of_this_run(job, left.values()) if left else {}

    def _is_victim(self, pod: Object) -> bool:
        if pod["metadata"]["uid"] in self._context.cluster.evictions:
            return True
        # An earlier process left only its marks. kube-scheduler sets the same DisruptionTarget, but not this Ready.
        return (
            claim_annotation.is_marked(pod)
            and (condition_of(pod, "Ready") or {}).get("reason") == "Evict"
            and spec_of(pod).get("schedulerName") in self._context.options.scheduler_names
        )


def _of_this_run(job: Object, pods: Iterable[Object]) -> dict[Slot, Object]:
    """The pods by slot, without those from before the Job was last stopped or restarted."""
    name, version = job["metadata"]["name"], status_of(job).get("version", 0)
    return {slot_of(pod, name): pod for pod in pods if not is_outdated(pod, version)}
