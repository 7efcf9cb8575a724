"""Kueue's own controllers, but for those of jobs: Workloads, the status of queues, and finalizers."""

from typing import Any

from pumice.controllers.base import Context, Controller
from pumice.controllers.kueue.finalizers import Finalizers
from pumice.controllers.kueue.handover import Handover
from pumice.controllers.kueue.queues import QueueStatus
from pumice.controllers.kueue.waiting import WaitingReasons
from pumice.controllers.kueue.workloads import Workloads


def controllers(context: Context) -> list[Controller[Any]]:
    return [Workloads(context), WaitingReasons(context), QueueStatus(context), Finalizers(context), Handover(context)]
