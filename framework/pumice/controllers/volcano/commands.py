"""Volcano's Commands, as `vcctl` sends them. One is deleted only after its effect has been stored."""

from pumice.manifests.kinds import COMMAND, QUEUE, VOLCANO_JOB, Kind, Object
from pumice.manifests.store import Store


def target_key(command: Object, kind: Kind) -> tuple[str, ...]:
    """The key of the command's target, if that is of this kind."""
    target = command.get("target") or {}
    if target.get("kind") != kind.name:
        return ()
    name = str(target.get("name"))
    return (f"{command['metadata']['namespace']}/{name}" if kind.namespaced else name,)


def next_command(store: Store, kind: Kind, key: str) -> Object | None:
    """The oldest command for this object."""
    if not store.all(COMMAND):
        return None
    commands = store.index(COMMAND, _target)[f"{kind.name} {key}"].values()
    return min(commands, key=lambda command: int(command["metadata"]["resourceVersion"]), default=None)


def _target(command: Object) -> tuple[str, ...]:
    return tuple(f"{kind.name} {key}" for kind in (QUEUE, VOLCANO_JOB) for key in target_key(command, kind))
