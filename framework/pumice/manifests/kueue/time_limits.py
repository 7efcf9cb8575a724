"""Reads what a Workload declares about its end."""

from math import inf

from pumice.manifests.kinds import POD, WORKLOAD, Object
from pumice.manifests.kueue.names import SERVING
from pumice.manifests.kueue.status import changed_at, past_seconds
from pumice.manifests.meta import annotations_of, condition_of, spec_of, status_of
from pumice.manifests.store import Store
from pumice.manifests.time_limits import belongs_to_service, longest_duration, read_limits, seconds_in
from pumice.model.declarations import TimeLimits
from pumice.model.resources import EMPTY


def read_workload_limits(workload: Object, store: Store) -> TimeLimits:
    spec, estimate = spec_of(workload), read_limits(WORKLOAD, workload, store).estimate
    left = seconds_in(spec.get("maximumExecutionTimeSeconds")) - past_seconds(status_of(workload))
    admitted = condition_of(workload, "Admitted") or EMPTY
    admitted_at = changed_at(admitted) if admitted.get("status") == "True" else 0.0
    templates = [each["template"] for each in spec.get("podSets") or () if each.get("count") != 0]
    return TimeLimits(
        duration=estimate if admitted_at else min(estimate, max(left, 0.0)),
        estimate=estimate,
        deadline=admitted_at + left if admitted_at else inf,
        is_service=_is_service(workload, store),
        pod_duration=longest_duration(templates),
        admitted_at=admitted_at,
    )


def _is_service(workload: Object, store: Store) -> bool:
    """A StatefulSet owns its Workload. A Deployment's pod, or the pods of a group, own theirs."""
    meta = workload["metadata"]
    for owner in meta.get("ownerReferences") or ():
        if owner.get("kind") == POD.name and (pod := store.get(POD, f"{meta['namespace']}/{owner.get('name')}")):
            return belongs_to_service(pod["metadata"]) or annotations_of(pod).get(SERVING) == "true"
    return belongs_to_service(meta)
