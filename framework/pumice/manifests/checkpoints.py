"""Reads when a pod or a job has last saved its work.

The search for victims, the events, the simulator and `pumice diff` all measure lost work from that time.
"""

from collections.abc import Mapping

from pumice.errors import InputError
from pumice.model.job import Job
from pumice.model.lost_work import Stint
from pumice.model.task import Task
from pumice.model.values import parse_time

CHECKPOINTED_AT = "pumice.dev/checkpointed-at"

_CLOCK_SKEW = 300


def checkpoint_in(annotations: Mapping[str, str], now: float) -> float:
    """The time of the last checkpoint; 0 if there is none, or it cannot be read, or it lies well in the future."""
    try:
        time = parse_time(annotations.get(CHECKPOINTED_AT))
    except InputError:
        return 0.0
    return time if time <= now + _CLOCK_SKEW else 0.0


def unsaved_since(started: float, own: Mapping[str, str], job: Job | None, now: float) -> float:
    """The latest of a start and the checkpoints in an object's `own` annotations and in its job's."""
    if CHECKPOINTED_AT in own:
        started = max(started, checkpoint_in(own, now))
    if job and CHECKPOINTED_AT in job.annotations:
        started = max(started, checkpoint_in(job.annotations, now))
    return now if now < started else started


def stint_of(task: Task, now: float) -> Stint:
    since = unsaved_since(task.started_at, task.annotations, task.job, now)
    return Stint(task.request, int(now - since), since > task.started_at)


def bad_checkpoint(annotations: Mapping[str, str]) -> str | None:
    """A message, if the annotation cannot be read."""
    try:
        parse_time(annotations.get(CHECKPOINTED_AT))
    except InputError as error:
        return f"annotation {CHECKPOINTED_AT} is ignored: {error}"
    return None


def only_checkpointed(old: Mapping[str, str], new: Mapping[str, str]) -> bool:
    """Whether two versions of an object's annotations differ in the checkpoint, and in nothing else.

    Jobs save their work often, and that helps no waiting job. Nor is it a change of input for the loop guard.
    """
    return old.get(CHECKPOINTED_AT) != new.get(CHECKPOINTED_AT) and {**old, CHECKPOINTED_AT: ""} == {
        **new,
        CHECKPOINTED_AT: "",
    }
