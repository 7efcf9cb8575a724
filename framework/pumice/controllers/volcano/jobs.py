"""The Volcano Job controller.

Each reconcile first drafts the status. If that changed it writes nothing else; only a stored status is acted on.
"""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from pumice.controllers.base import Context, Controller, Effect, WakeAt
from pumice.controllers.volcano.commands import next_command, target_key
from pumice.controllers.volcano.job_departures import Departures
from pumice.controllers.volcano.job_gang import GroupSpec
from pumice.controllers.volcano.job_plugin_runner import JobPlugins
from pumice.controllers.volcano.job_pods import JobPods, job_key_of, job_uid_of
from pumice.controllers.volcano.job_policies import apply_policies
from pumice.controllers.volcano.job_status import ACTIVE, FINISHED, LAST_COMMAND, JobStatus
from pumice.controllers.volcano.job_templates import checked_plugins
from pumice.controllers.volcano.job_work import JobWork
from pumice.controllers.volcano.queues import is_closed, parent_of
from pumice.errors import InputError
from pumice.hooks.conf import Conf
from pumice.manifests.fields import dig
from pumice.manifests.kinds import (
    COMMAND,
    POD,
    POD_GROUP,
    PRIORITY_CLASS,
    QUEUE,
    VOLCANO_JOB,
    VOLUME_CLAIM,
    Kind,
    Object,
)
from pumice.manifests.meta import is_deleting, key_of, spec_of, status_of
from pumice.manifests.volcano_jobs import JOB_ACTIONS, VolcanoJob
from pumice.manifests.writes import Event, Outcome, Write, delete, difference, patch
from pumice.model.job import Job
from pumice.model.values import parse_time

_log = logging.getLogger(__name__)


class _RefusedCreate(NamedTuple):
    """An object that the API server would not create, and its answer."""

    kind: Kind
    key: str
    message: str


@dataclass
class _ParsedJob:
    """A Job's spec with its plugins, or what is wrong with it. It is kept for as long as the spec stays the same."""

    source: object
    job: VolcanoJob | None = None
    plugins: JobPlugins | None = None
    gang: GroupSpec | None = None
    problem: str = ""
    refused: _RefusedCreate | None = None


def _depends_on(job: Object) -> list[str]:
    """For an index: the queue and the claims that a Job may be waiting for."""
    claims = [f"claims {job['metadata']['namespace']}"] if spec_of(job).get("volumes") else []
    return [f"queue {spec_of(job).get('queue') or 'default'}", *claims]


def _seen_by_job(group: Object) -> object:
    """What a Job acts on of its PodGroup. The counts and conditions, which change most often, are no part of it."""
    phase = status_of(group).get("phase", "Pending")
    return (
        phase if phase in ("Pending", "Unknown") else "",
        spec_of(group),
        {**group["metadata"], "resourceVersion": ""},
    )


