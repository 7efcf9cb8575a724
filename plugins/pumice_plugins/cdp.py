"""The `cdp` plugin: no pod is evicted during its cooldown."""

from pumice.api import Bid, InputError, Reason, Session, Victim, hookimpl, parse_duration

_COOLDOWN = "volcano.sh/cooldown-time"


class Cooldown:
    """Spare a pod for its `volcano.sh/cooldown-time` after it got its node."""

    treats_alike = True

    @hookimpl
    def protect_victim(self, session: Session, bid: Bid, victim: Victim) -> Reason | None:
        left = 0.0
        for task in victim.tasks:
            # A pod that got its node in this very cycle has not started, so it loses nothing.
            if (text := task.labels.get(_COOLDOWN) or task.annotations.get(_COOLDOWN)) and not session.is_fresh(task):
                try:
                    left = max(left, task.started_at + parse_duration(text) - session.now)
                except InputError as error:
                    session.warn(task.pod, "Invalid", f"{_COOLDOWN}: {error}")
        if left <= 0:
            return None
        return Reason("it is in its cooldown", "Cooldown", numbers={"seconds": round(left)}, retry_after=left)
