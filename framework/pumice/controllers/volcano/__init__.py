"""The work of Volcano's controller manager, taken over with --controllers=volcano."""

from typing import Any

from pumice.controllers.base import Context, Controller
from pumice.controllers.volcano.cron_jobs import CronJobs
from pumice.controllers.volcano.jobs import Jobs
from pumice.controllers.volcano.plain_pods import PlainPods
from pumice.controllers.volcano.queues import Queues


def controllers(context: Context) -> list[Controller[Any]]:
    return [Queues(context), PlainPods(context), Jobs(context), CronJobs(context)]
