"""The `binpack` plugin."""

from msgspec import field

from pumice.api import CPU, MEMORY, Arguments, FloatArray, Nodes, Task, hookimpl


class Binpack:
    """Prefer the fullest node, in the resources that the pod requests, so that other nodes stay whole."""

    class Args(Arguments):
        weight: float = field(name="binpack.weight", default=1)
        cpu: float = field(name="binpack.cpu", default=1)
        memory: float = field(name="binpack.memory", default=1)
        resources: str = field(name="binpack.resources", default="")
        resource_weights: dict[str, float] = field(name="binpack.resources.*", default_factory=dict)

    treats_alike = True

    def __init__(self, args: Args) -> None:
        listed = filter(None, map(str.strip, args.resources.split(",")))
        weights = {name: args.resource_weights.get(name, 1) for name in listed} | {CPU: args.cpu, MEMORY: args.memory}
        # Volcano reads a negative weight as 1.
        self._weights = {name: weight if weight > 0 else 1 for name, weight in weights.items() if weight}
        self._scale = 100 * args.weight

    @hookimpl
    def score_nodes(self, task: Task, nodes: Nodes) -> FloatArray | None:
        request = task.request
        weights = [(name, weight) for name, weight in self._weights.items() if name in request]
        if not (weights and self._scale):
            return None
        scale = self._scale / sum(weight for _, weight in weights)
        scores, *others = (nodes.fill(name, request[name]) * (weight * scale) for name, weight in weights)
        for other in others:
            scores += other
        return scores
