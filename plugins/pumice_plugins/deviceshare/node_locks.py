"""The lock that lets a node's device plugin tell which pod it is serving.

It is a node annotation with the time at which it was taken. The device plugin removes it once the pod has its GPUs.
It is taken as a Binding is sent, so the pods of a gang on one node are bound one after another.
"""

from typing import NamedTuple

from pumice.api import InputError, Node, Reason, Session, Task, format_time, kinds, parse_time, patch

LOCK_SECONDS = 300.0
_RESEND_SECONDS = 5.0


class _Attempt(NamedTuple):
    """The latest write that was to lock a node."""

    uid: str
    time: float
    version: str
    """The node's `resourceVersion`, on which the write depends."""


class NodeLocks:
    """Takes the locks of one name."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._attempts: dict[str, _Attempt] = {}

    def take(self, session: Session, task: Task, node: Node) -> Reason | None:
        """None once the node is locked for this pod."""
        obj, now = session.objects(kinds.NODE).get(node.name), session.now
        if obj is None:
            return Reason(f"node {node.name} is gone", "DeviceShare")
        text, version = node.annotations.get(self._name), obj["metadata"]["resourceVersion"]
        last, free_at = self._attempts.get(node.name), _expiry(text, now)
        if last and text == format_time(last.time):
            if last.uid == task.uid and now < free_at:
                return None
            if not ((holder := session.tasks.get(last.uid)) and holder.node is node):
                free_at = now  # The device plugin will not hear of that pod.
        elif last and last.version == version:
            free_at = max(free_at, last.time + _RESEND_SECONDS)
        if free_at <= now:
            self._attempts = {name: each for name, each in self._attempts.items() if now < each.time + LOCK_SECONDS}
            self._attempts[node.name] = _Attempt(task.uid, now, version)
            changes = {"metadata": {"annotations": {self._name: format_time(now)}}}
            session.write(patch(kinds.NODE, obj, changes, unchanged=True))
            free_at = now + _RESEND_SECONDS
        return Reason(f"node {node.name} is locked for its device plugin", "DeviceShare", retry_after=free_at - now)


def _expiry(text: str | None, now: float) -> float:
    """A lock whose time cannot be read, or is far ahead, would never end, so it counts as over."""
    try:
        since = parse_time(text)
    except InputError:
        return now
    return since + LOCK_SECONDS if text and since < now + LOCK_SECONDS else now
