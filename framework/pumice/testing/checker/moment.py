"""One cycle's world with its rules, and the questions that several checks ask of it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import combinations

from pumice.manifests import kinds
from pumice.testing.checker.amounts import Amounts, request_of, summed
from pumice.testing.checker.fairness import branch_shares
from pumice.testing.checker.jobs import Job, Pod, Seats
from pumice.testing.checker.policy import Policy
from pumice.testing.checker.room import Room
from pumice.testing.checker.shares import Shares
from pumice.testing.checker.topology import is_understood, parts_are_alike
from pumice.testing.checker.world import World, seconds

_MOST_NODES, _MOST_PODS, _LARGEST_JOB = 6, 80, 12
_RULES_ELSEWHERE = (kinds.DISRUPTION_BUDGET, kinds.RESOURCE_QUOTA)


def without(seats: Seats, pods: Iterable[Pod]) -> Seats:
    gone = set(pods)
    return {pod: node for pod, node in seats.items() if pod not in gone}


def asked(pods: Iterable[Pod]) -> Amounts:
    return summed(pod.request for pod in pods)


class Moment:
    def __init__(self, world: World, policy: Policy, now: float) -> None:
        self.world = world
        self.policy = policy
        self.now = now
        self.room = Room(world, policy)
        self.shares = Shares(world, policy)

    @cached_property
    def is_searchable(self) -> bool:
        """Whether the checker knows every rule, and the cluster is small enough to try everything."""
        world = self.world
        return (
            self.policy.understood
            and self.policy.gangs
            and not (self.policy.has("capacity") and self.policy.has("proportion"))
            and len(world.nodes) <= _MOST_NODES
            and len(world.pods) <= _MOST_PODS
            and all(pod.understood for pod in world.pods.values())
            and all(node.understood for node in world.nodes.values())
            and all(len(job.pods) <= _LARGEST_JOB and job.understood for job in world.gangs())
            and all(queue.understood for queue in world.queues.values())
            and not any(world.listed(kind) for kind in _RULES_ELSEWHERE)
        )

    @property
    def has_fixed_shares(self) -> bool:
        """Whether one plugin, whose shares are amounts, has the only say on reclaiming."""
        policy = self.policy
        only_one = policy.has("capacity") != policy.has("proportion")
        return policy.understood and only_one and policy.granting("reclaim") in (["capacity"], ["proportion"])

    @property
    def shares_by_drf(self) -> bool:
        return self.policy.understood and self.policy.granting("reclaim") == ["drf"]

    def is_fair(self, claimant: Job, victim: Job, seats: Seats) -> bool:
        ours, theirs = branch_shares(self.world, claimant.queue, victim.queue, seats)
        return ours <= theirs

    def can_start(self, job: Job) -> bool:
        """Whether its PodGroup exists and its queue takes work; or its Workload is admitted, and has all its pods."""
        world = self.world
        if job.is_workload:
            is_full = len(job.among(world.seats)) + len(world.waiting(job)) == job.minimum
            return (
                job.admitted and is_full and "deletionTimestamp" not in job.group["metadata"] and _is_as_declared(job)
            )
        if not job.group and any("scheduling.k8s.io/group-name" in pod.marks for pod in job.pods):
            return False
        ancestry = world.ancestry(job.queue)
        is_parent = any(queue.parent == job.queue for queue in world.queues.values())
        in_tree = ancestry[-1:] == ["root"] and not (is_parent and self.policy.is_hierarchical("capacity"))
        return in_tree and all(world.queues[name].open for name in ancestry)

    def fits(self, job: Job, pods: Sequence[Pod], seats: Seats) -> Seats | None:
        """The seats with these pods added, if the quota and the nodes surely allow them."""
        if not self.shares.surely_allows(job.queue, asked(pods), seats | dict.fromkeys(pods, "")):
            return None
        limits = self.room.limits(job, pods)
        arrangement = self.room.arrangement(pods, limits, seats) if parts_are_alike(pods, limits, seats) else None
        return None if arrangement is None else seats | arrangement

    def lots(self, job: Job) -> Iterator[tuple[Pod, ...]]:
        """The smallest sets of its waiting pods that may start: its minimum; then one pod, or a subgroup's minimum."""
        seated, waiting = job.among(self.world.seats), self.world.waiting(job)

        def may_start(pods: Sequence[Pod]) -> bool:
            return job.is_whole([*seated, *pods]) and job.completes_subgroups(pods, seated)

        yield from least_sets(waiting, may_start)
        for subgroup in job.subgroups if job.is_whole(seated) else ():
            yield from least_sets([pod for pod in waiting if pod in subgroup.pods], may_start)

    def units(self, job: Job, seats: Seats, action: str) -> list[tuple[Pod, ...]]:
        """What the job can lose next: each pod that it can spare; and all that is left, if it cannot spare some pod."""
        seated = job.among(seats)
        spare = [pod for pod in seated if self.can_spare(job, [pod], seats, action)]
        units: list[tuple[Pod, ...]] = list({(pod.shape, seats[pod]): (pod,) for pod in spare}.values())
        whole = len(spare) < len(seated) and self.policy.argument(action, "allowWholeBundle")
        return [*units, tuple(seated)] if whole else units

    def can_spare(self, job: Job, pods: Sequence[Pod], seats: Seats, action: str) -> bool:
        return not self.policy.votes("gang", action) or job.is_whole(pod for pod in job.among(seats) if pod not in pods)

    def least_reprieves(self, victims: Sequence[Pod], after: Seats, *, by_gangs: bool) -> Iterator[Sequence[Pod]]:
        """The least that each victim job could be given back. If none of these works, no larger reprieve does."""
        for job in self.world.gangs_of(victims):
            lost = [pod for pod in victims if pod.job == job.key]
            if job.among(after) or not by_gangs:
                yield from ([pod] for pod in lost)
            else:
                yield from list(least_sets(lost, job.is_whole)) or [tuple(lost)]

    def veto(self, job: Job, unit: Sequence[Pod], action: str) -> str | None:
        if job.protected or any(pod.protected for pod in unit):
            return "it is marked as not preemptable"
        if self.policy.votes("conformance", action) and any(pod.critical for pod in unit):
            return "it is critical"
        if action == "reclaim" and job.queue in self.world.queues and not self.world.queues[job.queue].reclaimable:
            return "its queue is not reclaimable"
        return None

    def gatherers(self) -> list[Job]:
        """The gangs that have waited long enough to hold room, and that would fit if Pumice ran nothing else."""
        world, room = self.world, self.room
        foreign = {pod: node for pod, node in world.seats.items() if not pod.ours}

        def could_fit(job: Job) -> bool:
            return any(room.arrangement(lot, room.limits(job, lot), foreign) for lot in self.lots(job))

        return [
            job
            for job in world.gangs()
            if job.group
            and self.now >= seconds(job.group["metadata"]["creationTimestamp"]) + self.policy.gather_after
            and not (job.among(world.seats) and job.is_whole(job.among(world.seats)))
            and (could_fit(job) if job.admitted else not job.is_workload)
        ]


def _is_as_declared(workload: Job) -> bool:
    """Whether its pods ask for what its pod sets say, and in terms that the checker knows."""
    pod_sets = workload.group["spec"]["podSets"]
    requests = {each["name"]: request_of(each["template"]["spec"]) for each in pod_sets}
    as_admitted = all(pod.request == requests.get(pod.role) for pod in workload.pods)
    return as_admitted and all(is_understood(each, workload.pods) for each in pod_sets)


def least_sets(choice: Sequence[Pod], suffices: Callable[[Sequence[Pod]], bool]) -> Iterator[tuple[Pod, ...]]:
    """The sets from `choice` that suffice with the fewest pods. Twins count once."""
    seen = set()
    for size in range(1, len(choice) + 1):
        for pods in combinations(choice, size):
            looks = tuple(sorted((pod.shape, pod.node) for pod in pods))
            if looks not in seen and suffices(pods):
                seen.add(looks)
                yield pods
        if seen:
            return
