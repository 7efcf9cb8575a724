"""From a command's options to its World: files, or the live cluster with its scheduler's conf."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pumice.inspect import snapshot
from pumice.inspect.scheduler import FOR_ANY_CONF, Scheduler
from pumice.inspect.world import World
from pumice.loading import load_conf, parse_conf
from pumice.manifests import kinds
from pumice.session.conf import Conf
from pumice.simulator import Manifest, read_manifests
from pumice.simulator.api import EPOCH
from pumice.simulator.inputs import source_name


@dataclass(frozen=True)
class Source:
    files: Sequence[Path] = ()
    """Without any, the live cluster is read."""
    kubeconfig: str | None = None
    context: str | None = None
    scheduler_conf: Path | None = None
    """Goes before the conf that a cluster or a snapshot has."""
    plugins_dir: Path | None = None
    ignore_unknown_plugins: bool = False
    for_any_conf: bool = False
    """Also list what only another conf would read, such as PodDisruptionBudgets."""

    def read(self) -> World:
        return self._read_files() if self.files else self._read_cluster()

    def load_conf(self, path: Path | None) -> Conf:
        return load_conf(path, plugins_dir=self.plugins_dir, ignore_unknown_plugins=self.ignore_unknown_plugins)

    def _read_files(self) -> World:
        warnings: list[str] = []
        steps = [read_manifests(path, warnings.append) for path in self.files]
        if not any(steps):
            warnings.append(f"{source_name(self.files[0])} holds no objects; did saving it fail?")
        first, *others = map(source_name, self.files)
        names = f"{first} and {len(others)} more" if len(others) > 1 else " and ".join((first, *others))
        scheduler, taken_at = snapshot.take_header(steps) or (Scheduler(), EPOCH)
        world = self._world(steps, names, scheduler, self.conf_of(scheduler, warnings))
        return replace(world, now=taken_at, warnings=warnings)

    def _read_cluster(self) -> World:
        from pumice.inspect import live  # The HTTP client takes a while to import.

        warnings: list[str] = []
        cluster = live.Reader(self.kubeconfig, self.context, warnings)
        scheduler = cluster.find_scheduler(with_conf=not self.scheduler_conf)
        conf = self.conf_of(scheduler, warnings)
        objects = cluster.objects(scheduler.kinds(conf), FOR_ANY_CONF if self.for_any_conf else ())
        scheduler = replace(scheduler, uses_kueue=kinds.WORKLOAD in cluster.served)
        world = self._world([list(map(Manifest, objects))], f"the cluster at {cluster.server}", scheduler, conf)
        return replace(world, now=time.time(), namespace=cluster.namespace(), warnings=warnings)

    def _world(self, steps: list[list[Manifest]], source: str, scheduler: Scheduler, conf: Conf) -> World:
        conf_source = str(self.scheduler_conf or scheduler.conf_source or "the default conf")
        return World(steps, conf, source, conf_source, scheduler=scheduler)

    def conf_of(self, scheduler: Scheduler, warnings: list[str]) -> Conf:
        if self.scheduler_conf or scheduler.conf is None:
            return self.load_conf(self.scheduler_conf)
        conf = parse_conf(
            scheduler.conf, scheduler.conf_source, plugins_dir=self.plugins_dir, ignore_unknown_plugins=True
        )
        # A conf that the user did not name must not make a read-only command call anyone.
        remote = [entry for entry in conf.plugins if entry.cls.__module__.startswith("pumice.remote.")]
        warnings += [f"the plugin {entry.name} is left out, as it would call its server" for entry in remote]
        return replace(conf, plugins=tuple(entry for entry in conf.plugins if entry not in remote))
