"""The jobs of well-known operators, as kinds that wait for Kueue's quota."""

from collections.abc import Sequence

from pumice.api.job_kinds import JobKind, hookimpl
from pumice_plugins.job_kinds.app_wrapper import AppWrapper
from pumice_plugins.job_kinds.job_set import JobSet
from pumice_plugins.job_kinds.kubeflow import KubeflowJob
from pumice_plugins.job_kinds.leader_worker_set import LeaderWorkerSet
from pumice_plugins.job_kinds.ray import RayCluster, RayJob, RayService
from pumice_plugins.job_kinds.spark import SparkApplication
from pumice_plugins.job_kinds.train_job import TrainJob

_WRAPPABLE = (
    RayJob(),
    RayCluster(),
    JobSet(),
    KubeflowJob("PyTorchJob", "v1", "pytorchReplicaSpecs", "master", "worker"),
    KubeflowJob("TFJob", "v1", "tfReplicaSpecs", "chief", "master", "ps", "worker", "evaluator"),
    KubeflowJob("MPIJob", "v2beta1", "mpiReplicaSpecs", "launcher", "worker"),
    KubeflowJob("JAXJob", "v1", "jaxReplicaSpecs", "worker"),
    KubeflowJob("XGBoostJob", "v1", "xgbReplicaSpecs", "master", "worker"),
    KubeflowJob("PaddleJob", "v1", "paddleReplicaSpecs", "master", "worker"),
)
_KINDS = (*_WRAPPABLE, RayService(), TrainJob(), SparkApplication(), LeaderWorkerSet(), AppWrapper(_WRAPPABLE))


@hookimpl
def job_kinds() -> Sequence[JobKind]:
    return _KINDS
