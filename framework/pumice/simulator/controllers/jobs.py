"""The controller of batch Jobs. A lost pod is replaced at once, and does not count against `backoffLimit`."""

import itertools
from collections import Counter
from collections.abc import Iterable

from pumice.manifests.kinds import BATCH_JOB, POD, Kind, Object
from pumice.manifests.meta import annotations_of, is_deleting, is_true, spec_of, status_of
from pumice.manifests.pod_status import has_ended, is_live, is_ready
from pumice.model.values import format_time
from pumice.simulator.api import MemoryApi
from pumice.simulator.controllers.base import OwnerController
from pumice.simulator.patches import with_conditions
from pumice.simulator.status import condition, node_of

_INDEX = "batch.kubernetes.io/job-completion-index"


def _succeeded(pod: Object | None) -> bool:
    return pod is not None and status_of(pod).get("phase") == "Succeeded"


def _index(pod: Object) -> int:
    text = annotations_of(pod).get(_INDEX, "")
    return int(text) if text.isdecimal() and len(text) < 10 else -1


def _read_indexes(text: str, limit: int) -> set[int]:
    """The numbers in a text such as "1,3-5"."""
    spans = (part.split("-") for part in text.split(",") if part.replace("-", "", 1).isdecimal())
    return {index for span in spans if all(span) for index in range(int(span[0]), min(int(span[-1]) + 1, limit))}


class Jobs(OwnerController):
    """Keeps a batch Job's pods running until it is complete or suspended, and writes the Job's status."""

    kinds = (BATCH_JOB, POD)
    suspendable = True

    def __init__(self, api: MemoryApi) -> None:
        super().__init__(api)
        self._uncounted: Counter[str] = Counter()
        """Pods that have succeeded since each Job's status was written."""

    def affected(self, kind: Kind, old: Object | None, new: Object | None) -> Iterable[str]:
        keys = super().affected(kind, old, new)
        if keys and kind is POD and old and _succeeded(new) and not _succeeded(old):
            self._uncounted.update(keys)
        return keys

    def manage(self, obj: Object) -> None:
        spec, status = spec_of(obj), status_of(obj)
        fresh = self._uncounted.pop(obj["metadata"]["uid"], 0)
        if any(is_true(obj, end) for end in ("Complete", "Failed")):
            return
        pods = self.api.owned(obj, POD)
        succeeded = max(status.get("succeeded", 0) + fresh, sum(map(_succeeded, pods)))
        active = sorted(filter(is_live, pods), key=lambda pod: not node_of(pod))
        # Without `completions` it is a work queue: once a pod has succeeded, no new one starts.
        left = spec["completions"] - succeeded if "completions" in spec else len(active) if succeeded else None
        wanted = (
            0 if spec["suspend"] else max(0, spec["parallelism"] if left is None else min(left, spec["parallelism"]))
        )
        for pod in active[wanted:]:
            self.api.delete(POD, pod)
        try:
            self._add_pods(obj, pods, wanted)
        finally:
            self._report(obj, succeeded, complete=left is not None and left <= 0)

    def _add_pods(self, job: Object, pods: list[Object], wanted: int) -> None:
        spec, name = spec_of(job), job["metadata"]["name"]
        waits_for_the_old = spec["podReplacementPolicy"] == "Failed"
        counted = [pod for pod in pods if not has_ended(pod) and (waits_for_the_old or not is_deleting(pod))]
        missing = max(0, wanted - len(counted))
        if spec["completionMode"] != "Indexed":
            for _ in range(missing):
                self.create_pod(job, spec.get("template"), {"metadata": {"generateName": f"{name}-"}})
        elif missing:
            total = spec.get("completions", wanted)
            taken = {_index(pod) for pod in (*counted, *filter(_succeeded, pods))}
            taken |= _read_indexes(status_of(job).get("completedIndexes", ""), total)
            for index in itertools.islice((index for index in range(total) if index not in taken), missing):
                mark = {_INDEX: str(index)}
                meta = {"generateName": f"{name}-{index}-", "labels": mark, "annotations": mark}
                self.create_pod(job, spec.get("template"), {"metadata": meta})

    def _report(self, job: Object, succeeded: int, complete: bool) -> None:
        pods, now = self.api.owned(job, POD), self.api.now
        active = list(filter(is_live, pods))
        suspended = spec_of(job)["suspend"]
        status = {
            "active": len(active) or None,
            "ready": sum(map(is_ready, active)),
            "terminating": sum(is_deleting(pod) and not has_ended(pod) for pod in pods),
            "succeeded": succeeded or None,
            "startTime": None if suspended else status_of(job).get("startTime") or format_time(now),
        }
        changed = []
        if suspended != is_true(job, "Suspended"):
            changed.append(condition("Suspended", suspended, now, reason="JobSuspended" if suspended else "JobResumed"))
        if complete:
            status["completionTime"] = format_time(now)
            changed.append(condition("Complete", True, now, reason="CompletionsReached", message="All pods succeeded"))
        if changed:
            status["conditions"] = with_conditions(status_of(job).get("conditions"), *changed)
        self.api.set_status(BATCH_JOB, job, status)
