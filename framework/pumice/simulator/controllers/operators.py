"""A stand-in for the operator of any job kind, such as JobSet's or KubeRay."""

from pumice.manifests.job_kinds import JobKind
from pumice.manifests.kinds import BATCH_JOB, POD, Object
from pumice.manifests.meta import labels_of, status_of
from pumice.manifests.pod_status import is_live
from pumice.simulator.api import MemoryApi
from pumice.simulator.controllers.base import OwnerController
from pumice.simulator.patches import with_conditions
from pumice.simulator.status import DEADLINE_EXCEEDED, condition, exceeded_deadline

_POD_SET = "pumice.dev/simulated-pod-set"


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
            for pod in filter(is_live, kept):
                self.api.delete(POD, pod)
            # A saved JobSet's Jobs would replace them.
            for middle in self.api.owned(obj):
                if middle["kind"] == BATCH_JOB.name and self._job_kind.is_suspended(obj):
                    self.api.delete(BATCH_JOB, middle)
        elif obj["metadata"]["uid"] not in self._inherited:
            if any(map(exceeded_deadline, kept)):
                for pod in filter(is_live, kept):
                    self.api.delete(POD, pod)
                self._end(obj, "Failed", reason=DEADLINE_EXCEEDED)
            else:
                self._run(obj, kept)

    def _kept_pods(self, job: Object) -> list[Object]:
        uid = job["metadata"]["uid"]
        pods = self.api.owned(job, POD)
        for middle in self.api.owned(job):  # such as a JobSet's Jobs, or a RayJob's cluster
            pods += self.api.owned(middle, POD)
        if uid not in self._known_jobs and pods:
            self._inherited.add(uid)
        self._known_jobs.add(uid)
        return [pod for pod in pods if is_live(pod) or status_of(pod)["phase"] == "Succeeded" or exceeded_deadline(pod)]

    def _run(self, job: Object, kept: list[Object]) -> None:
        made = False
        for pod_set in self._job_kind.pod_sets(job):
            missing = pod_set.count - sum(labels_of(pod).get(_POD_SET) == pod_set.name for pod in kept)
            if missing > 0:
                made, template = True, pod_set.template_in(job)
                name = f"{job['metadata']['name']}-{pod_set.name}-".lower()
                for _ in range(missing):
                    meta = {"generateName": name, "labels": {_POD_SET: pod_set.name}}
                    self.create_pod(job, template, {"metadata": meta})
        if kept and not made and not any(map(is_live, kept)):
            self._end(job, "Succeeded")

    def _end(self, job: Object, outcome: str, **why: str) -> None:
        conditions = with_conditions(status_of(job).get("conditions"), condition(outcome, True, self.api.now, **why))
        self.api.set_status(self.kinds[0], job, {"conditions": conditions})
