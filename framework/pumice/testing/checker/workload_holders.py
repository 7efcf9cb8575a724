"""Promise 8 for ClusterQueues with `pumice.dev/gather-after`: what a reservation may keep idle, and what it must."""

import math
from collections.abc import Iterator
from itertools import product

from pumice.testing.checker.amounts import dig
from pumice.testing.checker.cohorts import Charge, Charges, QuotaNode, QuotaTrees
from pumice.testing.checker.coverage import Check, Coverage
from pumice.testing.checker.ends import ROUNDING, UNREADABLE, declared_by_workload, is_service, soonest, workload_end
from pumice.testing.checker.errors import BrokenPromise
from pumice.testing.checker.moment import Moment
from pumice.testing.checker.workload_nodes import FuturePods, ReservedNodes


class WorkloadHolders:
    """The waiting Workloads that may have a reservation. A ClusterQueue has one at a time."""

    def __init__(self, trees: QuotaTrees, now: float) -> None:
        self._trees = trees
        self._now = now
        self._overdue = trees.overdue(now)

    def why_held_back(self, key: str, queue: QuotaNode) -> str | None:
        """Whether any reservation may bind the Workload, whatever it asks for."""
        return "quota may be reserved for another Workload" if self._ahead_of(key, queue, borrows=True) else None

    def check_is_kept_out(self, key: str, option: Charge, pods: FuturePods | None, moment: Moment) -> None:
        """Check that some reservation can need the idle quota that a Workload fits, or the nodes that its pods fit."""
        trees, details = self._trees, f"{key} could take {option.usage}"
        ahead = self._ahead_of(
            key, option.queue, borrows=option.queue.borrows(option.usage, trees.held | {key: option})
        )
        if not ahead:
            raise BrokenPromise(8, "a Workload that fits is left waiting", details)
        if all(is_service(trees.workloads[other]) for other in trees.held) and not trees.needs_nodes(option.queue):
            raise BrokenPromise(8, "a job that could run never does", f"{details}, with only services running")
        unknown = (trees.why_options_are_unknown(other, queue) for queue, keys in ahead.items() for other in keys)
        cause = next(filter(None, unknown), None)
        nodes = ReservedNodes(moment, trees, ahead, key) if pods and not cause else None
        if moment.coverage.count(
            Check.IDLE_NODES if pods else Check.IDLE_QUOTA, nodes.why_unknown() if nodes else cause
        ):
            choices = ([{}, *self._reserved_in(queue, keys, key)] for queue, keys in ahead.items())
            ways = ({other: charge for each in way for other, charge in each.items()} for way in product(*choices))
            lacks_quota = any(self._keeps_out(reserved, key, option) for reserved in ways)
            if not (lacks_quota or (pods and nodes and nodes.keep_out(pods))):
                what = "nodes" if pods else "quota"
                raise BrokenPromise(8, f"a Workload is refused idle {what} that no reservation needs", details)

    def check_delay(self, admitted: Charges, coverage: Coverage) -> None:
        """Where all ends are declared, check that a cycle's admissions leave a reserved Workload its time to start."""
        trees = self._trees
        for queue, keys in self._overdue.items():
            first = next((key for key in keys if all(trees.is_ahead(key, other) for other in keys if other != key)), "")
            new = {key: charge for key, charge in admitted.items() if charge.queue.root is queue.root}
            are_behind = first and all(each.queue is queue and trees.is_ahead(first, key) for key, each in new.items())
            if not (new and are_behind and self._surely_has_reservation(first, queue)):
                continue
            held = {key: charge for key, charge in trees.held.items() if charge.queue.root is queue.root}
            was = self._soonest_start(first, queue, held, 0.0)
            if was == math.inf or None in self._ends(held).values():
                continue
            is_readable = all(declared_by_workload(trees.listed, trees.workloads[key]) for key in new)
            now = self._soonest_start(first, queue, held | new, math.inf)
            if coverage.count(Check.NO_WORKLOAD_DELAY, None if is_readable else UNREADABLE) and now > was + ROUNDING:
                details = f"{first} could start in {was - self._now:g}s, and with {[*new]} in {now - self._now:g}s"
                raise BrokenPromise(8, "backfill delays a Workload's reservation", details)

    def _surely_has_reservation(self, key: str, queue: QuotaNode) -> bool:
        trees, obj = self._trees, self._trees.workloads[key]
        if any(other is not queue and other.root is queue.root for other in self._overdue) or trees.needs_nodes(queue):
            return False
        # An eviction starts its wait anew.
        was_evicted = any(each["type"] == "Evicted" for each in dig(obj, "status", "conditions"))
        is_due = key in trees.overdue(self._now - ROUNDING).get(queue, ()) and bool(queue.gather_after)
        return is_due and not was_evicted and trees.is_in_line(key) and not trees.why_options_are_unknown(key, queue)

    def _ahead_of(self, key: str, own: QuotaNode, *, borrows: bool) -> dict[QuotaNode, list[str]]:
        """The Workloads whose reservations may bind this one. None of another queue binds its nominal quota."""
        trees, ahead = self._trees, {}
        for queue, keys in self._overdue.items():
            if queue is own:
                ahead[queue] = [other for other in keys if other != key and not trees.is_ahead(key, other)]
            elif borrows and (queue.root is own.root or (trees.needs_nodes(queue) and trees.needs_nodes(own))):
                ahead[queue] = keys
        return {queue: keys for queue, keys in ahead.items() if keys}

    def _reserved_in(self, queue: QuotaNode, keys: list[str], refused: str) -> Iterator[Charges]:
        """All that one queue's reservation could hold against the refused Workload."""
        trees = self._trees
        services = {key: charge for key, charge in trees.held.items() if is_service(trees.workloads[key])}
        own_services = {key: charge for key, charge in services.items() if charge.queue is queue}
        declared = declared_by_workload(trees.listed, trees.workloads[refused])
        # Beside other reservations, a Workload's start also depends on theirs.
        end = self._now + declared.duration if declared and len(self._overdue) == 1 else math.inf
        for key in keys:
            ends_in_time = end + ROUNDING <= self._soonest_start(key, queue, trees.held, 0.0) < math.inf
            for option in trees.options(key, queue):
                if not option.lacking(services | {key: option}):
                    if not ends_in_time or trees.needs_nodes(queue):
                        yield {key: option}
                elif not queue.borrows(option.usage, own_services | {key: option}):
                    yield {key: option}  # It may wait until it can take its nominal quota back from a service.

    def _keeps_out(self, reserved: Charges, key: str, option: Charge) -> bool:
        everyone, queue = self._trees.held | reserved | {key: option}, option.queue
        # A Workload that will be within its queue's nominal quota holds its part of that.
        own = (
            each
            for other, each in reserved.items()
            if each.queue is queue and not queue.borrows(each.usage, {other: each})
        )
        return bool(option.lacking(everyone)) or any(
            queue.borrows(each.usage.keys() & option.usage, everyone) for each in own
        )

    def _soonest_start(self, key: str, queue: QuotaNode, held: Charges, unknown: float) -> float:
        options = self._trees.options(key, queue)

        def fits_beside(keys: set[str]) -> bool:
            return not all(option.lacking({other: held[other] for other in keys} | {key: option}) for option in options)

        return soonest(self._ends(held), self._now, unknown, fits_beside)

    def _ends(self, held: Charges) -> dict[str, float | None]:
        return {key: workload_end(self._trees.listed, self._trees.workloads[key], self._now) for key in held}
