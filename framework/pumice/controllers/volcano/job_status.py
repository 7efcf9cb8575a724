"""A Volcano Job's phases, and the next version of its status.

    Pending ⇄ Running → Completed or Failed
    AbortJob      → Aborting → Aborted     ResumeJob → Restarting
    TerminateJob  → Terminating → Terminated
    CompleteJob   → Completing → Completed
    Restart…      → Restarting → Pending, or Failed at the last retry

A restart costs a retry, unless it resumes the Job or an eviction by Pumice caused it.

A decision is one guarded write of the status, and pods are deleted only on the strength of the stored status. So a
crash at any point neither loses an action nor takes it twice.
"""

from itertools import islice

from pumice.controllers.volcano.job_history import HISTORY, JobHistory
from pumice.controllers.volcano.job_pods import JobPods, Slot, is_marked, is_outdated
from pumice.controllers.volcano.job_policies import SINCE, Findings
from pumice.manifests.kinds import Object
from pumice.manifests.meta import spec_of, status_of
from pumice.manifests.pod_status import has_ended, phase_of
from pumice.manifests.volcano_jobs import DEFAULT_RETRIES, JOB_ACTIONS, MAX_PODS, VolcanoJob
from pumice.manifests.writes import Event
from pumice.model.values import format_duration, format_time, parse_time

ACTIVE = ("Pending", "Running", "Restarting")
FINISHED = ("Completed", "Terminated", "Failed")
LAST_COMMAND = "pumice.dev/command"

_STOPPING = {"AbortJob": "Aborting", "TerminateJob": "Terminating", "CompleteJob": "Completing"}
_STOPPED = {"Aborting": "Aborted", "Terminating": "Terminated", "Completing": "Completed"}
_RESTARTING = "pumice.dev/restarting"
"""A note of what is being restarted: `_WHOLE_JOB`, or ranges of pods such as "worker/0/4 worker/8/12"."""
_WHOLE_JOB = "*"


