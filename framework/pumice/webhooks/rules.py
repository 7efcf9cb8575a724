"""Which mutation and which checks each kind of object gets."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

from pumice.controllers.integrations import scope
from pumice.hooks.conf import Conf
from pumice.manifests import kinds
from pumice.manifests.job_kinds import GroupedJobKind, JobKind, edited
from pumice.manifests.kinds import Kind, Object
from pumice.manifests.kueue.queues import read_cluster_queue, read_cohort, read_local_queue
from pumice.manifests.kueue.scope import Scope
from pumice.manifests.problems import problems_of
from pumice.manifests.store import Store
from pumice.manifests.volcano_cron_jobs import CRON_JOB, CronJob
from pumice.options import Options
from pumice.webhooks import kueue_defaults, kueue_jobs, kueue_objects, volcano_hypernodes, volcano_jobs, volcano_queues
from pumice.webhooks.kueue_defaults import waits_by_itself

_CREATED, _LATER_THAN_ALL = "creationTimestamp", "9999-01-01T00:00:00Z"


def _nothing(*objects: Object | None) -> Iterable[str]:
    return ()


@dataclass(frozen=True)
class Rules:
    """What the webhooks do with one kind."""

    mutate_new: Callable[[Object], Object] | None = None
    mutate_edited: Callable[[Object, Object], Object] | None = None
    """Takes the old object and the new one, as `on_edit` does."""
    problems: Callable[[Object], Iterable[str]] = _nothing
    """What is wrong with an object, whenever it is written."""
    on_create: Callable[[Object], Iterable[str]] = _nothing
    on_edit: Callable[[Object, Object], Iterable[str]] = _nothing
    on_delete: Callable[[Object], Iterable[str]] = _nothing
    applies: Callable[[Object], object] = lambda obj: True
    """Whether the checks are meant for this object. It is asked last, since it may have to look at owners."""


_NO_RULES = Rules()


class Webhooks:
    """The mutations and checks of the controllers that Pumice stands in for, under one conf."""

    def __init__(self, store: Store, conf: Conf, options: Options) -> None:
        rules: dict[Kind, Rules] = {}
        self._operators_kinds: list[Kind] = []
        if "volcano" in options.controllers:
            rules |= _volcanos(store, conf, options)
        if "kueue" in options.controllers:
            gating = scope(store, conf, options, gates_pods=True)
            jobs = {each.kind: _of_job(gating, each) for each in (*gating.job_kinds, *gating.grouped_kinds.values())}
            rules |= _kueues(gating) | jobs
            self._operators_kinds = [kind for kind in jobs if kind is not kinds.BATCH_JOB]
        self.rules = rules
        self._by_name = {(kind.group, kind.name): each for kind, each in rules.items()}

    def operators_kinds(self, *, mutates: bool) -> dict[Kind, tuple[str, ...]]:
        """The kinds that come from the `job_kinds` hook, each with the operations to mutate, or else to validate."""
        return {
            kind: ("CREATE",) if mutates and not self.rules[kind].mutate_edited else ("CREATE", "UPDATE")
            for kind in self._operators_kinds
        }

    def mutate(self, group: str, kind: str, obj: Object, old: Object | None) -> Object:
        """The object as it is to be stored. It shares parts with `obj`, which stays as it is."""
        rules = self._by_name.get((group, kind), _NO_RULES)
        if old:
            return rules.mutate_edited(old, obj) if rules.mutate_edited else obj
        if not rules.mutate_new:
            return obj
        # The API server dates an object after its webhooks, and a default LocalQueue takes only what is newer.
        meta = obj["metadata"]
        dated = obj | {"metadata": meta | {_CREATED: _LATER_THAN_ALL}}
        mutated = rules.mutate_new(dated)
        return obj if mutated is dated else edited(mutated, {("metadata", _CREATED): meta.get(_CREATED)})

    def problems(self, group: str, kind: str, obj: Object | None, old: Object | None) -> list[str]:
        """Why a write is refused; empty if it is allowed. `obj` is None for a deletion, and `old` for a creation.

        An edit is not refused for what was wrong before, so that an invalid object can still be mended or deleted.
        """
        rules = self._by_name.get((group, kind), _NO_RULES)
        found = list(rules.problems(obj)) if obj else []
        if obj and old:
            known = set(rules.problems(old) if found else ())
            found = [*(problem for problem in found if problem not in known), *rules.on_edit(old, obj)]
        elif obj:
            found += rules.on_create(obj)
        elif old:
            found += rules.on_delete(old)
        return list(dict.fromkeys(found)) if found and any(map(rules.applies, filter(None, (obj, old)))) else []


def _volcanos(store: Store, conf: Conf, options: Options) -> dict[Kind, Rules]:
    return {
        kinds.VOLCANO_JOB: Rules(
            mutate_new=partial(volcano_jobs.with_defaults, conf, options),
            mutate_edited=lambda old, job: volcano_jobs.with_defaults(conf, options, job),
            problems=partial(volcano_jobs.job_problems, conf),
            on_create=partial(volcano_jobs.submission_problems, store, needs_leaf=True),
            on_edit=partial(volcano_jobs.job_edit_problems, conf, options),
        ),
        CRON_JOB: Rules(problems=lambda obj: problems_of(CronJob, obj)),
        kinds.HYPER_NODE: Rules(problems=volcano_hypernodes.hypernode_problems),
        kinds.POD_GROUP: Rules(
            problems=volcano_jobs.group_problems,
            on_create=partial(volcano_jobs.submission_problems, store, needs_leaf=False),
        ),
        kinds.QUEUE: Rules(
            mutate_new=volcano_queues.with_defaults,
            problems=partial(volcano_queues.queue_problems, store, options),
            on_create=lambda queue: volcano_queues.adoption_problems(store, queue, None),
            on_edit=lambda old, queue: volcano_queues.adoption_problems(store, queue, old),
            on_delete=partial(volcano_queues.deletion_problems, store, options),
        ),
    }


def _kueues(gating: Scope) -> dict[Kind, Rules]:
    return {
        kinds.CLUSTER_QUEUE: Rules(
            kueue_defaults.with_finalizer, problems=lambda obj: problems_of(read_cluster_queue, obj)
        ),
        kinds.COHORT: Rules(problems=lambda obj: problems_of(read_cohort, obj)),
        kinds.LOCAL_QUEUE: Rules(problems=lambda obj: problems_of(read_local_queue, obj)),
        kinds.RESOURCE_FLAVOR: Rules(
            mutate_new=kueue_defaults.with_finalizer,
            problems=kueue_objects.flavor_problems,
            on_edit=kueue_objects.flavor_edit_problems,
        ),
        kinds.WORKLOAD: Rules(problems=kueue_objects.workload_problems, on_edit=kueue_objects.workload_edit_problems),
        kinds.POD: Rules(
            mutate_new=partial(kueue_defaults.gated, gating),
            problems=kueue_jobs.pod_problems,
            on_create=kueue_jobs.new_pod_problems,
            on_edit=partial(kueue_jobs.pod_edit_problems, gating),
            applies=partial(kueue_defaults.gating_owner, gating),
        ),
        kinds.DEPLOYMENT: _of_replicas(gating, kinds.DEPLOYMENT, kueue_jobs.replicas_problems),
        kinds.STATEFUL_SET: _of_replicas(gating, kinds.STATEFUL_SET, kueue_jobs.replicas_problems),
    }


def _of_replicas(gating: Scope, kind: Kind, problems: Callable[[Object], Iterable[str]]) -> Rules:
    """For a kind that cannot be suspended, and whose pods are gated."""
    return Rules(
        mutate_new=partial(kueue_defaults.with_labelled_templates, gating, kind),
        mutate_edited=partial(kueue_defaults.with_relabelled_templates, gating, kind),
        problems=problems,
        on_edit=partial(kueue_jobs.replicas_edit_problems, kind),
        applies=partial(waits_by_itself, gating, kind),
    )


def _of_job(gating: Scope, job_kind: JobKind) -> Rules:
    problems = partial(kueue_jobs.job_problems, gating, job_kind)
    if isinstance(job_kind, GroupedJobKind):
        return _of_replicas(gating, job_kind.kind, problems)
    may_lose_gates = job_kind.resizable and job_kind.kind is not kinds.BATCH_JOB  # A running Job's template is frozen.
    return Rules(
        mutate_new=partial(kueue_defaults.suspended, gating, job_kind),
        mutate_edited=partial(kueue_defaults.with_elastic_gates, gating, job_kind) if may_lose_gates else None,
        problems=problems,
        on_edit=partial(kueue_jobs.job_edit_problems, gating, job_kind),
        applies=partial(waits_by_itself, gating, job_kind.kind),
    )
