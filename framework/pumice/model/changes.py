"""What has changed in the model since the last cycle, so that a cycle looks only at that."""

from pumice.model.job import Job
from pumice.model.node import Node
from pumice.model.queue import ROOT, Queue
from pumice.model.reasons import admission_in

EVERYTHING = "everything"
"""The topic that has every waiting job tried again."""
FREED = "freed"
"""The topic of a pod giving up its room."""
NEW_PRIORITY = "new priority"
"""The topic of a queue getting its first job of some priority, or the cluster its first pod."""


class Changes:
    """The part of `Cluster` that collects topics, freed nodes and changed jobs until their readers take them."""

    def __init__(self) -> None:
        self.topics: set[str] = set()
        """The kinds of event that have happened since the last cycle and may help a waiting job; see `wake`."""
        self.freed_rows: set[int] = set()
        """The rows of the nodes on which room was freed since the last cycle."""
        self.cycle_topics: set[str] = set()
        """The `topics` that the running cycle began with."""
        self.queue_edits = 0
        """Counts the edits of Volcano's queues, so that caches can tell when they are out of date."""
        self.demand_changed: dict[Queue, dict[Job, None]] = {}
        """The queues whose own `requested` changed since the last cycle began, each with the jobs that changed it."""
        self.input_changes: set[Job | None] = set()
        """The jobs that changed through no decision of the scheduler. None stands for any node or queue."""
        self._job_feeds: list[dict[Job, None]] = []
        self._reason_feeds: list[dict[Job, None]] = []

    def job_feed(self, *, with_reasons: bool = False) -> dict[Job, None]:
        """A new ordered set, to which each job that changes is added. Its reader clears it.

        With `with_reasons`, a job is also added when only its reason for waiting changes.
        """
        feed: dict[Job, None] = {}
        self._job_feeds.append(feed)
        if with_reasons:
            self._reason_feeds.append(feed)
        return feed

    def drop_feed(self, feed: dict[Job, None]) -> None:
        self._job_feeds = [other for other in self._job_feeds if other is not feed]
        self._reason_feeds = [other for other in self._reason_feeds if other is not feed]

    def keep_feeds(self, *feeds: dict[Job, None]) -> None:
        """Drop every feed but these."""
        for feed in [feed for feed in self._job_feeds if not any(feed is kept for kept in feeds)]:
            self.drop_feed(feed)

    def wake(self, topic: str = EVERYTHING) -> None:
        """Have the jobs that wait for this topic, or all of them, tried again."""
        self.topics.add(topic)

    def note_input(self, job: Job) -> None:
        """Record that a job changed through no decision of the scheduler."""
        self.input_changes.add(job)

    def note_queue_edit(self) -> None:
        """Record that Volcano's queues were edited, and have every waiting job tried again."""
        self.queue_edits += 1
        self.input_changes.add(None)
        self.wake()

    def note_admission(self, job: Job) -> None:
        """Wake the jobs that a limit on this job's queues holds back, as what is promised to it may have changed."""
        self.topics.update(map(admission_in, (ROOT, *(queue.name for queue in job.queue.path))))

    def note_freed(self, node: Node | None) -> None:
        """Record that a pod has given up its room on the node for good."""
        self.topics.add(FREED)
        if node:
            self.freed_rows.add(node.row)

    def begin_cycle(self) -> set[str]:
        """Return the topics that have come up since the last cycle, and start collecting anew."""
        self.cycle_topics, self.topics = self.topics, set()
        return self.cycle_topics

    def take_input_changes(self) -> set[Job | None]:
        changes, self.input_changes = self.input_changes, set()
        return changes

    def take_freed_rows(self) -> set[int]:
        rows, self.freed_rows = self.freed_rows, set()
        return rows

    def forget_demand_changes(self) -> None:
        """The plugins have seen `demand_changed`."""
        self.demand_changed.clear()
