"""Whether pods fit on nodes, found by trying every way."""

from collections.abc import Sequence

from pumice.testing.checker.amounts import summed
from pumice.testing.checker.policy import Policy
from pumice.testing.checker.world import Job, Pod, Seats, World


class Room:
    def __init__(self, world: World, policy: Policy) -> None:
        self._world = world
        self._policy = policy

    def objection(self, pod: Pod, name: str, seats: Seats) -> str | None:
        """Why the pod cannot be on this node beside the others of `seats`."""
        node = self._world.nodes.get(name)
        if node is None:
            return "there is no such node"
        beside = [other for other, where in seats.items() if where == name and other is not pod]
        held = summed(other.request for other in beside) | {"pods": len(beside)}
        for resource, wanted in {**pod.request, "pods": 1}.items():
            if (total := held.get(resource, 0) + wanted) > (there := node.allocatable.get(resource, 0)):
                return f"its pods would ask for {total} {resource} of {there}"
        if not self._policy.filters:
            return None
        if not pod.selector.items() <= node.labels.items():
            return "its labels do not match"
        if pod.understood and any(other.understood and pod.ports & other.ports for other in beside):
            return "a host port is taken"
        for other, where in seats.items():
            if (pod.avoids or other.avoids) and other is not pod and self._repel(pod, name, other, where):
                return f"it must keep away from {other}"
        return None

    def is_together(self, job: Job, seats: Seats) -> bool:
        domains = self._world.domains(job) if self._policy.topology else None
        used = {seats[pod] for pod in job.among(seats)}
        return domains is None or any(used <= domain for domain in domains)

    def arrangement(self, job: Job, pods: Sequence[Pod], seats: Seats) -> Seats | None:
        """Nodes for all of these pods of a job, if there is any way."""
        domains = self._world.domains(job) if self._policy.topology else None
        used = {seats[pod] for pod in job.among(seats)}
        for domain in [set(self._world.nodes)] if domains is None else domains:
            if domains is None or used <= domain:
                trial = dict(seats)
                if self._arrange(sorted(pods, key=lambda pod: pod.shape), sorted(domain), 0, trial):
                    return {pod: trial[pod] for pod in pods}
        return None

    def _arrange(self, pods: Sequence[Pod], names: list[str], first: int, seats: Seats) -> bool:
        if not pods:
            return True
        pod, rest = pods[0], pods[1:]
        twin_follows = bool(rest) and rest[0].shape == pod.shape
        for index in range(first, len(names)):
            if self.objection(pod, names[index], seats) is None:
                seats[pod] = names[index]
                if self._arrange(rest, names, index if twin_follows else 0, seats):
                    return True
                del seats[pod]
        return False

    def _repel(self, one: Pod, here: str, other: Pod, there: str) -> bool:
        nodes = self._world.nodes
        if one.namespace != other.namespace or there not in nodes:
            return False
        return any(
            key in nodes[here].labels
            and nodes[here].labels[key] == nodes[there].labels.get(key)
            and labels.items() <= avoided.labels.items()
            for avoider, avoided in ((one, other), (other, one))
            for key, labels in avoider.avoids
        )
