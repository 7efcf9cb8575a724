"""The sleeping classes for which `reclaim` or `preempt` had nobody to evict, or no right to.

That is most of a long backlog, and it changes for a whole queue at once: one of its pods ends, and hundreds of jobs are
within its share, although only the first will get the room. So these classes are not woken. The action that refused
them looks at them again, in their order, and stops as soon as the share is used up or nobody is left to evict.
"""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from pumice.model.changes import FREED
from pumice.model.queue import Queue
from pumice.model.reasons import Reason
from pumice.model.resources import Resources
from pumice.session.lines import EquivalenceClass, Line
from pumice.session.needs import QuotaNeed

LESS_RESERVED = "less reserved"
"""The topic of any reservation holding less quota than it did."""


class _Wait(NamedTuple):
    """What could lift one class's refusal."""

    needs: list[QuotaNeed]
    """Any of these. In the class's own queue, what reservations hold counts as used."""
    topics: list[str]


class BidderGroup:
    """The classes of one line and priority that one action has refused."""

    def __init__(self, line: Line, queue: Queue) -> None:
        self.line = line
        self.queue = queue
        self.waits: dict[EquivalenceClass, _Wait] = {}
        self.topics: set[str] = set()
        """Those of all `waits`. Classes that have left count until the next of these comes up."""
        self.is_shut = False
        """One of them has shown that the others need no turn until the group `hear`s of a change."""
        self._called: set[EquivalenceClass] = set()
        """Those for which a topic has come up since their last turn."""
        self._most: dict[tuple[Queue, str], int] = {}
        """The easiest need for each queue and resource. Classes that have left count until `forget_needs`."""

    def add(self, alike: EquivalenceClass, needs: list[QuotaNeed], topics: list[str]) -> None:
        self.waits[alike] = _Wait(needs, topics)
        self._called.discard(alike)
        self.topics.update(topics)
        self._note_needs(needs)

    def remove(self, alike: EquivalenceClass) -> None:
        del self.waits[alike]
        self._called.discard(alike)

    def hear(self, topics: set[str]) -> bool:
        """Take in the topics of a new cycle. Returns whether any class may be due because of them."""
        if was_called := not self.topics.isdisjoint(topics):
            self._called.update(alike for alike, wait in self.waits.items() if not topics.isdisjoint(wait.topics))
            self.topics = set().union(*(wait.topics for alike, wait in self.waits.items() if alike not in self._called))
        self.is_shut = False
        return was_called or FREED in topics or LESS_RESERVED in topics

    def any_is_due(self, held: Resources) -> bool:
        """A quick test, which fails only if `is_due` would for every class."""
        is_met = (self._is_met(queue, resource, most, held) for (queue, resource), most in self._most.items())
        return not self.is_shut and (bool(self._called) or any(is_met))

    def is_due(self, alike: EquivalenceClass, held: Resources) -> bool:
        """Whether the class's refusal may be lifted. `held` is what the reservations ahead of it hold in its queue."""
        if (wait := self.waits.get(alike)) is None:
            return False
        for need in wait.needs:
            if self._is_met(need.queue, need.resource, need.most, held):
                return True
        return alike in self._called

    def shut(self, action: str, reason: Reason, held: Resources) -> None:
        """One class has nobody to evict, so neither have those that would be next. They stay due."""
        self.is_shut = True
        for alike in self.waits:
            if self.is_due(alike, held):
                alike.verdict.set_eviction_reason(action, reason)

    def forget_needs(self) -> None:
        self._most = {}
        self._note_needs(need for wait in self.waits.values() for need in wait.needs)

    def _note_needs(self, needs: Iterable[QuotaNeed]) -> None:
        for need in needs:
            key = need.queue, need.resource
            self._most[key] = max(need.most, self._most.get(key, need.most))

    def _is_met(self, queue: Queue, resource: str, most: int, held: Resources) -> bool:
        return queue.allocated.get(resource, 0) + (held.get(resource, 0) if queue is self.queue else 0) <= most


class Bidders:
    """All such groups, and which of them each action has to look at."""

    def __init__(self) -> None:
        self._groups: dict[tuple[Line, int], dict[str, BidderGroup]] = {}
        """By line and priority, then by the action's name."""
        self._keys: dict[EquivalenceClass, tuple[Line, int]] = {}
        self._to_look_at: dict[str, dict[BidderGroup, None]] = {}
        self._topics = {FREED, LESS_RESERVED}
        """All that any group has listened to since the last of them came up."""

    def add(self, action: str, alike: EquivalenceClass, needs: list[QuotaNeed], topics: list[str]) -> BidderGroup:
        job = alike.members[0].job
        key = self._keys.setdefault(alike, (alike.line, job.priority))
        by_action = self._groups.get(key) or self._groups.setdefault(key, {})
        group = by_action.get(action) or by_action.setdefault(action, BidderGroup(alike.line, job.queue))
        group.add(alike, needs, topics)
        self._topics.update(topics)
        return group

    def remove(self, alike: EquivalenceClass, action: str | None = None) -> None:
        """From one action's group, or from all."""
        if (key := self._keys.get(alike) if action else self._keys.pop(alike, None)) is None:
            return
        by_action = self._groups.get(key, {})
        for name, group in list(by_action.items()):
            if action in (name, None) and alike in group.waits:
                group.remove(alike)
                if not group.waits:
                    del by_action[name]
        if not by_action:
            self._groups.pop(key, None)

    def put_off(self, alike: EquivalenceClass, action: str) -> None:
        """Give the rest of the class's group no turn before the next cycle, which has to hear of `FREED`."""
        if (key := self._keys.get(alike)) and (group := self._groups.get(key, {}).get(action)):
            group.is_shut = True

    def hear(self, topics: set[str]) -> None:
        """At the start of a cycle."""
        if self._topics.isdisjoint(topics):
            return
        self._topics = {FREED, LESS_RESERVED}
        for by_action in self._groups.values():
            for action, group in by_action.items():
                if group.hear(topics):
                    self._to_look_at.setdefault(action, {})[group] = None
                self._topics.update(group.topics)

    def take(self, action: str) -> Collection[BidderGroup]:
        """The groups in which something has happened since the action last ran."""
        return self._to_look_at.pop(action, ())
