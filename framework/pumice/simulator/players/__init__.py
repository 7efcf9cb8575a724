"""The rest of a cluster: Kubernetes' controllers, its default scheduler, operators and kubelets."""

from collections.abc import Iterable

from pumice.manifests.job_kinds import JobKind
from pumice.manifests.kinds import BATCH_JOB
from pumice.options import Options
from pumice.simulator.api import MemoryApi
from pumice.simulator.players.base import Cast
from pumice.simulator.players.budgets import DisruptionBudgets
from pumice.simulator.players.jobs import Jobs
from pumice.simulator.players.kubelet import BareWorkloads, Kubelets, LostPods
from pumice.simulator.players.operators import Operator
from pumice.simulator.players.replicas import Deployments, ReplicaSets, StatefulSets
from pumice.simulator.players.scheduler import OtherScheduler
from pumice.simulator.players.volumes import EphemeralClaims, Volumes


def assemble(api: MemoryApi, options: Options, job_kinds: Iterable[JobKind]) -> Cast:
    replica_sets = ReplicaSets(api)
    players = [
        Deployments(api, replica_sets),
        replica_sets,
        StatefulSets(api),
        Jobs(api),
        *(Operator(api, job_kind) for job_kind in job_kinds if job_kind.kind is not BATCH_JOB),
        EphemeralClaims(api),
        Volumes(api),
        LostPods(api),
        Kubelets(api),
        BareWorkloads(api),
        DisruptionBudgets(api),
        OtherScheduler(api, options.scheduler_names),
    ]
    return Cast(api, players)
