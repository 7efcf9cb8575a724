"""The failures of plugins and actions: counted, logged, and told to the driver."""

import logging
from typing import NamedTuple

from pumice.errors import InputError, PluginError
from pumice.model.job import Job
from pumice.model.reasons import Reason
from pumice.model.records import PluginFailed, Record

PLUGIN_FAILED = "PluginFailed"

_log = logging.getLogger(__name__)


class Fault(NamedTuple):
    """A failure that still needs its warning event."""

    job: Job | None
    """The job whose turn it was."""
    message: str


class Faults:
    """Collects failures. A hook that fails again and again is recorded once a cycle, and its traceback logged once."""

    def __init__(self, records: list[Record]) -> None:
        self.count = 0
        """Compare it before and after some calls to learn whether any of them failed."""
        self.count_in_totals = 0
        """The part of `count` that `task_counted` caused, after which a plugin's own totals may be wrong."""
        self.last = Reason("")
        self.last_error = ""
        """The message of `last`, without the plugin and the hook."""
        self.job_in_turn: Job | None = None
        self.to_warn: list[Fault] = []
        self.records = records
        self._recorded: set[tuple[str, str]] = set()
        self._logged: set[tuple[str, str, type]] = set()

    def report(self, plugin: str, hook: str, error: BaseException) -> Reason:
        """Take note of a failure, and return it as a refusal."""
        expected = isinstance(error, PluginError | InputError)
        self.last_error = (str(error) if expected else f"{type(error).__name__}: {error}")[:300]
        self.last = Reason(f"plugin {plugin} failed in {hook}: {self.last_error}", PLUGIN_FAILED, plugin)
        self.count += 1
        self.count_in_totals += hook == "task_counted"
        if (plugin, hook) not in self._recorded:
            self._recorded.add((plugin, hook))
            self.records.append(PluginFailed(plugin, hook, self.last_error))
            self.to_warn.append(Fault(self.job_in_turn, self.last.message))
        if not expected and (plugin, hook, type(error)) not in self._logged:
            self._logged.add((plugin, hook, type(error)))
            _log.error("plugin %s raised in %s", plugin, hook, exc_info=error)
        return self.last

    def end_cycle(self) -> None:
        self._recorded.clear()
