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


def delete_job(simulation: Simulation, key: str) -> None:
    """Delete a top-level job, and also those of its parts that it does not own."""
    api, parts = simulation.api, simulation.job_index.parts(key)
    for each in (parts.top, *parts.pods, *parts.groups, *(workload for workload, _ in parts.workloads)):
        if obj := each and api.by_uid(each["metadata"]["uid"]):
            api.delete(api.kind_of(obj), obj)


def manifest(kind: Kind, name: str, **fields: object) -> Object:
    return {"apiVersion": kind.api_version(), "kind": kind.name, "metadata": {"name": name}, **fields}
