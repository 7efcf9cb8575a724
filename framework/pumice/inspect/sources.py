"""From a command's options to its `Inputs`: files, or the live cluster with its scheduler's conf."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from pumice.errors import InputError
from pumice.hooks.conf import Conf
from pumice.inspect import snapshot
from pumice.inspect.inputs import Inputs
from pumice.inspect.scheduler import FOR_ANY_CONF, Scheduler
from pumice.loading import load_conf
from pumice.manifests import kinds
from pumice.manifests.kinds import Object
from pumice.manifests.stored_states import holds_states
from pumice.simulator import Manifest, read_manifests
from pumice.simulator.inputs import source_name

if TYPE_CHECKING:
    from pumice.inspect.live import Reader

_PAUSE = 2.0
"""The least seconds between two readings of `follow`."""


@dataclass(frozen=True)
class Source:
    """Where a command's options say that the objects and the conf are."""

    files: Sequence[Path] = ()
    """Without any, the live cluster is read."""
    kubeconfig: str | None = None
    context: str | None = None
    scheduler_conf: Path | None = None
    """Used in place of the conf that a cluster or a snapshot has."""
    plugins_dir: Path | None = None
    ignore_unknown_plugins: bool = False
    for_any_conf: bool = False
    """Also list what only another conf would read, such as PodDisruptionBudgets."""

    def read(self) -> Inputs:
        if self.files:
            return self._read_files()
        _, inputs = self._read_cluster()
        return inputs

    def follow(self, show: Callable[[Inputs], None], report_problem: Callable[[str], None]) -> None:
        """Show the inputs now, and again whenever they may have changed. Only the first reading has to succeed."""
        if self.files:
            self._follow_files(show, report_problem)
        else:
            cluster, first = self._read_cluster()
            show(first)
            states = [each.obj for each in first.steps[0] if holds_states(each.obj)]
            cluster.follow(
                lambda found: show(replace(first, steps=_step(found + states), now=time.time())), report_problem, _PAUSE
            )

    def _follow_files(self, show: Callable[[Inputs], None], report_problem: Callable[[str], None]) -> None:
        show(self._read_files())
        while True:
            time.sleep(_PAUSE)
            try:
                show(self._read_files())
            except InputError as error:
                report_problem(str(error))

    def load_conf(self, path: Path | None) -> Conf:
        return load_conf(path, plugins_dir=self.plugins_dir, ignore_unknown_plugins=self.ignore_unknown_plugins)

    def _read_files(self) -> Inputs:
        warnings: list[str] = []
        steps = [read_manifests(path, warnings.append) for path in self.files]
        if not any(steps):
            warnings.append(f"{source_name(self.files[0])} holds no objects; did saving it fail?")
        first, *others = map(source_name, self.files)
        names = f"{first} and {len(others)} more" if len(others) > 1 else " and ".join((first, *others))
        scheduler, taken_at = snapshot.pop_header(steps)
        inputs = self._inputs(steps, names, scheduler, self._conf_of(scheduler))
        return replace(inputs, now=taken_at, warnings=warnings)

    def _read_cluster(self) -> tuple["Reader", Inputs]:
        from pumice.inspect.live import Reader  # The HTTP client takes a while to import.

        warnings: list[str] = []
        cluster = Reader(self.kubeconfig, self.context, warnings)
        scheduler = cluster.find_scheduler(with_conf=not self.scheduler_conf)
        conf = self._conf_of(scheduler)
        objects = cluster.objects(scheduler.kinds(conf), FOR_ANY_CONF if self.for_any_conf else ())
        feeds, states = scheduler.feeds_and_states(conf)
        warnings += (f"only the scheduler reads the feed {key}, so this answer is without it" for key in feeds)
        objects += cluster.states() if states else ()
        scheduler = replace(scheduler, uses_kueue=kinds.WORKLOAD in cluster.served)
        inputs = self._inputs(_step(objects), f"the cluster at {cluster.server}", scheduler, conf)
        return cluster, replace(inputs, now=time.time(), namespace=cluster.namespace, warnings=warnings)

    def _inputs(self, steps: list[list[Manifest]], source: str, scheduler: Scheduler, conf: Conf) -> Inputs:
        conf_source = str(self.scheduler_conf or scheduler.conf_source)
        return Inputs(steps, conf, source, conf_source, scheduler=scheduler)

    def _conf_of(self, scheduler: Scheduler) -> Conf:
        return self.load_conf(self.scheduler_conf) if self.scheduler_conf else scheduler.load_conf(self.plugins_dir)


def _step(objects: list[Object]) -> list[list[Manifest]]:
    return [list(map(Manifest, objects))]
