"""Queue labels that make nothing wait for quota, so that someone can be told."""

from pumice.manifests.kinds import POD, Object
from pumice.manifests.kueue.names import QUEUE_NAME, WORKLOAD_NAME
from pumice.manifests.kueue.pod_marks import MANAGED
from pumice.manifests.kueue.scope import Scope, framework_name
from pumice.manifests.meta import annotations_of, api_group_of, labels_of
from pumice.manifests.pod_status import is_live

NOT_HELD = "NotHeldForQuota"
"""The reason of the event, and the code of the finding."""


def why_ignored(scope: Scope, obj: Object) -> str:
    """Why an object's queue label has no effect; empty if it has one, or if there is no label."""
    if not (scope.enabled and labels_of(obj).get(QUEUE_NAME)):
        return ""
    namespace, framework = obj["metadata"].get("namespace", ""), framework_name(api_group_of(obj), obj["kind"])
    if framework not in scope.frameworks:
        return f"Pumice does not serve the kind {obj['kind']}; put the label on the pods or jobs that it makes"
    if not scope.integrates(api_group_of(obj), obj["kind"]):
        return f"integrations.frameworks leaves out the kind {obj['kind']}"
    return "" if scope.covers(namespace) else f"managedJobsNamespaceSelector leaves out the namespace {namespace}"


def needs_no_quota(scope: Scope, pod: Object) -> bool:
    """Whether a pod is live, and neither has a Workload nor is meant to get one."""
    is_marked = WORKLOAD_NAME in annotations_of(pod) or MANAGED in labels_of(pod)
    return not is_marked and is_live(pod) and not scope.top_of(POD, pod)


def advice(obj: Object, why: str) -> str:
    return f"it names the queue {labels_of(obj)[QUEUE_NAME]}, but neither waits for quota nor is charged: {why}"
