"""What the scheduler says about its work on PodGroups, pods and Queues. These always run."""

from typing import Any

from pumice.controllers.base import Context, Controller
from pumice.controllers.status.groups import GroupAdmission, GroupStatus
from pumice.controllers.status.pods import PodConditions
from pumice.controllers.status.queues import QueueAllocation


def controllers(context: Context) -> list[Controller[Any]]:
    return [GroupAdmission(context), GroupStatus(context), QueueAllocation(context), PodConditions(context)]
