"""Jobs and pods that wait for Kueue's quota: a Workload is made for each, and they run only while it is admitted."""

import logging
from typing import Any

from pumice.controllers.base import Context, Controller
from pumice.controllers.integrations.elastic_gates import ElasticGates
from pumice.controllers.integrations.installed_kinds import job_kinds
from pumice.controllers.integrations.jobs import JobController
from pumice.controllers.integrations.orphans import Orphans
from pumice.controllers.integrations.pod_finalizers import PodFinalizers
from pumice.controllers.integrations.pods import PodController
from pumice.controllers.integrations.retention import Retention
from pumice.controllers.integrations.topology_gates import TopologyGates
from pumice.controllers.integrations.unmarked_pods import UnmarkedPods
from pumice.hooks.conf import Conf
from pumice.manifests.kueue.config import admission_args
from pumice.manifests.kueue.scope import Scope
from pumice.manifests.store import Store
from pumice.options import Options

_log = logging.getLogger(__name__)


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
