"""Promise 1 over time: a broken gang lets go after `healWithin` if that helps, and neither earlier nor otherwise."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from pumice.manifests import kinds
from pumice.simulator import Simulation
from pumice.testing.checker.amounts import Json, dig, is_true, true_condition
from pumice.testing.checker.cohorts import QuotaTrees
from pumice.testing.checker.coverage import Check, scheduler_limit
from pumice.testing.checker.errors import BrokenPromise
from pumice.testing.checker.jobs import Job
from pumice.testing.checker.moment import Moment, smallest_sets
from pumice.testing.checker.pods import Placements, Pod, requested, without
from pumice.testing.checker.policy import Rules

LET_GO = "let-go"
_LOOKS_AGAIN_WITHIN = 2.0
"""Seconds; more than the scheduler's pause between two searches, in a cluster that is small enough to check."""


class BrokenGangChecker:
    """Follows which gangs have pods on nodes but not their minimum, and since when."""

    def __init__(self, simulation: Simulation) -> None:
        self.is_stale = False
        """A gang may have broken or healed since the last call of `follow`."""
        self.lost_a_pod: set[str] = set()
        """The keys of the gangs that lack their minimum, and from which others than the scheduler took a pod."""
        self._simulation = simulation
        self._since: dict[str, float] = {}
        self._changed_at = self._restarted_at = -math.inf
        simulation.api.watchers.append(self._on_change)

    def restarted(self) -> None:
        self._restarted_at = self._simulation.now

    def follow(self, moment: Moment) -> None:
        """Call it before each cycle's decisions are replayed."""
        bound = {pod: node for pod, node in moment.world.placements.items() if pod.node}
        partial = [job.key for job in moment.world.gangs_of(bound) if not job.is_whole(job.among(bound))]
        self._since = {key: self._since.get(key, moment.now) for key in partial}
        self.lost_a_pod &= self._since.keys()
        self.is_stale = False

    def check(self, moment: Moment, victims: list[Pod]) -> None:
        """Check all the pods with which gangs let go in one cycle. `moment` is the world before they go."""
        world = moment.world
        gangs = world.gangs_of(victims)
        for job in gangs:
            if moment.now < self._since.get(job.key, math.inf) + _heal_within(moment):
                raise BrokenPromise(1, "a gang lets go before it has been broken for healWithin", job.key)
            if not (world.waiting(job) or any(pod.deleting for pod in job.pods)):
                raise BrokenPromise(1, "a gang lets go although it got no replacement pod", job.key)
        others = [job for job in world.gangs() if job not in gangs and world.waiting(job)]
        cause = next(filter(None, map(moment.why_unsearchable, (*gangs, *others))), None) or _why_gain_is_unknown(
            moment
        )
        left = without(world.placements, victims)
        helps = not cause and (
            any(_fits(moment, job, left, surely=False) for job in others)
            or any(_fits_anew(moment, job, left, surely=False) for job in gangs)
        )
        if moment.coverage.count(Check.LETTING_GO_HELPS, cause) and not helps:
            raise BrokenPromise(1, "a gang lets go although nobody gains", f"{victims}")

    def at_rest(self, moment: Moment, why_unsettled: str | None) -> None:
        """Check that no gang is broken past `healWithin` while it could start elsewhere, or another in its room."""
        self.follow(moment)
        world = moment.world
        if moment.now < self._changed_at + _LOOKS_AGAIN_WITHIN:
            why_unsettled = why_unsettled or "the cluster has just changed"
        for job in world.gangs():
            since = max(self._since.get(job.key, math.inf), self._restarted_at)
            placed = job.among(world.placements)
            overdue = moment.now > since + _heal_within(moment) and world.waiting(job) and not job.is_whole(placed)
            if not overdue or moment.vetoes.certain(job, placed, LET_GO, world.placements):
                continue
            cause = (
                why_unsettled
                or moment.why_unsearchable(job)
                or moment.vetoes.possible(job, placed, LET_GO, world.placements)
                or (None if moment.policy.runs("allocate") else "the conf has no allocate")
            )
            if moment.coverage.count(Check.BROKEN_GANG_LETS_GO, cause) and (gain := _sure_gain(moment, job)):
                raise BrokenPromise(1, "a gang stays broken past healWithin", f"{placed} stay, although {gain}")

    def _on_change(self, kind: kinds.Kind, old: Json | None, new: Json | None) -> None:
        self._changed_at = self._simulation.now
        if old and kind is kinds.POD and _is_member(old) and not _is_member(new):
            self.is_stale = True
            if true_condition(old, "DisruptionTarget").get("reason") != "PreemptionByScheduler":
                pod = Pod(old, self._simulation.options.scheduler_names)
                self.lost_a_pod.add(pod.job or pod.workload)
        elif kind is kinds.POD and _is_member(new) and not _is_member(old):
            self.is_stale = self.is_stale or bool(self._since) or old is None
        elif old and new and kind is kinds.POD_GROUP and old.get("spec") != new.get("spec"):
            self.is_stale = True


