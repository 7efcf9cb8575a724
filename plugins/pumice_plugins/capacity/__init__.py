"""Quota that an administrator writes down: Volcano's `deserved`, `guarantee` and `capability`, and Kueue's."""

from pumice_plugins.capacity.cohorts import CohortPolicy
from pumice_plugins.capacity.queues import QueuePolicy


class Capacity(QueuePolicy, CohortPolicy):
    """Keep queues within their limits, lend what they leave idle, and take it back when they need it."""
