"""Runs a scenario on the real engine, with the checker watching."""

import json
from collections import Counter
from collections.abc import Callable
from functools import lru_cache

from pumice.loading import parse_conf
from pumice.manifests.kinds import POD, POD_GROUP, WORKLOAD
from pumice.manifests.writes import Outcome, Write
from pumice.model.records import PluginFailed
from pumice.simulator import Simulation
from pumice.testing.checker import BrokenPromise, Checker
from tests.promises.scenario import Scenario, Step

LONG_ENOUGH = 2000
"""Seconds for every back-off, grace period and claim to run out."""


class _Crash(Exception):
    """The scheduler dies before a write."""


@lru_cache(maxsize=8)
def _conf(text):
    return parse_conf(text, "scheduler.conf")


def play(scenario: Scenario, prepare: Callable[[Simulation], None] | None = None) -> Checker:
    """Raises `BrokenPromise`. `prepare` is given the simulation before anything runs."""
    simulation = Simulation(_conf(json.dumps(scenario.conf)))
    if prepare:
        prepare(simulation)
    simulation.on_step.append(_no_plugin_fails)
    checker = Checker.watching(simulation)
    last = Step(seconds=LONG_ENOUGH)
    for step in [*scenario.steps, last]:
        simulation.refuse = _mishaps(simulation, step) if step.faults else None
        if step.restart:
            simulation.restart()
        simulation.apply(step.objects)
        until = simulation.now + step.seconds
        while True:
            try:
                settled = simulation.settle(until).settled
                break
            except _Crash:
                simulation.restart()
        if not settled:
            raise BrokenPromise(6, "the cluster does not come to rest")
        checker.at_rest(for_good=step is last)
    return checker


def _no_plugin_fails(step) -> None:
    """The scheduler survives an error in a plugin or an action, and the checker excuses what is then left undone."""
    for record in step.records:
        if isinstance(record, PluginFailed) and record.hook != "write":  # The scenario may have refused that.
            raise RuntimeError(f"{record.plugin} failed in {record.hook}: {record.message}")


def _sort(write: Write) -> str:
    if write.kind is POD and write.verb in ("bind", "delete"):
        return "bind" if write.verb == "bind" else "evict"
    return "claim" if write.kind in (POD_GROUP, WORKLOAD) else "other"


def _mishaps(simulation: Simulation, step: Step) -> Callable[[Write], Outcome | None]:
    seen = Counter()

    def refuse(write):
        sorts = _sort(write), "any"
        seen.update(sorts)
        fault = next((f for f in step.faults if f.sort in sorts and f.nth < seen[f.sort] <= f.nth + f.times), None)
        if fault is None:
            return None
        if fault.mishap == "crash":
            raise _Crash
        if fault.mishap == "lost-answer":
            simulation.api.write(write)
        return Outcome(500, message="refused by the test") if fault.mishap == "refused" else Outcome(0)

    return refuse