def _is_member(pod: Json | None) -> bool:
    """Whether the pod counts towards its gang's minimum."""
    if not pod or dig(pod, "status").get("phase") == "Failed":
        return False
    return bool(pod["spec"].get("nodeName")) and "deletionTimestamp" not in pod["metadata"]


def _heal_within(moment: Moment) -> float:
    seconds: float | None = moment.policy.argument("allocate", "healWithin")
    return 600.0 if seconds is None else seconds


def _why_gain_is_unknown(moment: Moment) -> str | None:
    workloads = moment.world.listed(kinds.WORKLOAD).values()
    if any(not (is_true(obj, "Admitted") or is_true(obj, "Finished")) for obj in workloads):
        return "a Workload waits for quota"
    trees = QuotaTrees(moment.world.listed)
    for queue in (charge.queue for charge in trees.held.values()):
        if trees.needs_nodes(queue) and any(each != "Never" for each in _policies(queue.spec)):
            return "a Workload could preempt once it has let go"
    groups = (each for obj in moment.world.listed(kinds.CLUSTER_QUEUE).values() for each in _resource_groups(obj))
    return "a Workload could change its flavors" if any(len(each["flavors"]) > 1 for each in groups) else None


def _policies(cluster_queue_spec: Json) -> list[str]:
    preemption = dig(cluster_queue_spec, "preemption")
    return [preemption.get(field, "Never") for field in ("withinClusterQueue", "reclaimWithinCohort")]


def _resource_groups(cluster_queue: Json) -> list[Json]:
    return list(dig(cluster_queue, "spec", "resourceGroups"))


def _sure_gain(moment: Moment, gang: Job) -> str | None:
    """What would surely become possible if the gang let go."""
    world = moment.world
    placed = gang.among(world.placements)
    left = without(world.placements, placed)
    come_back = all(dig(pod.obj, "metadata", "ownerReferences") for pod in placed) and moment.can_start(gang)
    if come_back and not _fits(moment, gang, world.placements, surely=False) and _fits_anew(moment, gang, left):
        return "it could start whole elsewhere"
    for job in _waiting_jobs(moment, gang):
        if _fits(moment, job, left) and not _fits(moment, job, world.placements, surely=False):
            return f"{job.key} could start in their room"
    return None


def _waiting_jobs(moment: Moment, gang: Job) -> Iterator[Job]:
    """The other jobs that only room can be holding back. A Volcano Job that is not admitted has its future pods."""
    world = moment.world
    for job in world.gangs():
        if job is gang or not moment.can_start(job):
            continue
        # proportion's shares would depend on which of the jobs without pods were admitted.
        if not (job.admitted or job.pods or moment.policy.has("proportion")):
            job = world.jobs[job.key] = replace(job, pods=world.future_pods(job))
        cause = moment.why_unsearchable(job) or (None if job.admitted else _why_not_admitted(moment, job, gang))
        if world.waiting(job) and (not cause or moment.coverage.count(Check.BROKEN_GANG_LETS_GO, cause)):
            yield job


def _why_not_admitted(moment: Moment, job: Job, gang: Job) -> str | None:
    """Why `enqueue` may keep the job out even once the gang has gone."""
    if moment.policy.has("proportion") or moment.policy.unknown(Rules.FIT):
        return "its share depends on which jobs are admitted"
    if any(job.min_resources != requested(pods) for pods in moment.startable_sets(job)):
        return "enqueue judges by minResources, which differ from the pods' requests"
    world = moment.world
    for other in world.jobs.values():
        held = requested(other.among(world.placements))
        unused = any(amount > held.get(name, 0) for name, amount in other.min_resources.items())
        if other is not gang and other.admitted and unused and any(pod.phase != "Succeeded" for pod in other.pods):
            return scheduler_limit("enqueue keeps room for the minResources of admitted jobs")
    return None


def _fits(moment: Moment, job: Job, placements: Placements, *, surely: bool = True) -> bool:
    """Whether the job's next pods could start beside these placements."""
    return any(_has_room(moment, job, pods, placements, surely) for pods in moment.startable_sets(job))


def _fits_anew(moment: Moment, gang: Job, left: Placements, *, surely: bool = True) -> bool:
    """Whether the gang could start if all of its pods waited."""
    pods = [*gang.among(moment.world.placements), *moment.world.waiting(gang)]
    sets = smallest_sets(pods, lambda some: gang.is_whole(some) and gang.completes_subgroups(some, ()))
    return any(_has_room(moment, gang, some, left, surely) for some in sets)


def _has_room(moment: Moment, job: Job, pods: Sequence[Pod], placements: Placements, surely: bool) -> bool:
    """Unless it is to be `surely`, only the nodes are asked: the checker knows some queues' limits only roughly."""
    if surely:
        return moment.fits(job, pods, placements) is not None
    return moment.room.arrangement(pods, moment.room.limits(job, pods), placements) is not None
