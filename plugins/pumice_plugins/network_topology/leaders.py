"""Places the leaders of a JobSet with `exclusive-topology` where the pods that follow them will fit too."""

from collections.abc import Iterator, Sequence

import numpy as np

from pumice.api import Domain, IntArray, Job, Nodes, Reason, Task, followers_of
from pumice_plugins.network_topology.tree import label_tree


def leader_groups(job: Job, tasks: Sequence[Task]) -> list[list[Task]] | None:
    """Each leader by itself, and then all the other tasks. None if there is no leader."""
    leaders = {task: [task] for task in tasks if followers_of(job, task)}
    others = [task for task in tasks if task not in leaders]
    return [*leaders.values()] + [others] * bool(others) if leaders else None


def leader_domains(label: str, pods: int, nodes: Nodes, slots: IntArray) -> Iterator[Sequence[Domain]] | Reason:
    """The domains of a node label with room for so many pods, the tightest first."""
    level = label_tree(nodes, (label,)).levels[0]
    room = level.sums(slots)
    if room.max() < pods:
        message = f"no {level.title} has room for the {pods} pod{'s' * (pods > 1)} of one of its Jobs"
        return Reason(message, "NoDomain", numbers={"pods": pods, "room": int(room.max())})
    numbers = [number for number in np.argsort(room, kind="stable").tolist() if room[number] >= pods]
    return iter([[Domain(level.names[number], level.numbers == number) for number in numbers]])
