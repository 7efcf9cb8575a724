"""Kubelets: a bound pod runs at once, ends after its run time or deadline, and takes its grace period to go."""

import math
from collections.abc import Callable, Iterable
from functools import lru_cache

from pumice.manifests.fields import dig
from pumice.manifests.kinds import CLUSTER_QUEUE, NODE, POD, POD_GROUP, WORKLOAD, Kind, Object
from pumice.manifests.meta import annotations_of, condition_of, controller_of, is_deleting, is_true, spec_of, status_of
from pumice.manifests.pod_status import has_ended
from pumice.manifests.pods import GROUP_NAME
from pumice.model.values import parse_time
from pumice.simulator.api import DEEPEST_OWNER, MemoryApi
from pumice.simulator.controllers.base import SimulatedController, changed_key
from pumice.simulator.patches import with_conditions
from pumice.simulator.status import DEADLINE_EXCEEDED, condition, exact_time, node_of
from pumice.simulator.timing import RUN_TIME, parse_seconds

_NEVER_END = ("ReplicaSet", "StatefulSet", "DaemonSet")


class RunTimes:
    """Says when pods and bare Workloads succeed: after their `pumice.dev/run-time`, unless that has been replaced."""

    def __init__(self, api: MemoryApi) -> None:
        self.replacement: Callable[[Object, float], float | None] | None = None
        self._api = api

    def end_of(self, obj: Object, started: float) -> float | None:
        """None if it runs for ever."""
        if self.replacement:
            return self.replacement(obj, started)
        seconds = run_time(self._api, obj)
        return None if seconds is None else started + seconds


def run_time(api: MemoryApi, pod: Object) -> float | None:
    """How long a pod runs, by its own annotation, its owners' or its PodGroup's; None if for ever."""
    obj: Object | None = pod
    for _ in range(DEEPEST_OWNER):
        if not obj:
            break
        owner = controller_of(obj)
        if owner and owner.get("kind") in _NEVER_END:
            return None
        if text := annotations_of(obj).get(RUN_TIME):
            return parse_seconds(text)
        obj = api.by_uid(owner.get("uid", "")) if owner else None
    group = api.get(POD_GROUP, f"{pod['metadata']['namespace']}/{annotations_of(pod).get(GROUP_NAME)}")
    return parse_seconds(text) if group and (text := annotations_of(group).get(RUN_TIME)) else None


@lru_cache(maxsize=4)
def _conditions(ready: bool, now: float) -> list[Object]:
    """A pod's PodScheduled and Ready conditions. The pods that start or end at one time share the list."""
    return [condition("PodScheduled", True, now), condition("Ready", ready, now)]


