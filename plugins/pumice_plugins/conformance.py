"""The cluster's own pods are never evicted."""

from pumice.api import Bid, Reason, Victim, hookimpl

_CRITICAL_CLASSES = ("system-cluster-critical", "system-node-critical")
_CRITICAL = Reason("it is critical to the cluster", "Critical")


class Conformance:
    """Never evict pods in kube-system or of a system-critical priority class."""

    treats_alike = True

    @hookimpl
    def protect_victim(self, bid: Bid, victim: Victim) -> Reason | None:
        if victim.job.namespace == "kube-system":
            return _CRITICAL
        for task in victim.tasks:
            if task.priority_class in _CRITICAL_CLASSES:
                return _CRITICAL
        return None
