"""Where the conf comes from, and how a change of it is noticed."""

import asyncio
import json
import os
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pumice.cluster.client import Client
from pumice.cluster.watching import Update, Watcher
from pumice.errors import InputError
from pumice.manifests.kinds import CONFIG_MAP, Object
from pumice.manifests.store import Store

if TYPE_CHECKING:
    from pumice.hooks.conf import Conf

_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_LOOK_SECONDS = 1.0


def own_namespace() -> str:
    return os.environ.get("POD_NAMESPACE") or (_OWN_NAMESPACE.read_text() if _OWN_NAMESPACE.is_file() else "default")


@dataclass(frozen=True)
class ConfPlace:
    """A file, a ConfigMap, or neither for the default conf."""

    file: Path | None = None
    config_map: tuple[str, str] | None = None
    plugins_dir: Path | None = None
    ignore_unknown_plugins: bool = False


class ConfSource:
    """Files are compared by content, so it does not matter how an editor or the kubelet replaces them."""

    def __init__(self, place: ConfPlace, client: Client) -> None:
        self._place = place
        self._store = Store()
        self._loaded: object = None
        self.watcher = Watcher(client, CONFIG_MAP, self._take, *place.config_map) if place.config_map else None

    @property
    def subject(self) -> Object:
        """What events about the conf are attached to: its ConfigMap, or else our own pod."""
        if self._place.config_map:
            namespace, name = self._place.config_map
            named = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": namespace, "name": name}}
            return self._config_map() or named
        name = os.environ.get("POD_NAME") or socket.gethostname().lower()
        metadata = {"namespace": own_namespace(), "name": name, "uid": os.environ.get("POD_UID", "")}
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata}

    async def changed(self) -> None:
        """Return once the conf has changed and then stood still for a moment, since files are written in parts."""
        seen = self._loaded
        while True:
            await asyncio.sleep(_LOOK_SECONDS if seen == self._loaded else 0.1)
            before, seen = seen, self._version(self._config_map())
            if before == seen != self._loaded:
                return

    async def load(self) -> "Conf":
        """Raises InputError. Plugins, and the session core with them, are imported in a thread, since that is slow."""
        return await asyncio.to_thread(self._parse, self._config_map())

    def _parse(self, config_map: Object | None) -> "Conf":
        from pumice.loading import load_conf, parse_conf

        self._loaded = self._version(config_map)
        place = self._place
        folder, lenient = place.plugins_dir, place.ignore_unknown_plugins
        if not place.config_map:
            return load_conf(place.file, plugins_dir=folder, ignore_unknown_plugins=lenient)
        source = f"configmap/{'/'.join(place.config_map)}"
        if not config_map:
            raise InputError(f"{source}: there is no such ConfigMap; create it, or correct --scheduler-configmap")
        text = json.dumps({"kind": "ConfigMap", "data": config_map.get("data", {})}, ensure_ascii=False)
        return parse_conf(text, source, plugins_dir=folder, ignore_unknown_plugins=lenient)

    def _version(self, config_map: Object | None) -> object:
        from pumice.loading import fingerprint

        return fingerprint(self._place.file, self._place.plugins_dir), config_map and config_map.get("data", {})

    def _config_map(self) -> Object | None:
        return next(iter(self._store.all(CONFIG_MAP).values()), None)

    def _take(self, update: Update) -> None:
        update(self._store)
