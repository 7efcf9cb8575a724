"""Which of the nodes' resources are accelerators.

Kubernetes does not say. Every accelerator is an extended resource, but so are network interfaces and host devices.
"""

import re
from collections import Counter

import numpy as np

from pumice.api import BoolArray, FloatArray, Nodes, Resources, Session

_ACCELERATOR = re.compile(r"gpu|\b([hintx]pu|mig|dcu|mlu|fpga|i915)\b|gaudi|neuron|ascend|accelerator", re.IGNORECASE)
_OTHER_DEVICE = re.compile(
    r"(^|\.)(kubernetes|k8s|kubevirt)\.io/|^(vpc\.amazonaws\.com|smarter-devices|networking\.gke\.io)"
    r"|rdma|roce(?!ss)|infiniband|sriov|mellanox|mlnx|hostdev"
    r"|(?<![a-z])(eni|efa|ib|hca|nics?|ip|kvm|tun|vhost|fuse|sgx)(?![a-z])",
    re.IGNORECASE,
)


def accelerator_names(nodes: Nodes) -> tuple[str, ...]:
    """The extended resources of these nodes that count as accelerators.

    A well-known name decides. An unknown resource counts unless every node has it, which is typical of a host device.
    If that leaves none, the cluster may consist of one kind of accelerator node, so the unknown ones count after all.
    """
    offers = [node.allocatable for node in nodes if node.exists]
    holders = Counter(name for offer in offers for name, amount in offer.items() if amount and "/" in name)
    known = {name for name in holders if _ACCELERATOR.search(name)}
    unknown = {name for name in holders if name not in known and not _OTHER_DEVICE.search(name)}
    return tuple(sorted(known | {name for name in unknown if holders[name] < len(offers)} or unknown))


class Accelerators:
    """The cluster's accelerators, for a plugin that scores by them. There are none until `update` is called."""

    def __init__(self) -> None:
        self.names: tuple[str, ...] = ()
        self._node_version = -1

    def update(self, session: Session) -> bool:
        """Follow the nodes, and return whether `names` changed. Call this from `session_open`."""
        nodes, before = session.nodes, self.names
        if self._node_version != nodes.version:
            self.names, self._node_version = accelerator_names(nodes), nodes.version
        if has_changed := self.names != before:
            session.refresh()  # The cached scores of other nodes depend on the names too.
        return has_changed

    def asked_for(self, request: Resources) -> list[str]:
        return [name for name in self.names if name in request]

    def present(self, nodes: Nodes) -> BoolArray:
        """Which nodes have an accelerator."""

        def find(every: Nodes) -> BoolArray:
            found: BoolArray = np.logical_or.reduce([every.allocatable(name) > 0 for name in self.names])
            return found

        return nodes.pick(nodes.derived(("accelerators", self.names), find))

    def idle(self, nodes: Nodes) -> FloatArray:
        """The unused fraction of each node's least used accelerator; 0 where there is none."""
        fill, *others = (nodes.fill(name) for name in self.names)
        for other in others:
            fill = np.minimum(fill, other)
        return 1 - fill