class Kubelets(SimulatedController):
    """Starts, finishes and removes the pods of all nodes. Its keys are the uids of pods."""

    kinds = (POD, NODE)

    def __init__(self, api: MemoryApi, run_times: RunTimes) -> None:
        super().__init__(api)
        self._run_times = run_times
        self._began = api.now
        self._stuck: dict[str, None] = {}
        """The saved pods that were past their grace period on a failed node. They stay until the node recovers."""

    def affected(self, kind: Kind, old: Object | None, new: Object | None) -> Iterable[str]:
        if kind is NODE:
            stuck, self._stuck = self._stuck, {}
            return list(stuck)
        return (new["metadata"]["uid"],) if new and (node_of(new) or self._is_admission_only()) else ()

    def _is_admission_only(self) -> bool:
        """Whether the input has ClusterQueues but no Nodes. Pods then count as ready without a node."""
        return not self.api.all(NODE) and bool(self.api.all(CLUSTER_QUEUE))

    def reconcile(self, key: str) -> float | None:
        if not (pod := self.api.by_uid(key)):
            return None
        if is_deleting(pod):
            return self._stop(pod)
        if has_ended(pod) or spec_of(pod).get("schedulingGates"):
            return None
        if node_of(pod) and (status_of(pod)["phase"] != "Running" or not condition_of(pod, "Ready")):
            self._start(pod, "Running")
        elif not node_of(pod) and not condition_of(pod, "Ready"):
            self._start(pod, "Pending")
        else:
            return self._run(pod)
        return None

    def _run(self, pod: Object) -> float | None:
        """End a pod after its run time or its `activeDeadlineSeconds`, whichever is first.

        A tie is a failure, except where the run times are replaced: an expected end may be that very deadline.
        """
        started = parse_time(status_of(pod).get("startTime") or pod["metadata"]["creationTimestamp"])
        end, deadline = self._run_times.end_of(pod, started), spec_of(pod).get("activeDeadlineSeconds")
        killed_at = math.inf if deadline is None else started + deadline
        fails = deadline is not None and (end is None or (killed_at <= end and not self._run_times.replacement))
        end = killed_at if fails else end
        if end is None or end > self.api.now:
            return end
        if fails:
            self._end(pod, "Failed", reason=DEADLINE_EXCEEDED, message=f"It ran for its deadline of {deadline}s")
        else:
            self._end(pod, "Succeeded")
        return None

    def _start(self, pod: Object, phase: str) -> None:
        status, now = status_of(pod), self.api.now
        scheduled, ready = conditions = _conditions(True, now)
        if status.get("conditions") != [scheduled]:
            conditions = with_conditions(status.get("conditions"), ready)
        started = status.get("startTime") or exact_time(now)
        self.api.set_status(POD, pod, {"phase": phase, "startTime": started, "conditions": conditions})

    def _end(self, pod: Object, phase: str, **why: str) -> Object:
        _, not_ready = _conditions(False, self.api.now)
        conditions = with_conditions(status_of(pod).get("conditions"), not_ready)
        return self.api.set_status(POD, pod, {"phase": phase, "conditions": conditions, **why})

    def _stop(self, pod: Object) -> float | None:
        if not node_of(pod):
            return None
        deadline = parse_time(pod["metadata"]["deletionTimestamp"])
        if not has_ended(pod) and deadline > self.api.now:
            return deadline
        if deadline < self._began and (node := self.api.get(NODE, node_of(pod))) and not is_true(node, "Ready"):
            self._stuck[pod["metadata"]["uid"]] = None
            return None
        if pod["metadata"].get("finalizers") and not has_ended(pod):
            pod = self._end(pod, "Failed")
        if self.api.by_uid(pod["metadata"]["uid"]):
            self.api.delete(POD, pod, grace=0)
        return None


class LostPods(SimulatedController):
    """Deletes the pods of a node that was deleted, as Kubernetes' pod garbage collector does."""

    kinds = (NODE,)

    def __init__(self, api: MemoryApi) -> None:
        super().__init__(api)
        self._lost: set[str] = set()

    def affected(self, kind: Kind, old: Object | None, new: Object | None) -> Iterable[str]:
        if new:
            return ()
        self._lost.add(changed_key(old, new))
        return ("",)

    def reconcile(self, key: str) -> None:
        lost, self._lost = {name for name in self._lost if name not in self.api.all(NODE)}, set()
        for uid in [pod["metadata"]["uid"] for pod in self.api.all(POD).values() if node_of(pod) in lost]:
            if pod := self.api.by_uid(uid):
                self.api.delete(POD, pod, grace=0)


class BareWorkloads(SimulatedController):
    """Runs the Workloads that have no owner, and so no pods: each is ready while admitted, until its run time ends."""

    kinds = (WORKLOAD,)

    def __init__(self, api: MemoryApi, run_times: RunTimes) -> None:
        super().__init__(api)
        self._run_times = run_times

    def affected(self, kind: Kind, old: Object | None, new: Object | None) -> Iterable[str]:
        return (new["metadata"]["uid"],) if new and not new["metadata"].get("ownerReferences") else ()

    def reconcile(self, key: str) -> float | None:
        if not (workload := self.api.by_uid(key)) or is_true(workload, "Finished"):
            return None
        ready = is_true(workload, "Admitted") and not is_true(workload, "Evicted")
        if ready != is_true(workload, "PodsReady"):
            self._set(workload, "PodsReady", ready, "Started" if ready else "WaitForStart")
        elif ready:
            admitted = parse_time(dig(condition_of(workload, "Admitted"), "lastTransitionTime"))
            if (end := self._run_times.end_of(workload, admitted)) is None or end > self.api.now:
                return end
            self._set(workload, "Finished", True, "Succeeded")
        return None

    def _set(self, workload: Object, condition_type: str, status: bool, reason: str) -> None:
        changed = condition(condition_type, status, self.api.now, reason=reason, message="")
        conditions = with_conditions(status_of(workload).get("conditions"), changed)
        self.api.set_status(WORKLOAD, workload, {"conditions": conditions})
