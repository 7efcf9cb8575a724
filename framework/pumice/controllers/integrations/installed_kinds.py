"""The hook through which plugins add kinds of job, and the kinds that it yields."""

from collections.abc import Mapping, Sequence
from typing import Any

import pluggy

from pumice.errors import InputError
from pumice.hooks.conf import Conf
from pumice.manifests.batch_job import BatchJob
from pumice.manifests.job_kinds import JobKind

_BUILT_IN = "builtin"
"""The entry point of the kinds that come with Pumice."""


class JobKindHooks:
    """The hook of a module that is named under the entry point `pumice.job_kinds`."""

    @pluggy.HookspecMarker("pumice")
    def job_kinds(self) -> Sequence[JobKind]:
        """The kinds of job that this module adds. Return the same objects each time."""
        raise NotImplementedError


def job_kinds(conf: Conf) -> list[JobKind]:
    """batch/v1 Job, then the kinds of the installed plugins. A user's kind replaces the built-in one."""
    built_in = _declared({name: module for name, module in conf.job_kinds.items() if name == _BUILT_IN})
    found: dict[str, JobKind] = {}
    for each in (BatchJob(), *_declared({name: each for name, each in conf.job_kinds.items() if name != _BUILT_IN})):
        if found.setdefault(repr(each.kind), each) is not each:
            raise InputError(f"two entry points of pumice.job_kinds define {each.kind!r}; uninstall one")
    return [*found.values(), *(each for each in built_in if repr(each.kind) not in found)]


def _declared(modules: Mapping[str, Any]) -> list[JobKind]:
    manager = pluggy.PluginManager("pumice")
    manager.add_hookspecs(JobKindHooks)
    for name in sorted(modules, reverse=True):
        manager.register(modules[name], name)
    return [each for answer in manager.hook.job_kinds() for each in answer]
