"""Makes the parts that decide, for one conf, and hands each the others that it uses."""

from collections.abc import Callable
from typing import Any

from pumice.actions.allocate import Allocate
from pumice.actions.enqueue import AdmitAll
from pumice.actions.evict import evicting_actions
from pumice.actions.overbooking import Overbooking
from pumice.admission.admission import WorkloadAdmission
from pumice.admission.context import AdmissionContext
from pumice.admission.trials import AdmissionTrials
from pumice.engine.plugin_data import find_in
from pumice.eviction.bidding import Bidding
from pumice.eviction.broken_gangs import BrokenGangs
from pumice.eviction.capability import CapabilityConvergence
from pumice.eviction.evictor import Evictor
from pumice.eviction.look_ahead import LookAhead
from pumice.eviction.loop_guards import PodLoopGuard
from pumice.eviction.moves import Mover
from pumice.eviction.partial_gangs import PartialGangs
from pumice.eviction.planner import EvictionPlanner
from pumice.eviction.pools import Pools
from pumice.eviction.resume import Resume
from pumice.hooks.conf import BuiltIn, Conf, Entry
from pumice.hooks.dispatch import Hooks
from pumice.hooks.faults import Faults
from pumice.hooks.feed import Feed
from pumice.hooks.state import State
from pumice.manifests.kinds import Kind
from pumice.manifests.kueue.config import admission_args
from pumice.manifests.store import Store
from pumice.model.cluster import Cluster
from pumice.placement.empty_cluster import EmptyCluster
from pumice.placement.placer import Placer
from pumice.placement.ranking import Ranking
from pumice.placement.shapes import Shape
from pumice.reservations.planner import Planner
from pumice.reservations.soonest_room import SoonestRoom
from pumice.reservations.timeline import Timeline
from pumice.session.clock import Clock
from pumice.session.counted_pools import PoolSizes, with_pool_limits
from pumice.session.device_plugins import DevicePlugins
from pumice.session.follower_places import FollowerPlaces
from pumice.session.holders import Holders
from pumice.session.hopeless import HopelessJobs
from pumice.session.hopeless_review import HopelessReview
from pumice.session.in_turn import InTurn
from pumice.session.nominations import Nominations
from pumice.session.outbox import Outbox
from pumice.session.pending_jobs import PendingJobs
from pumice.session.pod_claims import PodClaims
from pumice.session.reservations import Reservations
from pumice.session.returns import Returns
from pumice.session.session import Session
from pumice.session.standing import StandingReservations
from pumice.session.starts import Starts
from pumice.session.statement import Statements
from pumice.session.turns import Turns


