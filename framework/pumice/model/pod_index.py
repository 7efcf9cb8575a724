"""Two facts about all pods that eviction searches need, kept up to date so that no search has to scan the cluster."""

from pumice.model.resources import EMPTY
from pumice.model.task import Task


def pod_priority(task: Task) -> int:
    """The pod's `spec.priority`. Unlike `Task.priority`, no annotation can raise it."""
    return task.pod.get("spec", EMPTY).get("priority") or 0


class PodIndex:
    """Which pods own other pods, as a Spark driver owns its executors, and which pod priorities have been seen."""

    def __init__(self) -> None:
        self.owned: dict[str, dict[Task, None]] = {}
        """The tasks that Kubernetes deletes with a pod, by that pod's UID."""
        self.priorities: set[int] = set()
        """Every `pod_priority` that one of Pumice's pods has had."""
        self._owners: dict[Task, str] = {}

    def add(self, task: Task) -> bool:
        """Enter a task, or its pod's new version. Returns whether its priority is a new one."""
        if self._owners:
            self.remove(task)
        owners = task.pod["metadata"].get("ownerReferences")
        # A pod with several owners stays until the last of them has gone.
        if owners and len(owners) == 1 and owners[0].get("kind") == "Pod":
            uid = self._owners[task] = owners[0].get("uid", "")
            self.owned.setdefault(uid, {})[task] = None
        if task.job is None or (priority := pod_priority(task)) in self.priorities:
            return False
        self.priorities.add(priority)
        return True

    def remove(self, task: Task) -> None:
        if (uid := self._owners.pop(task, None)) is not None:
            del self.owned[uid][task]
            if not self.owned[uid]:
                del self.owned[uid]
