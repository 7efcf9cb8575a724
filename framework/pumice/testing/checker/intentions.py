"""What the scheduler has decided and the API's pods do not show yet."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from pumice.manifests.writes import Event
from pumice.testing.checker.amounts import Json, dig
from pumice.testing.checker.jobs import Job
from pumice.testing.checker.world import World


def recorded_claim(job: Job | None) -> Json:
    try:
        return dict(
            json.loads(dig(job.group if job else None, "metadata", "annotations").get("pumice.dev/claim") or "{}")
        )
    except (ValueError, TypeError):
        return {}


@dataclass
class Intentions:
    """Pods go by UID. A restart loses all of it, as the scheduler does."""

    claims: dict[str, str] = field(default_factory=dict)
    """The node that each pod has claimed."""
    claimants: dict[str, str] = field(default_factory=dict)
    """The job, or the Workload, that each pod has claimed its node for."""
    binding: dict[str, str] = field(default_factory=dict)
    doomed: dict[str, str | None] = field(default_factory=dict)
    """The claimant that each pod is to go for."""
    sent: set[str] = field(default_factory=set)
    """The doomed pods whose eviction has begun."""
    stubborn: set[str] = field(default_factory=set)
    """The pods that the API server would not delete."""
    set_back: bool = False
    """A claim was lost, so a job may be pausing."""
    wins: Counter[str] = field(default_factory=Counter)
    """How often each job has won room by eviction."""
    losers: set[str] = field(default_factory=set)

    def apply(self, world: World) -> None:
        """Forget what has come true or lost its pod, and enter the rest in the world."""
        pods = {pod.uid: pod for pod in world.pods.values() if not pod.deleting}
        self.claims = {uid: node for uid, node in self.claims.items() if uid in pods and not pods[uid].node}
        self.binding = {uid: node for uid, node in self.binding.items() if uid in pods and not pods[uid].node}
        world.seats |= {pods[uid]: node for uid, node in (self.claims | self.binding).items()}
        self.doomed = {uid: job for uid, job in self.doomed.items() if pods.get(uid) in world.seats}
        world.leaving |= {pods[uid]: world.seats.pop(pods[uid]) for uid in self.doomed}
        for uid in self.stubborn & pods.keys():
            pods[uid].protected = True

    def hear(self, events: Iterable[Event]) -> None:
        """Take note of the writes that the scheduler has given up."""
        for event in events:
            if event.reason == "EvictionFailed":
                self.doomed.pop(uid := event.about["metadata"]["uid"], None)
                self.stubborn.add(uid)
            elif event.message.startswith("Binding was refused"):
                self.binding.pop(event.about["metadata"]["uid"], None)
