"""JobSet's `exclusive-topology`: each Job of a JobSet has one domain, such as a rack, to itself.

A Job's first pod is its *leader*. JobSet lets the other pods be made only once the leader has a node, and ties them to
that node's domain. So the leader must go where they will fit too.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from pumice.api import Domain, IntArray, Job, Nodes, Reason, Task
from pumice_plugins.network_topology.tree import label_tree

_EXCLUSIVE, _BY_NODE_SELECTOR = "alpha.jobset.sigs.k8s.io/exclusive-topology", "alpha.jobset.sigs.k8s.io/node-selector"
_INDEX = "batch.kubernetes.io/job-completion-index"
_JOBS = "jobset.sigs.k8s.io/replicatedjob-replicas"
_JOB_KEY = "jobset.sigs.k8s.io/job-key"


def is_leader(task: Task) -> bool:
    annotations = task.annotations
    return _EXCLUSIVE in annotations and _BY_NODE_SELECTOR not in annotations and annotations.get(_INDEX) == "0"


def leader_groups(tasks: Sequence[Task]) -> list[list[Task]]:
    """Each leader by itself, and then all the other tasks."""
    others = [task for task in tasks if not is_leader(task)]
    return [[task] for task in tasks if is_leader(task)] + [others] * bool(others)


def leader_domains(job: Job, leader: Task, nodes: Nodes, slots: IntArray) -> Iterator[Sequence[Domain]] | Reason:
    """The domains with room for the leader's whole Job, the tightest first."""
    level = label_tree(nodes, (leader.annotations[_EXCLUSIVE],)).levels[0]
    room, pods = level.sums(slots), _pods_to_come(job, leader)
    if room.max() < pods:
        message = f"no {level.title} has room for the {pods} pod{'s' * (pods > 1)} of one of its Jobs"
        return Reason(message, "NoDomain", numbers={"pods": pods, "room": int(room.max())})
    numbers = [number for number in np.argsort(room, kind="stable").tolist() if room[number] >= pods]
    return iter([[Domain(level.names[number], level.numbers == number) for number in numbers]])


def _pods_to_come(job: Job, leader: Task) -> int:
    """How many pods of the leader's Job have no node yet, the leader included."""
    pod_sets = job.workload.pod_sets if job.workload else ()
    in_all_jobs = next((each.count for each in pod_sets if each.name == leader.role), 1)
    jobs, key = leader.annotations.get(_JOBS, ""), leader.labels.get(_JOB_KEY)
    if not (jobs.isdecimal() and len(jobs) < 10 and int(jobs)):
        return 1
    placed = sum(task.state.stays and task.labels.get(_JOB_KEY) == key for task in job.tasks.values())
    return max(1, in_all_jobs // int(jobs) - placed)
