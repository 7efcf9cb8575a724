"""Reads the plugins' lasting states from their ConfigMap when this replica begins to lead, and writes them back."""

import asyncio
import hashlib
import logging
from collections.abc import Awaitable, Callable

from pumice.cluster.client import ApiError, Client, path_of
from pumice.errors import InputError
from pumice.manifests.kinds import CONFIG_MAP, Object
from pumice.manifests.stored_states import read_states, states_config_map

_Send = Callable[[str, str, Object, str], Awaitable[bytes]]
_log = logging.getLogger(__name__)
_READ_TIMEOUT = 10.0


class StateKeeper:
    """Knows what the ConfigMap holds. It writes nothing before it has read that, so no history is overwritten."""

    def __init__(self, client: Client, send: _Send, address: tuple[str, str]) -> None:
        self._client = client
        self._send = send
        self._address = address
        self._path = path_of(CONFIG_MAP, "v1", *address)
        self._stored: dict[str, str] | None = None

    @property
    def has_read(self) -> bool:
        return self._stored is not None

    async def read(self) -> dict[str, str]:
        """The stored texts; none if they cannot be read, which is logged."""
        try:
            self._stored = read_states(await asyncio.wait_for(self._client.get(self._path), _READ_TIMEOUT))
        except (ApiError, InputError, TimeoutError) as error:
            if isinstance(error, ApiError) and error.status == 404:
                self._stored = {}
            else:
                self._complain("cannot read the plugins' states; they go on without", error)
        return dict(self._stored or {})

    async def write(self, texts: dict[str, str]) -> None:
        """Store those that differ. Each has a field manager of its own, so that applying it leaves the others alone."""
        for key, text in texts.items():
            if self._stored is not None and self._stored.get(key) != text:
                path = f"{self._path}?force=true&fieldManager=pumice-{hashlib.sha256(key.encode()).hexdigest()[:12]}"
                body = states_config_map(*self._address, {key: text})
                try:
                    await self._send("PATCH", path, body, "application/apply-patch+yaml")
                    self._stored[key] = text
                except ApiError as error:
                    self._complain(f"cannot store the state {key}", error)

    def _complain(self, what: str, error: Exception) -> None:
        why = f"configmap/{'/'.join(self._address)}: {str(error) or 'no answer'}"
        _log.error("%s", what, extra={"fields": {"why": why}})