class Jobs(Controller[str]):
    """Runs Volcano Jobs: their phases, policies, PodGroups and pods. Keys are those of the Jobs."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        classes = context.conf.job_plugins.values()
        self._plugin_kinds = tuple(dict.fromkeys(kind for cls in classes for kind in getattr(cls, "creates", ())))
        managed = (POD, POD_GROUP, *self._plugin_kinds)
        self.kinds = tuple(dict.fromkeys((VOLCANO_JOB, COMMAND, QUEUE, PRIORITY_CLASS, VOLUME_CLAIM, *managed)))
        self.needs = (
            *((kind, verb) for kind in managed for verb in ("create", "patch", "delete")),
            *((VOLCANO_JOB, "patch status"), (VOLCANO_JOB, "delete"), (COMMAND, "delete"), (VOLUME_CLAIM, "create")),
        )
        self._parsed: dict[str, _ParsedJob] = {}
        self._departures = Departures.of(context)
        self._feed = context.cluster.job_feed()
        self._with_lost_pods: dict[Job, str] = {}
        """The key of the owner of each gang that has lost pods. A pod can come to be lost with no change of its own."""

    def affected(self, kind: Kind, old: Object | None, new: Object | None) -> Iterable[str]:
        obj = new or old
        assert obj
        if kind is VOLCANO_JOB:
            if old and not (new and new["metadata"]["uid"] == old["metadata"]["uid"]):
                self._departures.forget(old)
            return (key_of(obj),)
        if kind is COMMAND:
            return target_key(obj, VOLCANO_JOB)
        if kind is QUEUE:
            if old and new and (is_closed(old), parent_of(old)) == (is_closed(new), parent_of(new)):
                return ()
            queues = (key_of(obj), *parent_of(obj), *parent_of(old or obj))
            return [key for queue in queues for key in self.store.index(VOLCANO_JOB, _depends_on)[f"queue {queue}"]]
        if job_uid_of(obj):
            key = job_key_of(obj)
            return () if kind is POD_GROUP and old and self._ignores(key, old, new) else (key,)
        if kind is VOLUME_CLAIM and not (old and new):
            return list(self.store.index(VOLCANO_JOB, _depends_on)[f"claims {obj['metadata']['namespace']}"])
        return ()

    def _ignores(self, key: str, old: Object, new: Object | None) -> bool:
        """Whether a change of a Job's PodGroup, or its removal, leaves the Job nothing to do."""
        if new:
            return _seen_by_job(old) == _seen_by_job(new)
        return dig(self.store.get(VOLCANO_JOB, key), "status", "state", "phase") in FINISHED

    def noticed(self) -> Iterable[str]:
        keys = self._departures.jobs_with_other_victims()
        for job in self._feed:
            key = self._with_lost_pods.pop(job, None)
            for task in job.lost.values():
                key = self._with_lost_pods[job] = job_key_of(task.pod)
            if key:
                keys.append(key)
        self._feed.clear()
        return keys

    def reconcile(self, key: str, now: float) -> Iterator[Effect]:
        obj = self.store.get(VOLCANO_JOB, key)
        if not obj or is_deleting(obj):
            self._parsed.pop(key, None)
            return
        parsed = self._read(key, obj)
        job, old = parsed.job, status_of(obj)
        status = JobStatus(obj, now)
        present = self.store.index(POD, job_uid_of)[obj["metadata"]["uid"]].values()
        succeeded = status.history.succeeded | self._departures.succeeded(obj)
        pods = JobPods(obj["metadata"]["name"], job, present, succeeded)
        work = JobWork(self.context, obj, pods, self._plugin_kinds)
        if status.phase in ACTIVE:
            status.history.note_victims(self._departures.victims(obj, pods), pods, now)

        command = next_command(self.store, VOLCANO_JOB, key)
        if command and status.notes.get(LAST_COMMAND) != command["metadata"]["uid"]:
            self._run_command(obj, command, status)
        elif job and status.phase in ACTIVE and not status.restarts_whole_job:
            findings = apply_policies(job, old, pods, work.group, status.history, now)
            status.follow(findings, job)
            if findings.wake_at is not None:
                yield WakeAt(findings.wake_at)
        self._departures.forget_slots(obj, status.to_run_again(pods))
        status.advance(job, pods, work.group)
        blocked = self._explain(parsed, work, status)
        work.note_resources(status, job, parsed.plugins)

        if changes := difference({name: value for name, value in old.items() if value}, status.result()):
            warnings = [] if old else _warnings(parsed, self.context.conf)
            events = [*status.events, *(Event(obj, "Ignored", text, warning=True) for text in warnings)]
            yield patch(VOLCANO_JOB, obj, {"status": changes}, unchanged=True, events=events)
            return
        self._departures.forget(obj)
        if command:
            yield delete(COMMAND, command)
        yield from work.remove(status)
        if job and parsed.plugins and parsed.gang and status.phase in ("Pending", "Running") and not blocked:
            yield from work.create(job, parsed.plugins, parsed.gang, cautious=parsed.refused is not None)
        ttl = spec_of(obj).get("ttlSecondsAfterFinished")
        if status.phase in FINISHED and isinstance(ttl, int):
            expires = parse_time(status.state.get("lastTransitionTime")) + ttl
            yield WakeAt(expires) if expires > now else delete(VOLCANO_JOB, obj)

    def refused(self, key: str, write: Write, outcome: Outcome) -> Iterable[Event]:
        parsed = self._parsed.get(key)
        if parsed and not parsed.refused and write.verb == "create" and outcome.status in (400, 403, 409, 413, 422):
            message = f"cannot create {write.kind.name} {write.name}: {outcome.message}"
            parsed.refused = _RefusedCreate(write.kind, f"{write.namespace}/{write.name}", message)
        return ()

    def subject(self, key: str) -> Object | None:
        return self.store.get(VOLCANO_JOB, key)

    def _read(self, key: str, obj: Object) -> _ParsedJob:
        source = obj["metadata"]["uid"], spec_of(obj)
        parsed = self._parsed.get(key)
        if not parsed or parsed.source != source:
            parsed = self._parsed[key] = _ParsedJob(source)
            try:
                job = VolcanoJob(obj)
                plugins = checked_plugins(obj, job, self.context.conf.job_plugins)
                parsed.job, parsed.plugins, parsed.gang = job, plugins, GroupSpec(job)
            except InputError as error:
                parsed.problem = str(error)
            except Exception as error:
                _log.exception("a job plugin failed on %s", key)
                parsed.problem = f"spec.plugins: a job plugin failed: {error!r}"
        return parsed

    def _run_command(self, obj: Object, command: Object, status: JobStatus) -> None:
        action, phase = str(command.get("action")), status.phase
        status.notes[LAST_COMMAND] = command["metadata"]["uid"]
        cause = str(command.get("message") or f"asked for by Command {command['metadata']['name']}")
        if action not in JOB_ACTIONS:
            problem = f"unknown action {action!r}; use one of {', '.join(JOB_ACTIONS)}"
        elif not status.act(action, "CommandIssued", cause):
            problem = f"{action} has no effect on a Job that is {phase}"
        else:
            return
        status.events.append(Event(obj, "CommandIssued", problem, warning=True))

    def _explain(self, parsed: _ParsedJob, work: JobWork, status: JobStatus) -> bool:
        """Put what holds the Job back in its status. True if nothing is to be created meanwhile."""
        if parsed.refused and work.owns(self.store.get(parsed.refused.kind, parsed.refused.key)):
            parsed.refused = None
        if status.phase in ACTIVE and not parsed.job:
            status.explain("Refused", parsed.problem)
        elif parsed.job and status.phase in ("Pending", "Running"):
            if obstacle := work.obstacle(parsed.job):
                status.explain(*obstacle)
                return True
            if parsed.refused:
                status.explain("FailedCreate", parsed.refused.message)
            else:
                status.explain(*work.stuck_pod() or work.deadlock(parsed.job))
        return False


def _warnings(parsed: _ParsedJob, conf: Conf) -> list[str]:
    """What the spec asks for that has no effect."""
    tasks = enumerate(parsed.job.tasks if parsed.job else ())
    return (parsed.plugins.warnings if parsed.plugins else []) + [
        f"spec.tasks[{index}].topologyPolicy has no effect: the conf lacks the plugin numa-aware"
        for index, task in tasks
        if task.topology_policy not in ("", "none") and all(entry.name != "numa-aware" for entry in conf.plugins)
    ]
