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
    """None stands for never."""
    return min((time for time in times if time is not None), default=None)


class Timers(Generic[Key]):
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
        heap = self._heap
        while heap and self._times.get(heap[0][2]) != heap[0][0]:
            heapq.heappop(heap)
        return heap[0][0] if heap else None

    def pop_due(self, now: float) -> list[Key]:
        due = []
        while (time := self.next_time()) is not None and time <= now:
            key = heapq.heappop(self._heap)[2]
            del self._times[key]
            due.append(key)
        return due
