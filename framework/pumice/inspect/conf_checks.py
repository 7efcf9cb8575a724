"""Finds errors in a conf, and settings of it that do not do what they seem to."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct, to_builtins

from pumice.hooks.conf import NO_ALLOCATE, Conf, Entry


class Finding(Struct, frozen=True):
    """One error or warning of `pumice check`. `pumice migrate` also lists, as a step, what its commands deal with."""

    severity: Literal["error", "warning", "step"]
    code: str
    subject: str
    message: str
    jobs: tuple[str, ...] = ()
    """The keys of the jobs in a deadlock."""


def check_conf(conf: Conf) -> Iterator[Finding]:
    def warning_of(code: str, message: str) -> Finding:
        return Finding("warning", code, "conf", message)

    for warning in conf.warnings:
        yield warning_of("NoEffect", warning)
    actions = {entry.name.removeprefix("gang") for entry in conf.actions}
    if not conf.allocates:
        yield Finding("error", "NoAllocate", "conf", NO_ALLOCATE)
    if "reclaim" in actions and not _granters(conf, "enableReclaimable", "capacity", "proportion", "drf"):
        yield warning_of("ReclaimIdle", "reclaim evicts nothing: add capacity or proportion, with enableReclaimable on")
    if "preempt" in actions and not _granters(conf, "enablePreemptable", "priority", "drf"):
        yield warning_of("PreemptIdle", "preempt evicts nothing: add priority or drf, with enablePreemptable on")
    if plugin_entry(conf, "capacity") and plugin_entry(conf, "proportion"):
        yield warning_of(
            "TwoQuotaPlugins", "capacity and proportion both limit queues, each by its own shares; keep one"
        )
    if plugin_entry(conf, "overcommit") and "enqueue" not in actions:
        yield warning_of("NoEffect", "overcommit has no effect without the action enqueue")
    for name, eviction in (
        ("gang", "minMember is not kept"),
        ("predicates", "taints, selectors and affinity are ignored"),
    ):
        if not plugin_entry(conf, name):
            yield warning_of("PluginMissing", f"without the plugin {name}, {eviction}; add it")


def plugin_entry(conf: Conf, name: str) -> Entry | None:
    return next((entry for entry in conf.plugins if entry.name == name), None)


def has_hierarchy(entry: Entry | None) -> bool:
    return entry is not None and bool(to_builtins(entry.args or {}, enc_hook=str).get("enableHierarchy"))


def _granters(conf: Conf, flag: str, *names: str) -> list[Entry]:
    """The plugins that could let a victim go. Any plugin that is not built in is assumed to."""
    own = (entry for entry in conf.plugins if not entry.cls.__module__.startswith("pumice_plugins."))
    built_in = (entry for entry in conf.plugins if entry.name in names)
    flat_drf = (
        plugin_entry(conf, "drf")
        if flag == "enableReclaimable" and not has_hierarchy(plugin_entry(conf, "drf"))
        else None
    )
    return [entry for entry in (*own, *built_in) if flag not in entry.disabled and entry is not flat_drf]
