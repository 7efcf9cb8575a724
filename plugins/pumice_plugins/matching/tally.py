"""Counts of pods by node, stored sparsely: thousands of gangs may each have their own."""

from array import array
from itertools import compress

import numpy as np

from pumice.api import FloatArray, IntArray


class Tally:
    """A count for each node row that has any, kept both with and without the pods that are leaving."""

    __slots__ = ("_rows", "_slots", "_staying", "_with_leavers")

    def __init__(self) -> None:
        self._slots: dict[int, int] = {}
        self._rows = array("q")
        self._staying = array("d")
        self._with_leavers = array("d")

    def __bool__(self) -> bool:
        return bool(self._slots)

    def add(self, row: int, amount: int, stays: bool) -> None:
        slot = self._slots.get(row)
        if slot is None:
            self._slots[row] = len(self._rows)
            self._rows.append(row)
            self._staying.append(amount if stays else 0)
            self._with_leavers.append(amount)
            return
        self._with_leavers[slot] += amount
        if stays:
            self._staying[slot] += amount
        if not (self._with_leavers[slot] or self._staying[slot]):
            self._slots[self._rows[-1]] = slot
            del self._slots[row]
            rows, staying, with_leavers = self._rows, self._staying, self._with_leavers
            rows[slot], staying[slot], with_leavers[slot] = rows[-1], staying[-1], with_leavers[-1]
            del rows[-1], staying[-1], with_leavers[-1]

    def at(self, row: int) -> tuple[float, float]:
        """The row's sum without the leavers, and with them."""
        slot = self._slots.get(row)
        return (0, 0) if slot is None else (self._staying[slot], self._with_leavers[slot])

    def occupied_rows(self, with_leavers: bool = False) -> list[int]:
        """The rows whose sum is not 0."""
        return list(compress(self._rows, self._with_leavers if with_leavers else self._staying))

    def by_row(self, size: int, with_leavers: bool = False) -> FloatArray:
        sums = np.zeros(size)
        sums[np.array(self._rows)] = self._with_leavers if with_leavers else self._staying
        return sums

    def by_domain(self, codes: IntArray, size: int) -> FloatArray:
        """The sums without the leavers by each row's code, which is below `size`. Code 0 stands for no domain."""
        if not self._slots:
            return np.zeros(size)
        sums: FloatArray = np.bincount(codes.take(self._rows), self._staying, size)  # type: ignore[assignment]
        sums[0] = 0
        return sums
