"""How a cluster's scheduler is set up, so that a command can simulate it."""

from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from pumice.engine import Engine
from pumice.hooks.conf import Conf
from pumice.loading import load_conf, parse_conf
from pumice.manifests import kinds
from pumice.manifests.kinds import Kind
from pumice.manifests.kueue.provisioning import POD_TEMPLATE, PROVISIONING_REQUEST
from pumice.manifests.volcano_cron_jobs import CRON_JOB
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

    def feeds_and_states(self, conf: Conf) -> tuple[list[str], list[str]]:
        """The keys of those that the conf's plugins have."""
        with closing(Engine(conf, self.options())) as engine:
            return list(engine.feeds.by_key), list(engine.states.by_key)

    def kinds(self, conf: Conf) -> list[Kind]:
        """The kinds that the scheduler's decisions depend on, and the kinds that own pods."""
        unread = (*_NEVER_READ, CRON_JOB, PROVISIONING_REQUEST, POD_TEMPLATE)
        with closing(Engine(conf, self.options())) as engine:
            return [kind for kind in dict.fromkeys((*engine.kinds, *_OWNERS)) if kind not in unread]
