"""The scheduler's conf as the checker reads it: which promises it makes, and which of its rules are unknown."""

import inspect
from enum import Flag, auto
from typing import Any

import msgspec

from pumice.hooks.conf import Conf, Entry


class Rules(Flag):
    """The kinds of decision that a plugin or an action can change."""

    NONE = 0
    FIT = auto()
    """Whether a job may start, and on which nodes."""
    GRANTS = auto()
    """Which victims a job is entitled to, and in which units they go."""
    VETOES = auto()
    """What keeps a job from taking a victim that it is entitled to."""
    VICTIM_ORDER = auto()
    """Which victims of equal priority go first."""
    ORDER = auto()
    """Which job of a queue has the next turn."""
    RESERVATIONS = auto()
    """When a waiting gang reserves room, and who respects that."""
    QUEUES = auto()
    """Which queue has the next turn, and what its share is."""
    QUOTA = auto()
    """How Workloads are admitted and preempted."""
    ALL = FIT | GRANTS | VETOES | VICTIM_ORDER | ORDER | RESERVATIONS | QUEUES | QUOTA


_KNOWN_PLUGINS = {
    *("binpack", "capacity", "cdp", "conformance", "drf", "gang", "min-runtime", "network-topology-aware"),
    *("nodeorder", "overcommit", "pdb", "predicates", "priority", "proportion", "resourcequota", "sla"),
}
_KNOWN_FLAGS = {
    *("enableHierarchy", "enablePreemptable", "enableReclaimable", "enableJobOrder"),
    *("enableNodeOrder", "enableBestNode", "enableQueueOrder", "enableTaskOrder"),
}
_KNOWN_ACTIONS = {"enqueue", "allocate", "backfill", "reclaim", "preempt", "gangreclaim", "gangpreempt"}
_HOOKS = {
    Rules.NONE: (
        *("session_open", "session_close", "object_changed", "task_counted"),
        *("job_enqueued", "tasks_placed", "tasks_evicted", "fair_share"),
        *("queue_order_reason", "job_order_reason", "job_traits"),
        *("score_node", "score_nodes", "best_node", "task_order", "victim_queue_order"),
    ),
    Rules.VICTIM_ORDER: ("victim_order",),
    Rules.FIT: (
        *("filter_task", "filter_node", "filter_nodes", "task_groups", "task_domains", "before_bind"),
        *("job_enqueueable", "job_valid", "job_ready", "job_pipelined", "queue_overused", "allocatable"),
        "workload_allocatable",
        "may_shield",
        "pool_sizes",
    ),
    Rules.GRANTS: ("may_reclaim", "may_grant", "grant_victim", "can_spare"),
    Rules.VETOES: ("protect_victim", "job_starving"),
    Rules.ORDER: ("job_order",),
    Rules.RESERVATIONS: ("job_patience",),
    Rules.QUEUES: ("queue_order", "queue_lineage", "queue_share"),
    Rules.QUOTA: (
        *("assign_flavors", "order_proposals", "quota_fits", "quota_to_hold", "victim_runs"),
        *("quota_within_reach", "uncovered_usage", "surplus_workloads"),
    ),
}
"""What each hook of an unknown plugin can change. A hook that is not listed may change anything."""
_RULES_BY_HOOK = {hook: rules for rules, hooks in _HOOKS.items() for hook in hooks}
_VICTIM_FLAGS = {"preempt": "enablePreemptable", "reclaim": "enableReclaimable"}
_BOTH_STRATEGIES = ("LessThanOrEqualToFinalShare", "LessThanInitialShare")