class Parts:
    """Everything that lives from one conf load to the next. Only the engine holds all of it."""

    def __init__(
        self,
        conf: Conf,
        cluster: Cluster,
        store: Store,
        outbox: Outbox,
        loop_guard: PodLoopGuard,
        stopwatch: Callable[[], float],
        always_watched: tuple[Kind, ...] = (),
        session_class: Callable[..., Session] = Session,
    ) -> None:
        """`always_watched` are the kinds that plugins may read without watching them."""
        args = conf.action_args("allocate")
        timing = args if isinstance(args, Allocate.Args) else Allocate.Args()
        self.clock = clock = Clock()
        self.faults = faults = Faults(outbox.records)
        shape = Shape(reads=("request",))
        self.hooks = hooks = Hooks(
            with_pool_limits(conf.all_plugins),
            faults,
            cluster.caller,
            stopwatch,
            _by_type(cluster, clock, faults, shape),
        )

        self.pool_sizes = PoolSizes(cluster, hooks)
        for entry in conf.actions:
            hooks.note_action(entry)

        self.devices = DevicePlugins(cluster, hooks)
        self.ranking = ranking = Ranking(cluster.nodes, hooks, shape, clock.refresh_after)
        placer = Placer(cluster.nodes, hooks, ranking)
        placer.reclaims = "reclaim" in evicting_actions(conf)
        self.nominations = nominations = Nominations(cluster)
        self.followers = followers = FollowerPlaces(cluster, placer, clock)

        self.pending = pending = PendingJobs(cluster, hooks, shape, clock)
        empty, timeline = EmptyCluster(cluster, hooks, placer), Timeline(cluster)
        rooms = SoonestRoom(cluster, timeline, placer, ranking, empty)
        planner = Planner(cluster, hooks, ranking, empty, timeline, rooms, reclaims=placer.reclaims)
        self.lapses = planner.lapses
        holders = Holders(cluster, hooks, pending, planner, timing.gather_after)
        self.reservations = reservations = Reservations(cluster, hooks, planner, pending, holders, clock)
        self.in_turn = in_turn = InTurn(cluster, hooks, placer, reservations)
        hopeless = HopelessJobs(cluster.nodes, ranking, empty)
        self.hopeless = HopelessReview(cluster, pending, hopeless, clock)
        self.standing = StandingReservations(cluster, hooks, placer, pending, hopeless, holders, reservations)
        self.turns = turns = Turns(
            cluster, hooks, pending, hopeless, holders, reservations, in_turn, clock, nominations, followers
        )
        self.starts = starts = Starts(cluster, hooks, clock, outbox, pending, in_turn, followers, loop_guard.note_start)
        self.claims = PodClaims(cluster, hooks, placer, nominations, starts, clock, outbox, timing.claim_timeout)

        self.evictor = evictor = Evictor(cluster, store, hooks, clock, outbox, loop_guard)
        self.pools = pools = Pools(cluster, starts, evictor)
        mover = Mover(store, placer, evictor, pools, turns, timing.claim_timeout)
        self.statements = statements = Statements(cluster, hooks, placer, starts, self.claims, turns, evictor, mover)
        self.returns = Returns(cluster, hooks, statements, turns, clock, outbox)
        self.partial_gangs = PartialGangs(hooks, evictor, clock, timing.rollback_after)
        evictions = EvictionPlanner(cluster, hooks, placer, evictor, pools, evicting_actions(conf))
        self.resume = Resume(cluster, store, placer, nominations, evictor, evictions, statements)

        watched = frozenset((*always_watched, *hooks.watchers))
        self.session = session_class(cluster, store, watched, clock, outbox, ranking, turns, statements)
        hooks.connect(self.session, shape.note)

        kueue_args = admission_args(conf.action_args("enqueue"))
        admission = AdmissionContext(
            kueue_args, cluster, store, hooks, placer, evictor, planner, reservations, clock, outbox
        )
        self.topologies = admission.topologies
        self.broken_gangs = BrokenGangs(
            *(cluster, hooks, placer, evictor, statements, turns, reservations),
            *(AdmissionTrials(admission), clock, outbox, timing.heal_within),
        )
        look_ahead = LookAhead(cluster, hooks, evictions, turns)
        for_actions = _by_type(
            *(cluster, hooks, placer, pending, turns, in_turn, outbox, look_ahead),
            Bidding(hooks, placer, evictions, statements),
            Overbooking(cluster, hooks, placer, pending, turns, in_turn, look_ahead, clock),
            CapabilityConvergence(cluster, store, evictor, statements, clock, outbox),
            WorkloadAdmission(admission),
        )
        entries = conf.actions
        if not any(entry.name == "enqueue" for entry in entries):
            entries = (Entry("enqueue", AdmitAll), *entries)
        self.actions: list[tuple[str, Any]] = [(entry.name, entry.create("action", for_actions)) for entry in entries]
        owners = [*hooks.plugins.items(), *self.actions]
        if hooks.of["shuffle"] or not all(issubclass(entry.cls, BuiltIn) for entry in entries):
            owners.append(("moves", self.returns))  # No other conf can move pods.
        self.feeds, self.states = find_in(owners, Feed), find_in(owners, State)
        planner.has_feeds = bool(self.feeds)


def _by_type(*parts: object) -> dict[type, object]:
    """For `Entry.create`."""
    return {type(part): part for part in parts}
