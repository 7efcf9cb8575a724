"""Why a job waits, or why a victim may not go."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

PLACEMENT: str = "placement"
"""A topic for `Reason.until`: any pod was put on a node."""
SHARES: str = "shares"
"""A topic for `Reason.until`: a queue's share changed, or a queue that is above its share grew."""
ADMISSION: str = "admission"
"""A topic for `Reason.until`: an admitted job started, or turned out unable to."""
DEPARTURE = "departure"
"""A topic for `Reason.until`: a terminating pod has gone, or an eviction was confirmed."""
FOREIGN_POD = "foreign pod"
"""The topic of a pod that appeared on a node without Pumice placing it."""


def grew(queue: str, priority: int) -> str:
    """The topic on which jobs wait that could evict pods of this queue and priority, if there were more."""
    return f"grew {queue} {priority}"


RULED_OUT = "ruled out: "
"""How the keys of `Reason.numbers` begin that count the nodes which one cause has ruled out."""


def watched_by(plugin: str) -> str:
    """The topic of a change to an object that this plugin watches."""
    return f"watched by {plugin}"


def admission_in(queue: str) -> str:
    """The part of `ADMISSION` that concerns the jobs in and below one queue."""
    return f"{ADMISSION} in {queue}"


@dataclass(frozen=True, slots=True)
class Reason:
    """Why a job may not go on, or why a victim may not be evicted.

    A job that is refused is tried again when it changes, when room is freed, or when a node, a queue or a watched
    object changes.
    """

    message: str
    """What users read in events and in `pumice explain`."""
    code: str = "Refused"
    """A stable name in CamelCase, for programs."""
    plugin: str = ""
    """The name of the plugin that refused. The framework fills it in."""
    numbers: Mapping[str, int] = field(default_factory=dict)
    """The figures behind the message, in the model's units. A limit is told as `requested`, `used` and `limit`."""
    queue: str | None = None
    """The queue whose limit is in the way. Evicting work below it that holds `resources` could help."""
    resources: tuple[str, ...] = ()
    """The resources in which the limit of `queue` is reached."""
    permanent: bool = False
    """The refusal would hold even if nothing else ran, so the job is to hold no room while it waits."""
    retry_after: float | None = None
    """Also try again after this many seconds."""
    until: str | None = None
    """Also try again when someone calls `session.wake` with this topic."""
    jobs: tuple[str, ...] = ()
    """The keys of the other jobs that the message names. Commands show the names of their top-level objects."""
    details: tuple[str, ...] = ()
    """The parts of the message that `numbers` and `resources` do not tell, such as why a flavor does not match."""

    @property
    def cause(self) -> tuple[object, ...]:
        """For the framework: what is left of it without its numbers, to tell a new obstacle from an old one."""
        return self.code, self.plugin, self.queue, self.resources

    def by(self, plugin: str) -> "Reason":
        """For the framework: the same reason, with the name of the plugin that gave it."""
        rest = self.numbers, self.queue, self.resources, self.permanent, self.retry_after, self.until
        return Reason(self.message, self.code, plugin, *rest, self.jobs, self.details)

    def __str__(self) -> str:
        return self.message


class Verdict:
    """Why a job waits, as its last turn found. Jobs that wait for the very same thing share one."""

    __slots__ = ("eviction", "hopeless", "reason", "revise", "waits_in_vain")

    def __init__(self) -> None:
        self.reason: Reason | None = None
        self.revise: Callable[[Any, Reason], Reason] | None = None
        """Given a job and `reason`, says why it waits by now. A whole line shares one, in place of a turn for each."""
        self.eviction: dict[str, Reason] = {}
        """Why each evicting action could not help, by the action's name."""
        self.hopeless = False
        """The job would not fit even if Pumice ran nothing else."""
        self.waits_in_vain = False
        """It got no reservation because it needs what pods hold that do not end, such as a service's."""

    def set_reason(self, reason: Reason | None) -> None:
        self.reason, self.revise = reason, None

    def set_revise(self, revise: Callable[[Any, Reason], Reason] | None) -> None:
        self.revise = revise

    def set_hopeless(self, hopeless: bool) -> None:
        self.hopeless = hopeless

    def set_waits_in_vain(self) -> None:
        self.waits_in_vain = True

    def set_eviction_reason(self, action: str, reason: Reason | None) -> None:
        """Say why an action evicts nobody for the job; None if it has nothing to add to `reason`."""
        if reason:
            self.eviction[action] = reason
        else:
            self.eviction.pop(action, None)
