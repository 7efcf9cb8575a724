"""Replays one cycle's decisions about pods on the world as it was before them."""

from collections import Counter
from collections.abc import Sequence

from pumice.manifests.writes import Write
from pumice.model.records import ClaimDropped, Claimed, Evicted, Placed, Record, Withdrawn
from pumice.testing.checker.amounts import dig
from pumice.testing.checker.capability import CapabilityChecker
from pumice.testing.checker.errors import BrokenPromise
from pumice.testing.checker.evictions import Decision, check_decision
from pumice.testing.checker.intentions import Intentions, recorded_claim
from pumice.testing.checker.jobs import Job, Pod, Seats
from pumice.testing.checker.moment import Moment, asked
from pumice.testing.checker.world import seconds


class Replay:
    def __init__(
        self, moment: Moment, intentions: Intentions, capability: CapabilityChecker, seen: Counter[str]
    ) -> None:
        self._world = moment.world
        self._policy = moment.policy
        self._moment = moment
        self._capability = capability
        self._intentions = intentions
        self._seen = seen
        self._gained: Seats = {}
        """The pods that were given a node in this cycle and had another or none before."""
        self._charged: set[Pod] = set()
        """Those of them that are new to their queue; a claim that only moves was allowed when it was made."""
        self._lost: list[Pod] = []

    def run(self, records: Sequence[Record], sends: Sequence[Write], *, restarted: bool) -> None:
        resumed = self._recorded_claims() if restarted else {}
        claimed = {key for record in records if isinstance(record, Claimed) for key in record.nodes}
        placed = {key: node for record in records if isinstance(record, Placed) for key, node in record.nodes.items()}
        taken_back = {key: node for r in records if isinstance(r, Withdrawn) for key, node in r.nodes.items()}
        # Placements are reported at the end of the cycle, but were made before its evictions.
        early = {key: node for key, node in (placed | taken_back).items() if key not in claimed}
        converged = [r for r in records if isinstance(r, Evicted) and r.action == "converge" and not r.workload]
        losses: list[Evicted | Withdrawn] = []
        for record in records:
            if isinstance(record, ClaimDropped):
                self._drop(record.job)
            elif isinstance(record, Withdrawn) or (isinstance(record, Evicted) and not record.workload):
                if record.claimant:
                    losses.append(record)
                else:
                    if converged and record is converged[0]:
                        self._capability.check(self._moment, [pod for loss in converged for pod in self._pods_of(loss)])
                    self._lose(record)
            elif isinstance(record, Claimed) and record.nodes:
                # A claim that is taken up after a restart was checked when it was made.
                if losses and not (restarted and recorded_claim(self._world.jobs.get(record.job))):
                    self._place(early)
                    self._decide(losses, record, starting={*placed, *taken_back})
                    early = {}
                while losses:
                    self._lose(losses.pop())
                for pod, node in self._seat(record.nodes).items():
                    self._intentions.claims[pod.uid], self._intentions.claimants[pod.uid] = node, record.job
        if losses:
            raise BrokenPromise(6, "the freed room is not claimed", f"{losses}")
        if lost := [pod for pod in resumed if pod.key not in {*claimed, *placed, *taken_back}]:
            raise BrokenPromise(6, "a restart loses a claim", f"{lost}")
        self._place(placed)
        self._check_gains(placed)
        self._check_sends(sends, placed)

    def _recorded_claims(self) -> Seats:
        """The seats of the claims in the API, if their victims are on their way out and all of them still fit."""
        world, moment = self._world, self._moment
        seats: Seats = {}
        staying = {pod.uid for pod in world.seats}
        for job in world.jobs.values() if moment.is_searchable else ():
            claim, waiting = recorded_claim(job), {pod.obj["metadata"]["name"]: pod for pod in world.waiting(job)}
            own = {waiting[n]: node for node, names in dig(claim, "nodes").items() for n in names if n in waiting}
            if own and (seconds(claim["expires"]) <= moment.now or staying.intersection(dig(claim, "victims"))):
                return {}
            seats |= own
        everyone = world.seats | seats
        jobs = [world.jobs[pod.job] for pod in seats]
        fits = not any(moment.room.objection(pod, node, everyone) for pod, node in seats.items())
        allowed = all(moment.shares.surely_allows(job.queue, asked(job.among(seats)), everyone) for job in jobs)
        return seats if fits and allowed and all(job.is_whole(job.among(everyone)) for job in jobs) else {}

    def _seat(self, nodes: dict[str, str]) -> Seats:
        world = self._world
        seats = {world.pods[key]: node for key, node in nodes.items()}
        self._gained |= {pod: node for pod, node in seats.items() if world.seats.get(pod) != node}
        self._charged |= seats.keys() - world.seats.keys()
        world.seats |= seats
        return seats

    def _place(self, nodes: dict[str, str]) -> None:
        for pod in self._seat(nodes):
            self._intentions.claims.pop(pod.uid, None)

    def _pods_of(self, loss: Evicted | Withdrawn) -> list[Pod]:
        return [self._world.pods[key] for key in (loss.pods if isinstance(loss, Evicted) else loss.nodes)]

    def _lose(self, loss: Evicted | Withdrawn) -> None:
        self._intentions.losers.add(loss.job)
        for pod in self._pods_of(loss):
            node = self._world.seats.pop(pod, None)
            self._lost.append(pod)
            self._gained.pop(pod, None)
            self._intentions.claims.pop(pod.uid, None)
            if node and isinstance(loss, Evicted):
                self._world.leaving[pod] = node
                self._intentions.doomed[pod.uid] = loss.claimant

    def _drop(self, claimant: str) -> None:
        world, intentions = self._world, self._intentions
        intentions.set_back = True
        for pod in list(world.seats):
            if intentions.claimants.get(pod.uid) == claimant and pod.uid in intentions.claims:
                del intentions.claims[pod.uid]
                del world.seats[pod]
                self._gained.pop(pod, None)
        for pod in [pod for pod in world.leaving if intentions.doomed.get(pod.uid) == claimant]:
            intentions.doomed[pod.uid] = None
            if pod.uid not in intentions.sent and not any(mate.deleting for mate in world.jobs[pod.job].pods):
                del intentions.doomed[pod.uid]
                world.seats[pod] = world.leaving.pop(pod)

    def _decide(self, losses: list[Evicted | Withdrawn], claim: Claimed, starting: set[str]) -> None:
        world = self._world
        units: list[list[Pod]] = []
        for before, loss in zip([None, *losses], losses, strict=False):
            same_unit = isinstance(before, Withdrawn) and isinstance(loss, Evicted) and before.job == loss.job
            units.append((units.pop() if same_unit else []) + self._pods_of(loss))
        if strangers := [pod for unit in units for pod in unit if not pod.job]:
            raise BrokenPromise(2, "a Workload's pod or another scheduler's is a victim", f"{strangers}")
        self._intentions.wins[claim.job] += 1
        if claim.action in ("preempt", "reclaim") and claim.job in world.jobs:
            victims = [(world.jobs[unit[0].job], unit) for unit in units]
            won = {world.pods[key]: node for key, node in claim.nodes.items()}
            self._seen[f"{claim.action} decisions"] += 1
            holders = [pod for pod in world.seats if pod.uid in self._intentions.claims]
            claimed = [pod for pod in holders if pod.key not in starting]
            decision = Decision(claim.action, world.jobs[claim.job], victims, won, claimed, bool(holders))
            check_decision(self._moment, decision)

    def _check_gains(self, placed: dict[str, str]) -> None:
        world, moment, intentions = self._world, self._moment, self._intentions
        for pod, node in self._gained.items():
            if objection := moment.room.objection(pod, node, world.seats):
                raise self._overcommitted(f"{pod} on {node}: {objection}", pod, node)
        for job in world.gangs_of(self._gained):
            new = job.among(self._gained)
            request = asked(self._charged.intersection(new))
            if self._policy.limits_queues and (over := moment.shares.over_capability(job.queue, request, world.seats)):
                raise BrokenPromise(0, "a queue is above its capability", f"{over}, with {job.key}")
            for limit in moment.room.limits(job, new):
                self._seen["topology limits"] += 1
                if not limit.holds(world.seats):
                    raise BrokenPromise(2, "a gang is not within one domain", f"{limit.pods}")
        for job in world.gangs_of(world.pods[key] for key in placed):
            self._check_start(job, [pod for pod in job.pods if pod.key in placed])
        self._seen["placements"] += len(placed)
        intentions.binding |= {world.pods[key].uid: node for key, node in placed.items()}

    def _check_start(self, job: Job, new: list[Pod]) -> None:
        bound = [pod for pod in job.among(self._world.seats) if pod.uid not in self._intentions.claims]
        if self._policy.gangs and not job.is_whole(bound):
            raise BrokenPromise(1, "part of a gang is bound", f"{bound}")
        # As in Volcano, a subgroup that the job can spare may lose single pods, even in the cycle that fills it.
        if self._policy.gangs and not job.completes_subgroups(new, [*bound, *self._lost]):
            raise BrokenPromise(1, "part of a subgroup is bound", f"{new}")
        if job.is_workload:
            self._seen["Workload gangs"] += 1
            given = dig(job.group, "status", "admission", "podSetAssignments")
            if not job.admitted or len(bound) > sum(each.get("count", len(bound)) for each in given):
                raise BrokenPromise(0, "a Workload runs pods that were not admitted", f"{bound}")

    def _overcommitted(self, details: str, pod: Pod, node: str) -> BrokenPromise:
        claims = self._intentions.claims
        unclaimed = {other: where for other, where in self._world.seats.items() if other.uid not in claims}
        if self._moment.room.objection(pod, node, unclaimed):
            return BrokenPromise(2 if pod.uid in claims else 0, "a pod does not fit its node", details)
        return BrokenPromise(2 if pod.uid in claims else 6, "claimed room is given away", details)

    def _check_sends(self, sends: Sequence[Write], placed: dict[str, str]) -> None:
        world, intentions = self._world, self._intentions
        pods = [(world.pods[key], write) for write in sends if (key := f"{write.namespace}/{write.name}") in world.pods]
        binds = {pod: write.body["target"]["name"] for pod, write in pods if write.verb == "bind"}
        present = {pod: node for pod, node in (world.seats | world.leaving).items() if pod.node} | binds
        for pod, node in binds.items():
            if pod.node:  # The answer to an earlier try was lost.
                continue
            if intentions.binding.get(pod.uid) != node:
                raise BrokenPromise(9, "a pod is bound without a decision", f"{pod} to {node}")
            if pod.key in placed and (objection := self._moment.room.objection(pod, node, present)):
                raise BrokenPromise(0, "a pod is bound before its room is free", f"{pod} on {node}: {objection}")
        for pod, write in pods:
            if write.verb != "bind" and pod.uid in intentions.doomed:
                claimant = world.jobs.get(intentions.doomed[pod.uid] or "")
                unrecorded = claimant and claimant.group and not recorded_claim(claimant)
                if unrecorded and pod.uid not in intentions.sent:
                    raise BrokenPromise(6, "a pod is evicted before the claim is recorded", f"{pod}")
                intentions.sent.add(pod.uid)
