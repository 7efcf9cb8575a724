"""Reads the room that other schedulers have promised to their pods, in `status.nominatedNodeName`.

kube-scheduler nominates a node when it preempts pods there, and binds its pod as soon as they have gone. Until then the
pod is a reserved task on that node, which only pods of higher priority may pass. Once the room is free, nobody may: the
other scheduler is about to bind there, and would not see a bind of Pumice's in time.
"""

from pumice.manifests.kinds import POD, Object
from pumice.manifests.meta import is_deleting, spec_of, status_of
from pumice.manifests.pod_status import has_ended
from pumice.manifests.pods import read_task
from pumice.manifests.store import Store
from pumice.model.cluster import Cluster
from pumice.model.reasons import FOREIGN_POD
from pumice.model.task import BINDING, CLAIMED, Task
from pumice.model.timers import Timers

TIME_TO_BIND = 15.0
"""How long the other scheduler gets to bind its pod to free room. kube-scheduler's longest back-off is 10 s."""


def nominated_node(pod: Object) -> str:
    """The node that is nominated for a pod which still waits; empty if there is none."""
    name: str = status_of(pod).get("nominatedNodeName") or ""
    return name if name and not (spec_of(pod).get("nodeName") or is_deleting(pod) or has_ended(pod)) else ""


class NominationIntake:
    """Keeps `NodeTable.nominees` in step with the pods of other schedulers."""

    def __init__(self, store: Store, cluster: Cluster, our_names: frozenset[str]) -> None:
        self.timers: Timers[Task] = Timers()
        """When a nominee's scheduler has had its time to bind."""
        self._store = store
        self._cluster = cluster
        self._our_names = our_names
        self._has_room: set[Task] = set()
        """The nominees whose room is free. Each gets its time to bind once, and again only if the room fills first."""

    def read(self, key: str) -> None:
        pod, cluster = self._store.get(POD, key), self._cluster
        old = cluster.nodes.nominees.get(key)
        name = nominated_node(pod) if pod and spec_of(pod).get("schedulerName") not in self._our_names else ""
        if old and old.node:
            if pod and old.node.name == name and _asks_the_same(old.pod, pod):
                return
            self.timers.cancel(old)
            self._has_room.discard(old)
            cluster.remove_nominee(old)
        if pod and name:
            task = read_task(pod)
            cluster.add_nominee(task.reserved_copy(cluster.nodes.node(name)))

    def review(self, now: float) -> None:
        """After a batch of pods was read, see whose room has come free, and whose scheduler is late."""
        cluster = self._cluster
        for task in self.timers.pop_due(now):
            cluster.move(task, CLAIMED, task.node)
            cluster.wake()
        for task in cluster.nodes.nominees.values():
            if task.state is BINDING or not task.node:
                continue
            if not cluster.nodes.has_arrived(task.request, task.node):
                self._has_room.discard(task)
            elif task not in self._has_room:
                self._has_room.add(task)
                self.timers.set(task, now + TIME_TO_BIND)
                cluster.move(task, BINDING, task.node)
                cluster.wake(FOREIGN_POD)


def _asks_the_same(old: Object, new: Object) -> bool:
    return spec_of(old) == spec_of(new) and all(
        old["metadata"].get(field) == new["metadata"].get(field) for field in ("uid", "labels")
    )
