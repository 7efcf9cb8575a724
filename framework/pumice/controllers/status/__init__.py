"""What the scheduler says about its work on PodGroups, pods and Queues. These always run."""

from typing import Any

from pumice.controllers.base import Context, Controller
from pumice.controllers.status.groups import GroupAdmission, GroupStatus
from pumice.controllers.status.pods import PodConditions
from pumice.controllers.status.queues import QueueAllocation
from pumice.controllers.status.scheduling_groups import SchedulingGroupStatus


def controllers(context: Context) -> list[Controller[Any]]:
    return [
        each(context) for each in (GroupAdmission, GroupStatus, SchedulingGroupStatus, QueueAllocation, PodConditions)
    ]
