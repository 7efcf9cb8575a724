"""The free volumes of one storage class, as arrays."""

from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache

import numpy as np

from pumice.api import BoolArray, FloatArray, IntArray, NodeTerm, Selector
from pumice_plugins.predicates.volumes.objects import Claim, Storage, Volume


class Pool:
    """Finds which of a storage class's free volumes suit a claim, and which nodes can reach them.

    A mask of volumes has one element for each volume, the smallest first. `rows_of` gives the node rows that each node
    affinity reaches.
    """

    def __init__(
        self, volumes: Sequence[Volume], rows_of: Mapping[tuple[NodeTerm, ...] | None, IntArray], node_count: int
    ) -> None:
        self._volumes = sorted(volumes, key=lambda volume: (volume.offers.size, volume.name))
        self._index = {volume.name: index for index, volume in enumerate(self._volumes)}
        self._node_count = node_count
        affinities: dict[tuple[NodeTerm, ...] | None, int] = {}
        self._affinity_of = np.array(
            [affinities.setdefault(each.affinity, len(affinities)) for each in self._volumes], np.int64
        )
        rows = [rows_of[affinity] for affinity in affinities]
        # Two parallel arrays list each distinct affinity with each node row that it reaches.
        self._pair_rows = np.concatenate([np.zeros(0, np.int64), *rows])
        self._pair_affinities = np.repeat(np.arange(len(rows)), [len(reached) for reached in rows] or 0)
        self._suiting = lru_cache(maxsize=64)(self._find_suiting)

    def suiting(self, claim: Claim, taken: Collection[str] = ()) -> BoolArray:
        """A mask of the volumes that could serve the claim, without those named in `taken`."""
        mask = self._suiting(claim.wants, claim.selector).copy()
        mask[[self._index[name] for name in taken if name in self._index]] = False
        return mask

    def count_by_row(self, volumes: BoolArray) -> FloatArray:
        """How many of the volumes in the mask each node can reach."""
        by_affinity = np.bincount(self._affinity_of, volumes)
        return np.bincount(self._pair_rows, by_affinity[self._pair_affinities], self._node_count).astype(float)

    def smallest(self, volumes: BoolArray, row: int) -> Volume | None:
        """The smallest volume in the mask that the node in this row can reach."""
        there = (volumes & np.isin(self._affinity_of, self._pair_affinities[self._pair_rows == row])).nonzero()[0]
        return self._volumes[there[0]] if len(there) else None

    def _find_suiting(self, wants: Storage, selector: Selector) -> BoolArray:
        return np.array([each.offers.covers(wants) and selector.matches(each.labels) for each in self._volumes], bool)
