"""Passes what `pumice` owns of a Workload's status on to Kueue's field managers."""

from collections.abc import Iterable

from pumice.controllers.base import Controller, Effect
from pumice.manifests.field_managers import handed_over
from pumice.manifests.kinds import WORKLOAD, Kind, Object
from pumice.manifests.meta import key_of
from pumice.manifests.writes import patch


class Handover(Controller[str]):
    """Rewrites `managedFields`, which the store keeps only where that is needed. Keys are those of the Workloads."""

    kinds = (WORKLOAD,)
    needs = ((WORKLOAD, "patch"),)
    reports = True

    def affected(self, kind: Kind, old: Object | None, new: Object | None) -> Iterable[str]:
        return (key_of(new),) if new and "managedFields" in new["metadata"] else ()

    def reconcile(self, key: str, now: float) -> Iterable[Effect]:
        workload = self.store.get(WORKLOAD, key)
        if workload and (entries := workload["metadata"].get("managedFields")):
            # An empty list would leave the entries as they are; one empty entry clears them.
            changes = {"metadata": {"managedFields": handed_over(entries) or [{}]}}
            yield patch(WORKLOAD, workload, changes, unchanged=True)
