"""Which domains hold some tasks, the tightest first: sums over the node arrays, with no trial placement."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pumice.api import BoolArray, Domain, FloatArray, IntArray, Reason
from pumice_plugins.network_topology.scopes import Limit, Scopes
from pumice_plugins.network_topology.tree import Level

_FAULTS_SHOWN = 3


class _Part(NamedTuple):
    """A subgroup or slice among the tasks: `size` tasks that must stay within one domain of the level `level`."""

    level: int
    size: int


class DomainChoice:
    """Ranks the domains in which some of a job's tasks could be placed.

    `limits` has the limit of each scope that the tasks share, by the scope's depth. `slots` says how many of the tasks
    each node has room for. With `grows`, the scopes' other pending tasks will follow later and should find room nearby.
    """

    def __init__(
        self,
        scopes: Scopes,
        limits: dict[int, Limit],
        slots: IntArray,
        fullness: Callable[[Level], FloatArray],
        *,
        grows: bool,
    ) -> None:
        self._scopes, self._fullness, self._grows = scopes, fullness, grows
        self._count = len(scopes.chains)
        self._limits = limits
        self._limit = limits[max(limits)]
        self._levels = self._limit.tree.levels
        self._widest_level = min(limit.last for limit in limits.values())
        self._placed = {depth: scopes.placed(depth) for depth in limits}
        self._total_slots = int(slots.sum())
        self._slots = slots
        self._part = _uniform_part(scopes, self._count)

    def answer(self) -> Iterator[Sequence[Domain]] | Reason:
        """The answer to the hook `task_domains`: lists of domains to try in turn, or why no domain has room."""
        for depth, rows in self._placed.items():
            widest = self._levels[self._limits[depth].last]
            if len(rows) and widest is not self._levels[-1]:
                numbers = widest.numbers[rows]
                if not numbers[0] or (numbers != numbers[0]).any():
                    return self._refusal(f"no {widest.title} holds all the pods that it has running", "DomainSplit")
                self._slots = self._slots * widest.around(rows)
        widest = self._levels[self._widest_level]
        room = self._room(self._widest_level)
        if room.max() >= self._count:
            return self._candidates()
        best = int(room.argmax())
        if self._total_slots < self._count and self._widest_level == len(self._levels) - 1:
            return iter([[Domain(widest.names[1], widest.numbers == 1)]])  # placement explains what is missing
        pods = f"{self._count} pod{'s' * (self._count > 1)}"
        beside = " beside its running ones" * any(map(len, self._placed.values()))
        most = f"; {widest.names[best]} has the most, for {room[best]}" * bool(best)
        return self._refusal(f"no {widest.title} has room for {pods}{beside}{most}", "NoDomain", room=int(room[best]))

    def _refusal(self, message: str, code: str, **numbers: int) -> Reason:
        faults = self._limit.tree.faults
        if faults:
            more = f"; and {len(faults) - _FAULTS_SHOWN} more" * (len(faults) > _FAULTS_SHOWN)
            message += f" (left out: {'; '.join(faults[:_FAULTS_SHOWN])}{more})"
        return Reason(message, code, numbers={"pods": self._count, **numbers})

    def _candidates(self) -> Iterator[Sequence[Domain]]:
        """Lists of domains with room, from the tightest level up. The last list has every domain that could do."""
        own = self._placed[max(self._limits)]
        first = 0 if len(own) else min(self._limit.first, self._widest_level)
        for index in range(first, self._widest_level + 1):
            level = self._levels[index]
            if len(own) and index < len(self._levels) - 1:
                near = level.around(own)
                if self._slots[near].sum() >= self._count:
                    yield [Domain(f"the {level.title} of its other pods", near)]
                continue
            if self._limit.fills_gaps and 0 < index < self._widest_level:
                continue
            numbers = self._ranked(index)
            if numbers and index:
                yield [Domain(level.names[numbers[0]], self._fewest(index, numbers[0], self._count))]
            elif len(numbers) > 1:
                yield [Domain(level.names[numbers[0]], level.numbers == numbers[0])]
            if numbers:
                yield [Domain(level.names[number], level.numbers == number) for number in numbers]

    def _room(self, index: int, part: _Part | None = None) -> IntArray:
        """How many of the tasks each domain of a level could take."""
        level, part = self._levels[index], part or self._part
        if part is None or part.level > index:
            return level.sums(self._slots)
        inner, size = self._levels[part.level], part.size
        usable = inner.sums(self._slots) // size * size
        return np.bincount(level.numbers[inner.sample], usable, len(level.names)).astype(np.int64)

    def _ranked(self, index: int) -> list[int]:
        """The domains with room: those that leave the job room to grow, then the nearest, then the tightest."""
        level, room = self._levels[index], self._room(index)
        numbers = (room >= self._count).nonzero()[0]
        if len(numbers) < 2:
            return list(numbers.tolist())
        rows = level.sample[numbers]
        keys: list[IntArray | FloatArray | BoolArray] = []
        for depth, limit in self._limits.items():
            placed = self._placed[depth]
            waiting = self._scopes.waiting(depth) if self._grows else 0
            # The rest of an outer scope is taken to come in parts like this one.
            part = _Part(self._widest_level, self._count) if depth < max(self._limits) else None
            for above in range(limit.last, index - 1, -1):
                wider = self._levels[above]
                if len(placed):
                    keys.append(~wider.around(placed)[rows])
                if waiting > self._count:
                    keys.append(-np.minimum(self._room(above, part), waiting)[wider.numbers[rows]])
        keys.append(room[numbers])
        if (room[numbers] == room[numbers].min()).sum() > 1:
            keys.append(-self._fullness(level)[numbers])
        return list(numbers[np.lexsort(keys[::-1])].tolist())

    def _fewest(self, index: int, number: int, count: int) -> BoolArray:
        """The nodes of as few subdomains as hold `count` tasks: the roomiest whole, and the tightest for the rest."""
        nodes: BoolArray = self._levels[index].numbers == number
        lowest = self._part.level if self._part else 0
        if index <= lowest:
            return nodes
        below = lowest if self._limit.fills_gaps else index - 1
        level = self._levels[below]
        room = self._room(below) * nodes[level.sample]
        if room.sum() < count:
            return nodes  # some of its nodes are in no part
        order = np.argsort(room if self._limit.fills_gaps else -room, kind="stable")
        whole = order[: int(np.searchsorted(room[order].cumsum(), count))]
        rest = count - int(room[whole].sum())
        chosen = np.zeros(len(room), np.bool_)
        chosen[whole] = True
        chosen &= room > 0
        last = int(np.where(~chosen & (room >= rest), room, room.max() + 1).argmin())
        return chosen[level.numbers] | self._fewest(below, last, rest)


def _uniform_part(scopes: Scopes, count: int) -> _Part | None:
    """The size and level of the tasks' subgroups or slices, if there are several and all are alike."""
    shapes = {(scope and scope.limit and scope.limit.last, len(tasks)) for scope, tasks in scopes.parts().items()}
    level, size = shapes.pop()
    return _Part(level, size) if not shapes and isinstance(level, int) and size < count else None
