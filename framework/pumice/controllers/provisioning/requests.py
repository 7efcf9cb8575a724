"""Makes each Workload's ProvisioningRequests, and turns the autoscaler's answers into the states of its checks."""

from collections.abc import Iterable, Mapping

from pumice.controllers.base import Context, Controller, Effect
from pumice.controllers.provisioning.attempt import CONSUMES, Attempt, number_of
from pumice.errors import InputError
from pumice.manifests.fields import dig
from pumice.manifests.kinds import ADMISSION_CHECK, PROVISIONING_REQUEST_CONFIG, WORKLOAD, Kind, Object
from pumice.manifests.kueue.pod_marks import MANAGED
from pumice.manifests.kueue.provisioning import (
    POD_TEMPLATE,
    PROVISIONING_REQUEST,
    ProvisioningConfig,
    config_of,
    is_provisioning,
)
from pumice.manifests.kueue.status import WorkloadStatus
from pumice.manifests.meta import (
    condition_of,
    controller_of,
    is_deleting,
    is_true,
    key_of,
    labels_of,
    spec_of,
    status_of,
)
from pumice.manifests.store import Store
from pumice.manifests.writes import Event, Outcome, Write, create, delete
from pumice.model.timers import backoff
from pumice.model.values import format_time

_MADE = (PROVISIONING_REQUEST, POD_TEMPLATE)


def _by_workload(obj: Object) -> tuple[str, ...]:
    """The Workload for which Pumice or Kueue made this object. What other controllers make for one is theirs."""
    owner = controller_of(obj)
    if owner and owner["kind"] == WORKLOAD.name and MANAGED in labels_of(obj):
        return (f"{obj['metadata']['namespace']}/{owner['name']}",)
    return ()


def _by_check(workload: Object) -> list[str]:
    """The checks of a Workload that has quota."""
    status = status_of(workload)
    return [state["name"] for state in status.get("admissionChecks") or ()] if status.get("admission") else []


class Requests(Controller[str]):
    """Serves the provisioning checks of the Workloads that have quota. Keys are those of the Workloads.

    A failed request sets its check to Retry. The Workload is then evicted, which removes the request and counts the
    retry, and its next reservation gets a new request.
    """

    kinds = (WORKLOAD, ADMISSION_CHECK, PROVISIONING_REQUEST_CONFIG, *_MADE)
    needs = ((WORKLOAD, "patch status"), *((kind, verb) for kind in _MADE for verb in ("create", "delete")))

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._owned = {kind: self.store.index(kind, _by_workload) for kind in _MADE}
        self._checked = self.store.index(WORKLOAD, _by_check)

    def affected(self, kind: Kind, old: Object | None, new: Object | None) -> Iterable[str]:
        if kind in _MADE:
            return _by_workload(new or old or {})
        if kind is WORKLOAD:
            is_checked = any(each and status_of(each).get("admissionChecks") for each in (old, new))
            return (key_of(new or old or {}),) if is_checked else ()
        checks = (name for name, check in self.store.all(ADMISSION_CHECK).items() if is_provisioning(check))
        return [key for name in checks for key in self._checked[name]]

    def reconcile(self, key: str, now: float) -> Iterable[Effect]:
        workload = self.store.get(WORKLOAD, key)
        if not (workload and self.store.api_version(PROVISIONING_REQUEST)):
            return ()  # What a deleted Workload owned is left to the garbage collector.
        work = _Work(self.store, workload, {kind: self._owned[kind][key] for kind in _MADE}, now)
        return work.effects()

    def refused(self, key: str, write: Write, outcome: Outcome) -> Iterable[Event]:
        workload = self.store.get(WORKLOAD, key)
        if not workload or write.verb != "create" or outcome.status == 409:
            return ()
        message = f'Error creating {write.kind.name} "{write.name}": {outcome.message or outcome.status}'
        return (Event(workload, "FailedCreate", message, warning=True),)


