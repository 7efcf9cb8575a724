"""Jobs and pods that wait for Kueue's quota: a Workload is made for each, and they run only while it is admitted."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import pluggy

from pumice.controllers.base import Context, Controller
from pumice.controllers.integrations.elastic_gates import ElasticGates
from pumice.controllers.integrations.jobs import JobController
from pumice.controllers.integrations.orphans import Orphans
from pumice.controllers.integrations.pod_finalizers import PodFinalizers
from pumice.controllers.integrations.pods import PodController
from pumice.controllers.integrations.retention import Retention
from pumice.controllers.integrations.topology_gates import TopologyGates
from pumice.controllers.integrations.unmarked_pods import UnmarkedPods
from pumice.errors import InputError
from pumice.hooks.conf import Conf
from pumice.manifests.batch_job import BatchJob
from pumice.manifests.job_kinds import JobKind
from pumice.manifests.kueue.config import admission_args
from pumice.manifests.kueue.scope import Scope
from pumice.manifests.store import Store
from pumice.options import Options

_log = logging.getLogger(__name__)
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


def scope(store: Store, conf: Conf, options: Options, *, gates_pods: bool = False) -> Scope:
    args = admission_args(conf.action_args("enqueue"))
    return Scope(store, options.scheduler_names, job_kinds(conf), args, "kueue" in options.controllers, gates_pods)


def controllers(context: Context) -> list[Controller[Any]]:
    kueue_scope = scope(context.store, context.conf, context.options)
    for name in kueue_scope.unknown_frameworks:
        _log.warning("integrations.frameworks: Pumice has no kind of job named %r; such jobs need no quota", name[:80])
    jobs = [JobController(context, kueue_scope, each) for each in kueue_scope.job_kinds]
    others = [controller(context, kueue_scope) for controller in (PodController, UnmarkedPods, Orphans, Retention)]
    return [*jobs, *others, PodFinalizers(context), TopologyGates(context), ElasticGates(context)]
