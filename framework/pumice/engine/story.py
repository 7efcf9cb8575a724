"""Each job's recent history: what was decided about it, and how its reason for waiting changed."""

from collections import OrderedDict
from collections.abc import Iterable
from typing import Literal, NamedTuple

from pumice.model.cluster import Cluster
from pumice.model.job import Job
from pumice.model.lost_work import NO_WORK, LostWork
from pumice.model.reasons import Reason
from pumice.model.records import (
    LET_GO,
    Admitted,
    ClaimDropped,
    Claimed,
    Evicted,
    LoopStopped,
    Placed,
    Record,
    Withdrawn,
)

MOST_PER_JOB = 20
MOST_IN_ALL = 100_000
"""Beyond this many entries, the stories that have been quiet for longest are dropped."""

StoryEvent = Literal[
    "admitted", "refused", "claimed", "claim dropped", "placed", "withdrawn", "evicted", "loop stopped"
]


class StoryEntry(NamedTuple):
    """One thing that happened to a job."""

    time: float
    event: StoryEvent
    pods: int = 0
    """How many pods were claimed for, placed, withdrawn or evicted; 0 if the event is about a Workload's quota."""
    action: str = ""
    """The action that claimed room or evicted."""
    claimant: str | None = None
    """The key of the job for which pods were evicted or withdrawn."""
    message: str = ""
    """Why the job was refused or evicted, or why its claim was dropped."""
    reason: Reason | None = None
    """The typed form of a refusal, or of why a broken gang let go."""
    lost: LostWork = NO_WORK
    """The work that an eviction destroyed."""
    choice: str = ""
    """Why an eviction chose this victim."""


class Stories:
    """Keeps the latest entries of each job for as long as the job exists.

    The work is proportional to a step's decisions and changed jobs, so a job that only waits costs nothing. An entry
    holds no pod and no job, so it keeps neither alive.
    """

    def __init__(self, cluster: Cluster) -> None:
        self.feed = cluster.job_feed(with_reasons=True)
        """The jobs that have changed, or whose reason has, since the last `update`."""
        self._cluster = cluster
        self._stories: OrderedDict[Job, list[StoryEntry]] = OrderedDict()
        """The story that grew last is at the end."""
        self._size = 0

    def of(self, job: Job) -> tuple[StoryEntry, ...]:
        """A job's entries, the oldest first."""
        return tuple(self._stories.get(job, ()))

    def update(self, records: Iterable[Record], now: float) -> None:
        """Add one step's decisions, then the reasons with which the step left the jobs. Forget jobs that are gone."""
        for record in records:
            self._add_record(record, now)
        for job in self.feed:
            if not self._exists(job):
                self._size -= len(self._stories.pop(job, ()))
            elif (reason := job.reason) and self._is_new(job, reason):
                self._append(job, StoryEntry(now, "refused", message=reason.message, reason=reason))
        self.feed.clear()
        while self._size > MOST_IN_ALL:
            _, oldest = self._stories.popitem(last=False)
            self._size -= len(oldest)

    def _add_record(self, record: Record, now: float) -> None:
        match record:
            case Admitted():
                entry = StoryEntry(now, "admitted")
            case Placed():
                entry = StoryEntry(now, "placed", len(record.nodes))
            case Claimed():
                entry = StoryEntry(now, "claimed", len(record.nodes), record.action)
            case Evicted():
                entry = StoryEntry(now, "evicted", len(record.pods), record.action, record.claimant, record.summary)
                entry = entry._replace(lost=record.lost, choice=record.choice)
                if record.action == LET_GO:
                    entry = entry._replace(reason=Reason(record.message, "BrokenGang", jobs=record.jobs))
            case Withdrawn():
                entry = StoryEntry(now, "withdrawn", len(record.nodes), claimant=record.claimant)
            case ClaimDropped():
                entry = StoryEntry(now, "claim dropped", message=record.why)
            case LoopStopped():
                entry = StoryEntry(now, "loop stopped")
            case _:
                return
        job, workload = self._cluster.jobs.get(record.job), self._cluster.ledger.jobs.get(record.job)
        # A PodGroup and a Workload may have the same key. Most records do not say which they mean.
        if workload and (job not in self.feed or getattr(record, "workload", False)):
            job = workload
        if job:
            self._append(job, entry)

    def _exists(self, job: Job) -> bool:
        return self._cluster.jobs.get(job.key) is job or self._cluster.ledger.jobs.get(job.key) is job

    def _is_new(self, job: Job, reason: Reason) -> bool:
        """Whether the story does not end with this refusal already. New numbers alone do not make it another."""
        story = self._stories.get(job)
        if not story:
            return True
        if story[-1].event == "evicted" and job.workload and job.workload.eviction:
            return False  # while its pods stop, a Workload's reason only repeats the eviction
        last = story[-1].reason
        return last is not reason and (last is None or last.cause != reason.cause)

    def _append(self, job: Job, entry: StoryEntry) -> None:
        story = self._stories.setdefault(job, [])
        self._stories.move_to_end(job)
        if story and story[-1].event == entry.event and story[-1]._replace(pods=entry.pods, lost=entry.lost) == entry:
            # A job that loses its pods one by one in a single decision gets one entry.
            story[-1] = entry._replace(pods=story[-1].pods + entry.pods, lost=story[-1].lost + entry.lost)
            return
        story.append(entry)
        if len(story) > MOST_PER_JOB:
            del story[0]
        else:
            self._size += 1
