"""The `binpack` plugin."""

from typing import Annotated

from msgspec import Meta, field

from pumice.api import CPU, GPU_MILLI, MEMORY, Arguments, FloatArray, Nodes, Session, Task, hookimpl
from pumice_plugins.matching.accelerators import Accelerators
from pumice_plugins.matching.devices import fill_with_charges, unrequested
from pumice_plugins.packing import Packing


class Binpack:
    """Prefer the fullest node, in the resources that the pod requests, so that other nodes stay whole."""

    class Args(Arguments):
        weight: float = field(name="binpack.weight", default=1)
        cpu: float = field(name="binpack.cpu", default=1)
        memory: float = field(name="binpack.memory", default=1)
        resources: str = field(name="binpack.resources", default="")
        resource_weights: dict[str, float] = field(name="binpack.resources.*", default_factory=dict)
        accelerators: Annotated[float, Meta(ge=0)] = field(name="binpack.accelerators", default=0)

    treats_alike = True

    def __init__(self, args: Args) -> None:
        listed = filter(None, map(str.strip, args.resources.split(",")))
        weights = {name: args.resource_weights.get(name, 1) for name in listed} | {CPU: args.cpu, MEMORY: args.memory}
        # Volcano reads a negative weight as 1.
        self._named_weights = {name: weight if weight >= 0 else 1 for name, weight in weights.items()}
        self._weights = self._named_weights
        self._scale = 100 * args.weight
        self._accelerator_weight = args.accelerators
        self._accelerators = Accelerators()
        self._packing: Packing | None = None

    @hookimpl
    def session_open(self, session: Session) -> None:
        if self._accelerator_weight and self._accelerators.update(session):
            self._weights = dict.fromkeys(self._accelerators.names, self._accelerator_weight) | self._named_weights
            self._packing = (self._packing or Packing()) if GPU_MILLI in self._accelerators.names else None
        if self._packing:
            self._packing.learn(session)

    @hookimpl
    def score_nodes(self, task: Task, nodes: Nodes) -> FloatArray | None:
        request = task.request
        if self._packing and GPU_MILLI in request:
            return self._scale * self._packing.scores(task, nodes)
        charged = unrequested(task) if task.device_needs else ()
        weights = [(name, n) for name, n in self._weights.items() if n and (name in request or name in charged)]
        if not (weights and self._scale):
            return None
        scale = self._scale / sum([weight for _, weight in weights])
        scores, *others = [
            (fill_with_charges(name, nodes) if name in charged else nodes.fill(name, request[name])) * (weight * scale)
            for name, weight in weights
        ]
        for other in others:
            scores += other
        if self._packing:
            scores += self._scale * self._packing.scores(task, nodes)
        return scores
