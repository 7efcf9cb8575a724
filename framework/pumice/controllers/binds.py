"""Sends the binds that sessions decide, until the pod is seen on a node or the bind is given up.

A bind is safe to repeat, so one whose answer was lost is simply sent again while the pod keeps its room.
"""

from collections.abc import Callable, Iterable, Set

from pumice.controllers.base import Context, Controller, Effect, WakeAt
from pumice.manifests.kinds import POD, Object
from pumice.manifests.writes import Event, Outcome, Write, bind
from pumice.model.node import Node
from pumice.model.reasons import Reason
from pumice.model.task import BINDING, RUNNING, Task

_TRIES_IF_REFUSED = 3
_TRIES_IF_UNCLEAR = 7  # Long enough for the watch to show a bind that did go through.
_SHORTEST_PAUSE = 0.1
_UNCLEAR = (404, 409, 429)


class Binds(Controller[str]):
    """Binds each pod that a session has placed. Keys are pod UIDs."""

    needs = ((POD, "create binding"),)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.decided: list[Task] = []
        """The tasks to bind. The engine adds them after each cycle."""
        self.annotations: Callable[[Task, Node], dict[str, str] | Reason] | None = None
        """Asks plugins what they want on a Binding. None if no plugin wants anything."""
        self.annotated_resources: Set[str] | None = None
        """Plugins are asked only about the pods that request one of these; None for all pods."""
        self._put_off: dict[str, None] = {}
        """The pods whose Binding a plugin has put off."""
        self._failures: dict[str, list[Outcome]] = {}

    def noticed(self) -> Iterable[str]:
        decided, self.decided = self.decided, []
        if self._put_off:
            put_off, self._put_off = self._put_off, {}
            return [*put_off, *(task.uid for task in decided)]
        return [task.uid for task in decided]

    def reconcile(self, key: str, now: float) -> Iterable[Effect]:
        task = self.context.cluster.tasks.get(key)
        if not (task and task.state is BINDING and task.node):
            unanswered = self._failures.pop(key, None)
            return (_scheduled(task),) if unanswered and task and task.state is RUNNING else ()
        if why := self._reason_to_give_up(key, task):
            return self._give_up(task, why, now)
        write = self._bind(task, task.node)
        if not isinstance(write, Reason):
            return (write,)
        if write.retry_after is None:
            return self._give_up(task, write.message, now)
        self._put_off[key] = None
        return (WakeAt(now + max(write.retry_after, _SHORTEST_PAUSE)),)

    def subject(self, key: str) -> Object | None:
        return task.pod if (task := self.context.cluster.tasks.get(key)) else None

    def refused(self, key: str, write: Write, outcome: Outcome) -> Iterable[Event]:
        self._failures[key] = [*self._failures.get(key, ())[-_TRIES_IF_UNCLEAR:], outcome]
        return ()

    def retries(self) -> list[Write]:
        """The binds that failed and have not been given up."""
        tasks = [task for uid in self._failures if (task := self.context.cluster.tasks.get(uid))]
        writes = (self._bind(t, t.node) for t in tasks if t.state is BINDING and t.node and t.node.exists)
        return [write for write in writes if isinstance(write, Write)]

    def _bind(self, task: Task, node: Node) -> Write | Reason:
        is_asked = self.annotated_resources is None or not self.annotated_resources.isdisjoint(task.request)
        annotations = self.annotations(task, node) if self.annotations and is_asked else None
        if isinstance(annotations, Reason):
            return annotations
        write = bind(task.pod, node.name, annotations)
        write.events = (_scheduled(task),)
        return write

    def _reason_to_give_up(self, key: str, task: Task) -> str | None:
        failures = self._failures.get(key)
        if not failures or not failures[-1].status:
            return None
        if task.node and not task.node.exists:
            return f"node {task.node.name} is gone"
        clear = all(400 <= outcome.status < 500 and outcome.status not in _UNCLEAR for outcome in failures)
        if len(failures) < (_TRIES_IF_REFUSED if clear else _TRIES_IF_UNCLEAR):
            return None
        return f"{failures[-1].status} {failures[-1].message[:300]}"

    def _give_up(self, task: Task, why: str, now: float) -> Iterable[Effect]:
        self._failures.pop(task.uid, None)
        self.context.cluster.bind_refused(task, why, now)
        return (Event(task.pod, "FailedScheduling", f"Binding was refused: {why}", warning=True),)


def _scheduled(task: Task) -> Event:
    return Event(task.pod, "Scheduled", f"Successfully assigned {task.key} to {task.node.name if task.node else ''}")
