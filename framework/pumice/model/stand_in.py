"""A job that stands for a Workload whose pods do not exist yet."""

from collections.abc import Sequence

from pumice.model.job import Job
from pumice.model.quota import QuotaQueue
from pumice.model.task import Task
from pumice.model.workload import Reservation, Workload


def stand_in_job(job: Job, workload: Workload, quota: Reservation, tasks: Sequence[Task]) -> Job:
    """A copy of a Workload's job that holds `quota` and owns `tasks`, as one gang. It is in no real ClusterQueue."""
    twin = Job(job.namespace, job.name, QuotaQueue(quota.queue.name, "ClusterQueue"))
    twin.priority, twin.labels, twin.annotations = job.priority, job.labels, job.annotations
    twin.declaration, twin.named_queue = job.declaration, job.named_queue
    vars(twin).update(admitted=True, min_member=len(tasks))
    twin.workload = Workload(workload.serial)
    twin.workload.pod_sets, twin.workload.requests = workload.pod_sets, workload.requests
    twin.workload.reservation = quota
    for task in tasks:
        task.job = twin
    return twin
