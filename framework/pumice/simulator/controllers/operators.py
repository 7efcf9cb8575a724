"""A stand-in for the operator of any job kind, such as JobSet's or KubeRay."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from pumice.manifests.job_kinds import GroupedJobKind, JobKind, read_job
from pumice.manifests.kinds import BATCH_JOB, DEPLOYMENT, POD, STATEFUL_SET, Object
from pumice.manifests.kueue.names import ROLE_HASH
from pumice.manifests.meta import labels_of, status_of
from pumice.manifests.pod_status import is_live
from pumice.simulator.api import DEEPEST_OWNER, MemoryApi
from pumice.simulator.controllers.base import OwnerController, check_count
from pumice.simulator.patches import with_conditions
from pumice.simulator.status import DEADLINE_EXCEEDED, condition, exceeded_deadline, node_of

_POD_SET = "pumice.dev/simulated-pod-set"
_MAKERS_OF_PODS = (BATCH_JOB, DEPLOYMENT, STATEFUL_SET)


class Operator(OwnerController):
    """Keeps the pods of each pod set of a job while the job is neither suspended nor finished.

    A pod that exceeds its deadline fails the job, since its replacement would do the same.
    """

    suspendable = True

    def __init__(self, api: MemoryApi, job_kind: JobKind) -> None:
        super().__init__(api)
        self.kinds = (api.serve(job_kind.kind), POD)
        self._job_kind = job_kind
        self._known_jobs: set[str] = set()
        self._inherited: set[str] = set()
        """Saved jobs that came with pods of their real operator. Those are left alone while they last."""

    def _needs_reconcile(self, old: Object, new: Object) -> bool:
        return True

    def manage(self, obj: Object) -> None:
        kept = self._kept_pods(obj)
        if self._job_kind.is_suspended(obj) or self._job_kind.finished(obj):
            self._inherited.discard(obj["metadata"]["uid"])
            self._delete(kept)
            # A saved JobSet's Jobs would replace them.
            for middle in list(self._descendants(obj)) if self._job_kind.is_suspended(obj) else ():
                if (kind := self.api.kind_of(middle)) in _MAKERS_OF_PODS and self.api.by_uid(middle["metadata"]["uid"]):
                    self.api.delete(kind, middle)
        elif obj["metadata"]["uid"] not in self._inherited:
            if any(map(exceeded_deadline, kept)):
                self._delete(kept)
                self._end(obj, "Failed", reason=DEADLINE_EXCEEDED)
            else:
                self._run(obj, kept)

    def _kept_pods(self, job: Object) -> list[Object]:
        uid = job["metadata"]["uid"]
        pods = [obj for obj in self._descendants(job) if obj["kind"] == POD.name]
        if uid not in self._known_jobs and pods:
            self._inherited.add(uid)
        self._known_jobs.add(uid)
        return [pod for pod in pods if is_live(pod) or status_of(pod)["phase"] == "Succeeded" or exceeded_deadline(pod)]

    def _descendants(self, owner: Object, depth: int = DEEPEST_OWNER) -> Iterator[Object]:
        """All that an object owns, also by way of others, such as a JobSet's Jobs or a RayJob's cluster."""
        for obj in self.api.owned(owner) if depth else ():
            yield obj
            yield from self._descendants(obj, depth - 1)

    def _delete(self, pods: Iterable[Object]) -> None:
        for uid in [pod["metadata"]["uid"] for pod in pods if is_live(pod)]:
            if pod := self.api.by_uid(uid):  # It may have gone with the pod that owned it.
                self.api.delete(POD, pod)

    def _run(self, job: Object, kept: list[Object]) -> None:
        kind, made, name = self._job_kind, False, job["metadata"]["name"]
        resolved, pod_sets = read_job(kind, job, self.api.get)
        group_label, groups = (kind.group_label, kind.groups(job)) if isinstance(kind, GroupedJobKind) else ("", 1)
        check_count(groups * max(1, sum(pod_set.count for pod_set in pod_sets)))
        members: defaultdict[tuple[str, str], list[Object]] = defaultdict(list)
        for pod in kept:
            if _POD_SET in (labels := labels_of(pod)):
                members[labels.get(group_label, "0"), labels[_POD_SET]].append(pod)
        for group in map(str, range(groups)):
            for pod_set in pod_sets:
                present = members.pop((group, pod_set.name), [])
                self._delete(sorted(present, key=lambda pod: not node_of(pod))[pod_set.count :])
                meta: Object = {"generateName": f"{name}-{pod_set.name}-".lower(), "labels": {_POD_SET: pod_set.name}}
                if group_label:
                    meta["labels"] |= {kind.job_label: name, group_label: group}
                if group_label or kind.resizable:  # These stand in for the labels that `pod_set_of` reads.
                    meta["annotations"] = {ROLE_HASH: pod_set.name}
                for _ in range(pod_set.count - len(present)):
                    made = True
                    self.create_pod(job, pod_set.pod_in(resolved), {"metadata": meta})
        self._delete(pod for surplus in members.values() for pod in surplus)
        if kept and not made and not any(map(is_live, kept)):
            self._end(job, "Succeeded")

    def _end(self, job: Object, outcome: str, **why: str) -> None:
        conditions = with_conditions(status_of(job).get("conditions"), condition(outcome, True, self.api.now, **why))
        self.api.set_status(self.kinds[0], job, {"conditions": conditions})
