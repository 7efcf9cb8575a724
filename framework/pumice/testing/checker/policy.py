"""Which promises a conf makes, and whether the checker knows all of its rules."""

from typing import Any

import msgspec

from pumice.hooks.conf import Conf, Entry

_KNOWN_PLUGINS = {
    *("binpack", "capacity", "cdp", "conformance", "drf", "gang", "min-runtime", "network-topology-aware"),
    *("nodeorder", "overcommit", "pdb", "predicates", "priority", "proportion", "sla"),
}
_KNOWN_FLAGS = {"enableHierarchy", "enablePreemptable", "enableReclaimable"}
_KNOWN_ACTIONS = frozenset({"enqueue", "allocate", "backfill", "reclaim", "preempt", "gangreclaim", "gangpreempt"})


class Policy:
    def __init__(self, conf: Conf) -> None:
        self.conf = conf
        self._plugins = {entry.name: entry for entry in conf.plugins}
        self._actions = {entry.name.removeprefix("gang"): entry for entry in conf.actions}
        self._arguments = {
            (owner, field.encode_name): getattr(entry.args, field.name)
            for owner, entry in (self._actions | self._plugins).items()
            if entry.args is not None
            for field in msgspec.structs.fields(entry.args)
        }
        self.understood = (
            self._plugins.keys() <= _KNOWN_PLUGINS
            and all(entry.name in _KNOWN_ACTIONS for entry in conf.actions)
            and len(self._actions) == len(conf.actions)
            and all(entry.disabled <= _KNOWN_FLAGS for entry in conf.plugins)
            and all(_has_defaults(entry) for entry in conf.plugins if entry.name in ("predicates", "min-runtime"))
        )
        """If not, a plugin may refuse or grant what the checker would not, and only safety can be checked."""
        self.gangs = self.has("gang", "enableJobReady")
        self.filters = self.has("predicates", "enablePredicate") and _has_defaults(self._plugins["predicates"])
        self.topology = self.has("network-topology-aware", "enabledHyperNodeGradient")
        self.limits_queues = self.has("capacity", "enabledAllocatable") or self.has("proportion", "enabledAllocatable")
        special = ("waitForPodsReady", "admissionFairSharing", "featureGates")
        rules = self.argument("enqueue", "resources")
        self.kueue_is_plain = (
            self.has("capacity")
            and self.runs("enqueue")
            and not any(self.argument("enqueue", key) for key in special)
            and rules == type(rules)()
        )
        self.gather_after: float = self.argument("allocate", "gatherAfter") or 0.0

    def has(self, plugin: str, flag: str = "") -> bool:
        return plugin in self._plugins and flag not in self._plugins[plugin].disabled

    def runs(self, action: str) -> bool:
        return action in self._actions

    def votes(self, plugin: str, action: str) -> bool:
        """Whether the plugin has a say about the action's victims."""
        return self.has(plugin, "enablePreemptable" if action == "preempt" else "enableReclaimable")

    def is_hierarchical(self, plugin: str) -> bool:
        return bool(self.argument(plugin, "enableHierarchy"))

    def granting(self, action: str) -> list[str]:
        """The plugins that give reasons for the action's victims."""
        if action == "preempt":
            names = ["priority", "drf"]
        else:
            names = ["capacity", "proportion", *(["drf"] if self.is_hierarchical("drf") else [])]
        return [name for name in names if self.votes(name, action)]

    def argument(self, owner: str, key: str) -> Any:
        return self._arguments.get((owner, key))


def _has_defaults(entry: Entry) -> bool:
    return entry.args is None or entry.args == type(entry.args)()
