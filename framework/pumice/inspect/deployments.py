"""Finds the Deployments of Pumice, Volcano and Kueue, and reads their flags and where their conf is."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from pumice.cluster.last_good import conf_in, last_good_name
from pumice.inspect.scheduler import Scheduler
from pumice.manifests.job_kinds import field_at
from pumice.manifests.kinds import Object
from pumice.manifests.meta import spec_of
from pumice.manifests.programs import KUEUE, PUMICE, Program, programs_in
from pumice.manifests.stored_states import states_name
from pumice.simulator import DEFAULT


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

    def states_address(self) -> tuple[str, str]:
        """The namespace and the name of the ConfigMap in which Pumice stores its plugins' lasting states."""
        if named := self.program.flag("scheduler-configmap"):
            namespace, _, name = named[-1].partition("/")
            return namespace, states_name(name)
        given = self.program.flag("leader-elect-resource-namespace") or self.program.flag("lock-object-namespace")
        namespace = given[-1] if given else self.deployment["metadata"]["namespace"]
        return namespace, states_name(self.program.scheduler_names[0])

    def conf_address(self) -> ConfAddress | None:
        """Where its scheduler conf is, or Kueue's Configuration."""
        if named := self.program.flag("scheduler-configmap"):
            namespace, _, name = named[-1].partition("/")
            return ConfAddress(namespace, name, last_good=last_good_name(name))
        paths = self.program.flag("config" if self.program.name == KUEUE else "scheduler-conf")
        address = _mounted(self.deployment, self.program.container, paths[-1]) if paths else None
        if address and self.program.name == PUMICE:
            return replace(address, last_good=last_good_name(self.program.scheduler_names[0]))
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
