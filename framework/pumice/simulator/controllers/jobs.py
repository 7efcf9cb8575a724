"""The controller of batch Jobs.

A lost pod is replaced at once. Only a pod that exceeds its own deadline counts against `backoffLimit`: its
replacement would do the same, so the Job would otherwise never end.
"""

import itertools
from collections import Counter
from collections.abc import Iterable

from pumice.manifests.kinds import BATCH_JOB, POD, Kind, Object
from pumice.manifests.meta import annotations_of, condition_of, is_deleting, is_true, spec_of, status_of
from pumice.manifests.pod_status import has_ended, is_live, is_ready
from pumice.model.values import format_time, parse_time
from pumice.simulator.api import MemoryApi
from pumice.simulator.controllers.base import OwnerController, check_count
from pumice.simulator.patches import with_conditions
from pumice.simulator.status import DEADLINE_EXCEEDED, condition, exceeded_deadline, node_of
from pumice.simulator.timing import MAX_SECONDS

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


def _deadline(job: Object) -> float | None:
    """When a Job fails by its `activeDeadlineSeconds`. They count from `startTime`, which resuming sets anew."""
    seconds: int | None = spec_of(job).get("activeDeadlineSeconds")
    if seconds is None or seconds > MAX_SECONDS or spec_of(job)["suspend"] or is_true(job, "Suspended"):
        return None
    return parse_time(started) + seconds if (started := status_of(job).get("startTime")) else None


class Jobs(OwnerController):
    """Keeps a batch Job's pods running until it is complete, failed or suspended, and writes the Job's status."""

    kinds = (BATCH_JOB, POD)
    suspendable = True

    def __init__(self, api: MemoryApi) -> None:
        super().__init__(api)
        self._uncounted: Counter[str] = Counter()
        """Pods that have succeeded since each Job's status was written."""
        self._uncounted_failures: Counter[str] = Counter()

    def affected(self, kind: Kind, old: Object | None, new: Object | None) -> Iterable[str]:
        keys = super().affected(kind, old, new)
        if keys and kind is POD and old and _succeeded(new) and not _succeeded(old):
            self._uncounted.update(keys)
        elif keys and kind is POD and old and exceeded_deadline(new) and not exceeded_deadline(old):
            self._uncounted_failures.update(keys)
        return keys

    def next_deadline(self, uid: str) -> float | None:
        job = self.api.by_uid(uid)
        if not job or (deadline := _deadline(job)) is None:
            return None
        return None if any(is_true(job, end) for end in ("Complete", "Failed", "FailureTarget")) else deadline

    def manage(self, obj: Object) -> None:
        spec, status = spec_of(obj), status_of(obj)
        fresh = self._uncounted.pop(obj["metadata"]["uid"], 0)
        if any(is_true(obj, end) for end in ("Complete", "Failed")):
            return
        pods = self.api.owned(obj, POD)
        succeeded = max(status.get("succeeded", 0) + fresh, sum(map(_succeeded, pods)))
        if failures := self._uncounted_failures.pop(obj["metadata"]["uid"], 0):
            obj = self.api.set_status(BATCH_JOB, obj, {"failed": status.get("failed", 0) + failures})
        if reason := self._why_it_fails(obj, has_new_failures=bool(failures)):
            for pod in filter(is_live, pods):
                self.api.delete(POD, pod)
            self._report(obj, succeeded, failure=reason)
            return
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

    def _why_it_fails(self, job: Object, *, has_new_failures: bool) -> str:
        """The reason of the Job's failure, or "" if it goes on."""
        if (target := condition_of(job, "FailureTarget")) and target.get("status") == "True":
            return target.get("reason") or "Failed"
        if has_new_failures and status_of(job)["failed"] > spec_of(job)["backoffLimit"]:
            return "BackoffLimitExceeded"
        return DEADLINE_EXCEEDED if (deadline := _deadline(job)) is not None and deadline <= self.api.now else ""

    def _add_pods(self, job: Object, pods: list[Object], wanted: int) -> None:
        spec, name = spec_of(job), job["metadata"]["name"]
        waits_for_the_old = spec["podReplacementPolicy"] == "Failed"
        counted = [pod for pod in pods if not has_ended(pod) and (waits_for_the_old or not is_deleting(pod))]
        missing = max(0, check_count(wanted) - len(counted))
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

    def _report(self, job: Object, succeeded: int, *, complete: bool = False, failure: str = "") -> None:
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
            status["startTime"] = None if suspended else format_time(now)
        if failure and not is_true(job, "FailureTarget"):
            changed.append(condition("FailureTarget", True, now, reason=failure))
        if failure and not status["terminating"]:
            changed.append(condition("Failed", True, now, reason=failure))
        if complete:
            status["completionTime"] = format_time(now)
            changed.append(condition("Complete", True, now, reason="CompletionsReached", message="All pods succeeded"))
        if changed:
            status["conditions"] = with_conditions(status_of(job).get("conditions"), *changed)
        self.api.set_status(BATCH_JOB, job, status)
