"""Runs all the steps of an input under one conf, for `pumice simulate`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from pumice.hooks.conf import Conf
from pumice.manifests.kinds import NODE
from pumice.options import Options
from pumice.simulator.api import EPOCH
from pumice.simulator.history import History
from pumice.simulator.inputs import read_manifests, source_name
from pumice.simulator.manifest import Manifest
from pumice.simulator.results import StepResult
from pumice.simulator.simulation import DEFAULT, Simulation
from pumice.simulator.summary import Summary, summarise
from pumice.simulator.timing import is_timed
from pumice.simulator.traces import Columns, is_trace, read_trace
from pumice.simulator.traces.gpu_driver import asks_for_shares, in_thousandths


@dataclass(frozen=True)
class Input:
    """The objects of one step, and the name of the path that they come from."""

    source: str
    manifests: list[Manifest]
    shares_gpus: bool = False
    """It is a trace in which some job asks for a part of a GPU."""


@dataclass(frozen=True)
class ReplayStep:
    """The result of one step, and the number of nodes after it."""

    source: str
    nodes: int
    result: StepResult


@dataclass(frozen=True)
class Replay:
    """The results of all steps under the conf `name`. Only a run with times or charts has a history and a summary."""

    name: str
    steps: list[ReplayStep]
    history: History | None
    summary: Summary | None


def read_input(path: Path, columns: Columns, warn: Callable[[str], None]) -> Input:
    if not is_trace(path):
        return Input(source_name(path), read_manifests(path, warn))
    trace = read_trace(path, columns, warn)
    return Input(source_name(path), trace, asks_for_shares(trace))


def replay(
    name: str,
    conf: Conf,
    inputs: Sequence[Input],
    *,
    options: Options = DEFAULT,
    now: float = EPOCH,
    span: float | None = None,
    for_charts: bool = False,
    progress: Callable[[str, int, int], None] | None = None,
) -> Replay:
    """Simulate the inputs one after the other.

    `span` stops each step after that many seconds. `progress` is called with a step's source, its arrivals so far and
    its arrivals in all.
    """
    simulation = Simulation(conf, options, now=now)
    timed = any(is_timed(manifest.obj) for each in inputs for manifest in each.manifests)
    history = History(simulation, follow_queues=for_charts) if for_charts or timed else None
    steps, shares_gpus = [], any(each.shares_gpus for each in inputs)
    for each in inputs:
        simulation.apply(in_thousandths(each.manifests) if shares_gpus else each.manifests)
        total = simulation.arrivals_left

        def tell(source: str = each.source, total: int = total) -> None:
            if progress:
                progress(source, total - simulation.arrivals_left, total)

        tell()
        simulation.on_rest.append(tell)
        result = simulation.settle(None if span is None else simulation.now + span)
        simulation.on_rest.remove(tell)
        steps.append(ReplayStep(each.source, len(simulation.api.all(NODE)), result))
    simulation.close()
    if history:
        if span is not None:
            history.advance()
        history.close(steps[-1].result.jobs)
    return Replay(name, steps, history, summarise(history) if history else None)
