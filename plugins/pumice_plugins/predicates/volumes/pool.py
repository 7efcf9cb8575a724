"""The free volumes of one storage class, as arrays."""

from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache

import numpy as np

from pumice.api import BoolArray, FloatArray, IntArray, NodeTerm, Selector
from pumice_plugins.predicates.volumes.objects import Claim, Storage, Volume


class Pool:
    """Masks here have one element for each volume, the smallest first. Volumes of equal affinity share a place."""

    def __init__(
        self, volumes: Sequence[Volume], rows_of: Mapping[tuple[NodeTerm, ...] | None, IntArray], node_count: int
    ) -> None:
        self._volumes = sorted(volumes, key=lambda volume: (volume.offers.size, volume.name))
        self._index = {volume.name: index for index, volume in enumerate(self._volumes)}
        self._node_count = node_count
        places: dict[tuple[NodeTerm, ...] | None, int] = {}
        self._places = np.array([places.setdefault(each.affinity, len(places)) for each in self._volumes], np.int64)
        rows = [rows_of[affinity] for affinity in places]
        # Each place with each row that it reaches.
        self._pair_rows = np.concatenate([np.zeros(0, np.int64), *rows])
        self._pair_places = np.repeat(np.arange(len(rows)), [len(reached) for reached in rows] or 0)
        self._suiting = lru_cache(maxsize=64)(self._find_suiting)

    def suiting(self, claim: Claim, taken: Collection[str] = ()) -> BoolArray:
        mask = self._suiting(claim.wants, claim.selector).copy()
        mask[[self._index[name] for name in taken if name in self._index]] = False
        return mask

    def count_by_row(self, volumes: BoolArray) -> FloatArray:
        by_place = np.bincount(self._places, volumes)
        return np.bincount(self._pair_rows, by_place[self._pair_places], self._node_count).astype(float)

    def smallest(self, volumes: BoolArray, row: int) -> Volume | None:
        there = (volumes & np.isin(self._places, self._pair_places[self._pair_rows == row])).nonzero()[0]
        return self._volumes[there[0]] if len(there) else None

    def _find_suiting(self, wants: Storage, selector: Selector) -> BoolArray:
        return np.array([each.offers.covers(wants) and selector.matches(each.labels) for each in self._volumes], bool)
