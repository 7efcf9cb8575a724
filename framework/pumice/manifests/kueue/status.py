"""Drafts of a status: change one freely, then ask for the write that stores the difference."""

from collections.abc import Iterable

from pumice.manifests.field_managers import as_apply
from pumice.manifests.kinds import WORKLOAD, Kind, Object
from pumice.manifests.kueue.names import past_seconds_field
from pumice.manifests.kueue.topology import is_delayed
from pumice.manifests.meta import find_condition, status_of
from pumice.manifests.writes import Event, Write, difference, patch
from pumice.model.records import NODE_FAILURES
from pumice.model.values import format_time, parse_time

DELAYED_TOPOLOGY = "PendingDelayedTopologyRequests"
_LONGEST_MESSAGE = 32768
_REQUEUED_AT_ONCE = ("Preempted", NODE_FAILURES)


def changed_at(condition: Object) -> float:
    return parse_time(condition.get("lastTransitionTime"))


def checks_in(status: Object, *states: str) -> list[Object]:
    checks: Iterable[Object] = status.get("admissionChecks") or ()
    return [check for check in checks if check.get("state") in states]


def past_seconds(status: Object) -> int:
    """How long a Workload ran before its present admission."""
    return int(status.get(past_seconds_field("/v1beta2")) or status.get(past_seconds_field("/v1beta1")) or 0)


class Status:
    """A draft of an object's status, which starts from the stored one."""

    def __init__(self, kind: Kind, obj: Object, now: float) -> None:
        self.kind = kind
        self.obj = obj
        self.now = now
        self.fields: Object = dict(status_of(obj))
        """A shallow copy: replace values, never change them in place."""

    @property
    def _present(self) -> Object:
        return {key: value for key, value in self.fields.items() if value is not None}

    def get(self, condition_type: str) -> Object | None:
        return find_condition(self.fields, condition_type)

    def true(self, condition_type: str) -> Object | None:
        """The condition, if it is True."""
        condition = self.get(condition_type)
        return condition if condition and condition.get("status") == "True" else None

    def set(self, condition_type: str, holds: bool, reason: str, message: str) -> bool:
        """Set a condition, and say whether it changed. Its time moves only when `holds` does."""
        old = self.get(condition_type)
        new: Object = {
            "type": condition_type,
            "status": str(holds),
            "reason": reason,
            "message": message[:_LONGEST_MESSAGE],
            "observedGeneration": self.obj["metadata"].get("generation", 1),
        }
        kept = old.get("lastTransitionTime") if old and old.get("status") == new["status"] else None
        new["lastTransitionTime"] = kept or format_time(self.now)
        if new == old:
            return False
        conditions = self.fields.get("conditions") or []
        self.fields["conditions"] = [new if each is old else each for each in conditions] if old else [*conditions, new]
        return True

    def remove(self, condition_type: str) -> None:
        if old := self.get(condition_type):
            self.fields["conditions"] = [each for each in self.fields["conditions"] if each is not old]

    def writes(self, events: Iterable[Event] = ()) -> list[Write]:
        """One patch, or none if nothing changed. It is refused if someone else wrote first, as lists are replaced."""
        stored = status_of(self.obj)
        changes = self.fields != stored and difference(stored, self._present)
        return [patch(self.kind, self.obj, {"status": changes}, unchanged=True, events=events)] if changes else []


class WorkloadStatus(Status):
    """A draft of a Workload's status, with the steps that change several conditions together."""

    def __init__(self, workload: Object, now: float) -> None:
        super().__init__(WORKLOAD, workload, now)

    def writes(self, events: Iterable[Event] = ()) -> list[Write]:
        writes = super().writes(events)
        for write in writes:
            write.as_apply = as_apply(self.obj, self._present)
        return writes

    def release(self, *, requeue: bool | None = None) -> None:
        """Give up the quota of an evicted Workload whose pods have stopped.

        It goes back in line at once if it was preempted, unless `requeue` says otherwise. After other evictions the
        Workload controller decides when.
        """
        evicted = self.true("Evicted") or {}
        reason, message = evicted.get("reason", "Preempted"), evicted.get("message", "")
        self.set("Requeued", reason in _REQUEUED_AT_ONCE if requeue is None else requeue, reason, message)
        self.unreserve("PendingEvaluation", message)

    def unreserve(self, reason: str, message: str) -> bool:
        """Say that the Workload holds no quota, and why. Returns whether that changed the condition QuotaReserved."""
        self.fields.pop("admission", None)
        changed = self.set("QuotaReserved", False, reason, message)
        self.sync_admitted()
        return changed

    def sync_admitted(self) -> None:
        """Derive the condition Admitted from the reservation, the checks and the topology."""
        reserved = self.fields.get("admission")
        is_ready = all(check.get("state") == "Ready" for check in self.fields.get("admissionChecks") or ())
        if reserved and is_ready and not is_delayed(reserved):
            self.set("Admitted", True, "Admitted", "The workload is admitted")
            return
        if admitted := self.true("Admitted"):
            ran = max(0, int(self.now - changed_at(admitted)))
            # One that is reactivated after using up its time starts afresh.
            used_up = str((self.true("Evicted") or {}).get("reason")).endswith("MaximumExecutionTimeExceeded")
            self.fields[past_seconds_field(self.obj["apiVersion"])] = (
                None if used_up else past_seconds(self.fields) + ran
            )
        if reserved and is_ready:
            self.set("Admitted", False, DELAYED_TOPOLOGY, "There are pending delayed topology requests")
        elif reserved:
            self.set("Admitted", False, "UnsatisfiedAdmissionChecks", "The workload has not all checks ready")
        else:
            self.set("Admitted", False, "NoReservation", "The workload has no reservation")
