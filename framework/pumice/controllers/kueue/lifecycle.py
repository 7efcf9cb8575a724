"""The status that one Workload should have next: reservation, checks, evictions, timeouts and the way back in line."""

from pumice.controllers.base import Effect, WakeAt
from pumice.manifests.kinds import Object
from pumice.manifests.kueue.admissions import write_admission
from pumice.manifests.kueue.config import AdmissionArgs
from pumice.manifests.kueue.status import WorkloadStatus, changed_at, checks_in, past_seconds
from pumice.manifests.kueue.stints import work_of_workload
from pumice.manifests.kueue.topology import with_assignments
from pumice.manifests.meta import is_deleting, spec_of
from pumice.manifests.writes import Event
from pumice.model.job import Job
from pumice.model.ledger import Ledger
from pumice.model.lost_work import Account
from pumice.model.quota import QuotaQueue
from pumice.model.records import NODE_FAILURES
from pumice.model.resources import EMPTY
from pumice.model.timers import backoff
from pumice.model.values import format_time, parse_time
from pumice.model.workload import Reservation, Workload, WorkloadEviction


class Lifecycle:
    """One reconcile of an unfinished Workload's status. `effects` gives the write, with its events and timers."""

    def __init__(
        self, obj: Object, job: Job, workload: Workload, ledger: Ledger, args: AdmissionArgs, now: float
    ) -> None:
        assert isinstance(job.queue, QuotaQueue)
        self._obj = obj
        self._job = job
        self._workload = workload
        self._queue = job.queue
        self._local = ledger.local_queues.get(workload.local_queue)
        self._args = args
        self._now = now
        self._status = WorkloadStatus(obj, now)
        self._events: list[Event] = []
        self._wakes: list[WakeAt] = []

    def effects(self) -> list[Effect]:
        status, held = self._status, self._workload.reservation
        if spec_of(self._obj).get("active") is False:
            self._deactivated()
        elif held and not held.recorded:
            self._reserve(held)
        elif held and not status.true("Evicted"):
            self._supervise(held)
        elif not status.fields.get("admission"):
            self._sync_checks(None)
            self._requeue()
        if status.fields.get("admission") and status.true("Evicted") and not self._workload.owner_kind:
            status.release()
        return [*status.writes(self._events), *self._wakes]

    def _event(self, reason: str, message: str, *, warning: bool = False) -> None:
        self._events.append(Event(self._obj, reason, message, warning))

    def _is_due(self, time: float) -> bool:
        if time > self._now:
            self._wakes.append(WakeAt(time))
        return time <= self._now

    def _reserve(self, held: Reservation) -> None:
        status, name = self._status, held.queue.name
        status.fields["admission"] = write_admission(held, self._workload.pod_sets)
        self._write_places(held)
        status.set("QuotaReserved", True, "QuotaReserved", f"Quota reserved in ClusterQueue {name}")
        for past in ("Evicted", "Preempted"):
            if condition := status.true(past):
                status.set(past, False, "QuotaReserved", f"Previously: {condition.get('message', '')}")
        waited = max(0, self._now - self._job.waiting_since)
        self._event("QuotaReserved", f"Quota reserved in ClusterQueue {name}, wait time since queued was {waited:.0f}s")
        self._sync_checks(held)
        self._admit(name)

    def _write_places(self, held: Reservation) -> None:
        if not held.topology_recorded:
            fields = self._status.fields
            fields["admission"] = with_assignments(fields["admission"], held.topology, self._obj["apiVersion"])
            fields.pop("unhealthyNodes", None)

    def _admit(self, queue: str) -> None:
        status = self._status
        status.sync_admitted()
        if status.true("Admitted"):
            waited = max(0, int(self._now - changed_at(status.get("QuotaReserved") or EMPTY)))
            self._event("Admitted", f"Admitted by ClusterQueue {queue}, wait time since reservation was {waited}s")

    def _sync_checks(self, held: Reservation | None) -> None:
        """List the AdmissionChecks that apply. Before the Workload has flavors, those are the ones for all flavors."""
        queue, fields = self._queue, self._status.fields
        present = {check.get("name"): check for check in fields.get("admissionChecks") or ()}
        if queue.unreadable or not (present or queue.policy.checks):
            return
        given = {flavor for each in held.allotments for flavor in each.flavors.values()} if held else None
        listed = {flavor for group in queue.policy.groups for flavor in group.flavors}
        checks = [
            present.get(name)
            or {"name": name, "state": "Pending", "message": "", "lastTransitionTime": format_time(self._now)}
            for name, flavors in queue.policy.checks
            if not flavors or (listed <= set(flavors) if given is None else not given.isdisjoint(flavors))
        ]
        if present.keys() != {check["name"] for check in checks}:
            fields["admissionChecks"] = checks or None

    def _supervise(self, held: Reservation) -> None:
        """Take the next step for a Workload whose reservation is stored: admit it, evict it or let it run."""
        status, eviction = self._status, self._workload.eviction
        if eviction:
            if not is_deleting(status.obj):
                self._preempt(eviction)
            return
        if status.true("DeactivationTarget"):
            return
        self._write_places(held)
        self._sync_checks(held)
        if rejected := checks_in(status.fields, "Rejected"):
            status.set("DeactivationTarget", True, "AdmissionCheck", _describe(rejected))
            self._event("AdmissionCheckRejected", f"Deactivated due to {_describe(rejected)}", warning=True)
        elif retrying := checks_in(status.fields, "Retry"):
            time = max(changed_at(each) + (each.get("requeueAfterSeconds") or 0) for each in retrying)
            self._back_off(time if time > self._now else None)
            self._evict("AdmissionCheck", f"Evicted due to {_describe(retrying)}")
        elif admitted := status.true("Admitted"):
            self._run(changed_at(admitted))
        elif why := self._closed():
            status.unreserve(*why)
        else:
            self._admit(held.queue.name)

    def _closed(self) -> tuple[str, str] | None:
        """Why a reservation that has not passed its checks is cancelled."""
        local, queue = self._local, self._queue
        if not (local and local.exists):
            return "Misconfigured", f"LocalQueue {spec_of(self._obj).get('queueName')} is terminating or missing"
        if not (queue.exists and queue.open):
            return "Misconfigured", f"ClusterQueue {queue.name} is terminating or missing"
        if local.stop != "None":
            return "Suspended", f"LocalQueue {spec_of(self._obj).get('queueName')} is stopped"
        return ("Suspended", f"ClusterQueue {queue.name} is stopped") if queue.policy.stop != "None" else None

    def _run(self, admitted_at: float) -> None:
        limit = spec_of(self._obj).get("maximumExecutionTimeSeconds")
        if self._local and self._local.stop == "HoldAndDrain":
            self._evict("LocalQueueStopped", "The LocalQueue is stopped")
        elif self._queue.policy.stop == "HoldAndDrain":
            self._evict("ClusterQueueStopped", "The ClusterQueue is stopped")
        elif isinstance(limit, int) and self._is_due(admitted_at + limit - past_seconds(self._status.fields)):
            cause = "MaximumExecutionTimeExceeded"
            self._status.set("DeactivationTarget", True, cause, "exceeding the maximum execution time")
            self._event(cause, f"The maximum execution time ({limit}s) exceeded", warning=True)
        else:
            self._await_pods(admitted_at)

    def _await_pods(self, admitted_at: float) -> None:
        waits, status = self._args.wait_for_pods_ready, self._status
        if not waits or status.true("PodsReady"):
            return
        ready = status.get("PodsReady") or EMPTY
        cause, deadline = "WaitForStart", admitted_at + waits.timeout
        if ready.get("reason") == "WaitForRecovery":
            timeout = waits.timeout if waits.recovery_timeout is None else waits.recovery_timeout
            if not timeout:
                return
            cause, deadline = "WaitForRecovery", max(admitted_at, changed_at(ready)) + timeout
        if not self._is_due(deadline):
            return
        plan, count = waits.requeuing_strategy, ((status.fields.get("requeueState") or EMPTY).get("count") or 0) + 1
        if plan.backoff_limit_count is not None and count > plan.backoff_limit_count:
            why = "exceeding the maximum number of re-queuing retries"
            status.set("DeactivationTarget", True, "RequeuingLimitExceeded", why)
            return
        status.fields["requeueState"] = {"count": count}
        self._back_off(self._now + backoff(count, plan.backoff_base_seconds, plan.backoff_max_seconds))
        self._evict("PodsReadyTimeout", f"Exceeded the PodsReady timeout {self._job.key}", cause)

    def _back_off(self, until: float | None) -> None:
        state = {
            key: value
            for key, value in (self._status.fields.get("requeueState") or EMPTY).items()
            if key != "requeueAt"
        }
        state |= {} if until is None else {"requeueAt": format_time(until)}
        self._status.fields["requeueState"] = state or None

    def _preempt(self, eviction: WorkloadEviction) -> None:
        """Write an eviction that a session decided, but not before the claim is stored, so that a restart finds it."""
        claimant = eviction.claimant
        if eviction.reason == NODE_FAILURES:
            self._evict(NODE_FAILURES, eviction.message)
            return
        if claimant and claimant.workload and claimant.workload.claim and not claimant.workload.claim.recorded:
            return
        self._status.set("Preempted", True, eviction.reason, eviction.message)
        self._event("Preempted", self._told(eviction.message))
        self._evict("Preempted", eviction.message)

    def _deactivated(self) -> None:
        status = self._status
        target = status.true("DeactivationTarget") or EMPTY
        status.remove("DeactivationTarget")
        status.fields.pop("requeueState", None)
        if not status.true("Evicted"):
            message = "The workload is deactivated" + (f" due to {target.get('message')}" if target else "")
            self._evict("Deactivated", message, target.get("reason", ""))

    def _evict(self, reason: str, message: str, cause: str = "") -> None:
        fields = self._status.fields
        full = f"{reason}DueTo{cause}" if cause and reason == "Deactivated" else reason
        self._status.set("Evicted", True, full, message)
        if fields.get("admissionChecks"):
            fields["admissionChecks"] = [self._reset(check) for check in fields["admissionChecks"]]
        counts = {
            (each.get("reason"), each.get("underlyingCause")): each.get("count", 0)
            for each in (fields.get("schedulingStats") or EMPTY).get("evictions") or ()
        }
        counts[reason, cause] = counts.get((reason, cause), 0) + 1
        evictions = [{"reason": why, "underlyingCause": under, "count": n} for (why, under), n in counts.items()]
        fields["schedulingStats"] = {"evictions": evictions}
        if fields.get("admission"):
            self._event(f"EvictedDueTo{full}", self._told(message))

    def _told(self, message: str) -> str:
        """An eviction's message for an event, which adds the cost. Conditions keep Kueue's wording."""
        if (eviction := self._workload.eviction) and eviction.told and eviction.message == message:
            return str(eviction.told)
        return str(Account(message, str(work_of_workload(self._job, self._obj, self._now))))

    def _reset(self, check: Object) -> Object:
        if (state := check.get("state")) == "Pending":
            return check
        message = f"Reset to Pending after eviction. Previously: {state}"
        reset = {
            "name": check["name"],
            "state": "Pending",
            "message": message,
            "lastTransitionTime": format_time(self._now),
        }
        return reset | ({"retryCount": (check.get("retryCount") or 0) + 1} if state == "Retry" else {})

    def _requeue(self) -> None:
        status = self._status
        if time := (status.fields.get("requeueState") or EMPTY).get("requeueAt"):
            if not self._is_due(parse_time(time)):
                return
            self._back_off(None)
        requeued = status.get("Requeued") or EMPTY
        reason = str(requeued.get("reason")) if requeued.get("status") == "False" else ""
        if reason.startswith("Deactivated"):
            status.set("Requeued", True, "Reactivated", "The workload was reactivated")
        elif reason in ("PodsReadyTimeout", "AdmissionCheck"):
            status.set("Requeued", True, "BackoffFinished", "The workload backoff was finished")
        elif reason == "LocalQueueStopped" and self._local and self._local.exists and self._local.stop == "None":
            status.set("Requeued", True, "LocalQueueRestarted", "The LocalQueue was restarted after being stopped")
        elif reason == "ClusterQueueStopped" and self._queue.exists and self._queue.policy.stop == "None":
            status.set("Requeued", True, "ClusterQueueRestarted", "The ClusterQueue was restarted after being stopped")


def _describe(checks: list[Object]) -> str:
    parts = (f'"{each.get("name")}"' + (f" ({each['message']})" if each.get("message") else "") for each in checks)
    return f"AdmissionCheck{'s' if len(checks) > 1 else ''} in {checks[0]['state']} state: {'; '.join(parts)}"
