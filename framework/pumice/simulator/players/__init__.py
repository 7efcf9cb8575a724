"""The rest of a cluster: Kubernetes' controllers, its default scheduler, operators and kubelets."""

from pumice.options import Options
from pumice.simulator.api import MemoryApi
from pumice.simulator.players.base import Cast
from pumice.simulator.players.budgets import DisruptionBudgets
from pumice.simulator.players.jobs import Jobs
from pumice.simulator.players.kubelet import BareWorkloads, Kubelets, LostPods
from pumice.simulator.players.replicas import Deployments, ReplicaSets, StatefulSets
from pumice.simulator.players.resubmits import Resubmits
from pumice.simulator.players.scheduler import OtherScheduler
from pumice.simulator.players.volumes import EphemeralClaims, Volumes


def assemble(api: MemoryApi, options: Options) -> Cast:
    replica_sets = ReplicaSets(api)
    players = [
        Deployments(api, replica_sets),
        replica_sets,
        StatefulSets(api),
        Jobs(api),
        Resubmits(api),
        EphemeralClaims(api),
        Volumes(api),
        LostPods(api),
        Kubelets(api),
        BareWorkloads(api),
        DisruptionBudgets(api),
        OtherScheduler(api, options.scheduler_names),
    ]
    return Cast(api, players)
