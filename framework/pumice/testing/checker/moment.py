"""One instant's objects with the conf's rules, and the questions that several checks ask of them."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import combinations

from pumice.manifests import kinds
from pumice.testing.checker.amounts import dig, is_true, request_of
from pumice.testing.checker.coverage import Coverage
from pumice.testing.checker.jobs import Job
from pumice.testing.checker.pods import Placements, Pod, requested
from pumice.testing.checker.policy import Policy, Rules
from pumice.testing.checker.room import Room
from pumice.testing.checker.shares import Shares
from pumice.testing.checker.topology import is_understood
from pumice.testing.checker.vetoes import Vetoes
from pumice.testing.checker.world import World

_MOST_NODES, _MOST_PODS, _LARGEST_JOB = 6, 80, 12
"""Brute force goes no further."""


class Moment:
    """Everything that a check needs: the objects, the rules of the conf, the time, and the tally of checks."""

    def __init__(self, world: World, policy: Policy, now: float, coverage: Coverage) -> None:
        self.world = world
        self.policy = policy
        self.now = now
        self.coverage = coverage
        self.room = Room(world, policy)
        self.shares = Shares(world, policy)
        self.vetoes = Vetoes(world, policy, now)

    @cached_property
    def why_nothing_is_searchable(self) -> str | None:
        """Why brute force cannot say of any pod whether it fits."""
        world = self.world
        if len(world.nodes) > _MOST_NODES:
            return f"more than {_MOST_NODES} nodes"
        if sum(pod.phase not in ("Succeeded", "Failed") for pod in world.pods.values()) > _MOST_PODS:
            return f"more than {_MOST_PODS} pods"
        if any(pod.has_unknown_anti_affinity for pod in world.pods.values()):
            return "a pod has anti-affinity beyond labels"
        if any("alpha.jobset.sigs.k8s.io/exclusive-topology" in pod.tags for pod in world.pods.values()):
            return "a JobSet's leader needs room for pods that do not exist yet"
        if self._holds_assigned_places():
            return "room is held for the pods of a topologyAssignment"
        return self.policy.unknown(Rules.FIT)

    def _holds_assigned_places(self) -> bool:
        world = self.world
        for key, obj in world.listed(kinds.WORKLOAD).items():
            given = dig(obj, "status", "admission", "podSetAssignments")
            if any("topologyAssignment" in each for each in given) and not is_true(obj, "Finished"):
                named = (
                    dig(pod.obj, "metadata", "annotations").get("kueue.x-k8s.io/workload") for pod in world.placements
                )
                if sum(name == key.partition("/")[2] for name in named) < sum(each.get("count", 1) for each in given):
                    return True
        return False

    def why_unsearchable(self, job: Job) -> str | None:
        """Why brute force cannot say whether this job's waiting pods fit."""
        world = self.world
        if cause := self.why_nothing_is_searchable or why_units_are_unknown(job):
            return cause
        if rule := next((pod.unknown_rule for pod in job.pods if pod.unknown_rule), None):
            return f"the job has {rule}"
        if rule := next(filter(None, (world.queues[name].unknown_rule for name in world.ancestry(job.queue))), None):
            return f"its queue has {rule}"
        if job.is_workload and not _is_as_declared(job):
            return "a Workload's pods differ from its pod sets, or have an unknown topology request"
        has_quota = any(key.startswith(f"{job.namespace}/") for key in world.listed(kinds.RESOURCE_QUOTA))
        return "its namespace has a ResourceQuota" if has_quota and not job.admitted else None

    @property
    def reclaims_by_drf(self) -> bool:
        """Whether hierarchical `drf` is the only built-in plugin that grants victims to `reclaim`."""
        return self.policy.granting("reclaim") == ["drf"]

    @property
    def why_shares_are_unknown(self) -> str | None:
        if self.world.listed(kinds.RESOURCE_CLAIM):
            return "pods have resource claims"
        several = len(self.policy.granting("reclaim")) > 1
        return self.policy.unknown(Rules.GRANTS) or ("several plugins grant victims to reclaim" if several else None)

    def can_start(self, job: Job) -> bool:
        """Whether its PodGroup exists and its queue takes work; or its Workload is admitted, and has all its pods."""
        world = self.world
        if job.is_workload:
            has_all_pods = len(job.among(world.placements)) + len(world.waiting(job)) == job.minimum
            return job.admitted and has_all_pods and "deletionTimestamp" not in job.group["metadata"]
        if not job.is_served:
            return False
        if not job.group and any("scheduling.k8s.io/group-name" in pod.tags for pod in job.pods):
            return False
        ancestry = world.ancestry(job.queue)
        is_parent = any(queue.parent == job.queue for queue in world.queues.values())
        in_tree = ancestry[-1:] == ["root"] and not (is_parent and self.policy.is_hierarchical("capacity"))
        return in_tree and all(world.queues[name].open for name in ancestry)

    def fits(self, job: Job, pods: Sequence[Pod], placements: Placements) -> Placements | None:
        """The placements with these pods added, if the queue's limits and the nodes allow them."""
        if not self.shares.surely_allows(job.counts_in, requested(pods), placements | dict.fromkeys(pods, "")):
            return None
        if self.shares.lends_to_shielded(job, pods, placements | dict.fromkeys(pods, ""), surely=False):
            return None
        arrangement = self.room.arrangement(pods, self.room.limits(job, pods), placements)
        return None if arrangement is None else placements | arrangement

    def startable_sets(self, job: Job) -> Iterator[tuple[Pod, ...]]:
        """The smallest sets of its waiting pods that may start: its minimum; then one pod, or a subgroup's minimum."""
        placed, waiting = job.among(self.world.placements), self.world.waiting(job)

        def may_start(pods: Sequence[Pod]) -> bool:
            return job.is_whole([*placed, *pods]) and job.completes_subgroups(pods, placed)

        yield from smallest_sets(waiting, may_start)
        for subgroup in job.subgroups if job.is_whole(placed) else ():
            yield from smallest_sets([pod for pod in waiting if pod in subgroup.pods], may_start)

    def could_ever_fit(self, job: Job) -> bool:
        """Whether its minimum would fit the nodes if they had only other schedulers' pods."""
        room, foreign = self.room, {pod: node for pod, node in self.world.placements.items() if not pod.ours}
        return any(room.arrangement(pods, room.limits(job, pods), foreign) for pods in self.startable_sets(job))

    def has_own_deadline(self, job: Job) -> bool:
        """Whether `sla` gives the job a waiting time, which orders it and replaces `gatherAfter`."""
        annotated = any(key.endswith("sla-waiting-time") for key in job.annotations)
        return self.policy.has("sla") and bool(annotated or self.policy.argument("sla", "sla-waiting-time"))

    def units(self, job: Job, placements: Placements, action: str | None) -> list[tuple[Pod, ...]]:
        """What the job can lose next: each pod that it can spare; and all that is left, if it cannot spare some pod."""
        placed, by_gangs = job.among(placements), self.policy.has("gang")
        spare = [pod for pod in placed if not by_gangs or job.is_whole(other for other in placed if other is not pod)]
        units: list[tuple[Pod, ...]] = list(
            {(pod.shape, placements[pod], pod.placed_at): (pod,) for pod in spare}.values()
        )
        whole = len(spare) < len(placed) and (action is None or self.policy.argument(action, "allowWholeBundle"))
        return [*units, tuple(placed)] if whole else units


