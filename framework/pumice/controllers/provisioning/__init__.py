"""Kueue's ProvisioningRequest admission check: a Workload with quota waits until an autoscaler has added its nodes."""

from typing import Any

from pumice.controllers.base import Context, Controller
from pumice.controllers.provisioning.checks import CheckStatus
from pumice.controllers.provisioning.requests import Requests


def controllers(context: Context) -> list[Controller[Any]]:
    return [CheckStatus(context), Requests(context)]
