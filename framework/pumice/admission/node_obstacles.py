"""Which Workloads are in the way of a proposal's pods, what they keep from them, and where least has to go."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from pumice.admission.context import AdmissionContext
from pumice.hooks.workload_answers import Proposal
from pumice.model.arrays import FreeRoom
from pumice.model.job import Job
from pumice.model.node import FloatArray, IntArray
from pumice.model.queue import unpair
from pumice.model.resources import PODS, Resources, total_of
from pumice.model.task import Task
from pumice.model.victim import Victim


class NodeObstacles:
    """Contains the Workloads that have pods on nodes which a proposal's pods could use. All of it is worked out lazily.

    These are estimates that guide a search for victims. `NodeFitCheck` has the last word.
    """

    def __init__(self, context: AdmissionContext, proposal: Proposal) -> None:
        self._context = context
        self._proposal = proposal
        self._table = context.cluster.nodes

    def __contains__(self, job: object) -> bool:
        return isinstance(job, Job) and (job in self._context.ledger.unplaced or bool(self._rows_of(job)))

    def short_pairs(self) -> list[str]:
        """The proposal's pairs whose resource some node lacks for the pods that it could hold.

        If the nodes lack nothing that has quota, such as pod slots or ports, any pair may be what frees them.
        """
        short = set()
        for tasks, slots in self._pod_sets:
            most = np.minimum(slots, len(tasks))
            request = {**tasks[0].request, PODS: 1}
            short |= {
                name for name, amount in request.items() if (self._table.free[name] // amount < most)[most > 0].any()
            }
        usage = self._proposal.usage
        return [key for key in usage if unpair(key)[1] in short] or list(usage)

    def nearest_first(self, victims: Sequence[Victim]) -> list[Victim]:
        """The victims that are in the way, domain by domain and in each node by node, the emptiest first.

        Domains that all of these victims would not free come last. Among equals the victims keep their order.
        """
        rows = {victim: self._rows_of(victim.job) for victim in victims if victim.job in self}
        domains = self._domains()
        going = [task for victim in rows for task in self._context.stand_ins.pods_of(victim.job)]
        is_hopeless = self._part_that_fits(domains, going) < 1
        in_domain, on_node = self._part_that_fits(domains), self._part_that_fits(np.arange(len(domains)))
        first_seen: dict[tuple[str, int], int] = {}

        def key(row: int) -> tuple[float, ...]:
            domain = int(domains[row])
            domain_order = first_seen.setdefault(("domain", domain), len(first_seen))
            node_order = first_seen.setdefault(("node", row), len(first_seen))
            return float(is_hopeless[domain]), -in_domain[domain], domain_order, -on_node[row], node_order

        keys = {victim: min(map(key, its), default=(0.5,)) for victim, its in rows.items()}
        return sorted(keys, key=keys.__getitem__)

    @cached_property
    def _pod_sets(self) -> list[tuple[list[Task], IntArray]]:
        """Each pod set's stand-ins, with how many of them each node would hold if it were empty."""
        by_role: dict[str, list[Task]] = {}
        for task in self._context.stand_ins.gang_for(self._proposal):
            by_role.setdefault(task.role, []).append(task)
        empty: FreeRoom = self._table.allocatable.__getitem__
        return [(tasks, self._context.placer.slots(tasks[:1], None, empty)) for tasks in by_role.values()]

    @cached_property
    def _usable(self) -> list[bool]:
        usable: list[bool] = (sum((slots for _, slots in self._pod_sets), np.zeros(len(self._table))) > 0).tolist()
        return usable

    @cached_property
    def _request(self) -> Resources:
        tasks = [task for tasks, _ in self._pod_sets for task in tasks]
        return {**total_of(task.request for task in tasks), PODS: max(len(tasks), 1)}

    def _rows_of(self, job: Job) -> list[int]:
        pods = self._context.stand_ins.pods_of(job)
        return [task.node.row for task in pods if task.node and self._usable[task.node.row]]

    def _domains(self) -> IntArray:
        """For each node, a number for its domain at the widest level that a pod set requires; 0 if none does."""
        proposal = self._proposal
        asked = [each.topology for each in proposal.workload.pod_sets if each.topology]
        required = {each.required or each.slice_level for each in asked}
        flavors = (proposal.queue.flavors[name] for each in proposal.allotments for name in each.flavors.values())
        levels = next((flavor.levels for flavor in flavors if required.intersection(flavor.levels)), ())
        labels = levels[: next((depth + 1 for depth, level in enumerate(levels) if level in required), 0)]
        numbers: dict[tuple[str, ...], int] = {}
        domains = np.zeros(len(self._table), np.int64)
        for node in self._table.existing() if labels else ():
            values = tuple(node.labels.get(label, node.name) for label in labels)
            domains[node.row] = numbers.setdefault(values, len(numbers))
        return domains

    def _part_that_fits(self, groups: IntArray, going: Sequence[Task] = ()) -> FloatArray:
        """For each group of nodes, the part of the whole request for which it has room once these pods have gone."""
        parts = np.full(len(groups), math.inf)
        for name, amount in self._request.items():
            free = self._table.free[name].astype(float)
            for task in going:
                if task.node and task.state.stays:
                    free[task.node.row] += task.request.get(name, name == PODS)
            parts = np.minimum(parts, np.bincount(groups, free * self._usable, len(groups)) / amount)
        return parts
