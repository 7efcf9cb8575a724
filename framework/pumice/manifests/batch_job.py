"""The one kind of job that needs no plugin: batch/v1 Job."""

from collections.abc import Mapping, Sequence

from pumice.errors import InputError
from pumice.manifests.job_kinds import JobKind, PodSet, field_at
from pumice.manifests.kinds import BATCH_JOB, Object
from pumice.manifests.meta import annotations_of, spec_of, status_of
from pumice.manifests.problems import annotation_path

MIN_PARALLELISM = "kueue.x-k8s.io/job-min-parallelism"
COMPLETIONS_FOLLOW = "kueue.x-k8s.io/job-completions-equal-parallelism"


def parallel_pods(spec: Object) -> int:
    """How many pods a batch/v1 JobSpec runs at once."""
    parallelism = 1 if spec.get("parallelism") is None else int(spec["parallelism"])
    return parallelism if spec.get("completions") is None else min(parallelism, int(spec["completions"]))


def completions_follow(job: Object) -> bool:
    """Whether a Job that is admitted in part is to have as many completions as it has pods."""
    return annotations_of(job).get(COMPLETIONS_FOLLOW, "").lower() in ("true", "t", "1")


class BatchJob(JobKind):
    """Reads and suspends a batch/v1 Job."""

    kind = BATCH_JOB
    resizable = True

    def pod_sets(self, job: Object) -> Sequence[PodSet]:
        count, least = parallel_pods(spec_of(job)), annotations_of(job).get(MIN_PARALLELISM)
        if least is not None and not (least.isdecimal() and len(least) < 10 and 0 < int(least) <= count):
            raise InputError(f"{annotation_path(MIN_PARALLELISM)}: {least[:40]!r} is not a number from 1 to {count}")
        return [PodSet("main", ("spec", "template"), count, int(least) if least else None)]

    def is_active(self, job: Object) -> bool:
        return bool(status_of(job).get("active"))

    def is_ready(self, job: Object) -> bool:
        status = status_of(job)
        uncounted = len(field_at(status, ("uncountedTerminatedPods", "succeeded")) or ())
        return bool(
            (status.get("ready") or 0) + (status.get("succeeded") or 0) + uncounted >= parallel_pods(job["spec"])
        )

    def reclaimable(self, job: Object) -> Mapping[str, int]:
        spec, status = spec_of(job), status_of(job)
        count = parallel_pods(spec)
        done = (status.get("succeeded") or 0) + _count_indexes(status.get("failedIndexes") or "")
        left = max(0, (spec.get("completions") or count) - done)
        return {"main": count - left} if count > 1 and left < count else {}

    def resize(self, job: Object, counts: Mapping[str, int]) -> Object:
        spec = {"parallelism": counts["main"]}
        # The API server lets completions change only in an Indexed Job.
        if completions_follow(job) and spec_of(job).get("completionMode") == "Indexed":
            spec["completions"] = counts["main"]
        return {"spec": spec}


def _count_indexes(intervals: str) -> int:
    """The number of indexes in a text such as "1,3-5"."""
    ends = (interval.partition("-") for interval in intervals.split(",") if interval)
    return sum(int(last or first) - int(first) + 1 for first, _, last in ends)
