"""More gangs than a cluster can hold, and what must be true of them whatever went wrong."""

from collections import Counter

from e2e.kube import eventually
from e2e.objects import GROUP_NAME, gang, node

NODES, CPUS, GANGS, SIZE = 20, 8, 26, 7
FITTING = NODES * CPUS // SIZE


class Load:
    """Pods ask for one CPU each and have no owner, so one that is evicted stays missing."""

    def __init__(self, kube):
        self.kube = kube
        self.pods = {f"g{number}-{member}" for number in range(GANGS) for member in range(SIZE)}

    def create(self, kinds=("Node", "PodGroup", "Pod"), **spec):
        objects = [node(f"n{number}", cpu=CPUS) for number in range(NODES)]
        objects += [obj for number in range(GANGS) for obj in gang(f"g{number}", SIZE, **spec)]
        self.kube.create_all(obj for obj in objects if obj["kind"] in kinds)
        return self

    def gangs(self):
        """How many pods of each gang are on nodes. An overcommitted node fails at once, not eventually."""
        placed = [pod for pod in self.kube.list("pods") if pod["spec"].get("nodeName")]
        for name, count in Counter(pod["spec"]["nodeName"] for pod in placed).items():
            if count > CPUS:
                raise RuntimeError(f"{name} has {count} pods on {CPUS} CPUs")
        staying = (pod["metadata"] for pod in placed if "deletionTimestamp" not in pod["metadata"])
        return Counter(meta["annotations"][GROUP_NAME] for meta in staying)

    def evicted(self):
        pods = self.kube.list("pods")
        return self.pods - {pod["metadata"]["name"] for pod in pods if "deletionTimestamp" not in pod["metadata"]}

    def ends_well(self, fitting=FITTING):
        """As many gangs run as fit, each of them whole, and no pod was evicted."""

        def full():
            assert list(self.gangs().values()) == [SIZE] * fitting
            phases = Counter(group.get("status", {}).get("phase") for group in self.kube.list("podgroups"))
            return phases["Running"] == fitting

        eventually(full, timeout=60, every=0.2)
        assert self.evicted() == set()
