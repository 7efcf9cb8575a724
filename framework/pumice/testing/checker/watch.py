"""Follows a simulation from cycle to cycle."""

from typing import Self

from pumice.engine import Step
from pumice.manifests import kinds
from pumice.manifests.writes import Write
from pumice.model.records import Admitted, ClaimDropped, Claimed, Evicted, HandlingFailed, LoopStopped, Placed
from pumice.simulator import Simulation
from pumice.testing.checker.amounts import dig
from pumice.testing.checker.broken_gangs import BrokenGangChecker
from pumice.testing.checker.capability import CapabilityChecker
from pumice.testing.checker.coverage import Coverage
from pumice.testing.checker.devices import check_device_writes, check_gpu_shares, check_no_device_leaks
from pumice.testing.checker.errors import BrokenPromise
from pumice.testing.checker.failures import Failures
from pumice.testing.checker.holders import Holders
from pumice.testing.checker.intentions import Intentions
from pumice.testing.checker.lapses import LapseChecker
from pumice.testing.checker.moment import Moment
from pumice.testing.checker.order import OrderChecker
from pumice.testing.checker.pods import Pod
from pumice.testing.checker.policy import Policy
from pumice.testing.checker.replay import Replay
from pumice.testing.checker.rest import (
    check_all_have_finished,
    check_no_gang_is_partial,
    check_nothing_is_owed,
    check_reasons,
)
from pumice.testing.checker.starvation import StarvationChecker
from pumice.testing.checker.workloads import WorkloadChecker
from pumice.testing.checker.world import Queue, World

_DECISIONS = (Admitted, Placed, Evicted, Claimed, ClaimDropped)


class Checker:
    """Checks every step of a simulation's engine, and raises `BrokenPromise`. `coverage` says how much it has seen."""

    def __init__(self, simulation: Simulation) -> None:
        self.coverage = Coverage()
        self.allows_exceptions = False
        """The engine survives an exception in its own code. Unless this is set, the check fails all the same."""
        self._simulation = simulation
        self._engine = simulation.engine
        self._policy = Policy(simulation.conf)
        self._pods: dict[str, Pod] = {}
        self._intentions = Intentions()
        self._workloads = WorkloadChecker(simulation.api.all, self.coverage)
        self._capability = CapabilityChecker()
        self._broken = BrokenGangChecker(simulation)
        self._starvation = StarvationChecker(self.coverage)
        self._lapses = LapseChecker()
        self._ever_restarted = False
        self._failures = Failures(simulation)

    @classmethod
    def watching(cls, simulation: Simulation) -> Self:
        checker = cls(simulation)
        simulation.on_step.append(checker.cycle)
        return checker

    def cycle(self, step: Step) -> None:
        """Check one step of the engine, before its writes are carried out."""
        simulation = self._simulation
        self._failures.watch(step)
        if self._policy.conf is not simulation.conf:
            self._policy = Policy(simulation.conf)
        if restarted := self._engine is not simulation.engine:
            self._engine, self._intentions = simulation.engine, Intentions()
            self._workloads.restarted()
            self._broken.restarted()
            self._starvation.give_up("the scheduler restarted, and may have reserved other room")
            self._ever_restarted = True
        for record in step.records:
            if isinstance(record, HandlingFailed) and not self.allows_exceptions:
                raise AssertionError(f"Pumice failed on {record.key!r} in {record.stage}: {record.message}")
            if isinstance(record, LoopStopped):
                raise BrokenPromise(6, "the last defence against loops has tripped", record.job)
            if isinstance(record, Evicted) and not (record.message and record.action):
                raise BrokenPromise(9, "an eviction has no reason", record.job)
        if step.writes and simulation.api.all(kinds.RESOURCE_CLAIM):
            check_device_writes(simulation.api.all, step.writes, self.coverage)
        check_gpu_shares(simulation.api.all, step.writes, self.coverage)
        pod_writes = [write for write in step.writes if write.kind is kinds.POD and _binds_or_evicts(write)]
        decided = pod_writes or restarted or any(isinstance(record, _DECISIONS) for record in step.records)
        if decided:
            self._lapses.note_decision()
        if decided or (step.records and self._a_queue_converges()):
            self._check_pods(step, pod_writes, restarted=restarted)
        elif self._broken.is_stale:
            self._broken.follow(self._moment())
        self._intentions.note_failures(step.events)
        if simulation.api.all(kinds.CLUSTER_QUEUE):
            self._workloads.cycle(self._policy, simulation.now, step, self._failures.why_unsettled)

    def at_rest(self, *, for_good: bool = False) -> None:
        """Check that nothing is left undone. `for_good` says that every back-off and grace period has run out."""
        moment, intentions = self._moment(), self._intentions
        why_unsettled = None if for_good else self._failures.why_unsettled
        if self._simulation.api.all(kinds.CLUSTER_QUEUE):
            self._workloads.at_rest(moment, why_unsettled, for_good=for_good)
        self._capability.at_rest(moment, for_good=for_good)
        self._broken.at_rest(moment, why_unsettled or ("pods are terminating" if moment.world.leaving else None))
        if for_good:
            if intentions.claims or intentions.victims:
                raise BrokenPromise(6, "a claim never ends", f"{intentions}")
            self._starvation.give_up("the scenario ended before the pods in its way")
            check_all_have_finished(self._moment())
            check_no_gang_is_partial(moment, intentions, restarted=self._ever_restarted, lost=self._broken.lost_a_pod)
            check_reasons(moment)
            check_no_device_leaks(self._simulation.api.all, self._simulation.options.scheduler_names)
            intentions.backing_off.clear()
        elif intentions.claims or moment.world.leaving:
            why_unsettled = why_unsettled or "pods are terminating, or a claim is open"
        self._lapses.at_rest(moment, why_unsettled)
        check_nothing_is_owed(moment, intentions, why_unsettled)

    def _check_pods(self, step: Step, pod_writes: list[Write], *, restarted: bool) -> None:
        moment, intentions = self._moment(), self._intentions
        before = dict(moment.world.placements)
        holders = Holders(moment)
        places = any(isinstance(record, Placed) for record in step.records)
        order = OrderChecker(moment, intentions, holders, step.records) if places else None
        self._capability.follow(moment, step.events)
        self._broken.follow(moment)
        Replay(moment, intentions, self._capability, self._broken, step.records).run(pod_writes, restarted=restarted)
        intentions.count_members(moment.world)
        if order:
            order.check(self._failures.why_unsettled)
        if self._failures.why_unsettled:
            self._starvation.give_up(self._failures.why_unsettled)
        else:
            self._starvation.after_cycle(moment, intentions, holders, before)

    def _a_queue_converges(self) -> bool:
        queues = self._simulation.api.all(kinds.QUEUE).values()
        return any(dig(obj, "metadata", "annotations") and Queue(obj).converges == "true" for obj in queues)

    def _moment(self) -> Moment:
        api, names, old = self._simulation.api, self._simulation.options.scheduler_names, self._pods
        self._pods = {
            key: old[key] if key in old and old[key].obj is obj else Pod(obj, names)
            for key, obj in api.all(kinds.POD).items()
        }
        pools = self._simulation.engine.cluster.nodes.pools
        self._intentions.apply(world := World(api.all, self._pods.values(), names, pools))
        return Moment(world, self._policy, self._simulation.now, self.coverage)


def _binds_or_evicts(write: Write) -> bool:
    marks = any(each["type"] == "DisruptionTarget" for each in dig(write.body, "status", "conditions"))
    return marks or write.verb in ("bind", "delete")
