"""The action `defragment`: move small jobs so that a waiting gang fits."""

import math
from typing import Annotated

from msgspec import Meta

from pumice.api import CPU, GPU, MEMORY, Arguments, Job, Reason, Session, State, total_of

_HOUR = 3600
_DEFAULT_BUDGET = {GPU: 4.0, CPU: 64.0}
_UNITS = {CPU: 1000, MEMORY: 2**30}
_REST_PER_SEARCH, _LONGEST_REST = 10, 300
"""Seconds. Each pod that ends could change the outcome, and in a large cluster a search that fails takes long."""


class Defragment:
    """Start a job that lacks only a place, by moving the jobs that lose the least work to other nodes."""

    treats_alike = True

    class Args(Arguments):
        budget: dict[str, Annotated[float, Meta(ge=0, le=1e9)]] = {}
        """The most work that moves may lose in any hour: hours of a device, a core or a GiB, by resource.

        Unless it names them, 4 hours of nvidia.com/gpu and 64 of cpu."""

    def __init__(self, args: Args) -> None:
        budget = _DEFAULT_BUDGET | args.budget
        self._budget = {name: round(hours * _HOUR * _UNITS.get(name, 1)) for name, hours in budget.items()}
        self._spent = State("spent", list[tuple[float, dict[str, int]]], version=1)
        """The work that each move of the last hour has lost, after its time."""
        self._rests_until = 0.0
        self._wakes_at = math.inf
        """When the waiting jobs get another try, because a rest is over or the budget has grown."""

    def run(self, session: Session) -> None:
        now, failed_searches = session.now, 0
        self._spent.value = [(time, lost) for time, lost in self._spent.value if time + _HOUR > now]
        if now >= self._wakes_at:
            self._wakes_at = math.inf
            session.wake()
        for job in session.waiting(_lacks_a_place):
            if now < self._rests_until:
                self._wakes_at = min(self._wakes_at, self._rests_until)
                break
            if (refusal := self._move_for(session, job)) and refusal.code in ("NoVictims", "OverBudget"):
                failed_searches += 1
            if refusal and refusal.code == "OverBudget" and self._spent.value:
                self._wakes_at = min(self._wakes_at, self._spent.value[0][0] + _HOUR)
        if failed_searches:
            self._rests_until = now + min(failed_searches * _REST_PER_SEARCH, _LONGEST_REST)
        if self._wakes_at < math.inf:
            session.wake_at(self._wakes_at)

    def _move_for(self, session: Session, job: Job) -> Reason | None:
        spent = total_of(lost for _, lost in self._spent.value)
        left = {name: amount - spent.get(name, 0) for name, amount in self._budget.items()}
        no_higher = (task for task in session.tasks.values() if task.job and task.job.priority <= job.priority)
        with session.statement() as statement:
            refusal = statement.move_for(job, no_higher, left)
            lost = statement.lost_work
            refusal = refusal or statement.commit(job, "defragment", f"moved to make room for {job.key}")
        if not refusal:
            self._spent.value.append((session.now, dict(lost)))
            self._spent.save()
        return refusal


def _lacks_a_place(job: Job) -> bool:
    reason = job.reason
    return job.admitted and reason is not None and reason.code in ("NoRoom", "NoDomain")
