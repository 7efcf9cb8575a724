"""Why a pod waits, and the node that is held for it."""

from collections.abc import Iterable

from pumice.controllers.base import Context, Effect
from pumice.controllers.status.reporter import Reporter
from pumice.controllers.status.wait_reasons import UNSCHEDULABLE, WaitReasons
from pumice.manifests.kinds import POD, Kind, Object
from pumice.manifests.meta import condition_of, is_deleting, status_of
from pumice.manifests.writes import Event, patch
from pumice.model.task import BINDING, CLAIMED, PENDING
from pumice.model.values import format_time

_NOMINATED = "nominatedNodeName"


class PodConditions(Reporter):
    """Writes a waiting pod's condition PodScheduled and its `nominatedNodeName`. Keys are pod UIDs."""

    kinds = (POD,)
    needs = ((POD, "patch status"),)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._reasons = WaitReasons(self.cluster.nodes)

    def affected(self, kind: Kind, old: Object | None, new: Object | None) -> Iterable[str]:
        if new and (status_of(new).get(_NOMINATED) or not (old or new["spec"].get("nodeName"))):
            return (new["metadata"]["uid"],)
        return ()

    def noticed(self) -> Iterable[str]:
        return [task.uid for job in self.changed_jobs() for task in (job.tasks.values() if job.claim else job.pending)]

    def subject(self, key: str) -> Object | None:
        return task.pod if (task := self.context.cluster.tasks.get(key)) else None

    def only_informs(self, key: str) -> bool:
        """Other schedulers respect a nomination."""
        task = self.cluster.tasks.get(key)
        return not (task and (task.state is CLAIMED or status_of(task.pod).get(_NOMINATED)))

    def report(self, key: str, now: float) -> tuple[Effect, bool] | None:
        task = self.cluster.tasks.get(key)
        if not task or not task.job or task.state is BINDING:
            return None
        pod = self.store.get(POD, task.key)
        if not pod or pod["metadata"]["uid"] != key or is_deleting(pod):
            return None
        node = task.node.name if task.state is CLAIMED and task.node else None
        message, why = None, None
        if node and task.job.claim and task.job.claim.is_brief:
            return None
        if node:
            message = f"Pod {task.key} will be assigned to {node}, which is held for it"
        elif task.state is PENDING and not pod["spec"].get("nodeName") and (why := task.job.reason):
            message = why.message

        changes: Object = {} if node == (status_of(pod).get(_NOMINATED) or None) else {_NOMINATED: node}
        events, only_rewords = [], False
        old = condition_of(pod, "PodScheduled") or {}
        reason = UNSCHEDULABLE  # Cluster Autoscaler counts a nominated pod on its node only if it has this reason.
        if why:
            reason = self._reasons.of(task.job, why, old.get("reason") if message == old.get("message") else None)
        if message and (message, reason) != (old.get("message"), old.get("reason")):
            only_rewords = not changes and old.get("status") == "False" and old.get("reason") != "SchedulingGated"
            since = old.get("status") == "False" and old.get("lastTransitionTime")
            condition = {"type": "PodScheduled", "status": "False", "reason": reason, "message": message}
            changes["conditions"] = [{**condition, "lastTransitionTime": since or format_time(now)}]
            events.append(Event(pod, "FailedScheduling", message, warning=True))
        if not changes:
            return None
        # Guarded, as a bind may overtake this report.
        return patch(POD, pod, {"status": changes}, unchanged=True, strategic=True, events=events), only_rewords
