"""What the scheduler has decided and the API's pods do not show yet."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from pumice.manifests.writes import Event
from pumice.testing.checker.amounts import Json
from pumice.testing.checker.jobs import Job
from pumice.testing.checker.world import World


def recorded_claim(job: Job | None) -> Json:
    """The claim in the annotation of the job's PodGroup, or else of a pod; empty if there is none that can be read."""
    holders = (job.annotations, *(pod.tags for pod in job.pods)) if job else ()
    try:
        return dict(json.loads(next(filter(None, (each.get("pumice.dev/claim") for each in holders)), "{}")))
    except (ValueError, TypeError):
        return {}


@dataclass
class Intentions:
    """The checker's memory from one cycle to the next. A restart loses all of it, as it does the scheduler's.

    Pods are known by UID, and jobs by key.
    """

    claims: dict[str, str] = field(default_factory=dict)
    """The node that each pod has claimed."""
    claimants: dict[str, str] = field(default_factory=dict)
    """The job, or the Workload, that each pod has claimed its node for."""
    binding: dict[str, str] = field(default_factory=dict)
    """The node of each pod whose bind is on its way."""
    placed_at: dict[str, float] = field(default_factory=dict)
    """When each pod was given its node. If its bind had to be repeated, the API shows a later time."""
    victims: dict[str, str | None] = field(default_factory=dict)
    """For each pod that is to be evicted, the claimant that it goes for."""
    evicting: set[str] = field(default_factory=set)
    """The victims whose eviction has begun."""
    undeletable: set[str] = field(default_factory=set)
    """The victims that the API server would not delete."""
    backing_off: set[str] = field(default_factory=set)
    """The jobs that have lost a claim, and so may be pausing."""
    wins: Counter[str] = field(default_factory=Counter)
    """How often each job has won room by eviction."""
    may_have_tenure: set[str] = field(default_factory=set)
    """The jobs that the loop guard may protect: they have won twice, or have taken the room of such a job."""
    last_loss: dict[str, float] = field(default_factory=dict)
    """When each job last lost pods."""
    most_members: Counter[str] = field(default_factory=Counter)
    """The most pods that each job has had on nodes or succeeded."""

    def apply(self, world: World) -> None:
        """Forget what has come true or lost its pod, and enter the rest in the world."""
        pods = {pod.uid: pod for pod in world.pods.values() if not pod.deleting}
        self.claims = {uid: node for uid, node in self.claims.items() if uid in pods and not pods[uid].node}
        self.binding = {uid: node for uid, node in self.binding.items() if uid in pods and not pods[uid].node}
        world.placements |= {pods[uid]: node for uid, node in (self.claims | self.binding).items()}
        self.victims = {uid: job for uid, job in self.victims.items() if pods.get(uid) in world.placements}
        world.leaving |= {pods[uid]: world.placements.pop(pods[uid]) for uid in self.victims}
        self.placed_at = {uid: time for uid, time in self.placed_at.items() if uid in pods}
        for uid, time in self.placed_at.items():
            pods[uid].placed_at = time
        for uid in self.undeletable & pods.keys():
            pods[uid].protected = True
        self.count_members(world)

    def count_members(self, world: World) -> None:
        for job in world.gangs():
            members = job.count_members(job.among(world.placements))
            job.most_members = self.most_members[job.key] = max(members, self.most_members[job.key])

    def note_failures(self, events: Iterable[Event]) -> None:
        """Take note of the writes that the scheduler has given up."""
        for event in events:
            if event.reason == "EvictionFailed":
                self.victims.pop(uid := event.about["metadata"]["uid"], None)
                self.undeletable.add(uid)
            elif event.message.startswith("Binding was refused"):
                self.binding.pop(event.about["metadata"]["uid"], None)
