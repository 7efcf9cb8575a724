"""LeaderWorkerSet."""

from collections.abc import Sequence

from pumice.api.job_kinds import GroupedJobKind, Kind, Object, PodSet, field_at
from pumice_plugins.job_kinds.fields import replicas_of, role_label

_PREFIX = "leaderworkerset.sigs.k8s.io/"
_GROUP = ("spec", "leaderWorkerTemplate")
_LEADER, _WORKER = (*_GROUP, "leaderTemplate"), (*_GROUP, "workerTemplate")


class LeaderWorkerSet(GroupedJobKind):
    """A LeaderWorkerSet: `replicas` groups, each of a leader and its workers."""

    kind = Kind("leaderworkerset.x-k8s.io", "LeaderWorkerSet", "leaderworkersets")
    job_label = f"{_PREFIX}name"
    group_label = f"{_PREFIX}group-index"

    def groups(self, job: Object) -> int:
        return replicas_of(job["spec"])

    def pod_sets(self, job: Object) -> Sequence[PodSet]:
        size = int(field_at(job, (*_GROUP, "size")) or 1)
        exclusive = field_at(job, ("metadata", "annotations", f"{_PREFIX}exclusive-topology"))
        leader_first = bool(exclusive or job["spec"].get("startupPolicy") == "LeaderReady")
        if field_at(job, _LEADER):
            return [PodSet("leader", _LEADER), PodSet("worker", _WORKER, size - 1, starts_later=leader_first)]
        return [PodSet("main", _WORKER, size, starts_later=leader_first)]

    def pod_set_of(self, job: Object, pod: Object) -> str:
        if not field_at(job, _LEADER):
            return "main"
        return "leader" if role_label(pod, f"{_PREFIX}worker-index") == "0" else "worker"
