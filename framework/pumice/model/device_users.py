"""The model's records of the tasks that ask for devices. In a cluster without such tasks, none of this runs.

Which devices a task has is part of its `Placement`. It gets them as it comes onto a node, keeps them while it stays
there in any state, and loses them as it leaves. So a trial that is undone gives them back, like any other room.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import zip_longest
from operator import gt
from typing import NamedTuple

from pumice.model.devices import Device
from pumice.model.node import Node
from pumice.model.queue import Queue
from pumice.model.reasons import Reason
from pumice.model.resources import FrozenMap, Resources, add
from pumice.model.task import CLAIMED, RUNNING, Task, TaskState

Assigner = Callable[[Task, Node, tuple[Device, ...]], tuple[Device, ...] | Reason]
"""Chooses a task's devices on a node. The last argument has those to prefer."""


class Charge(NamedTuple):
    """One device that a queue pays for once, however many of its tasks hold it."""

    resource: str
    plugin: str
    scope: str
    """The key of its ResourceClaim, which may span nodes; without one, the name of its node."""
    device: str


def charges_of(task: Task) -> list[Charge]:
    node = task.node.name if task.node else ""
    return [Charge(d.charge, d.plugin, d.resource_claim or node, d.name) for d in task.devices if d.charge]


class DeviceUsers:
    """The tasks that ask for devices, what plugins offer on each node, and the charges for shared devices."""

    def __init__(self) -> None:
        self.resources: frozenset[str] = frozenset()
        """A pod asks for devices if it has resource claims, or requests one of these."""
        self.resources_added: Callable[[str, Collection[str]], None] = lambda plugin, names: None
        """Hears of the resources that a plugin adds through the session."""
        self.assigner: Assigner = lambda task, node, preferred: ()
        self.read_stand_in: Callable[[Task], None] = lambda task: None
        """Gives a task that was made from a template, and is not in the model yet, its `device_needs`."""
        self.own_requests: dict[Task, FrozenMap[int]] = {}
        """Each task that asks for devices, with its request before plugins added to it."""
        self.stale: dict[Task | str, None] = {}
        """The tasks that plugins have to read again, and the topics whose dependent tasks they have to."""
        self.offers: dict[str, dict[str, Resources]] = {}
        """By node name and plugin, what is added to the node's `allocatable`."""
        self._dependents: dict[str, dict[Task, None]] = {}
        self._topics: dict[Task, Sequence[str]] = {}
        self._preferred: dict[Task, tuple[Node, tuple[Device, ...]]] = {}
        self._refusals: dict[Task, Reason] = {}
        self._payers: dict[tuple[Queue, Charge], tuple[int, int]] = {}
        """For each charged device in a queue: how many of its tasks stay, and how many of those are present."""

    def track(self, task: Task) -> None:
        self.own_requests[task] = task.request
        self.stale[task] = None

    def untrack(self, task: Task) -> None:
        self.depend_on(task, ())
        del self.own_requests[task]
        self.stale.pop(task, None)
        self._preferred.pop(task, None)
        self._refusals.pop(task, None)

    def note_change(self, changed: Task | str) -> None:
        """Have a task, or all that depend on a topic, read again before the next cycle."""
        if changed in self._dependents or changed in self.own_requests:
            self.stale[changed] = None

    def take_stale(self) -> list[Task]:
        stale, self.stale = self.stale, {}
        groups = (self._dependents.get(each, ()) if isinstance(each, str) else (each,) for each in stale)
        return list({task: None for tasks in groups for task in tasks})

    def depend_on(self, task: Task, topics: Iterable[str]) -> None:
        for topic in self._topics.pop(task, ()):
            del self._dependents[topic][task]
            if not self._dependents[topic]:
                del self._dependents[topic]
        for topic in dict.fromkeys(topics):
            self._topics[task] = (*self._topics.get(task, ()), topic)
            self._dependents.setdefault(topic, {})[task] = None

    def prefer(self, task: Task, node: Node, devices: tuple[Device, ...]) -> None:
        """Have the plugins offered these devices whenever the task comes onto this node."""
        if task in self.own_requests:
            self._preferred[task] = node, devices

    def after_move(self, task: Task, state: TaskState, node: Node | None) -> tuple[Device, ...]:
        """The devices that a task has once it has made this move. It counts on no node meanwhile."""
        if node is task.node:
            return task.devices
        if task.state is CLAIMED and task.node:
            self.prefer(task, task.node, task.devices)
        if node is None or state is RUNNING or not state.stays:
            return ()  # Someone else has bound it, if it has a node, and its devices are read from the API.
        return self.assign(task, node)

    def assign(self, task: Task, node: Node) -> tuple[Device, ...]:
        """Ask the plugins for devices. If one refuses or fails, the task gets none, and `refusal` says why."""
        preferred_on, preferred = self._preferred.get(task, (None, ()))
        answer = self.assigner(task, node, preferred if preferred_on is node else ())
        if not isinstance(answer, Reason):
            self._refusals.pop(task, None)
            return answer
        if task in self.own_requests:
            self._refusals[task] = answer
        return ()

    def refusal(self, tasks: Iterable[Task]) -> Reason | None:
        """Why one of these tasks is on a node without its devices."""
        return next((self._refusals[task] for task in tasks if task in self._refusals and not task.devices), None)

    def charge(self, task: Task, queue: Queue, sign: int) -> None:
        """Count the `Device.charge` of a task that stays in its queue and those above, or with -1 take it out."""
        for charge in charges_of(task):
            staying, present = self._payers.pop((queue, charge), (0, 0))
            now_staying, now_present = staying + sign, present + sign * task.state.present
            if now_staying:
                self._payers[queue, charge] = now_staying, now_present
            allocated = bool(now_staying) - bool(staying)
            for each in queue.path:
                add(each.allocated, {charge.resource: allocated})
                add(each.claimed, {charge.resource: allocated - (bool(now_present) - bool(present))})

    def charged_only_for(self, tasks: Sequence[Task], queue: Queue) -> dict[str, int]:
        """The charges that the queue would not pay without these tasks."""
        holders = Counter(charge for task in tasks for charge in charges_of(task))
        return dict(Counter(each.resource for each, count in holders.items() if self._payers[queue, each][0] == count))


def waits_for_leaver(task: Task) -> bool:
    """Whether a terminating pod on the task's node still holds some of a device that the task needs."""
    others = [other for other in (task.node.tasks_on_node if task.node else ()) if other is not task]
    for own in task.devices:
        if own.resource_claim and own.amounts:
            continue  # A share is allocated before the bind, and not until the claims in its way are released.
        holders = [(other, held) for other in others for held in other.devices if own.clashes_with(held)]
        if not all(other.state.stays for other, _ in holders):
            parts = [held.amounts for _, held in holders] + [d.amounts for d in task.devices if own.clashes_with(d)]
            sums = map(sum, zip_longest(*parts, fillvalue=0))
            if not (own.capacity and all(parts)) or any(map(gt, sums, own.capacity)):
                return True
    return False
