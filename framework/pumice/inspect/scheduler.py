"""How a cluster's scheduler is set up, as far as its Deployment tells."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from pumice.engine import Engine
from pumice.hooks.conf import Conf
from pumice.loading import load_conf, parse_conf
from pumice.manifests import kinds
from pumice.manifests.job_kinds import field_at
from pumice.manifests.kinds import Kind, Object
from pumice.options import Options
from pumice.simulator import DEFAULT

_OWNERS = (kinds.DEPLOYMENT, kinds.REPLICA_SET, kinds.STATEFUL_SET, kinds.BATCH_JOB, kinds.VOLCANO_JOB)
_NEVER_READ = (kinds.SECRET, kinds.CONFIG_MAP, kinds.SERVICE, kinds.NETWORK_POLICY, kinds.COMMAND, kinds.EVENT)
FOR_ANY_CONF = tuple(kind for kind in kinds.KNOWN.values() if kind not in (*_NEVER_READ, kinds.LEASE))
"""What the built-in plugins can read, whether or not the present conf has them."""


@dataclass(frozen=True)
class Scheduler:
    """The flags and the conf of the scheduler that runs in a cluster."""

    names: tuple[str, ...] = ()
    """The scheduler names that it serves, besides those that the simulator always schedules."""
    default_queue: str = DEFAULT.default_queue
    node_selector: tuple[tuple[str, str], ...] = ()
    uses_kueue: bool = True
    conf: str | None = None
    conf_source: str = "the default conf"

    def load_conf(self, plugins_dir: Path | None) -> Conf:
        """The conf without its remote plugins, so that a conf that the user did not name makes no call to anyone."""
        if self.conf is None:
            return load_conf(None, plugins_dir=plugins_dir)
        conf = parse_conf(self.conf, self.conf_source, plugins_dir=plugins_dir, ignore_unknown_plugins=True)
        remote = [entry for entry in conf.plugins if entry.cls.__module__.startswith("pumice.remote.")]
        left_out = (f"the plugin {entry.name} is left out, as it would call its server" for entry in remote)
        plugins = tuple(entry for entry in conf.plugins if entry not in remote)
        return replace(conf, plugins=plugins, warnings=(*conf.warnings, *left_out))

    def options(self) -> Options:
        return replace(
            DEFAULT,
            scheduler_names=DEFAULT.scheduler_names.union(self.names),
            controllers=DEFAULT.controllers - (set() if self.uses_kueue else {"kueue"}),
            default_queue=self.default_queue,
            node_selector=self.node_selector,
        )

    def kinds(self, conf: Conf) -> list[Kind]:
        """The kinds that the scheduler's decisions depend on, and the kinds that own pods."""
        with closing(Engine(conf, self.options())) as engine:
            return [kind for kind in dict.fromkeys((*engine.kinds, *_OWNERS)) if kind not in _NEVER_READ]


@dataclass(frozen=True)
class ConfAddress:
    """The ConfigMap, and its key, that hold a scheduler's conf."""

    namespace: str
    name: str
    key: str = ""
    """Empty for the one key that ends in ".conf"."""


class _Running(NamedTuple):
    """A container that runs Pumice or Volcano's scheduler."""

    deployment: Object
    container: Object
    is_pumice: bool


def find_running(deployments: Iterable[Object]) -> tuple[Scheduler, ConfAddress | None] | None:
    """Pumice's Deployment if there is one, else Volcano's; with the ConfigMap that it takes its conf from."""
    if not (found := min(_schedulers(deployments), key=lambda each: not each.is_pumice, default=None)):
        return None
    deployment, container = found.deployment, found.container
    flags = _flags(container)
    labels = (re.split("[:=]", pair, maxsplit=1) for text in flags.get("node-selector", ()) for pair in text.split(","))
    scheduler = Scheduler(
        names=tuple(flags.get("scheduler-name", ())),
        default_queue=flags.get("default-queue", [DEFAULT.default_queue])[-1],
        node_selector=tuple((key, value) for key, *values in labels for value in values),
    )
    if named := flags.get("scheduler-configmap"):
        namespace, _, name = named[-1].partition("/")
        return scheduler, ConfAddress(namespace, name)
    path = flags.get("scheduler-conf", [""])[-1]
    return scheduler, _mounted(deployment, container, path)


def _schedulers(deployments: Iterable[Object]) -> Iterator[_Running]:
    for deployment in deployments:
        running = field_at(deployment, ("spec", "replicas")) != 0
        for container in field_at(deployment, ("spec", "template", "spec", "containers")) or () if running else ():
            words = _words(container)
            program = " ".join([container.get("image", "").rpartition("/")[2], *words[:3]])
            if "pumice" in program and "run" in words:
                yield _Running(deployment, container, is_pumice=True)
            elif "vc-scheduler" in program:
                yield _Running(deployment, container, is_pumice=False)


def _words(container: Object) -> list[str]:
    return [*(container.get("command") or ()), *(container.get("args") or ())]


def _flags(container: Object) -> dict[str, list[str]]:
    flags: dict[str, list[str]] = {}
    words = _words(container)
    for word, following in zip(words, [*words[1:], ""], strict=True):
        if word.startswith("-"):
            name, equals, value = word.lstrip("-").partition("=")
            flags.setdefault(name, []).append(value if equals else following)
    return flags


def _mounted(deployment: Object, container: Object, path: str) -> ConfAddress | None:
    volumes = {volume["name"]: volume for volume in deployment["spec"]["template"]["spec"].get("volumes") or ()}
    for mount in container.get("volumeMounts") or ():
        config_map = volumes.get(mount["name"], {}).get("configMap")
        if config_map and mount["mountPath"].rstrip("/") in (path, posixpath.dirname(path)):
            file = mount.get("subPath") if mount["mountPath"] == path else posixpath.basename(path)
            key = next((item["key"] for item in config_map.get("items") or () if item["path"] == file), file)
            return ConfAddress(deployment["metadata"]["namespace"], config_map["name"], key or "")
    return None
