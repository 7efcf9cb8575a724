"""How much work a Workload has done since it started or last saved it, whoever placed its pods."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from pumice.errors import InputError
from pumice.manifests.checkpoints import stint_of, unsaved_since
from pumice.manifests.kinds import Object
from pumice.manifests.kueue.admissions import read_admission
from pumice.manifests.kueue.status import changed_at
from pumice.manifests.meta import condition_of
from pumice.model.job import Job
from pumice.model.lost_work import LostWork, Stint
from pumice.model.resources import EMPTY
from pumice.model.task import Task
from pumice.model.victim import running_tasks
from pumice.model.workload import Allotment, Workload


def work_of_workload(job: Job, obj: Object, now: float) -> LostWork:
    """What a Workload that is evicted now loses."""
    return LostWork.of([*(stint_of(task, now) for task in running_tasks(job)), *stints_by_quota(job, obj, now)])


def stints_by_quota(job: Job, obj: Object | None, now: float) -> Iterator[Stint]:
    """For a Workload's pods that another scheduler placed, or that do not exist: their quota since its admission."""
    condition = condition_of(obj, "Admitted") if obj else None
    if not (job.workload and obj and condition and condition.get("status") == "True"):
        return
    try:
        allotments = _allotments(job.workload, obj)
        admitted = changed_at(condition) or now
    except InputError:  # Intake reports it, and it must not stop an eviction.
        return
    since = unsaved_since(admitted, job.annotations, None, now)
    known = _pods_by_set(job.tasks.values(), {each.name: each.count for each in allotments}) if job.tasks else EMPTY
    for each in allotments:
        if (others := each.count - known.get(each.name, 0)) > 0:
            quota = {name: amount * others // each.count for name, amount in each.usage.items()}
            yield Stint(quota, int(now - since), since > admitted, others)


def _allotments(workload: Workload, obj: Object) -> Sequence[Allotment]:
    if (held := workload.reservation) and held.recorded:
        return held.allotments
    _, allotments = read_admission(obj, workload.pod_sets) or ("", ())
    return allotments


def _pods_by_set(tasks: Iterable[Task], counts: Mapping[str, int]) -> Counter[str]:
    """How many of each pod set's pods are Pumice's own. Those that name no pod set fill the first that have room."""
    known = Counter(task.role for task in tasks)
    unnamed = sum(count for role, count in known.items() if role not in counts)
    for name, count in counts.items():
        taken = min(unnamed, max(count - known[name], 0))
        known[name] += taken
        unnamed -= taken
    return known
