"""JobSet's `exclusive-topology`: each Job of a JobSet has one domain, such as a rack, to itself.

A Job's first pod is its *leader*. JobSet lets the other pods, its *followers*, be made only once the leader has a node,
and ties them to that node's domain.
"""

from pumice.model.job import Job
from pumice.model.task import Task

_EXCLUSIVE, _BY_NODE_SELECTOR = "alpha.jobset.sigs.k8s.io/exclusive-topology", "alpha.jobset.sigs.k8s.io/node-selector"
_INDEX = "batch.kubernetes.io/job-completion-index"
_JOBS = "jobset.sigs.k8s.io/replicatedjob-replicas"
_JOB_KEY = "jobset.sigs.k8s.io/job-key"


def followers_of(job: Job, task: Task) -> tuple[str, int] | None:
    """The node label of a JobSet leader's exclusive domain, and how many other pods of its Job have no node yet.

    None if the task is no such leader. The others are made only once the leader has a node.
    """
    annotations = task.annotations
    if not job.workload or _EXCLUSIVE not in annotations:
        return None
    if _BY_NODE_SELECTOR in annotations or annotations.get(_INDEX) != "0":
        return None
    in_all_jobs = next((each.count for each in job.workload.pod_sets if each.name == task.role), 1)
    jobs, key = annotations.get(_JOBS, ""), task.labels.get(_JOB_KEY)
    size = in_all_jobs // int(jobs) if jobs.isdecimal() and len(jobs) < 10 and int(jobs) else 1
    others = (each for each in job.tasks.values() if each.labels.get(_JOB_KEY) == key and each.uid != task.uid)
    return annotations[_EXCLUSIVE], max(0, size - 1 - sum(each.state.stays for each in others))
