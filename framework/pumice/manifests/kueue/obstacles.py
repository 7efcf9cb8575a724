"""Why a Workload is not in its queue's line, or why its pods may not start. The codes are Kueue's reasons."""

from pumice.manifests.kinds import Object
from pumice.manifests.kueue.names import GATED_BY, JOB_UID
from pumice.manifests.kueue.scope import namespace_labels
from pumice.manifests.kueue.status import DELAYED_TOPOLOGY, checks_in
from pumice.manifests.kueue.topology import is_delayed
from pumice.manifests.meta import annotations_of, is_deleting, labels_of, spec_of, status_of
from pumice.manifests.store import Store
from pumice.model.local_queue import LocalQueue
from pumice.model.quota import QuotaQueue
from pumice.model.reasons import Reason
from pumice.model.resources import EMPTY
from pumice.model.workload import Workload

Conditions = dict[str, Object]
MISCONFIGURED, SUSPENDED, PENDING = "Misconfigured", "Suspended", "PendingEvaluation"


def conditions_of(obj: Object) -> Conditions:
    return {each.get("type"): each for each in status_of(obj).get("conditions") or ()}


def holds(conditions: Conditions, name: str) -> bool:
    return name in conditions and conditions[name].get("status") == "True"


def is_orphaned(workload: Object) -> bool:
    """Whether the Workload was made for a job, which has since been deleted without its dependents."""
    return bool(labels_of(workload).get(JOB_UID)) and not workload["metadata"].get("ownerReferences")


def ended(obj: Object, conditions: Conditions) -> Reason | None:
    """Why the Workload needs no quota any more: it has finished, has lost its job or is deactivated."""
    if holds(conditions, "Finished"):
        return Reason("it has finished", "Finished", permanent=True)
    if is_orphaned(obj):
        return Reason("its job no longer exists", "Finished", permanent=True)
    if spec_of(obj).get("active") is False:
        evicted = conditions.get("Evicted", EMPTY)
        why = evicted.get("message") if str(evicted.get("reason")).startswith("Deactivated") else None
        return Reason(
            f"{why or 'The workload is deactivated'}; set spec.active to resume it", "Deactivated", permanent=True
        )
    return None


def held_back(obj: Object, conditions: Conditions) -> Reason | None:
    """What in the Workload's own state keeps it from waiting for quota."""
    status = status_of(obj)
    reserved, requeued = conditions.get("QuotaReserved", EMPTY), conditions.get("Requeued", EMPTY)
    if is_deleting(obj):
        return Reason("it is being deleted", PENDING)
    if gates := annotations_of(obj).get(GATED_BY):
        return Reason(f"Admission is gated by: {gates}", "AdmissionGated")
    if reserved.get("reason") == "OnHold":
        return Reason(reserved.get("message", ""), "OnHold")
    if checks_in(status, "Retry", "Rejected") or holds(conditions, "DeactivationTarget"):
        return Reason("The workload has failed admission checks, or is being deactivated", PENDING)
    if holds(conditions, "WaitingForReplacementPods"):
        return Reason("it waits for its pods to be replaced", PENDING)
    if time := (status.get("requeueState") or EMPTY).get("requeueAt"):
        return Reason(f"it backs off until {time}: {requeued.get('message', '')}".removesuffix(": "), PENDING)
    if requeued.get("status") == "False" and requeued.get("reason") != "Inadmissible":
        return Reason(f"it has not been requeued: {requeued.get('message', '')}", PENDING)
    return None


def is_pending(obj: Object, conditions: Conditions, local: LocalQueue) -> bool:
    """Whether Kueue counts a Workload that has no quota among the pending ones of its queues."""
    on_hold = conditions.get("QuotaReserved", EMPTY).get("reason") == "OnHold"
    set_aside = on_hold or annotations_of(obj).get(GATED_BY) or holds(conditions, "WaitingForReplacementPods")
    return local.stop == "None" and not set_aside


def shut_out(local: LocalQueue, queue: QuotaQueue, store: Store) -> Reason | None:
    """What in the Workload's LocalQueue or ClusterQueue keeps it from waiting for quota."""
    namespace, _, name = local.key.partition("/")
    if not local.exists:
        return Reason(
            f"LocalQueue {name} doesn't exist" if name else "it names no LocalQueue", MISCONFIGURED, permanent=True
        )
    if local.problem:
        return Reason(f"LocalQueue {name} is invalid: {local.problem}", MISCONFIGURED, permanent=True)
    if local.stop != "None":
        return Reason(f"LocalQueue {name} is inactive", SUSPENDED)
    if not queue.exists:
        return Reason(f"ClusterQueue {local.cluster_queue} doesn't exist", MISCONFIGURED, permanent=True)
    if queue.inactive:
        code = SUSPENDED if queue.inactive.reason == "Stopped" else MISCONFIGURED
        return Reason(f"ClusterQueue {queue.name} is inactive: {queue.inactive.message}", code, queue=queue.name)
    selector = queue.policy.namespaces
    if selector is None or not selector.matches(namespace_labels(store, namespace)):
        fix = "" if selector else f"; ClusterQueue {queue.name} has no namespaceSelector, and {{}} would match all"
        message = f"Workload namespace doesn't match ClusterQueue selector{fix}"
        return Reason(message, MISCONFIGURED, queue=queue.name, permanent=True)
    return None


def not_started(obj: Object, workload: Workload) -> Reason | None:
    """Why the pods of a Workload that holds quota may not start."""
    if workload.eviction:
        return Reason(f"it is being evicted: {workload.eviction.message}", "Evicted")
    if not workload.passed_checks and (checks := checks_in(status_of(obj), "Pending", "Retry", "Rejected")):
        names = ", ".join(str(check.get("name")) for check in checks)
        return Reason(f"it has quota, and waits for the admission check(s) {names}", "UnsatisfiedAdmissionChecks")
    if not workload.passed_checks and is_delayed(status_of(obj).get("admission") or EMPTY):
        return Reason("it has quota, and waits for nodes with room for its topology", DELAYED_TOPOLOGY)
    return None