class JobStatus:
    """A draft of a Volcano Job's status, which starts from the stored one."""

    def __init__(self, obj: Object, now: float) -> None:
        self._obj, self._now = obj, now
        self.fields: Object = dict(status_of(obj))
        self.state: Object = dict(self.fields.get("state") or {})
        self.notes: dict[str, str] = dict(self.fields.get("controlledResources") or {})
        """`status.controlledResources`, in which the controller keeps what it must remember across a restart."""
        self.events: list[Event] = []
        try:
            self.history = JobHistory(self.notes.pop(HISTORY, None), self.fields.get("version", 0))
        except ValueError as error:
            self.history = JobHistory()
            message = f"cannot read {HISTORY} in status.controlledResources, so deleted pods may run again: {error}"
            self.events.append(Event(obj, "Ignored", message, warning=True))
        self.phase = str(self.state.get("phase") or "")
        if not self.phase:
            self._enter("Pending")

    @property
    def restarts_whole_job(self) -> bool:
        return self.phase == "Restarting" and self.notes.get(_RESTARTING) == _WHOLE_JOB

    def result(self) -> Object:
        """The status without its zeros, as Volcano writes it."""
        history = self.history.note(self.fields.get("version", 0))
        notes = {**self.notes, HISTORY: history} if history else self.notes
        fields = {**self.fields, "state": self.state, "controlledResources": notes}
        return {name: value for name, value in fields.items() if value}

    def explain(self, reason: str = "", message: str = "") -> None:
        """Say what holds the Job back; without arguments, that nothing does."""
        if message and message != (status_of(self._obj).get("state") or {}).get("message"):
            self.events.append(Event(self._obj, reason, message, warning=True))
        self._set_reason(reason, message)

    def act(self, action: str, reason: str, cause: str, *, free: bool = False) -> bool:
        """Take an action on the whole Job, if its phase allows. A `free` restart costs no retry."""
        if self.phase not in (("Aborting", "Aborted") if action == "ResumeJob" else ACTIVE):
            return False
        self.notes = {key: value for key, value in self.notes.items() if not key.startswith((SINCE, _RESTARTING))}
        self.fields["version"] = self.fields.get("version", 0) + 1
        self.history.forget_evictions()
        self.events.append(Event(self._obj, "ExecuteAction", f"{action}: {cause}"))
        if action in _STOPPING:
            self._enter(_STOPPING[action], reason, cause)
        elif action == "RestartJob":
            self._restart(reason, cause, _WHOLE_JOB, free=free)
        else:
            self._restart(reason, cause, "", free=True)
        return True

    def follow(self, findings: Findings, job: VolcanoJob) -> None:
        """Carry out the policies. An action on the whole Job goes before those on its parts."""
        self.notes = {key: value for key, value in self.notes.items() if not key.startswith(SINCE)} | findings.notes
        if not findings.due:
            return
        restarting = self._restarting_slots()
        due = [
            each
            for each in findings.due
            if not (each.incident.task and Slot(each.incident.task.name, each.incident.number) in restarting)
        ]
        free = all(each.caused_by_pumice for each in due)
        for action, incident, _ in due:
            if action in JOB_ACTIONS and self.act(action, incident.event, incident.describe(job), free=free):
                return
        parts = [(incident.task.name, incident.restarted_by(action)) for action, incident, _ in due if incident.task]
        if parts:
            action, first, _ = due[0]
            self.events.append(Event(self._obj, "ExecuteAction", f"{action}: {first.describe(job)}"))
            ranges = [*self.notes.get(_RESTARTING, "").split(), *(f"{task}/{at.start}/{at.stop}" for task, at in parts)]
            self._restart(first.event, first.describe(job), " ".join(dict.fromkeys(ranges)), free=free)

    def pods_to_delete(self, pods: JobPods) -> list[Object]:
        """The pods that this phase is to delete and that nothing has been done about yet."""
        if self.phase != "Restarting":
            return [] if self.phase in ACTIVE else [pod for pod in pods.staying.values() if not has_ended(pod)]
        if self.restarts_whole_job:
            return list(pods.staying.values())
        slots, version = self._restarting_slots(), self.fields.get("version", 0)
        to_delete = []
        for slot, pod in pods.wanted.items():
            if is_outdated(pod, version):
                goes = slot in pods.staying and (slot in slots or phase_of(pod) != "Succeeded")
            else:  # Even one that is going already needs the mark, as it may turn Failed on its way out.
                goes = slot in slots and not is_marked(pod)
            if goes:
                to_delete.append(pod)
        return to_delete

    def to_run_again(self, pods: JobPods) -> set[Slot]:
        """The slots whose pods have succeeded, and which the restart under way takes all the same."""
        if _RESTARTING not in self.notes:
            return set()
        return pods.succeeded if self.restarts_whole_job else pods.succeeded & self._restarting_slots()

    def advance(self, job: VolcanoJob | None, pods: JobPods, group: Object | None) -> None:
        """Count the pods, and leave the phase if its work is done."""
        to_run_again = self.to_run_again(pods)
        self.history.succeeded = pods.succeeded - to_run_again
        pods.gone -= to_run_again
        self.fields |= pods.counts()
        if self.phase in _STOPPED:
            if all(map(has_ended, pods.all.values())):
                self._enter(_STOPPED[self.phase], self.state.get("reason", ""), self.state.get("message", ""))
        elif job and self.phase in ACTIVE:
            self.fields["minAvailable"] = job.min_available
            if self.phase == "Restarting":
                cleared = not self.pods_to_delete(pods) and not (group and self.restarts_whole_job)
                if cleared and job.replicas - self.fields["terminating"] >= job.min_available:
                    self.notes.pop(_RESTARTING, None)
                    self._enter("Pending")
            elif self.phase == "Running":
                self._advance_running(job)
            elif max(job.min_available, 1) <= sum(self.fields[phase] for phase in ("running", "succeeded", "failed")):
                self._enter("Running")

    def _advance_running(self, job: VolcanoJob) -> None:
        succeeded, enough = self.fields["succeeded"], job.spec.min_success
        if enough and succeeded >= enough:
            self._enter("Completed")
        elif job.replicas and succeeded + self.fields["failed"] == job.replicas:
            needs = [("the Job", succeeded, max(job.min_available, enough or 0))]
            if job.keeps_task_minimums:
                counts = self.fields["taskStatusCount"]
                needs += [
                    (f"task {task.name}", counts[task.name]["phase"].get("Succeeded", 0), task.min_available)
                    for task in job.tasks
                    if task.replicas
                ]
            unmet = [f"{have} pods succeeded, and {who} needs {need}" for who, have, need in needs if have < need]
            if unmet:
                self._enter("Failed", "TooFewSucceeded", unmet[0])
            else:
                self._enter("Completed")
        elif self.fields["pending"] > job.replicas - max(job.min_available, 1) >= 0:
            self._enter("Pending")

    def _restart(self, reason: str, cause: str, what: str, *, free: bool) -> None:
        # What goes wrong during a restart joins that restart, which costs one retry at most.
        paid = self.phase == "Restarting" and not self.history.free_restart
        retries = self.fields["retryCount"] = self.fields.get("retryCount", 0) + (not (free or paid))
        limit = spec_of(self._obj).get("maxRetry") or DEFAULT_RETRIES
        if retries >= limit and not free:
            self.notes.pop(_RESTARTING, None)
            self._enter("Failed", "MaxRetryReached", f"{cause}, and the Job has reached its maxRetry of {limit}")
            return
        if what:
            self.notes[_RESTARTING] = what
        self._enter("Restarting", reason, cause)
        self.history.free_restart = free and not paid

    def _restarting_slots(self) -> set[Slot]:
        ranges = (part.split("/") for part in self.notes.get(_RESTARTING, "").split() if part != _WHOLE_JOB)
        slots = (Slot(task, number) for task, start, stop in ranges for number in range(int(start), int(stop)))
        return set(islice(slots, MAX_PODS))

    def _enter(self, phase: str, reason: str = "", message: str = "") -> None:
        time = format_time(self._now)
        self.phase, self.state = phase, {"phase": phase, "lastTransitionTime": time}
        self.history.free_restart = False
        self._set_reason(reason, message)
        earlier = [condition for condition in self.fields.get("conditions") or () if condition.get("status") != phase]
        self.fields["conditions"] = [*earlier, {"status": phase, "lastTransitionTime": time}]
        if phase not in ACTIVE:
            created = parse_time(self._obj["metadata"]["creationTimestamp"])
            self.fields["runningDuration"] = format_duration(max(self._now - created, 0))

    def _set_reason(self, reason: str, message: str) -> None:
        state = {**self.state, "reason": reason, "message": message}
        self.state = {name: value for name, value in state.items() if value}
