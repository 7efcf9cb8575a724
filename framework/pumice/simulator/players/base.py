"""What a player is, and the loop that runs them all.

A player is a controller that writes straight to the API. It never fails and never waits for an answer, so the
whole cast comes to rest before the engine looks.
"""

import math
from collections import defaultdict, deque
from collections.abc import Iterable

from pumice.errors import InputError
from pumice.manifests.kinds import POD, Kind, Object
from pumice.manifests.kueue.names import QUEUE_NAME as KUEUE_QUEUE
from pumice.manifests.meta import annotations_of, controller_of, controller_reference, is_deleting, key_of, labels_of
from pumice.manifests.pod_status import is_ready
from pumice.model.timers import Timers
from pumice.simulator.api import MemoryApi
from pumice.simulator.patches import merge


class Player:
    kinds: tuple[Kind, ...] = ()
    """Only changes of these reach `affected`."""

    def __init__(self, api: MemoryApi) -> None:
        self.api = api

    def affected(self, kind: Kind, old: Object | None, new: Object | None) -> Iterable[str]:
        """The keys to play after an object came, changed or went."""
        raise NotImplementedError

    def play(self, key: str) -> float | None:
        """Bring one key to where it should be. Returns when to look again, if nothing else happens."""
        raise NotImplementedError


class Owner(Player):
    """The controller of `kinds[0]`, which makes objects of the other kinds. Its keys are uids."""

    suspendable = False

    def __init__(self, api: MemoryApi) -> None:
        super().__init__(api)
        self._seen: set[str] = set()

    def affected(self, kind: Kind, old: Object | None, new: Object | None) -> Iterable[str]:
        if kind is self.kinds[0]:
            return (new["metadata"]["uid"],) if new and (not old or self._matters(old, new)) else ()
        if kind is POD and old and new and _standing(old) == _standing(new):
            return ()
        return (owner.get("uid", ""),) if (owner := controller_of(new or old or {})) else ()

    def play(self, key: str) -> float | None:
        obj = self.api.by_uid(key)
        if not obj or self.api.kind_of(obj) is not self.kinds[0] or is_deleting(obj):
            return None
        if self.suspendable and KUEUE_QUEUE in labels_of(obj) and key not in self._seen:
            # The engine wins the race to suspend it, so no pod is made only to be deleted.
            self._seen.add(key)
            return self.api.now
        self.manage(obj)
        return None

    def _matters(self, old: Object, new: Object) -> bool:
        return old.get("spec") is not new.get("spec") or annotations_of(old) is not annotations_of(new)

    def manage(self, obj: Object) -> None:
        raise NotImplementedError

    def create_pod(self, owner: Object, template: Object | None, changes: Object) -> Object:
        """`changes` gives at least the pod's name or generateName."""
        template = template or {}
        given = template.get("metadata") or {}
        meta = {field: given[field] for field in ("labels", "annotations", "finalizers") if field in given}
        meta |= {"namespace": owner["metadata"]["namespace"], "ownerReferences": [controller_reference(owner)]}
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": meta, "spec": template.get("spec") or {}}
        return self.api.create(POD, merge(pod, changes))


class Cast:
    def __init__(self, api: MemoryApi, players: Iterable[Player]) -> None:
        self.problems: dict[tuple[Player, str], str] = {}
        """Why a player could not do its work for a key. It tries again when that may have changed."""
        self._api = api
        self._listeners: defaultdict[tuple[Kind, str | None], list[Player]] = defaultdict(list)
        """By kind and, for those that only hear of what they own, the controller's kind."""
        self._due: deque[tuple[Player, str]] = deque()
        self._queued: set[tuple[Player, str]] = set()
        self._timers: Timers[tuple[Player, str]] = Timers()
        for player in players:
            self.add(player)
        api.watchers.append(self._notice)

    def add(self, player: Player) -> None:
        owned = player.kinds[1:] if isinstance(player, Owner) else ()
        for kind in player.kinds:
            self._listeners[kind, player.kinds[0].name if kind in owned else None].append(player)
        for obj in self._api.all(player.kinds[0]).values():
            for key in player.affected(player.kinds[0], None, obj):
                self._touch((player, key))

    @property
    def next_time(self) -> float:
        return self._timers.next_time() or math.inf

    def retry(self) -> None:
        for turn in self.problems:
            self._touch(turn)

    def play(self) -> None:
        """Play until nothing more is due."""
        for turn in self._timers.pop_due(self._api.now):
            self._touch(turn)
        while self._due:
            player, key = turn = self._due.popleft()
            self._queued.remove(turn)
            self._timers.cancel(turn)
            self.problems.pop(turn, None)
            try:
                if (again := player.play(key)) is not None:
                    self._timers.set(turn, again)
            except InputError as error:
                self.problems[turn] = str(error)

    def _notice(self, kind: Kind, old: Object | None, new: Object | None) -> None:
        players = self._listeners[kind, None]
        if owner := controller_of(new or old or {}):
            players = self._listeners[kind, owner.get("kind", "")] + players
        for player in players:
            for key in player.affected(kind, old, new):
                self._touch((player, key))

    def _touch(self, turn: tuple[Player, str]) -> None:
        if turn not in self._queued:
            self._queued.add(turn)
            self._due.append(turn)


def _standing(pod: Object) -> tuple[object, ...]:
    """All that an owner cares about in a pod."""
    return pod["status"].get("phase"), is_deleting(pod), is_ready(pod), pod["metadata"].get("ownerReferences")


def changed_key(old: Object | None, new: Object | None) -> str:
    return key_of(new or old or {})
