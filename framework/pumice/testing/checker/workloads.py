"""Promises 2, 6, 7 and 9 for Kueue's Workloads."""

import json
from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from pumice.engine import Step
from pumice.manifests import kinds
from pumice.model.records import Admitted, Evicted, Record
from pumice.testing.checker.amounts import Json, dig, is_true
from pumice.testing.checker.cohorts import Charge, Charges, Forest, Pair
from pumice.testing.checker.errors import BrokenPromise
from pumice.testing.checker.jobs import Pod
from pumice.testing.checker.moment import Moment
from pumice.testing.checker.policy import Policy
from pumice.testing.checker.topology import INDEX, is_understood, kueue_limits
from pumice.testing.checker.world import Lister

_CLAIM = "pumice.dev/quota-claim"


def _claim_in(obj: Json) -> Json:
    return json.loads(dig(obj, "metadata", "annotations").get(_CLAIM) or "{}")  # type: ignore[no-any-return]


def _is_leaving(obj: Json) -> bool:
    return is_true(obj, "Evicted") or not obj["spec"].get("active", True) or "deletionTimestamp" in obj["metadata"]


def _less(charges: Charges, keys: Sequence[str]) -> Charges:
    return {key: charge for key, charge in charges.items() if key not in keys}


class WorkloadChecker:
    def __init__(self, listed: Lister, seen: Counter[str]) -> None:
        self._listed = listed
        self._seen = seen
        self._ours: set[str] = set()
        """The Workloads that Pumice admitted. An excess among any others only warns."""
        self._chosen: set[str] = set()
        """Victims whose eviction the API does not show yet."""
        self._leaving_since: dict[str, float] = {}
        self._uncovered_since: dict[tuple[str, Pair], float] = {}
        self._warned = False
        """Since usage was last covered."""

    def restarted(self) -> None:
        self._chosen.clear()

    def cycle(self, policy: Policy, now: float, step: Step, *, exactly: bool) -> None:
        forest, records, writes = Forest(self._listed), step.records, (*step.writes, *step.reports)
        held = forest.charges((key, dig(obj, "status", "admission")) for key, obj in forest.workloads.items())
        leaving = [key for key in held if _is_leaving(forest.workloads[key])]
        self._chosen = {key for key in self._chosen if key in held and key not in leaving}
        self._leaving_since = {key: self._leaving_since.get(key, now) for key in leaving}
        staying = _less(held, leaving)
        since = self._uncovered_since
        places = [(pool.name, pair) for pool, pair in forest.excesses(staying)]
        self._uncovered_since = {place: since.get(place, now) for place in places}
        if any(
            event.warning and event.about.get("kind") in ("ClusterQueue", "Cohort")
            for event in (*step.events, *(event for write in writes for event in write.events))
        ):
            self._warned = True
        self._warned &= bool(places)

        patches = [
            (f"{w.namespace}/{w.name}", w.body) for w in writes if w.kind is kinds.WORKLOAD and w.verb == "patch"
        ]
        admitted = [record.job for record in records if isinstance(record, Admitted) and record.workload]
        self._ours.update(admitted)
        written = forest.charges((key, dig(body, "status", "admission")) for key, body in patches if key in admitted)
        for key, charge in written.items():
            self._seen["Workload admissions"] += 1
            if not charge.is_covered(staying | written):
                raise BrokenPromise(0, "a Workload is admitted beyond the quota", f"{key} takes {charge.usage}")

        evictions = [record for record in records if isinstance(record, Evicted) and record.workload]
        staying = _less(staying, list(self._chosen))
        self._chosen.update(record.job for record in evictions if record.action in ("Preempted", "converge"))
        if not (exactly and policy.understood and policy.kueue_is_plain and forest.is_plain()):
            return
        if any(now >= time + policy.argument("enqueue", "evictionTimeout") for time in self._leaving_since.values()):
            return  # The scheduler no longer counts on a Workload that does not stop.
        if converged := [record.job for record in evictions if record.action == "converge"]:
            self._check_convergence(
                forest, staying, converged, now - policy.argument("enqueue", "convergenceGracePeriod")
            )
        changed = {key: body for key, body in patches if _CLAIM in dig(body, "metadata", "annotations")}
        claims = forest.charges((key, _claim_in(changed.get(key, obj))) for key, obj in forest.workloads.items())
        claims = _less(claims, [*held, *admitted])
        if len(written) == len(admitted):
            self._check_preemptions(forest, _less(staying, converged), written, claims, records)

    def at_rest(self, moment: Moment, *, exactly: bool, for_good: bool) -> None:
        forest, policy = Forest(self._listed), moment.policy
        if not (exactly and policy.understood and policy.kueue_is_plain and forest.is_plain()):
            return
        if self._uncovered_since and not self._warned:
            raise BrokenPromise(7, "uncovered usage brings no warning", f"{list(self._uncovered_since)}")
        held = forest.charges((key, dig(obj, "status", "admission")) for key, obj in forest.workloads.items())
        waiting = [key for key in forest.workloads if key not in held]
        self._seen["waiting Workloads"] += len(waiting)
        for key in waiting:
            conditions = dig(forest.workloads[key], "status", "conditions")
            if not any(each["type"] == "QuotaReserved" and each["reason"] and each["message"] for each in conditions):
                raise BrokenPromise(9, "a Workload waits without a reason", key)
        if not for_good:
            return
        if self._uncovered_since and held.keys() <= self._ours:
            raise BrokenPromise(7, "usage stays uncovered", f"{list(self._uncovered_since)}")
        strict = [pool for pool in forest.queues.values() if pool.obj["spec"].get("queueingStrategy") == "StrictFIFO"]
        for key in waiting:
            for charge in forest.options(key):
                blocked = any(pool.path()[-1] is charge.queue.path()[-1] for pool in strict)
                (flavor,) = {flavor for flavor, _ in charge.usage}
                has_quota = not blocked and charge.is_covered(held | {key: charge})
                if has_quota and _surely_fits_nodes(moment, forest.workloads[key], flavor):
                    raise BrokenPromise(8, "a Workload that fits is left waiting", f"{key} could take {charge.usage}")

    def _check_preemptions(
        self, forest: Forest, books: Charges, admitted: Charges, claims: Charges, records: Sequence[Record]
    ) -> None:
        claimants = [r.claimant for r in records if isinstance(r, Evicted) and r.workload and r.claimant]
        if any(key not in claims for key in claimants):
            return  # The claim was given up again, or is not written yet.
        books = books | _less(claims, claimants)
        moves = [r for r in records if isinstance(r, Admitted | Evicted) and r.workload]
        for claimant, group in groupby(moves, lambda move: move.claimant if isinstance(move, Evicted) else None):
            keys = [move.job for move in group]
            if claimant is None:
                books |= {key: admitted[key] for key in keys if key in admitted}
            elif all(key in books for key in keys):
                self._seen["Workload preemptions"] += 1
                _check_preemption(books, claimant, claims[claimant], keys, for_nodes_too=forest.has_topology())
                books = _less(books, keys) | {claimant: claims[claimant]}
        for key, charge in admitted.items():
            if key in books and not charge.is_covered(books):
                raise BrokenPromise(6, "a Workload takes claimed quota", f"{key}, with claims of {list(claims)}")

    def _check_convergence(self, forest: Forest, books: Charges, victims: list[str], due: float) -> None:
        self._seen["convergences"] += 1
        left = _less(books, victims)
        for key in victims:
            charge = books[key]
            reasons = [
                (pool.name, pair)
                for pool, pair in forest.excesses(books)
                if pool in charge.queue.path() and pair in charge.usage and charge.queue.borrows(pair, books)
            ]
            if not reasons:
                raise BrokenPromise(7, "the victim's queue is not above its quota in an uncovered resource", key)
            if all(self._uncovered_since[reason] > due for reason in reasons):
                raise BrokenPromise(7, "an eviction comes before the grace period is over", key)
            if forest.excesses(left | {key: charge}) == forest.excesses(left):
                raise BrokenPromise(7, "more is evicted than restores the quota", f"{key} of {victims}")
            for other, its in left.items():
                if (its.queue, its.usage) == (charge.queue, charge.usage) and its.priority < charge.priority:
                    raise BrokenPromise(7, "work of lower priority would have done", f"{other} for {key}")


