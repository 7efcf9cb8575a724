"""From a command's options to its World: files, or the live cluster with its scheduler's conf."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from pumice.errors import InputError
from pumice.hooks.conf import Conf
from pumice.inspect import snapshot
from pumice.inspect.scheduler import FOR_ANY_CONF, Scheduler
from pumice.inspect.world import World
from pumice.loading import load_conf
from pumice.manifests import kinds
from pumice.manifests.kinds import Object
from pumice.simulator import Manifest, read_manifests
from pumice.simulator.inputs import source_name

if TYPE_CHECKING:
    from pumice.inspect.live import Reader

_PAUSE = 2.0
"""The least seconds between two looks of `follow`."""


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
        return self._read_files() if self.files else self._read_cluster()[1]

    def follow(self, show: Callable[[World], None], complain: Callable[[str], None]) -> None:
        """Show the world now, and again whenever it may have changed. Only the first reading has to succeed."""
        if self.files:
            self._follow_files(show, complain)
        else:
            cluster, first = self._read_cluster()
            show(first)
            cluster.follow(lambda found: show(replace(first, steps=_step(found), now=time.time())), complain, _PAUSE)

    def _follow_files(self, show: Callable[[World], None], complain: Callable[[str], None]) -> None:
        show(self._read_files())
        while True:
            time.sleep(_PAUSE)
            try:
                show(self._read_files())
            except InputError as error:
                complain(str(error))

    def load_conf(self, path: Path | None) -> Conf:
        return load_conf(path, plugins_dir=self.plugins_dir, ignore_unknown_plugins=self.ignore_unknown_plugins)

    def _read_files(self) -> World:
        warnings: list[str] = []
        steps = [read_manifests(path, warnings.append) for path in self.files]
        if not any(steps):
            warnings.append(f"{source_name(self.files[0])} holds no objects; did saving it fail?")
        first, *others = map(source_name, self.files)
        names = f"{first} and {len(others)} more" if len(others) > 1 else " and ".join((first, *others))
        scheduler, taken_at = snapshot.pop_header(steps)
        world = self._world(steps, names, scheduler, self._conf_of(scheduler))
        return replace(world, now=taken_at, warnings=warnings)

    def _read_cluster(self) -> tuple["Reader", World]:
        from pumice.inspect.live import Reader  # The HTTP client takes a while to import.

        warnings: list[str] = []
        cluster = Reader(self.kubeconfig, self.context, warnings)
        scheduler = cluster.find_scheduler(with_conf=not self.scheduler_conf)
        conf = self._conf_of(scheduler)
        objects = cluster.objects(scheduler.kinds(conf), FOR_ANY_CONF if self.for_any_conf else ())
        scheduler = replace(scheduler, uses_kueue=kinds.WORKLOAD in cluster.served)
        world = self._world(_step(objects), f"the cluster at {cluster.server}", scheduler, conf)
        return cluster, replace(world, now=time.time(), namespace=cluster.namespace(), warnings=warnings)

    def _world(self, steps: list[list[Manifest]], source: str, scheduler: Scheduler, conf: Conf) -> World:
        conf_source = str(self.scheduler_conf or scheduler.conf_source)
        return World(steps, conf, source, conf_source, scheduler=scheduler)

    def _conf_of(self, scheduler: Scheduler) -> Conf:
        return self.load_conf(self.scheduler_conf) if self.scheduler_conf else scheduler.load_conf(self.plugins_dir)


def _step(objects: list[Object]) -> list[list[Manifest]]:
    return [list(map(Manifest, objects))]
