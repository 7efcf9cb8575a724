"""The status of ClusterQueues, LocalQueues and Cohorts."""

import math
from collections.abc import Hashable, Iterable, Iterator

from pumice.controllers.base import Context, Controller, Effect
from pumice.manifests.kinds import CLUSTER_QUEUE, COHORT, LOCAL_QUEUE, Kind, Object
from pumice.manifests.kueue.config import admission_args
from pumice.manifests.kueue.names import COVERED, INHERITED, is_v1beta1
from pumice.manifests.kueue.status import Status
from pumice.manifests.meta import is_true, key_of, spec_of
from pumice.manifests.writes import Event
from pumice.model.local_queue import LocalQueue
from pumice.model.queue import pair
from pumice.model.quota import QuotaQueue, Tally, describe_pairs
from pumice.model.resources import Resources, quantities, quantity
from pumice.model.values import MAX_AMOUNT, format_duration, format_time

Key = tuple[Kind, str]
_LOCAL_QUEUE_FLAVORS = 16


def _by_cluster_queue(local: Object) -> tuple[str]:
    return (str(spec_of(local).get("clusterQueue")),)


class QueueStatus(Controller[Key]):
    """Writes the counts, usage and conditions of Kueue's queues."""

    kinds = (CLUSTER_QUEUE, LOCAL_QUEUE, COHORT)
    needs = tuple((kind, "patch status") for kind in kinds)
    reports = True

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._ledger = context.cluster.ledger
        self._args = admission_args(context.conf.action_args("enqueue"))
        self._local_queues = self.store.index(LOCAL_QUEUE, _by_cluster_queue)
        self._shown: dict[str, Hashable] = {}
        """For each ClusterQueue, what the status of its LocalQueues shows of it."""

    def affected(self, kind: Kind, old: Object | None, new: Object | None) -> Iterable[Key]:
        return ((kind, key_of(new)),) if new else ()

    def noticed(self) -> Iterator[Key]:
        for queue in self._ledger.take_status_changes():
            if isinstance(queue, LocalQueue):
                yield LOCAL_QUEUE, queue.key
            elif queue.kind == "Cohort":
                yield COHORT, queue.name
            else:
                yield CLUSTER_QUEUE, queue.name
                shown = (queue.inactive, queue.policy.groups) if queue.exists else None
                if self._shown.pop(queue.name, None) != shown:
                    yield from ((LOCAL_QUEUE, key) for key in self._local_queues[queue.name])
                if shown:
                    self._shown[queue.name] = shown

    def subject(self, key: Key) -> Object | None:
        return self.store.get(*key)

    def only_informs(self, key: Key) -> bool:
        """Usage that no quota covers is a fault to warn of, and the condition that says so is read back."""
        kind, name = key
        obj, queue = self.store.get(kind, name), self._ledger.queues.get(name)
        if not (kind is CLUSTER_QUEUE and obj and queue):
            return True
        return is_true(obj, COVERED) and not any(node.excess for node in queue.path)

    def reconcile(self, key: Key, now: float) -> Iterable[Effect]:
        (kind, name), ledger = key, self._ledger
        if (obj := self.store.get(kind, name)) is None:
            return ()
        status, events = Status(kind, obj, now), []
        if kind is LOCAL_QUEUE:
            self._local_queue(status, ledger.local_queue(name))
        elif node := (ledger.cohorts if kind is COHORT else ledger.queues).get(name):
            status.fields.pop("fairSharing", None)
            if self._args.strategies:
                share = MAX_AMOUNT if node.share >= MAX_AMOUNT else math.ceil(node.share)
                status.fields["fairSharing"] = {"weightedShare": share}
            if kind is CLUSTER_QUEUE:
                events = self._cluster_queue(status, node)
        return status.writes(events)

    def _cluster_queue(self, status: Status, queue: QuotaQueue) -> list[Event]:
        if queue.inactive:
            status.set("Active", False, queue.inactive.reason, f"Can't admit new workloads: {queue.inactive.message}.")
        else:
            status.set("Active", True, "Ready", "Can admit new workloads")
        _count(status, queue.tally)
        status.fields["flavorsReservation"] = _flavors(queue, queue.tally.reserved, loans=True) or None
        status.fields["flavorsUsage"] = _flavors(queue, queue.tally.used, loans=True) or None
        was = (status.get(COVERED) or {}).get("reason")
        reason, message = self._coverage(queue)
        status.set(COVERED, reason == "Covered", reason, message)
        return [] if reason in (was, "Covered") else [Event(status.obj, "QuotaNotCovered", message, warning=True)]

    def _coverage(self, queue: QuotaQueue) -> tuple[str, str]:
        """The reason and message of the condition QuotaCovered.

        An excess shows on each queue that could lose work to it.
        """
        found = [
            (node, key, excess)
            for node in queue.path
            for key, excess in node.excess.items()
            if queue.tally.reserved.get(key, 0) > queue.deserved.get(key, 0)
        ]
        if not found:
            return "Covered", "All of its usage is covered by quota"
        uses = "; ".join(
            f"{node.kind} {node.name} uses {describe_pairs({key: excess.amount})} that no quota covers"
            for node, key, excess in found
        )
        fresh = [excess for _, _, excess in found if excess.amount > excess.inherited]
        if not fresh:
            return INHERITED, f"{uses}. It was so before Pumice took over, so nothing will be evicted for it"
        if not queue.policy.converges:
            return "OptedOut", f"{uses}. This queue has opted out of evictions for it"
        if all(excess.stuck for excess in fresh) or queue.problem:
            return "CannotConverge", f"{uses}. No work can be evicted for it while it is protected or a queue is broken"
        grace = self._args.convergence_grace_period
        time = format_time(min(excess.since for excess in fresh) + grace)
        return (
            "Converging",
            f"{uses}. Unless that ends within {format_duration(grace)}, at {time}, work will be evicted",
        )

    def _local_queue(self, status: Status, local: LocalQueue) -> None:
        queue = self._ledger.queues.get(local.cluster_queue)
        if local.problem:
            status.set("Active", False, "Invalid", local.problem)
        elif local.stop != "None":
            status.set("Active", False, "Stopped", "LocalQueue is stopped")
        elif not (queue and queue.exists):
            status.set("Active", False, "ClusterQueueDoesNotExist", "Can't submit new workloads to clusterQueue")
        elif queue.inactive:
            status.set("Active", False, "ClusterQueueIsInactive", "Can't submit new workloads to clusterQueue")
        else:
            status.set("Active", True, "Ready", "Can submit new workloads to localQueue")
        _count(status, local.tally)
        usage = "flavorUsage" if is_v1beta1(status.obj["apiVersion"]) else "flavorsUsage"
        for name, amounts in ("flavorsReservation", local.tally.reserved), (usage, local.tally.used):
            status.fields[name] = (
                (_flavors(queue, amounts, loans=False)[:_LOCAL_QUEUE_FLAVORS] or None) if queue else None
            )
        if self._ledger.decay and queue and queue.policy.by_usage and local.sampled_at:
            consumed = quantities({resource: round(amount) for resource, amount in local.consumed.items()})
            past = {"consumedResources": consumed, "lastUpdate": format_time(local.sampled_at)}
            status.fields["fairSharing"] = {"weightedShare": 0, "admissionFairSharingStatus": past}


def _count(status: Status, tally: Tally) -> None:
    status.fields["pendingWorkloads"] = tally.pending
    status.fields["reservingWorkloads"] = tally.reserving
    status.fields["admittedWorkloads"] = tally.admitted


def _flavors(queue: QuotaQueue, amounts: Resources, *, loans: bool) -> list[Object]:
    def entry(flavor: str, resource: str) -> Object:
        total = amounts.get(key := pair(flavor, resource), 0)
        borrowed = max(0, total - queue.deserved[key]) if queue.parent else 0
        return {"name": resource, "total": quantity(resource, total)} | (
            {"borrowed": quantity(resource, borrowed)} if loans else {}
        )

    return [
        {"name": flavor, "resources": [entry(flavor, resource) for resource in sorted(group.resources)]}
        for group in queue.policy.groups
        for flavor in group.flavors
    ]
