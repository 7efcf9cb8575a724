"""Victims that have just checkpointed go first."""

from pumice.api import Victim, hookimpl, parse_time

CHECKPOINT = "example.com/checkpointed-at"


class JustCheckpointed:
    """Of victims of equal priority, evict the one that has done the least work since it last saved."""

    @hookimpl
    def victim_order(self, victim: Victim) -> float:
        saved = (max(task.started_at, parse_time(task.annotations.get(CHECKPOINT))) for task in victim.tasks)
        return -min(saved)