class _Work:
    """One reconcile of one Workload."""

    def __init__(self, store: Store, workload: Object, owned: Mapping[Kind, Mapping[str, Object]], now: float) -> None:
        self._store = store
        self._workload = workload
        self._now = now
        self._owned = {kind: {obj["metadata"]["name"]: obj for obj in owned[kind].values()} for kind in _MADE}
        self._kept: set[tuple[Kind, str]] = set()
        self._creates: list[Write] = []
        self._events: list[Event] = []

    def effects(self) -> list[Effect]:
        workload, status = self._workload, WorkloadStatus(self._workload, self._now)
        has_quota = status.fields.get("admission") and not (status.true("Finished") or status.true("Evicted"))
        if has_quota and (states := status.fields.get("admissionChecks")):
            status.fields["admissionChecks"] = [self._next(state) for state in states]
        unused = [
            delete(kind, obj)
            for kind, objects in self._owned.items()
            for name, obj in objects.items()
            if (kind, name) not in self._kept and not is_deleting(obj)
        ]
        return [*status.writes(self._events), *unused, *(() if is_deleting(workload) else self._creates)]

    def _next(self, state: Object) -> Object:
        """The next version of an entry of `status.admissionChecks`."""
        check = self._store.get(ADMISSION_CHECK, state["name"])
        if not (check and is_provisioning(check)):
            return state
        if state["state"] == "Ready":
            return self._while_ready(state, check)
        if state["state"] != "Pending":
            return state
        try:
            config = config_of(self._store, check)
        except InputError as error:
            return self._changed(state, "Pending", f"the check is not active: {error}")
        attempt = Attempt(self._store, self._workload, state, config)
        if not attempt.templates:
            return self._changed(state, "Ready", "the provisioning request is not needed")
        if not (request := self._request_of(attempt)):
            return state
        if ended := self._ended(state, request, config):
            return ended
        provisioned = _message(request, "Provisioned")
        if is_true(request, "Provisioned"):
            return self._changed(state, "Ready", provisioned) | {"podSetUpdates": attempt.pod_set_updates(request)}
        return self._changed(state, "Pending", provisioned)

    def _while_ready(self, state: Object, check: Object) -> Object:
        """The pods depend on their request, so it stays whatever becomes of the config."""
        name = dig(state, "podSetUpdates", 0, "annotations", CONSUMES)
        if not (request := self._owned[PROVISIONING_REQUEST].get(name)):
            return state
        self._kept.add((PROVISIONING_REQUEST, name))
        self._kept.update((POD_TEMPLATE, each["podTemplateRef"]["name"]) for each in spec_of(request)["podSets"])
        try:
            config = config_of(self._store, check)
        except InputError:
            config = ProvisioningConfig(spec_of(request)["provisioningClassName"])
        return self._ended(state, request, config) or state

    def _request_of(self, attempt: Attempt) -> Object | None:
        """The attempt's request, if it is stored. If not, take the next step: its PodTemplates come first."""
        templates, request = self._owned[POD_TEMPLATE], self._owned[PROVISIONING_REQUEST].get(attempt.name)
        present = [name for name in attempt.templates if name in templates]
        current = [name for name in present if attempt.wants_template(templates[name])]
        self._kept.update((POD_TEMPLATE, name) for name in current)
        if request:  # The templates of one that Kueue made belong to the request, and so are not seen here.
            if is_deleting(request) or current != present or not attempt.wants_request(request):
                return None
            self._kept.add((PROVISIONING_REQUEST, attempt.name))
            return request
        if len(current) == len(attempt.templates):
            message = f'Created ProvisioningRequest: "{attempt.name}"'
            event = Event(self._workload, "ProvisioningRequestCreated", message)
            self._creates.append(create(PROVISIONING_REQUEST, attempt.request(), events=[event]))
        self._creates += [create(POD_TEMPLATE, obj) for name, obj in attempt.templates.items() if name not in present]
        return None

    def _ended(self, state: Object, request: Object, config: ProvisioningConfig) -> Object | None:
        """The check's next state, if the request has come to a bad end."""
        if is_true(request, "Failed"):
            what, message = "failure", _message(request, "Failed")
        elif is_true(request, "CapacityRevoked"):  # The nodes are gone, and replacement pods would wait for ever.
            return self._changed(state, "Rejected", _message(request, "CapacityRevoked"))
        elif is_true(request, "BookingExpired") and not is_true(self._workload, "Admitted"):
            what, message = "booking expired", _message(request, "BookingExpired")
        else:
            return None
        plan, number = config.retry_strategy, number_of(state)
        if number > plan.backoff_limit_count:
            return self._changed(state, "Rejected", message)
        pause = int(backoff(number, plan.backoff_base_seconds, plan.backoff_max_seconds))
        return self._changed(state, "Retry", f"Retrying after {what}: {message}") | {"requeueAfterSeconds": pause}

    def _changed(self, state: Object, to: str, message: str) -> Object:
        if to == state["state"]:
            return {**state, "message": message}
        told = f"Admission check {state['name']} updated state from {state['state']} to {to}"
        told += f" with message: {message}" if message else ""
        self._events.append(Event(self._workload, "AdmissionCheckUpdated", told))
        return {**state, "state": to, "message": message, "lastTransitionTime": format_time(self._now)}


def _message(request: Object, condition_type: str) -> str:
    return str((condition_of(request, condition_type) or {}).get("message", ""))
