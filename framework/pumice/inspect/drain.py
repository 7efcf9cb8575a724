"""What draining nodes would cost: the pods that go or cannot go, the gangs that break, and the work lost."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from msgspec import Struct

from pumice.errors import InputError, did_you_mean
from pumice.inspect.inspection import Inspection
from pumice.manifests.kinds import NODE, POD, Kind, Object
from pumice.manifests.meta import controller_of, key_of, status_of
from pumice.model.job import Job
from pumice.model.lost_work import in_hours
from pumice.model.task import Task
from pumice.model.values import parse_time
from pumice.simulator.controllers.drain import Drain
from pumice.simulator.history import amounts_of
from pumice.simulator.losses import unsaved_seconds
from pumice.simulator.status import holds_node, node_of


class Blocked(Struct):
    """A pod that PodDisruptionBudgets keep on its node, so that the drain would not finish."""

    pod: str
    node: str
    budgets: list[str]
    reason: str


class DrainOutcome(Struct):
    """What becomes of the pods of the drained nodes. Each list has the keys of pods."""

    nodes: list[str]
    evicted: list[str]
    unmanaged: list[str]
    """Those of `evicted` that have no controller. kubectl refuses them without --force."""
    staying: list[str]
    """DaemonSet and mirror pods."""
    blocked: list[Blocked]


class Cost(Struct):
    """What a drain costs one job."""

    drained: int
    """The pods that the drain itself evicts."""
    stopped: int
    """All pods that stop before their end: those too that fall with their gang, or are evicted to make room."""
    breaks_gang: bool
    lost_hours: dict[str, float] | None
    """The unsaved time of those pods, times their requests. None where the clock means nothing."""
    starts_on: dict[str, int]
    """The job's new pods, by node."""
    waits: str


class _Stop(NamedTuple):
    """A pod that stopped before its end, and for how many seconds it had run since its start or checkpoint."""

    pod: Object
    seconds: float


class PodChanges:
    """Records, from now on, which pods stop before their end and which are bound to a node."""

    def __init__(self, inspection: Inspection) -> None:
        self.stopped: defaultdict[str, dict[str, _Stop]] = defaultdict(dict)
        """By the key of the job, then by uid."""
        self.bound: set[str] = set()
        self.broken_gangs: set[str] = set()
        """The jobs that had their minimum, and lost part of it between two steps of the engine."""
        self._simulation = inspection.simulation
        self._gone: defaultdict[Job, list[Task]] = defaultdict(list)
        """The stopped pods that the engine has not heard of yet."""
        self._simulation.api.watchers.append(self._on_change)
        self._simulation.on_step.append(lambda step: self._gone.clear())

    def _on_change(self, kind: Kind, old: Object | None, new: Object | None) -> None:
        if kind is not POD:
            return
        held, holds = bool(old and holds_node(old)), bool(new and holds_node(new))
        if new and holds and not held:
            self.bound.add(new["metadata"]["uid"])
        elif old and held and not holds and status_of(new or old).get("phase") != "Succeeded":
            self._stop(old)

    def _stop(self, pod: Object) -> None:
        simulation, uid = self._simulation, pod["metadata"]["uid"]
        key, started = simulation.job_index.key(pod), parse_time(status_of(pod).get("startTime"))
        self.stopped[key][uid] = _Stop(
            pod, unsaved_seconds(simulation.view, pod, started, simulation.now) if started else 0.0
        )
        if key not in self.broken_gangs and (job := simulation.view.job_of_pod(uid)) and job.min_member > 1:
            self._gone[job].append(job.tasks[uid])
            if job.is_whole() and not job.is_whole(without=self._gone[job]):
                self.broken_gangs.add(key)


def start_drain(inspection: Inspection, nodes: Sequence[str]) -> Drain:
    """Cordon the nodes. Their pods are evicted when the simulation next runs."""
    known = inspection.simulation.api.all(NODE)
    names = dict.fromkeys(name.removeprefix("node/") for name in nodes)
    for name in names:
        if name not in known:
            some = f"; it has {', '.join(sorted(known)[:5])}{', …' * (len(known) > 5)}" if known else ""
            hint = did_you_mean(name, known) or some
            raise InputError(f"--drain: there is no node {name[:80]!r} in {inspection.inputs.source}{hint}")
    drain = Drain(inspection.simulation.api, names)
    inspection.simulation.add_controller(drain)
    return drain


def outcome_of(drain: Drain) -> DrainOutcome:
    return DrainOutcome(
        nodes=drain.nodes,
        evicted=sorted(map(key_of, drain.evicted.values())),
        unmanaged=sorted(key_of(pod) for pod in drain.evicted.values() if not controller_of(pod)),
        staying=sorted(map(key_of, drain.staying)),
        blocked=[Blocked(key_of(pod), node_of(pod), budgets, reason) for pod, budgets, reason in drain.blocked],
    )


def cost_of(inspection: Inspection, key: str, drain: Drain, changes: PodChanges, anyway: Collection[str]) -> Cost:
    """What the drain has cost a job. `anyway` has the uids of the pods that stop without the drain too."""
    stops = {uid: stop for uid, stop in changes.stopped[key].items() if uid not in anyway}
    work: defaultdict[str, float] = defaultdict(float)
    for pod, seconds in stops.values():
        for name, amount in amounts_of(POD, pod).items():
            work[name] += amount * seconds
    running = filter(holds_node, inspection.simulation.job_index.parts(key).pods)
    return Cost(
        drained=sum(uid in drain.evicted for uid in changes.stopped[key]),
        stopped=len(stops),
        breaks_gang=key in changes.broken_gangs and bool(stops),
        lost_hours=in_hours(work) if inspection.has_clock else None,
        starts_on=dict(Counter(sorted(node_of(pod) for pod in running if pod["metadata"]["uid"] in changes.bound))),
        waits=inspection.why_it_waits(key) if inspection.jobs[key].pending else "",
    )
