"""Where the conf comes from, and how a change of it is noticed."""

import asyncio
import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pumice.cluster.client import Client
from pumice.cluster.last_good import conf_in
from pumice.cluster.own_pod import own_pod
from pumice.cluster.watching import Update, Watcher
from pumice.errors import InputError
from pumice.manifests.kinds import CONFIG_MAP, Object
from pumice.manifests.store import Store

if TYPE_CHECKING:
    from pumice.hooks.conf import Conf

_POLL_SECONDS = 1.0


@dataclass(frozen=True)
class ConfLocation:
    """Where the conf is: a file, a ConfigMap's namespace and name, or neither for the default conf."""

    file: Path | None = None
    config_map: tuple[str, str] | None = None
    plugins_dir: Path | None = None
    ignore_unknown_plugins: bool = False
    last_good: tuple[str, str] | None = None
    """The namespace and name of the ConfigMap that stores the last good conf."""


class ConfSource:
    """Loads the conf and notices when it changes.

    Files are compared by content, so it does not matter how an editor or the kubelet replaces them.
    """

    def __init__(self, location: ConfLocation, client: Client) -> None:
        self.text = ""
        """What `load` last read, good or bad; empty if it found no conf."""
        self._location = location
        self._store = Store()
        self._loaded: object = None
        self.watcher = Watcher(client, CONFIG_MAP, self._take, *location.config_map) if location.config_map else None

    @property
    def subject(self) -> Object:
        """What events about the conf are attached to: its ConfigMap, or else our own pod."""
        if self._location.config_map:
            namespace, name = self._location.config_map
            named = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": namespace, "name": name}}
            return self._config_map() or named
        return own_pod()

    async def changed(self) -> None:
        """Return once the conf has changed and then stood still for a moment, since files are written in parts."""
        seen = self._loaded
        while True:
            await asyncio.sleep(_POLL_SECONDS if seen == self._loaded else 0.1)
            before, seen = seen, self._version(self._config_map())
            if before == seen != self._loaded:
                return

    async def load(self) -> "Conf":
        """Load the conf, or raise InputError. That runs in a thread, since importing plugins is slow."""
        return await asyncio.to_thread(self._load, self._config_map())

    async def parse(self, text: str, source: str) -> "Conf":
        """Load another text in the same way."""
        return await asyncio.to_thread(self._parse, text, source)

    def _load(self, config_map: Object | None) -> "Conf":
        from pumice.loading import read_conf

        self._loaded, self.text = self._version(config_map), ""
        if not self._location.config_map:
            self.text, source = read_conf(self._location.file)
            return self._parse(self.text, source)
        source = f"configmap/{'/'.join(self._location.config_map)}"
        if not config_map:
            raise InputError(f"{source}: there is no such ConfigMap; create it, or correct --scheduler-configmap")
        data = config_map.get("data", {})
        self.text = conf_in(data)
        return self._parse(json.dumps({"kind": "ConfigMap", "data": data}, ensure_ascii=False), source)

    def _parse(self, text: str, source: str) -> "Conf":
        from pumice.loading import parse_conf

        folder, lenient = self._location.plugins_dir, self._location.ignore_unknown_plugins
        return parse_conf(text, source, plugins_dir=folder, ignore_unknown_plugins=lenient)

    def _version(self, config_map: Object | None) -> object:
        from pumice.loading import fingerprint

        return fingerprint(self._location.file, self._location.plugins_dir), config_map and config_map.get("data", {})

    def _config_map(self) -> Object | None:
        return next(iter(self._store.all(CONFIG_MAP).values()), None)

    def _take(self, update: Update) -> None:
        update(self._store)
