"""Which pods use each claim, what that attaches where, and what their open claims are to be bound to.

A choice follows from where the claim's pods are, trials included, and goes with them. So the pods of a gang never
count on the same volume, and nothing needs undoing or saving. Choices are made only when someone asks.
"""

from collections.abc import Iterable
from typing import NamedTuple

from pumice.api import FloatArray, Node, Nodes, Task
from pumice_plugins.matching.tally import Tally
from pumice_plugins.predicates.volumes.catalog import Catalog
from pumice_plugins.predicates.volumes.objects import Claim, Disk, Volume


class Choice(NamedTuple):
    """How an unbound claim is to be bound, given the node of its pod."""

    node: Node
    volume: Volume | None
    """None if a volume is to be provisioned for the node."""


def claim_keys(task: Task) -> Iterable[str]:
    return dict.fromkeys(f"{task.namespace}/{name}" for name in task.volume_claims)


class Usage:
    """Follows the pods with claims as they come onto nodes and leave them, through `count`."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self.users: dict[str, dict[Task, Node]] = {}
        self.choices: dict[str, Choice] = {}
        self.taken: dict[str, str] = {}
        """The key of the claim that each chosen volume is for."""
        self._unsettled: dict[str, None] = {}
        self._disks_of: dict[Task, list[Disk]] = {}
        self._pods_by_disk: dict[Disk, Tally] = {}
        self._disks_by_driver: dict[str, Tally] = {}

    def count(self, task: Task, node: Node, sign: int) -> None:
        for key in claim_keys(task):
            self._unsettled[key] = None
            if sign > 0:
                self.users.setdefault(key, {})[task] = node
            elif len(self.users[key]) > 1:
                del self.users[key][task]
            else:
                del self.users[key]
                if key not in self.choices:
                    del self._unsettled[key]
        if sign > 0:
            self._disks_of[task] = self.disks(task)
        for disk in self._disks_of[task] if sign > 0 else self._disks_of.pop(task):
            self._attach(disk, node.row, sign, task.state.stays)

    def recount(self, keys: Iterable[str]) -> None:
        """Take note that these claims, or their volumes or classes, have changed."""
        for task, node in {task: node for key in keys for task, node in self.users.get(key, {}).items()}.items():
            self.count(task, node, -1)
            self.count(task, node, 1)

    def disks(self, task: Task) -> list[Disk]:
        claims = filter(None, map(self._catalog.claims.get, claim_keys(task)))
        return list(dict.fromkeys(filter(None, map(self._catalog.attachment, claims))))

    def attachments(self, driver: str, handles: list[str], nodes: Nodes) -> tuple[FloatArray, FloatArray]:
        """How many of the driver's disks each node has, and how many of these it would gain."""
        size, with_leavers = len(nodes), nodes.with_leavers
        holders = [self._pods_by_disk.get(Disk(driver, handle), Tally()) for handle in handles]
        gained: FloatArray = sum(1.0 * (tally.by_row(size, with_leavers) == 0) for tally in holders)  # type: ignore[assignment]
        return self._disks_by_driver.get(driver, Tally()).by_row(size, with_leavers), gained

    def undecided(self, claims: Iterable[Claim]) -> list[Claim]:
        """The claims that still need a choice, in the order in which they get it: the fewest suitable volumes first."""
        catalog = self._catalog
        waiting = [claim for claim in claims if catalog.is_open(claim) and claim.key not in self.choices]
        if len(waiting) > 1:
            waiting.sort(key=lambda claim: int(catalog.pool(claim.wants.storage_class).suiting(claim).sum()))
        return waiting

    def settle(self) -> None:
        """Bring `choices` up to date."""
        keys, self._unsettled = self._unsettled, {}
        for key in keys:
            if key in self.choices and not self._still_holds(key) and (volume := self.choices.pop(key).volume):
                del self.taken[volume.name]
        for key in keys:
            claim = self._catalog.claims.get(key)
            if claim and self._catalog.is_open(claim) and (user := next(iter(self._own_users(key)), None)):
                self._choose(*user)

    def _own_users(self, key: str) -> Iterable[tuple[Task, Node]]:
        return ((task, node) for task, node in self.users.get(key, {}).items() if task.job and task.state.stays)

    def _still_holds(self, key: str) -> bool:
        claim, (node, volume) = self._catalog.claims.get(key), self.choices[key]
        return (
            claim is not None
            and self._catalog.is_open(claim)
            and any(used is node for _, used in self._own_users(key))
            and (self._catalog.volumes.get(volume.name) is volume if volume else self._can_provision(claim, node))
        )

    def _choose(self, task: Task, node: Node) -> None:
        for claim in self.undecided(filter(None, map(self._catalog.claims.get, claim_keys(task)))):
            pool = self._catalog.pool(claim.wants.storage_class)
            if volume := pool.smallest(pool.suiting(claim, self.taken), node.row):
                self.taken[volume.name] = claim.key
            if volume or self._can_provision(claim, node):
                self.choices[claim.key] = Choice(node, volume)

    def _can_provision(self, claim: Claim, node: Node) -> bool:
        return not any(where[node.row] for where, _ in self._catalog.obstacles(claim))

    def _attach(self, disk: Disk, row: int, sign: int, stays: bool) -> None:
        pods = self._pods_by_disk.setdefault(disk, Tally())
        before = pods.at(row)
        pods.add(row, sign, stays)
        staying, present = (bool(now) - bool(then) for now, then in zip(pods.at(row), before, strict=True))
        disks = self._disks_by_driver.setdefault(disk.driver, Tally())
        if staying:
            disks.add(row, staying, stays=True)
        if present != staying:
            disks.add(row, present - staying, stays=False)
        if not pods:
            del self._pods_by_disk[disk]