def _check_preemption(
    before: Charges, claimant: str, claim: Charge, victims: list[str], *, for_nodes_too: bool
) -> None:
    story = f"{victims} for {claimant}, which takes {claim.usage}"
    after = _less(before, victims) | {claimant: claim}
    if not claim.is_covered(after):
        raise BrokenPromise(2, "the Workload does not fit after its preemptions", story)
    for key in victims:
        victim = before[key]
        at_home = victim.queue is claim.queue
        policy = dig(claim.queue.obj, "spec", "preemption").get(
            "withinClusterQueue" if at_home else "reclaimWithinCohort"
        )
        allowed = {
            "LowerPriority": victim.priority < claim.priority,
            "LowerOrNewerEqualPriority": victim.priority <= claim.priority,
            "Any": True,
        }
        if not allowed.get(policy):
            raise BrokenPromise(2, "the ClusterQueue's policy does not grant the victim", f"{key} of {story}")
        if not (at_home or any(victim.queue.borrows(pair, before) for pair in claim.usage)):
            raise BrokenPromise(2, "the victim's ClusterQueue does not borrow", f"{key} of {story}")
        if for_nodes_too:
            continue
        spared = after | {key: victim}
        # To evict in other queues, it may have to end within its own quota.
        others = any(before[other].queue is not claim.queue for other in victims if other != key)
        if claim.is_covered(spared) and not (others and any(claim.queue.borrows(pair, spared) for pair in claim.usage)):
            raise BrokenPromise(2, "a Workload could have been spared", f"{key} of {story}")


def _surely_fits_nodes(moment: Moment, workload: Json, flavor: str) -> bool:
    """Whether the pods of a waiting Workload with one pod set would find room, in a flavor that has a topology."""
    world, (pod_set,) = moment.world, workload["spec"]["podSets"]
    spec = dig(world.listed(kinds.RESOURCE_FLAVOR).get(flavor), "spec")
    if "topologyName" not in spec:
        return True
    admitted = (key for key, obj in world.listed(kinds.WORKLOAD).items() if dig(obj, "status", "admission"))
    # Room is kept for the pods of those that were admitted earlier.
    all_run = all((job := world.workloads.get(key)) and job.is_whole(job.among(world.seats)) for key in admitted)
    if not (moment.is_searchable and moment.policy.topology and all_run and not world.leaving):
        return False
    is_indexed = dig(pod_set, "topologyRequest").get("podIndexLabel") == INDEX
    pods = []
    for index in range(pod_set.get("count", 1)):
        labels = {"kueue.x-k8s.io/podset": pod_set["name"]} | ({INDEX: str(index)} if is_indexed else {})
        pods.append(
            pod := Pod.from_template(pod_set["template"], f"{workload['metadata']['namespace']}/{index}", labels)
        )
        pod.selector = {**pod.selector, **dig(spec, "nodeLabels")}
    is_ours = pod_set["template"]["spec"].get("schedulerName") in world.scheduler_names
    if not (is_ours and is_understood(pod_set, pods) and pods[0].understood):
        return False
    return bool(moment.room.arrangement(pods, list(kueue_limits(world, pod_set, [flavor], pods)), world.seats))
