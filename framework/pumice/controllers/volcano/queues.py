"""The `root` and `default` queues, and every Queue's state."""

from collections.abc import Iterable

from pumice.controllers.base import Controller, Effect
from pumice.controllers.volcano.commands import next_command, target_key
from pumice.manifests.kinds import COMMAND, POD_GROUP, QUEUE, Kind, Object
from pumice.manifests.meta import annotations_of, key_of, spec_of, status_of
from pumice.manifests.store import Store
from pumice.manifests.writes import Event, Write, create, delete, patch
from pumice.model.queue import ROOT

CLOSED_BY_PARENT = "volcano.sh/closed-by-parent"
NOT_LEAF = "QueueNotLeaf"


def parent_of(queue: Object) -> tuple[str, ...]:
    return () if key_of(queue) == ROOT else (str(spec_of(queue).get("parent") or ROOT),)


def is_closed(queue: Object | None) -> bool:
    return queue is not None and status_of(queue).get("state") in ("Closing", "Closed")


def submission_obstacle(store: Store, name: str) -> tuple[str, str] | None:
    """The reason and message, if the queue of this name takes no new Job."""
    queue = store.get(QUEUE, name)
    if not queue and name != "default":
        return "QueueNotFound", f"queue {name!r} does not exist"
    if is_closed(queue):
        return "QueueClosed", f"queue {name!r} is closed"
    if name == ROOT or store.index(QUEUE, parent_of)[name]:
        return NOT_LEAF, f"queue {name!r} has queues below it; submit the Job to one of those"
    return None


def _queue_of(group: Object) -> tuple[str, ...]:
    return (str(spec_of(group).get("queue") or "default"),)


def _without_usage(queue: Object) -> object:
    """The parts of a Queue that matter here. What it has allocated, which changes with every job, does not."""
    return status_of(queue).get("state"), spec_of(queue), annotations_of(queue), queue["metadata"]["uid"]


class Queues(Controller[str]):
    """Creates the standard Queues, and opens and closes Queues on a Command or with their parent. Keys are names."""

    kinds = (QUEUE, POD_GROUP, COMMAND)
    needs = ((QUEUE, "create"), (QUEUE, "patch"), (QUEUE, "patch status"), (COMMAND, "delete"))

    def affected(self, kind: Kind, old: Object | None, new: Object | None) -> Iterable[str]:
        obj = new or old
        assert obj
        if kind is COMMAND:
            return target_key(obj, QUEUE)
        if kind is POD_GROUP:
            return _queue_of(old) if old and not (new and _queue_of(new) == _queue_of(old)) else ()
        if old and new and _without_usage(old) == _without_usage(new):
            return ()
        children = self.store.index(QUEUE, parent_of)[key_of(obj)] if is_closed(old) != is_closed(new) else ()
        return (key_of(obj), *children)

    def listed(self, kind: Kind) -> Iterable[str]:
        return [name for name in self._standard() if not self.store.get(QUEUE, name)] if kind is QUEUE else ()

    def reconcile(self, key: str, now: float) -> Iterable[Effect]:
        queue, command = self.store.get(QUEUE, key), next_command(self.store, QUEUE, key)
        if not queue:
            if key in self._standard() and (version := self.store.api_version(QUEUE)):
                spec = {"weight": 1, "reclaimable": key != ROOT} | ({} if key == ROOT else {"parent": ROOT})
                body = {"apiVersion": version, "kind": QUEUE.name, "metadata": {"name": key}, "spec": spec}
                yield create(QUEUE, body, may_exist=True)
            elif command:
                yield Event(command, "NotFound", f"queue {key!r} does not exist", warning=True)
        elif write := self._run_command(queue, command) if command else self._follow_parent(queue):
            yield write
        elif key != ROOT and not spec_of(queue).get("parent"):
            yield patch(QUEUE, queue, {"spec": {"parent": ROOT}}, unchanged=True)

    def _standard(self) -> tuple[str, ...]:
        return ROOT, "default", self.context.options.default_queue

    def _run_command(self, queue: Object, command: Object) -> Write:
        action = str(command.get("action"))
        close = action == "CloseQueue"
        refusal = ""
        if action not in ("CloseQueue", "OpenQueue"):
            refusal = f"unknown action {action!r}; use OpenQueue or CloseQueue"
        elif close and key_of(queue) == ROOT:
            refusal = "the root queue cannot be closed"
        elif not close and self._parent_is_closed(queue):
            refusal = f"its parent {parent_of(queue)[0]!r} is closed; open the parent first"
        elif write := _mark(queue, by_parent=False) or self._set_state(queue, close):
            return write
        message = refusal or f"the queue is {status_of(queue)['state']}"
        return delete(COMMAND, command, events=[Event(queue, action, message, warning=bool(refusal))])

    def _follow_parent(self, queue: Object) -> Write | None:
        """Close a queue with its parent, and open it again with its parent.

        The mark is set before closing and cleared after opening, so that a restart in between loses nothing.
        """
        if self._parent_is_closed(queue):
            return (None if is_closed(queue) else _mark(queue, by_parent=True)) or self._set_state(queue, close=True)
        close = is_closed(queue) and annotations_of(queue).get(CLOSED_BY_PARENT) != "true"
        return self._set_state(queue, close) or _mark(queue, by_parent=False)

    def _parent_is_closed(self, queue: Object) -> bool:
        return any(is_closed(self.store.get(QUEUE, parent)) for parent in parent_of(queue))

    def _set_state(self, queue: Object, close: bool) -> Write | None:
        old = status_of(queue).get("state")
        state = "Open"
        if close:
            state = "Closing" if old != "Closed" and self.store.index(POD_GROUP, _queue_of)[key_of(queue)] else "Closed"
        return None if state == old else patch(QUEUE, queue, {"status": {"state": state}})


def _mark(queue: Object, by_parent: bool) -> Write | None:
    if (annotations_of(queue).get(CLOSED_BY_PARENT) == "true") == by_parent:
        return None
    return patch(QUEUE, queue, {"metadata": {"annotations": {CLOSED_BY_PARENT: str(by_parent).lower()}}})
