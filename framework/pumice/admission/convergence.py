"""When a tree's usage is no longer covered: warn at once, and after the grace period evict what restores it."""

import math
from dataclasses import replace

from pumice.admission.context import Desk
from pumice.admission.preemption import Trial
from pumice.eviction.solver import spare
from pumice.model.excess import Excess
from pumice.model.quota import QuotaQueue, describe_pairs
from pumice.model.resources import EMPTY, Resources


class Convergence:
    def __init__(self, desk: Desk, root: QuotaQueue) -> None:
        self._desk = desk
        self._nodes = list(root.walk())

    def run(self) -> None:
        # Nobody is evicted for a claim, which is dropped if it no longer fits, or for a victim that is slow to go.
        waiting = [each for node in self._nodes for each in (*node.claimants.values(), *node.overdue.values())]
        claims = [held for each in waiting if (held := each.claim or each.reservation)]
        for claim in claims:
            claim.queue.charge(claim.usage, -1)
        try:
            self._converge()
        finally:
            for claim in claims:
                claim.queue.charge(claim.usage, 1)

    def _converge(self) -> None:
        desk, now = self._desk, self._desk.session.now
        self._measure()
        # Nobody can tell what is covered while a quota or a link in the tree is unreadable.
        doubtful = any(node.unreadable for node in self._nodes)
        due: dict[QuotaQueue, list[str]] = {}
        for node in reversed(self._nodes):
            desk.ledger.adopted.pop(node, None)
            for key, excess in node.excess.items():
                if doubtful:
                    node.excess[key] = replace(excess, since=math.inf, stuck=True)
                elif excess.amount <= excess.inherited:
                    continue
                elif now < (deadline := excess.since + desk.args.convergence_grace_period):
                    desk.retries.set(node, deadline)
                else:
                    due.setdefault(node, []).append(key)
        if due:
            self._restore(due)
            self._measure()
            for node, keys in due.items():
                for key in node.excess.keys() & keys:
                    excess = node.excess[key]
                    node.excess[key] = replace(excess, stuck=excess.amount > excess.inherited)

    def _uncovered(self, node: QuotaQueue) -> Resources:
        return self._desk.hooks.first("uncovered_usage", node) or EMPTY

    def _measure(self) -> None:
        ledger, now = self._desk.ledger, self._desk.session.now
        found = {node: self._uncovered(node) for node in self._nodes}
        adopted = {(node, key) for queue in ledger.adopted for node in queue.path for key in queue.tally.reserved}
        for node, amounts in found.items():
            before, node.excess = node.excess, {}
            for key, amount in amounts.items():
                old = before.get(key) or Excess(0, now)
                inherited = amount if (node, key) in adopted else min(old.inherited, amount)
                since = now if amount > old.amount else min(old.since, now)
                node.excess[key] = Excess(amount, since, inherited)
            if before or amounts:
                ledger.status_changed |= dict.fromkeys(node.walk())

    def _restore(self, due: dict[QuotaQueue, list[str]]) -> None:
        """Take until everything is covered or nobody is left, then give back whoever made no difference."""
        desk = self._desk
        with Trial(desk, self._nodes[0]) as trial:

            def left() -> dict[tuple[QuotaQueue, str], int]:
                found = {node: self._uncovered(node) for node in due}
                return {
                    (node, key): beyond
                    for node, keys in due.items()
                    for key in keys
                    if (beyond := found[node].get(key, 0) - node.excess[key].inherited) > 0
                }

            causes = {}
            for node in due:
                while keys := [key for each, key in left() if each is node]:
                    candidates = desk.hooks.first("surplus_workloads", node, keys) or ()
                    for victim in trial.unprotected(each for each in candidates if each.job not in trial.taken):
                        trial.take(victim)
                        causes[victim.job] = node
                        if [key for each, key in left() if each is node] != keys:
                            break
                    else:
                        break
            least = left()
            victims = spare(list(trial.taken.values()), trial.take, trial.give_back, lambda: left() == least)
        for victim in victims:
            node = causes[victim.job]
            amounts = describe_pairs({key: node.excess[key].amount for key in due[node]})
            desk.evict(victim, f"Evicted because {node.kind} {node.name} uses {amounts} that no quota covers", None)
