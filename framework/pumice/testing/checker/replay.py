"""Replays one cycle's decisions about pods on the world as it was before them."""

from collections.abc import Sequence

from pumice.manifests.writes import Write
from pumice.model.records import ClaimDropped, Claimed, Evicted, Placed, Record, Withdrawn
from pumice.testing.checker.amounts import dig, seconds
from pumice.testing.checker.broken_gangs import LET_GO, BrokenGangChecker
from pumice.testing.checker.capability import CapabilityChecker
from pumice.testing.checker.coverage import Check, scheduler_limit
from pumice.testing.checker.errors import BrokenPromise
from pumice.testing.checker.evictions import Decision, check_decision
from pumice.testing.checker.intentions import Intentions, recorded_claim
from pumice.testing.checker.jobs import Job
from pumice.testing.checker.moment import Moment
from pumice.testing.checker.overruns import OVERRUN, check_overrun_pods, check_overrun_pods_for_workload
from pumice.testing.checker.pods import Placements, Pod, requested, without
from pumice.testing.checker.rights import Unit
from pumice.testing.checker.victims import VictimChecker

Loss = Evicted | Withdrawn
"""A record by which pods lose their nodes."""
NodeNames = dict[str, str]
"""By pod key, as in the records."""

_BUILT_IN = ("preempt", "reclaim")


