"""Follows a simulation from cycle to cycle."""

from collections import Counter
from typing import Self

from pumice.engine import Step
from pumice.manifests import kinds
from pumice.manifests.writes import Write
from pumice.model.records import Admitted, ClaimDropped, Claimed, Evicted, LoopStopped, Placed
from pumice.simulator import Simulation
from pumice.testing.checker.amounts import dig
from pumice.testing.checker.capability import CapabilityChecker
from pumice.testing.checker.errors import BrokenPromise
from pumice.testing.checker.intentions import Intentions
from pumice.testing.checker.jobs import Pod
from pumice.testing.checker.moment import Moment
from pumice.testing.checker.policy import Policy
from pumice.testing.checker.replay import Replay
from pumice.testing.checker.rest import check_no_gang_is_partial, check_nothing_is_owed, check_reasons
from pumice.testing.checker.workloads import WorkloadChecker
from pumice.testing.checker.world import Queue, World

_DECISIONS = (Admitted, Placed, Evicted, Claimed, ClaimDropped)


class Checker:
    def __init__(self, simulation: Simulation) -> None:
        self.seen: Counter[str] = Counter()
        """How many things of each sort it has checked."""
        self._simulation = simulation
        self._engine = simulation.engine
        self._policy = Policy(simulation.conf)
        self._pods: dict[str, Pod] = {}
        self._nodes: set[str] = set()
        """The UIDs of all that there have been. One that goes takes parts of gangs with it."""
        self._intentions = Intentions()
        self._workloads = WorkloadChecker(simulation.api.all, self.seen)
        self._capability = CapabilityChecker(self.seen)
        self._ever_restarted = False
        self._disturbed = False
        """Writes may have failed, so the API may lag behind what the scheduler counts on."""

    @classmethod
    def watching(cls, simulation: Simulation) -> Self:
        checker = cls(simulation)
        simulation.on_step.append(checker.cycle)
        return checker

    def cycle(self, step: Step) -> None:
        """Check one step of the engine, before its writes are carried out."""
        simulation = self._simulation
        self._disturbed |= simulation.refuse is not None
        if self._policy.conf is not simulation.conf:
            self._policy = Policy(simulation.conf)
        if restarted := self._engine is not simulation.engine:
            self._engine, self._intentions = simulation.engine, Intentions()
            self._workloads.restarted()
            self._ever_restarted = True
        for record in step.records:
            if isinstance(record, LoopStopped):
                raise BrokenPromise(6, "the last defence against loops has tripped", record.job)
            if isinstance(record, Evicted) and not (record.message and record.action):
                raise BrokenPromise(9, "an eviction has no reason", record.job)
        sends = [write for write in step.writes if write.kind is kinds.POD and _binds_or_evicts(write)]
        decided = sends or restarted or any(isinstance(record, _DECISIONS) for record in step.records)
        if decided or (step.records and self._a_queue_converges()):
            moment = self._moment()
            self._capability.follow(moment, step.events)
            Replay(moment, self._intentions, self._capability, self.seen).run(step.records, sends, restarted=restarted)
        self._intentions.hear(step.events)
        if simulation.api.all(kinds.CLUSTER_QUEUE):
            self._workloads.cycle(self._policy, simulation.now, step, exactly=not self._disturbed)

    def at_rest(self, *, for_good: bool = False) -> None:
        """Check that nothing is left undone. `for_good` says that every back-off and grace period has run out."""
        moment, intentions = self._moment(), self._intentions
        self._disturbed &= not for_good
        if self._simulation.api.all(kinds.CLUSTER_QUEUE):
            self._workloads.at_rest(moment, exactly=not self._disturbed, for_good=for_good)
        self._capability.at_rest(moment, for_good=for_good)
        if for_good:
            if intentions.claims or intentions.doomed:
                raise BrokenPromise(6, "a claim never ends", f"{intentions}")
            if not intentions.stubborn and self._nodes <= self._node_uids():
                check_no_gang_is_partial(moment, restarted=self._ever_restarted)
            check_reasons(moment)
        quiet = not (self._disturbed or intentions.claims or intentions.set_back or moment.world.leaving)
        if moment.is_searchable and (quiet or for_good):
            self.seen["waiting jobs"] += check_nothing_is_owed(moment, intentions.wins, intentions.losers)

    def _node_uids(self) -> set[str]:
        return {node["metadata"]["uid"] for node in self._simulation.api.all(kinds.NODE).values()}

    def _a_queue_converges(self) -> bool:
        queues = self._simulation.api.all(kinds.QUEUE).values()
        return any(dig(obj, "metadata", "annotations") and Queue(obj).converges == "true" for obj in queues)

    def _moment(self) -> Moment:
        api, names, old = self._simulation.api, self._simulation.options.scheduler_names, self._pods
        self._pods = {
            key: old[key] if key in old and old[key].obj is obj else Pod(obj, names)
            for key, obj in api.all(kinds.POD).items()
        }
        self._nodes |= self._node_uids()
        self._intentions.apply(world := World(api.all, self._pods.values(), names))
        return Moment(world, self._policy, self._simulation.now)


def _binds_or_evicts(write: Write) -> bool:
    marks = any(each["type"] == "DisruptionTarget" for each in dig(write.body, "status", "conditions"))
    return marks or write.verb in ("bind", "delete")
