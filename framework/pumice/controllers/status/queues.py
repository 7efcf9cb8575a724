"""A Queue's `status.allocated`, summed up the tree."""

from collections import Counter
from collections.abc import Iterable

from pumice.controllers.base import Context, Effect
from pumice.controllers.status.reporter import Reporter
from pumice.manifests.kinds import QUEUE, Kind, Object
from pumice.manifests.meta import spec_of, status_of
from pumice.manifests.writes import difference, patch
from pumice.model.job import Job
from pumice.model.queue import Queue
from pumice.model.resources import CPU, MEMORY, PODS, quantities


class QueueAllocation(Reporter):
    """Writes each Queue's `status.allocated` when its jobs change. Keys are the names of the Queues.

    Others' edits of the status are not answered, so that two schedulers never fight over it.
    """

    kinds = (QUEUE,)
    needs = ((QUEUE, "patch status"),)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._counted: dict[Job, tuple[Queue, int]] = {}
        """The queue and the number of pods with which each job was last counted."""
        self._pods: Counter[str] = Counter()
        self._reshaped = False
        self._recount((*self.cluster.jobs.values(), *self.cluster.ledger.jobs.values()))

    def affected(self, kind: Kind, old: Object | None, new: Object | None) -> Iterable[str]:
        self._reshaped |= not (old and new and spec_of(old).get("parent") == spec_of(new).get("parent"))
        return ()

    def noticed(self) -> Iterable[str]:
        changed = self._recount(self.changed_jobs())
        reshaped, self._reshaped = self._reshaped, False
        return list(self.store.all(QUEUE)) if reshaped else [above.name for queue in changed for above in queue.path]

    def report(self, key: str, now: float) -> tuple[Effect, bool] | None:
        obj, queue = self.store.get(QUEUE, key), self.cluster.queues.get(key)
        if not obj or not queue:
            return None
        held = {**queue.allocated, PODS: sum(self._pods[below.name] for below in queue.walk())}
        allocated = quantities({CPU: 0, MEMORY: 0} | {name: amount for name, amount in held.items() if amount})
        changes = difference(status_of(obj).get("allocated") or {}, allocated)
        return (patch(QUEUE, obj, {"status": {"allocated": changes}}), False) if changes else None

    def _recount(self, jobs: Iterable[Job]) -> dict[Queue, None]:
        """Take the jobs' present number of pods on nodes, and return the queues concerned."""
        queues: dict[Queue, None] = {}
        for job in jobs:
            if job in self._counted:
                queue, pods = self._counted.pop(job)
                self._pods[queue.name] -= pods
                queues[queue] = None
            if job.seated and (own := job.volcano_queue):
                self._counted[job] = own, job.seated
                self._pods[own.name] += job.seated
                queues[own] = None
        return queues