class Replay:
    """Applies a cycle's records to the moment's world and to the intentions, and checks each as it goes."""

    def __init__(
        self,
        moment: Moment,
        intentions: Intentions,
        capability: CapabilityChecker,
        broken: BrokenGangChecker,
        records: Sequence[Record],
    ) -> None:
        self._moment = moment
        self._world = moment.world
        self._intentions = intentions
        self._capability = capability
        self._broken = broken
        self._records = records
        self._victims = VictimChecker(moment, records)
        self._claimed = {key for record in records if isinstance(record, Claimed) for key in record.nodes}
        self._placed = {key: node for r in records if isinstance(r, Placed) for key, node in r.nodes.items()}
        self._withdrawn = {key: node for r in records if isinstance(r, Withdrawn) for key, node in r.nodes.items()}
        self._gained: Placements = {}
        """The pods that were given a node in this cycle and had another or none before."""
        self._charged: set[Pod] = set()
        """Those of them that are new to their queue; a claim that only moves was allowed when it was made."""
        self._lost: list[Pod] = []

    def run(self, pod_writes: Sequence[Write], *, restarted: bool) -> None:
        """`pod_writes` are the step's binds and evictions. `restarted` says that it is a new scheduler's first."""
        resumable = self._resumable_claims() if restarted else {}
        self._apply_records(restarted=restarted)
        if lost := [pod for pod in resumable if pod.key not in {*self._claimed, *self._placed, *self._withdrawn}]:
            raise BrokenPromise(6, "a restart loses a claim", f"{lost}")
        self._place(self._placed)
        self._victims.check_gangs(self._intentions.claims)
        self._check_gains()
        self._check_writes(pod_writes)

    def _apply_records(self, *, restarted: bool) -> None:
        records = self._records
        early = self._placed_before_evictions()
        converged = [r for r in records if isinstance(r, Evicted) and r.action == "converge" and not r.workload]
        let_go = [r for r in records if isinstance(r, Evicted) and r.action == LET_GO and not r.workload]
        actions = {record.job: record.action for record in records if isinstance(record, Evicted)}
        losses: list[Loss] = []
        for record in records:
            if isinstance(record, ClaimDropped):
                self._drop_claim(record.job)
            elif isinstance(record, Evicted) and record.workload:
                self._victims.check_workload(record)
            elif isinstance(record, Loss) and record.claimant:
                losses.append(record)
            elif isinstance(record, Loss):
                if converged and record is converged[0]:
                    self._capability.check(self._moment, [pod for loss in converged for pod in self._pods_of(loss)])
                if let_go and record is let_go[0]:
                    self._place(early)
                    self._broken.check(self._moment, [pod for loss in let_go for pod in self._pods_of(loss)])
                if isinstance(record, Evicted) and record.action == OVERRUN:
                    check_overrun_pods_for_workload(self._moment, record)
                action = record.action if isinstance(record, Evicted) else actions.get(record.job, "")
                self._victims.check_pods(self._pods_of(record), action, None, self._world.placements)
                self._lose(record)
                early = {key: node for key, node in early.items() if self._world.pods[key] not in self._lost}
            elif isinstance(record, Claimed) and record.nodes:
                # The plan of a claim that is taken up after a restart was checked when it was made.
                decision = None
                if losses and not (restarted and recorded_claim(self._world.jobs.get(record.job))):
                    self._place(early)
                    decision, early = self._decision(losses, record), {}
                self._claim(record, losses, decision)
                losses = []
        if losses:
            raise BrokenPromise(6, "the freed room is not claimed", f"{losses}")

    def _placed_before_evictions(self) -> NodeNames:
        """The pods that got free room. `Placed` comes at the end of the cycle, but evictions come after placements."""
        early: NodeNames = {}
        known: set[str] = set()
        for record in self._records:
            if isinstance(record, Placed | Withdrawn):
                early |= {key: node for key, node in record.nodes.items() if key not in known}
            if isinstance(record, Placed | Withdrawn | Claimed):
                known.update(record.nodes)
        return early

    def _resumable_claims(self) -> Placements:
        """The places of the claims in the API, if their victims are on their way out and all of them still fit."""
        world, moment = self._world, self._moment
        places: Placements = {}
        staying = {pod.uid for pod in world.placements}
        for job in world.jobs.values():
            claim, waiting = recorded_claim(job), {pod.name: pod for pod in world.waiting(job)}
            own = {waiting[n]: node for node, names in dig(claim, "nodes").items() for n in names if n in waiting}
            if own and (seconds(claim["expires"]) <= moment.now or staying.intersection(dig(claim, "victims"))):
                return {}
            places |= own
        everyone, jobs = world.placements | places, world.gangs_of(places)
        crowd = everyone | moment.room.nominees_in_the_way(places)
        fits = not any(moment.room.objection(pod, node, crowd) for pod, node in places.items())
        allowed = all(moment.shares.surely_allows(j.counts_in, requested(j.among(places)), everyone) for j in jobs)
        if not (fits and allowed and all(job.is_whole(job.among(everyone)) for job in jobs)):
            return {}
        known = [job for job in jobs if moment.coverage.count(Check.CLAIM_KEPT, moment.why_unsearchable(job))]
        return {pod: places[pod] for job in known for pod in job.among(places)}

    def _assign(self, nodes: NodeNames) -> Placements:
        world = self._world
        placements = {world.pods[key]: node for key, node in nodes.items()}
        self._gained |= {pod: node for pod, node in placements.items() if world.placements.get(pod) != node}
        self._charged |= placements.keys() - world.placements.keys()
        world.placements |= placements
        return placements

    def _place(self, nodes: NodeNames) -> None:
        for pod in self._assign(nodes):
            self._intentions.claims.pop(pod.uid, None)

    def _claim(self, claim: Claimed, losses: list[Loss], decision: Decision | None) -> None:
        placements, claimant = self._world.placements, self._claimant(claim)
        for loss in losses:
            pods = self._pods_of(loss)
            action = claim.action
            if claimant and action in _BUILT_IN:  # One plan may use both, and a Workload preempts in any queue.
                action = "preempt" if self._world.gangs_of(pods)[0].queue == claimant.queue else "reclaim"
            self._victims.check_pods(pods, action, self._world.jobs.get(claim.job), placements)
            placements = without(placements, pods)
        if decision:
            check_decision(self._moment, self._intentions, decision)
        elif losses and claim.action == OVERRUN:
            check_overrun_pods(self._moment, claim.job, [pod for loss in losses for pod in self._pods_of(loss)])
        for loss in losses:
            self._lose(loss)
        for pod, node in self._assign(claim.nodes).items():
            self._intentions.claims[pod.uid], self._intentions.claimants[pod.uid] = node, claim.job

    def _claimant(self, claim: Claimed) -> Job | None:
        """A PodGroup and a Workload can have one name, so the pods tell."""
        return next(iter(self._world.gangs_of(self._world.pods[key] for key in claim.nodes)), None)

    def _pods_of(self, loss: Loss) -> list[Pod]:
        return [self._world.pods[key] for key in (loss.pods if isinstance(loss, Evicted) else loss.nodes)]

    def _lose(self, loss: Loss) -> None:
        world, intentions = self._world, self._intentions
        intentions.last_loss[loss.job] = self._moment.now
        for pod in self._pods_of(loss):
            node = world.placements.pop(pod, None)
            self._lost.append(pod)
            self._gained.pop(pod, None)
            intentions.claims.pop(pod.uid, None)
            if node and isinstance(loss, Evicted):
                world.leaving[pod] = node
                intentions.victims[pod.uid] = loss.claimant

    def _drop_claim(self, claimant: str) -> None:
        """The claimed places are free again, and victims stay unless their gang has begun to go."""
        world, intentions = self._world, self._intentions
        intentions.backing_off.add(claimant)
        for pod in list(world.placements):
            if intentions.claimants.get(pod.uid) == claimant and pod.uid in intentions.claims:
                del intentions.claims[pod.uid]
                del world.placements[pod]
                self._gained.pop(pod, None)
        for pod in [pod for pod in world.leaving if intentions.victims.get(pod.uid) == claimant]:
            intentions.victims[pod.uid] = None
            gang = (mate for job in world.gangs_of([pod]) for mate in job.pods)
            if pod.uid not in intentions.evicting and not any(mate.deleting for mate in gang):
                del intentions.victims[pod.uid]
                world.placements[pod] = world.leaving.pop(pod)

    def _decision(self, losses: list[Loss], claim: Claimed) -> Decision | None:
        """The losses and their claim as one decision of `preempt` or `reclaim`; None if it is another action's."""
        world, intentions = self._world, self._intentions
        claimant = self._claimant(claim) if claim.action in _BUILT_IN else None
        spares_workloads = claimant is not None and not claimant.is_workload
        units: list[list[Pod]] = []
        for before, loss in zip([None, *losses], losses, strict=False):
            same_unit = isinstance(before, Withdrawn) and isinstance(loss, Evicted) and before.job == loss.job
            units.append((units.pop() if same_unit else []) + self._pods_of(loss))
        if strangers := [
            pod for unit in units for pod in unit if not pod.job and (spares_workloads or not pod.workload)
        ]:
            raise BrokenPromise(2, "a Workload's pod or another scheduler's is a victim", f"{strangers}")
        intentions.wins[claim.job] += 1
        if intentions.wins[claim.job] > 1 or any(loss.job in intentions.may_have_tenure for loss in losses):
            intentions.may_have_tenure.add(claim.job)
        if claim.job in intentions.last_loss and intentions.wins[claim.job] > 1:
            # If the ring does not end, `Checker.cycle` sees the last defence trip, or the cluster never rests.
            self._moment.coverage.count(Check.POD_RING_ENDS)
        if claimant is None:
            return None
        victims = [Unit(world.gangs_of(pods)[0], pods) for pods in units]
        won = {world.pods[key]: node for key, node in claim.nodes.items()}
        holders = [pod for pod in world.placements if pod.uid in intentions.claims]
        claimed = [pod for pod in holders if pod.key not in self._placed and pod.key not in self._withdrawn]
        fresh = {world.pods[key] for key in (*self._placed, *self._withdrawn)}
        return Decision(claimant, victims, won, claimed, bool(holders), fresh)

    def _check_gains(self) -> None:
        world, moment, intentions = self._world, self._moment, self._intentions
        for pod, node in self._gained.items():
            moment.coverage.count(Check.NODE_FIT)
            if objection := moment.room.objection(pod, node, world.placements):
                raise self._overcommitted(f"{pod} on {node}: {objection}", pod, node)
            if objection := moment.room.nominee_objection(pod, node, world.placements):
                raise BrokenPromise(0, "a nominated pod's room is given away", f"{pod} on {node}: {objection}")
        for job in world.gangs_of(self._gained):
            new = job.among(self._gained)
            request = requested(self._charged.intersection(new))
            if moment.policy.limits_queues:
                if over := moment.shares.over_capability(job.counts_in, request, world.placements):
                    raise BrokenPromise(0, "a queue is above its capability", f"{over}, with {job.key}")
                if taken := moment.shares.taken_guarantee(job.counts_in, request, world.placements):
                    raise BrokenPromise(4, "a guarantee is lent", f"{new} take {taken}")
            self._check_shielded(job, self._charged.intersection(new))
            for limit in moment.room.limits(job, new):
                moment.coverage.count(Check.TOPOLOGY)
                if not limit.holds(world.placements):
                    raise BrokenPromise(2, "a gang is not within one domain", f"{limit.pods}")
        placed = {world.pods[key]: node for key, node in self._placed.items()}
        for job in world.gangs_of(placed):
            self._check_start(job, job.among(placed))
        intentions.binding |= {pod.uid: node for pod, node in placed.items()}
        intentions.placed_at |= {pod.uid: moment.now for pod in placed}

    def _check_shielded(self, job: Job, new: set[Pod]) -> None:
        moment = self._moment
        if job.protected or any(pod.protected for pod in new):
            moving = "shares by weight move within a cycle" if moment.policy.has("proportion") else None
            cause = moving or ("a victim could not be deleted" if self._intentions.undeletable else None)
            is_checked = moment.coverage.count(Check.SHIELDED, cause)
            if is_checked and moment.shares.lends_to_shielded(job, new, self._world.placements, surely=True):
                raise BrokenPromise(4, "a pod that cannot be evicted borrows", f"{new}")

    def _check_start(self, job: Job, new: list[Pod]) -> None:
        moment = self._moment
        bound = [pod for pod in job.among(self._world.placements) if pod.uid not in self._intentions.claims]
        if not job.is_served:
            raise BrokenPromise(1, "a pod is bound whose group is missing or not served", f"{new}")
        if moment.policy.gangs and not job.is_whole(bound):
            raise BrokenPromise(1, "part of a gang is bound", f"{bound}")
        if moment.policy.gangs and not job.completes_subgroups(new, bound):
            if not job.completes_subgroups(new, [*bound, *self._lost]):
                raise BrokenPromise(1, "part of a subgroup is bound", f"{new}")
            cause = scheduler_limit("as in Volcano, a subgroup beyond `minSubGroups` may lose single pods")
            moment.coverage.count(Check.GANG_GOES_WHOLE, cause)
        if job.is_workload:
            moment.coverage.count(Check.WORKLOAD_GANG)
            given = dig(job.group, "status", "admission", "podSetAssignments")
            if not job.admitted or len(bound) > sum(each.get("count", len(bound)) for each in given):
                raise BrokenPromise(0, "a Workload runs pods that were not admitted", f"{bound}")

    def _overcommitted(self, details: str, pod: Pod, node: str) -> BrokenPromise:
        claims = self._intentions.claims
        unclaimed = {other: where for other, where in self._world.placements.items() if other.uid not in claims}
        if self._moment.room.objection(pod, node, unclaimed):
            return BrokenPromise(2 if pod.uid in claims else 0, "a pod does not fit its node", details)
        return BrokenPromise(2 if pod.uid in claims else 6, "claimed room is given away", details)

    def _check_writes(self, writes: Sequence[Write]) -> None:
        world, intentions = self._world, self._intentions
        pods = [
            (world.pods[key], write) for write in writes if (key := f"{write.namespace}/{write.name}") in world.pods
        ]
        binds = {pod: write.body["target"]["name"] for pod, write in pods if write.verb == "bind"}
        present = {pod: node for pod, node in (world.placements | world.leaving).items() if pod.node} | binds
        for pod, node in binds.items():
            if pod.node:  # The answer to an earlier try was lost.
                continue
            if intentions.binding.get(pod.uid) != node:
                raise BrokenPromise(9, "a pod is bound without a decision", f"{pod} to {node}")
            if pod.key in self._placed and (objection := self._moment.room.objection(pod, node, present)):
                raise BrokenPromise(0, "a pod is bound before its room is free", f"{pod} on {node}: {objection}")
        for pod, write in pods:
            if write.verb != "bind" and pod.uid in intentions.victims:
                claimant = world.jobs.get(intentions.victims[pod.uid] or "")
                unrecorded = claimant and claimant.group and not recorded_claim(claimant)
                if unrecorded and pod.uid not in intentions.evicting:
                    raise BrokenPromise(6, "a pod is evicted before the claim is recorded", f"{pod}")
                intentions.evicting.add(pod.uid)