def why_units_are_unknown(job: Job) -> str | None:
    """Why brute force cannot list the sets in which the job's pods may start or go."""
    if len(job.pods) > _LARGEST_JOB:
        return f"a job of more than {_LARGEST_JOB} pods"
    return f"a job has {job.unknown_rule}" if job.unknown_rule else None


def why_cuts_are_unknown(job: Job) -> str | None:
    """Why the checker cannot tell which of the job's pods may be evicted without the others."""
    if job.stops_other_pods:
        return "a job's controller stops other pods with a victim"
    return f"a job has {job.unknown_rule}" if job.unknown_rule else None


def smallest_reprieves(job: Job, lost: Sequence[Pod], after: Placements, *, by_gangs: bool) -> list[tuple[Pod, ...]]:
    """The least that a victim could be given back of its lost pods. If none of these works, nothing larger does."""
    if job.among(after) or not by_gangs:
        return [(pod,) for pod in lost]
    return list(smallest_sets(lost, job.is_whole)) or [tuple(lost)]


def smallest_sets(choice: Sequence[Pod], suffices: Callable[[Sequence[Pod]], bool]) -> Iterator[tuple[Pod, ...]]:
    """The sets from `choice` that suffice with the fewest pods. Of sets that differ only in names, one is given."""
    seen = set()
    for size in range(1, len(choice) + 1):
        for pods in combinations(choice, size):
            shapes = tuple(sorted((pod.shape, pod.node) for pod in pods))
            if shapes not in seen and suffices(pods):
                seen.add(shapes)
                yield pods
        if seen:
            return


def _is_as_declared(workload: Job) -> bool:
    """Whether its pods ask for what its pod sets say, and in terms that the checker knows."""
    pod_sets = workload.group["spec"]["podSets"]
    requests = {each["name"]: request_of(each["template"]["spec"]) for each in pod_sets}
    as_admitted = all(pod.request == requests.get(pod.role) for pod in workload.pods)
    return as_admitted and all(is_understood(each, workload.pods) for each in pod_sets)
