"""How a cluster's scheduler is set up, as far as its Deployment tells."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from pumice.cluster.last_good import conf_in, last_good_name
from pumice.engine import Engine
from pumice.hooks.conf import Conf
from pumice.loading import load_conf, parse_conf
from pumice.manifests import kinds
from pumice.manifests.job_kinds import field_at
from pumice.manifests.kinds import Kind, Object
from pumice.manifests.meta import spec_of
from pumice.manifests.programs import KUEUE, PUMICE, Program, programs_in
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
    rejection: str = ""
    """Why the scheduler rejects its latest conf. `conf` is then the last good one."""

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
    last_good: str = ""
    """The ConfigMap of the same namespace in which Pumice stores its last good conf; empty for Volcano."""

    def text_in(self, data: Mapping[str, str]) -> str:
        """The conf in the ConfigMap's data; empty if it is not there."""
        return data.get(self.key, "") if self.key else conf_in(data)


class Deployed(NamedTuple):
    """A Deployment of Pumice, Volcano or Kueue."""

    deployment: Object
    program: Program

    @property
    def replicas(self) -> int:
        return int(spec_of(self.deployment).get("replicas", 1))

    def scheduler(self) -> Scheduler:
        program = self.program
        labels = (re.split("[:=]", pair, maxsplit=1) for pair in program.listed("node-selector"))
        return Scheduler(
            names=tuple(program.flag("scheduler-name")),
            default_queue=(program.flag("default-queue") or [DEFAULT.default_queue])[-1],
            node_selector=tuple((key, value) for key, *values in labels for value in values),
        )

    def conf_address(self) -> ConfAddress | None:
        """Where its scheduler conf is, or Kueue's Configuration."""
        if named := self.program.flag("scheduler-configmap"):
            namespace, _, name = named[-1].partition("/")
            return ConfAddress(namespace, name, last_good=last_good_name(name))
        paths = self.program.flag("config" if self.program.name == KUEUE else "scheduler-conf")
        address = _mounted(self.deployment, self.program.container, paths[-1]) if paths else None
        if address and self.program.name == PUMICE:
            return replace(address, last_good=last_good_name((self.program.flag("scheduler-name") or ["pumice"])[0]))
        return address


def find_deployed(deployments: Iterable[Object]) -> Iterator[Deployed]:
    for deployment in deployments:
        for program in programs_in(field_at(deployment, ("spec", "template", "spec")) or {}):
            yield Deployed(deployment, program)


def find_running(deployments: Iterable[Object]) -> tuple[Scheduler, ConfAddress | None] | None:
    """Pumice's Deployment if there is one, else Volcano's; with the ConfigMap that it takes its conf from."""
    running = (each for each in find_deployed(deployments) if each.replicas and each.program.scheduler_names)
    found = min(running, key=lambda each: each.program.name != PUMICE, default=None)
    return (found.scheduler(), found.conf_address()) if found else None


def _mounted(deployment: Object, container: Object, path: str) -> ConfAddress | None:
    volumes = {volume["name"]: volume for volume in deployment["spec"]["template"]["spec"].get("volumes") or ()}
    for mount in container.get("volumeMounts") or ():
        config_map = volumes.get(mount["name"], {}).get("configMap")
        if config_map and mount["mountPath"].rstrip("/") in (path, posixpath.dirname(path)):
            file = mount.get("subPath") if mount["mountPath"] == path else posixpath.basename(path)
            key = next((item["key"] for item in config_map.get("items") or () if item["path"] == file), file)
            return ConfAddress(deployment["metadata"]["namespace"], config_map["name"], key or "")
    return None
