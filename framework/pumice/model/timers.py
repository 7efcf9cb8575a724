"""Deadlines by key, on whatever clock the caller passes in."""

import heapq
import itertools
from collections.abc import Hashable
from typing import Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)


def backoff(failures: int, first: float = 0.1, longest: float = 60.0) -> float:
    """The pause after this many failures in a row."""
    return min(first * 2.0 ** min(failures - 1, 30), longest)


def earliest(*times: float | None) -> float | None:
    """The earliest of some times, among which None stands for never."""
    first = None
    for time in times:
        if time is not None and (first is None or time < first):
            first = time
    return first


class Timers(Generic[Key]):
    """At most one deadline for each key."""

    def __init__(self) -> None:
        self._times: dict[Key, float] = {}
        self._heap: list[tuple[float, int, Key]] = []
        self._serial = itertools.count()

    def __len__(self) -> int:
        return len(self._times)

    def __contains__(self, key: Key) -> bool:
        return key in self._times

    def set(self, key: Key, time: float) -> None:
        """Fire at `time`, unless the key is already set to fire earlier."""
        if key in self._times and self._times[key] <= time:
            return
        self._times[key] = time
        heapq.heappush(self._heap, (time, next(self._serial), key))
        if len(self._heap) > 64 + 4 * len(self._times):
            self._heap = sorted((due, next(self._serial), live) for live, due in self._times.items())

    def cancel(self, key: Key) -> None:
        self._times.pop(key, None)

    def next_time(self) -> float | None:
        """When the first timer fires; None if none is set."""
        heap = self._heap
        while heap:
            time, _, key = heap[0]
            if self._times.get(key) == time:
                return time
            heapq.heappop(heap)  # It was cancelled, or set to an earlier time.
        return None

    def pop_due(self, now: float) -> list[Key]:
        """Remove the keys whose time has come, and return them, the earliest first."""
        due = []
        while self._times and (time := self.next_time()) is not None and time <= now:
            _, _, key = heapq.heappop(self._heap)
            del self._times[key]
            due.append(key)
        return due
