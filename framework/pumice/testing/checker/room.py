"""Whether pods fit on nodes, found by trying every way."""

from collections.abc import Iterable, Sequence

from pumice.testing.checker.amounts import summed
from pumice.testing.checker.jobs import Job, Pod, Seats
from pumice.testing.checker.policy import Policy
from pumice.testing.checker.topology import Limit, limits_of
from pumice.testing.checker.world import World


class Room:
    def __init__(self, world: World, policy: Policy) -> None:
        self._world = world
        self._policy = policy
        self._limits: dict[Job, list[Limit]] = {}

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

    def limits(self, job: Job, pods: Iterable[Pod]) -> list[Limit]:
        """Those that bear on these pods of a job."""
        if job not in self._limits:
            self._limits[job] = limits_of(self._world, job) if self._policy.topology else []
        among = set(pods)
        return [limit for limit in self._limits[job] if not among.isdisjoint(limit.pods)]

    def arrangement(self, pods: Sequence[Pod], limits: list[Limit], seats: Seats) -> Seats | None:
        """Nodes for all of these pods, if there is any way."""
        names, trial = sorted(self._world.nodes), dict(seats)

        def arrange(left: Sequence[Pod], first: int) -> bool:
            if not left:
                return True
            pod, rest = left[0], left[1:]
            twin_follows = bool(rest) and rest[0].shape == pod.shape
            for index in range(first, len(names)):
                trial[pod] = names[index]
                allowed = all(limit.holds(trial) for limit in limits) and not self.objection(pod, names[index], trial)
                if allowed and arrange(rest, index if twin_follows else 0):
                    return True
                del trial[pod]
            return False

        return {pod: trial[pod] for pod in pods} if arrange(sorted(pods, key=lambda pod: pod.shape), 0) else None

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
