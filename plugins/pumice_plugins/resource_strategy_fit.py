"""The `resource-strategy-fit` plugin."""

from functools import lru_cache
from typing import Annotated, Literal

import msgspec
import numpy as np
from msgspec import Meta, field

from pumice.api import CPU, MEMORY, Arguments, FloatArray, Nodes, RuledOut, Task, hookimpl

SCORING_TYPE = "volcano.sh/resource-strategy-scoring-type"
WEIGHTS = "volcano.sh/resource-strategy-weight"

_Amount = Annotated[float, Meta(ge=0)]


class _Strategy(Arguments):
    """Whether to spread or to pack one resource, and how much that counts."""

    type: Literal["LeastAllocated", "MostAllocated"] = "LeastAllocated"
    weight: _Amount = 1


class _ResourceList(Arguments):
    """A section of the arguments that can be enabled and names resources, separated by commas."""

    enable: bool = False
    resources: str = ""

    def names(self) -> list[str]:
        return list(filter(None, map(str.strip, self.resources.split(",")))) if self.enable else []


class _ScarceResources(_ResourceList):
    """The argument `sra`: prefer the nodes that lack these resources."""

    weight: _Amount = 0
    weights: dict[str, _Amount] = field(name="resourceWeight", default_factory=dict)


class _Proportions(_ResourceList):
    """The argument `proportional`: the cores and gigabytes to keep free for each idle unit of these resources."""

    ratios: dict[str, _Amount] = field(name="resourceProportion", default_factory=dict)


class ResourceStrategyFit:
    """Pack some resources and spread others, and keep plain pods from stranding scarce devices."""

    class Args(Arguments):
        weight: _Amount = field(name="resourceStrategyFitWeight", default=10)
        resources: dict[str, _Strategy] = {}
        sra: _ScarceResources = field(default_factory=_ScarceResources)
        proportional: _Proportions = field(default_factory=_Proportions)

        def __post_init__(self) -> None:
            for name in self.resources:
                if name == "*" or "*" in name[:-1]:
                    raise ValueError(f"resources: {name!r} must be a name, or a prefix such as 'nvidia.com/*'")

    treats_alike = True

    def __init__(self, args: Args) -> None:
        self._args = args
        self._strategies = args.resources or {CPU: _Strategy(), MEMORY: _Strategy()}
        self._scarce = {name: args.sra.weights.get(name, 1) for name in args.sra.names()}
        self._proportional = args.proportional.names()

    @hookimpl
    def filter_nodes(self, task: Task, nodes: Nodes) -> list[RuledOut] | None:
        request, ratios = task.request, self._args.proportional.ratios
        if not self._proportional or any(name in request for name in self._proportional):
            return None
        cores = (nodes.free(CPU) - request.get(CPU, 0)) / 1000
        gigabytes = (nodes.free(MEMORY) - request.get(MEMORY, 0)) / 10**9
        ruled_out = []
        for name in self._proportional:
            idle = nodes.free(name)
            short = (cores < idle * ratios.get(f"{name}.cpu", 1)) | (gigabytes < idle * ratios.get(f"{name}.memory", 1))
            ruled_out.append(RuledOut(short & (idle > 0), f"cpu and memory are kept for idle {name}"))
        return ruled_out

    @hookimpl(specname="score_nodes")
    def score_by_strategy(self, task: Task, nodes: Nodes) -> FloatArray | None:
        if not self._args.weight:
            return None
        if scoring_type := task.annotations.get(SCORING_TYPE):
            strategy_of = _own_strategies(scoring_type, task.annotations.get(WEIGHTS, "")).get
        else:
            strategy_of = self._strategy  # type: ignore[assignment]
        scores, total = np.zeros(len(nodes)), 0.0
        for name, amount in task.request.items():
            if strategy := strategy_of(name):
                fill, weight = nodes.fill(name, amount), strategy.weight or 1
                scores += weight * (fill if strategy.type == "MostAllocated" else 1 - fill)
                total += weight
        return scores * (100 * self._args.weight / total) if total else None

    @hookimpl(specname="score_nodes")
    def score_by_scarcity(self, nodes: Nodes) -> FloatArray | None:
        total = sum(self._scarce.values())
        if not total:
            return None
        held = sum(
            (weight * (nodes.allocatable(name) > 0) for name, weight in self._scarce.items()), np.zeros(len(nodes))
        )
        return 100 * self._args.sra.weight * (1 - held / total)

    def _strategy(self, resource: str) -> _Strategy | None:
        """The strategy given for the resource's name, or else for the longest prefix of that name."""
        prefixes = [key for key in self._strategies if key.endswith("*") and resource.startswith(key[:-1])]
        return self._strategies.get(resource) or self._strategies.get(max(prefixes, key=len, default=""))


@lru_cache(maxsize=256)
def _own_strategies(scoring_type: str, weights: str) -> dict[str, _Strategy]:
    """What a pod's annotations ask for. As in Volcano, a pod whose annotations cannot be read gets no score."""
    try:
        return {
            name: msgspec.convert({"type": scoring_type, "weight": weight}, _Strategy)
            for name, weight in msgspec.json.decode(weights, type=dict[str, int]).items()
            if weight
        }
    except msgspec.DecodeError:
        return {}
