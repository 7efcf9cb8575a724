"""Simulations of the rest of a cluster: Kubernetes' controllers, its default scheduler, operators and kubelets."""

from pumice.options import Options
from pumice.simulator.api import MemoryApi
from pumice.simulator.controllers.budgets import DisruptionBudgets
from pumice.simulator.controllers.device_plugins import NodeUnlocks
from pumice.simulator.controllers.jobs import Jobs
from pumice.simulator.controllers.kubelet import BareWorkloads, Kubelets, LostPods, RunTimes
from pumice.simulator.controllers.manager import ControllerManager
from pumice.simulator.controllers.replicas import Deployments, ReplicaSets, StatefulSets
from pumice.simulator.controllers.resource_claims import DeviceDrivers, ResourceClaims
from pumice.simulator.controllers.resubmits import Resubmits
from pumice.simulator.controllers.scheduler import OtherScheduler
from pumice.simulator.controllers.taints import TaintEvictions, UnreadyNodes
from pumice.simulator.controllers.volumes import EphemeralClaims, Volumes


def start_controllers(api: MemoryApi, options: Options, run_times: RunTimes) -> ControllerManager:
    replica_sets = ReplicaSets(api)
    controllers = [
        Deployments(api, replica_sets),
        replica_sets,
        StatefulSets(api),
        Jobs(api),
        Resubmits(api),
        EphemeralClaims(api),
        Volumes(api),
        ResourceClaims(api),
        DeviceDrivers(api),
        NodeUnlocks(api),
        LostPods(api),
        UnreadyNodes(api),
        Kubelets(api, run_times),
        TaintEvictions(api),
        BareWorkloads(api, run_times),
        DisruptionBudgets(api),
        OtherScheduler(api, options.scheduler_names),
    ]
    return ControllerManager(api, controllers)
