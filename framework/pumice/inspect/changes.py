"""A change that can be tried in the simulator."""

from collections.abc import Callable
from dataclasses import dataclass

from pumice.manifests.kinds import Kind, Object
from pumice.simulator import Simulation

Change = Callable[[Simulation], object]


@dataclass(frozen=True)
class Remedy:
    """A change that might let a job start: its description, and the edits that make it in a simulation."""

    text: str
    changes: list[Change]


def patching(kind: Kind, key: str, changes: Object) -> Change:
    return lambda simulation: (obj := simulation.api.get(kind, key)) and simulation.api.patch(kind, obj, changes)


def applying(*objects: Object) -> Change:
    return lambda simulation: simulation.apply(objects)


def manifest(kind: Kind, name: str, **fields: object) -> Object:
    return {"apiVersion": kind.api_version(), "kind": kind.name, "metadata": {"name": name}, **fields}
