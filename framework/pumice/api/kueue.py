"""What a plugin needs to read Kueue's Workloads and quota tree, and to implement the hooks that admit Workloads."""

from pumice.hooks.workload_answers import Attempt, Candidate, Cursor, Demand, Proposal, Rules, Run
from pumice.model.local_queue import LocalQueue
from pumice.model.queue import pair, unpair
from pumice.model.quota import Book, Flavor, Holder, Policy, QuotaQueue, ResourceGroup
from pumice.model.resources import FrozenMap
from pumice.model.workload import Allotment, PodSet, Reservation, TopologyRequest, TopologySlices, Workload

__all__ = [
    "Allotment",
    "Attempt",
    "Book",
    "Candidate",
    "Cursor",
    "Demand",
    "Flavor",
    "FrozenMap",
    "Holder",
    "LocalQueue",
    "PodSet",
    "Policy",
    "Proposal",
    "QuotaQueue",
    "Reservation",
    "ResourceGroup",
    "Rules",
    "Run",
    "TopologyRequest",
    "TopologySlices",
    "Workload",
    "pair",
    "unpair",
]
