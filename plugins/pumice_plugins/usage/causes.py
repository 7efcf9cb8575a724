"""Which loaded nodes a gang can wait for: those whose load may come from pods that will end."""

import math

import numpy as np

from pumice.api import BoolArray, Node, Session, Task
from pumice_plugins.usage.sources import SHOWS_AFTER


class Causes:
    """The pods on each loaded node that will end. If the load outlasts them, it has another cause."""

    def __init__(self) -> None:
        self._loaded: frozenset[Node] = frozenset()
        self._pods: dict[Node, list[Task]] = {}
        """As of the start of the cycle, so that trials do not change them."""
        self._shows_by: dict[Node, float] = {}
        """For loaded nodes whose last such pod has ended, when the metrics will have caught up."""
        self._left: set[Node] = set()

    def note_departure(self, node: Node) -> None:
        if node in self._pods:
            self._left.add(node)

    def update(self, session: Session, loaded: frozenset[Node]) -> None:
        changed = self._left
        if loaded is not self._loaded:
            changed = {*loaded, *self._pods}
            self._shows_by = {node: time for node, time in self._shows_by.items() if node in loaded}
        self._loaded, self._left = loaded, set()
        for node in changed:
            had_pods = self._pods.pop(node, None)
            if node in loaded and (pods := [task for task in node.tasks if _will_end(session, task)]):
                self._pods[node] = pods
            elif node in loaded and had_pods:
                self._shows_by[node] = session.now + SHOWS_AFTER
                session.wake_at(self._shows_by[node])
        if min(self._shows_by.values(), default=math.inf) <= session.now:
            self._shows_by = {node: time for node, time in self._shows_by.items() if time > session.now}
            session.refresh()

    def outlook(self, rows: int) -> tuple[BoolArray, BoolArray]:
        """The nodes whose load may yet fall, and those of them that still have such pods in the present trial."""
        may_fall, pods_remain = np.zeros(rows, np.bool_), np.zeros(rows, np.bool_)
        may_fall[[node.row for node in (*self._pods, *self._shows_by)]] = True
        pods_remain[[node.row for node, pods in self._pods.items() if any(task.node is node for task in pods)]] = True
        return may_fall, pods_remain


def _will_end(session: Session, task: Task) -> bool:
    return task.job is not None and task.state.present and session.expected_end(task) != math.inf
