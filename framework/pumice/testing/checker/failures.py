"""Notices failed writes and failing plugins, after which the scheduler may rightly leave things undone for a while."""

import math
from collections.abc import Callable

from pumice.engine import Step
from pumice.manifests.writes import Outcome, Write
from pumice.model.records import HandlingFailed, PluginFailed
from pumice.simulator import Simulation

_LONGEST_PAUSE, _PLUGIN_PAUSE = 1000.0, 60.0
"""Seconds; more than the scheduler's longest back-off after a failed write, and after a plugin's failure."""


class Failures:
    """Remembers when something last failed. It wraps `Simulation.refuse`, which lets most writes through."""

    def __init__(self, simulation: Simulation) -> None:
        self._simulation = simulation
        self._refuse: Callable[[Write], Outcome | None] = lambda write: None
        self._failed_writes = 0
        self._write_failed_at = self._plugin_failed_at = self._raised_at = -math.inf

    def watch(self, step: Step) -> None:
        """Call it before each step's writes are carried out."""
        simulation = self._simulation
        if any(isinstance(record, PluginFailed) for record in step.records):
            self._plugin_failed_at = simulation.now
        if any(isinstance(record, HandlingFailed) for record in step.records):
            self._raised_at = simulation.now
        if simulation.refuse and simulation.refuse != self._observe:
            self._refuse, simulation.refuse = simulation.refuse, self._observe

    @property
    def why_unsettled(self) -> str | None:
        """Names a failure until the scheduler has surely tried again. Its pauses double with each failed write."""
        now = self._simulation.now
        if now <= self._write_failed_at + min(2.0 ** min(self._failed_writes + 1, 16), _LONGEST_PAUSE):
            return "a write has failed lately"
        if now <= self._raised_at + _LONGEST_PAUSE:
            return "the scheduler has raised an exception lately"
        return "a plugin has failed lately" if now <= self._plugin_failed_at + _PLUGIN_PAUSE else None

    def _observe(self, write: Write) -> Outcome | None:
        failed = True  # A test plays a crash by raising.
        try:
            outcome = self._refuse(write)
            failed = outcome is not None
            return outcome
        finally:
            if failed:
                self._failed_writes += 1
                self._write_failed_at = self._simulation.now