class Policy:
    """Answers questions about one conf: whether a plugin is on, what an argument is, what the checker cannot know."""

    def __init__(self, conf: Conf) -> None:
        self.conf = conf
        self._plugins = {entry.name: entry for entry in conf.plugins}
        self._actions = {_action_name(entry): entry for entry in conf.actions}
        self._arguments = {
            (owner, field.encode_name): getattr(entry.args, field.name)
            for owner, entry in (self._actions | self._plugins).items()
            if entry.args is not None
            for field in msgspec.structs.fields(entry.args)
        }
        self.gangs = self.has("gang", "enableJobReady")
        self.filters = self.has("predicates", "enablePredicate") and _has_defaults(self._plugins["predicates"])
        self.topology = self.has("network-topology-aware", "enabledHyperNodeGradient")
        self.limits_queues = self.has("capacity", "enabledAllocatable") or self.has("proportion", "enabledAllocatable")
        self.gather_after: float = self.argument("allocate", "gatherAfter") or 0.0
        self._unknown = self._unknown_rules()

    def unknown(self, rules: Rules) -> str | None:
        """What in the conf changes any of these rules in a way that the checker does not know."""
        return next((cause for cause, changed in self._unknown.items() if changed & rules), None)

    def has(self, plugin: str, flag: str = "") -> bool:
        return plugin in self._plugins and flag not in self._plugins[plugin].disabled

    def runs(self, action: str) -> bool:
        return action in self._actions

    def runs_before(self, first: str, second: str) -> bool:
        """Whether both actions run, in this order."""
        return [name for name in self._actions if name in (first, second)] == [first, second]

    def votes(self, plugin: str, action: str) -> bool:
        """Whether the plugin surely has a say on the action's victims.

        Only `preempt` and `reclaim` have flags of their own. For any other action, both must be on.
        """
        flags = [_VICTIM_FLAGS[action]] if action in _VICTIM_FLAGS else _VICTIM_FLAGS.values()
        return all(self.has(plugin, flag) for flag in flags)

    def may_vote(self, plugin: str, action: str) -> bool:
        """As `votes`, but for an action without a flag of its own, the flags may not matter."""
        return self.has(plugin, _VICTIM_FLAGS.get(action, ""))

    def is_hierarchical(self, plugin: str) -> bool:
        return bool(self.argument(plugin, "enableHierarchy"))

    def granting(self, action: str) -> list[str]:
        """The built-in plugins that grant victims to `preempt` or to `reclaim`."""
        if action == "preempt":
            names = ["priority", "drf"]
        else:
            names = ["capacity", "proportion", *(["drf"] if self.is_hierarchical("drf") else [])]
        return [name for name in names if self.votes(name, action)]

    @property
    def gang_grants_surplus(self) -> bool:
        """Whether `gang` is in a tier in which no other built-in plugin has a say on `preempt`'s grants."""
        tiers = [self._plugins[name].tier for name in self.granting("preempt")]
        return self.votes("gang", "preempt") and self._plugins["gang"].tier not in tiers

    def ordering(self) -> list[str]:
        """The plugins that may order a queue's jobs, the one that decides first at the front."""
        return [name for name in self._plugins if self.has(name, "enableJobOrder")]

    @property
    def fair_strategies(self) -> tuple[str, ...]:
        """Kueue's `preemptionStrategies`; empty without fair sharing."""
        setting = self.argument("enqueue", "fairSharing")
        if setting is None or isinstance(setting, bool):
            return _BOTH_STRATEGIES if setting else ()
        return tuple(setting.preemption_strategies) if setting.enable else ()

    def argument(self, owner: str, key: str) -> Any:
        return self._arguments.get((owner, key))

    def _unknown_rules(self) -> dict[str, Rules]:
        """By cause."""
        unknown: dict[str, Rules] = {}
        for name, entry in self._plugins.items():
            if name not in _KNOWN_PLUGINS:
                unknown |= {f"a plugin has {hook}": _RULES_BY_HOOK.get(hook, Rules.ALL) for hook in _hooks(entry.cls)}
            elif flags := sorted(entry.disabled - _KNOWN_FLAGS):
                unknown[f"{name} has {flags[0]} off"] = Rules.ALL
            elif name == "predicates" and not _has_defaults(entry):
                unknown["predicates has a filter off"] = Rules.FIT
        # The records do not tell an action's own decisions from those of `allocate` or `preempt`.
        if not self._actions.keys() <= _KNOWN_ACTIONS:
            unknown["the conf has an unknown action"] = Rules.GRANTS | Rules.ORDER | Rules.RESERVATIONS
        if len(self._actions) < len(self.conf.actions):
            unknown["an action runs twice"] = Rules.GRANTS
        if self.has("capacity") and self.has("proportion"):
            unknown["both capacity and proportion are on"] = Rules.FIT | Rules.GRANTS
        if not self.gangs:
            unknown["gang is off"] = Rules.FIT
        resources = self.argument("enqueue", "resources")
        if resources != type(resources)():
            unknown["enqueue transforms resources"] = Rules.QUOTA
        for key in ("waitForPodsReady", "admissionFairSharing", "featureGates"):
            if self.argument("enqueue", key):
                unknown[f"enqueue has {key}"] = Rules.QUOTA
        return unknown


def _action_name(entry: Entry) -> str:
    """`gangpreempt` and `gangreclaim` are `preempt` and `reclaim` with other defaults."""
    return entry.name.removeprefix("gang") if entry.name in _KNOWN_ACTIONS else entry.name


def _has_defaults(entry: Entry) -> bool:
    return entry.args is None or entry.args == type(entry.args)()


def _hooks(plugin: type) -> list[str]:
    """The hooks that a class implements, by the options that pluggy's `@hookimpl` leaves on its methods."""
    marked = {name: getattr(method, "pumice_impl", None) for name, method in inspect.getmembers(plugin, callable)}
    return [options.get("specname") or name for name, options in marked.items() if options is not None]
