"""Keeps the scheduler on a good conf, through edits and restarts, and says so while the latest one is bad."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from pumice.cluster.client import ApiError, Client, path_of
from pumice.cluster.confs import ConfSource
from pumice.cluster.last_good import LastGood, Rejection
from pumice.cluster.reading import describe, forbidden
from pumice.errors import InputError
from pumice.manifests.kinds import CONFIG_MAP, Kind, Object
from pumice.manifests.writes import Event

if TYPE_CHECKING:
    from pumice.cluster.driver import Driver
    from pumice.engine.core import Engine
    from pumice.hooks.conf import Conf

_log = logging.getLogger(__name__)
_POLL_SECONDS, _RETRY_SECONDS = 0.5, 5.0
_REPEAT_SECONDS = 300.0
"""Events expire after an hour, so a warning that still holds is repeated."""


class ConfKeeper:
    """Gives the engine the latest conf that loads and whose kinds may be read.

    The leader stores it in the ConfigMap `address`, if there is one.
    """

    def __init__(self, source: ConfSource, client: Client, address: tuple[str, str] | None) -> None:
        self.rejection: Rejection | None = None
        """What is wrong with the latest conf."""
        self.on_reload: Callable[[bool], None] = lambda valid: None
        """Called after each change of the conf, with whether it loaded."""
        self.on_use: Callable[[str], None] = lambda text: None
        """Called with the text of each conf that the engine gets."""
        self._source, self._client, self._address = source, client, address
        self._in_use = ""
        """The text of the engine's conf."""
        self._kinds: tuple[Kind, ...] = ()
        self._forbidden: dict[Kind, str] = {}
        """What the latest conf watches and may not read, each with the message."""
        self._allocates = True

    async def start(self, make_engine: Callable[["Conf"], "Engine"], timeout: float) -> "Engine":
        """An engine with the latest conf, else with the stored one. Raises InputError if neither loads.

        `timeout` is how long to go on trying if the cluster does not answer; 0 is for ever.
        """
        try:
            engine, text = make_engine(await self._source.load()), self._source.text
        except InputError as error:
            if not self._address:
                raise
            self.rejection = Rejection.of(self._source.text, error)
            try:
                text = await self._stored_text(self._address, timeout)
                engine = make_engine(await self._parse_stored(self._address, text))
            except InputError as second:
                raise InputError(f"{error}; there is no last good conf to start from: {second}") from None
        else:
            with suppress(InputError):  # Without a stored conf that loads, the latest is the only one.
                engine, text = await self._readable(engine, make_engine, timeout)
        if self.rejection:
            _log.error("bad conf; starting from the last good one", extra={"fields": {"why": self.rejection.why}})
        self._note_in_use(engine.conf, engine.kinds, text)
        return engine

    async def follow(self, driver: "Driver") -> None:
        """Load each change of the conf, and load it again once the kinds that it watches may be read."""
        while True:
            await self._until_worth_loading()
            self._forbidden = {}
            try:
                conf = await self._source.load()
                kinds = await self._switch(driver, conf)
            except Exception as error:  # a plugin's own code runs here
                _log.error("bad conf; keeping the last good one", extra={"fields": {"why": str(error)}})
                self.rejection = Rejection.of(self._source.text, error)
            else:
                self._note_in_use(conf, kinds, self._source.text)
                self.rejection = None
                if driver.leading:
                    driver.events.add(Event(self._source.subject, "ConfReloaded", f"Now using {conf.source}"))
            self.on_reload(self.rejection is None)

    async def _readable(
        self, latest: "Engine", make_engine: Callable[["Conf"], "Engine"], timeout: float
    ) -> tuple["Engine", str]:
        """The latest conf's engine and text, or the stored one's if only the latest watches a forbidden kind."""
        address, text = self._address, self._source.text
        stored = LastGood.read(await self._fetch(address, timeout)).text if address else None
        if not address or stored is None or stored == text:
            return latest, text
        if not (refused := await forbidden(self._client, latest.kinds)):
            return latest, text
        earlier = make_engine(await self._parse_stored(address, stored))
        self._forbidden = {kind: why for kind, why in refused.items() if kind not in earlier.kinds}
        (latest if self._forbidden else earlier).close()
        if not self._forbidden:
            return latest, text
        self.rejection = Rejection.of(text, self._lack_of_permission())
        return earlier, stored

    async def _switch(self, driver: "Driver", conf: "Conf") -> tuple[Kind, ...]:
        """Give the engine a conf, and return its kinds. It is taken back if one of them is forbidden.

        Only the plugins, once made, know what they watch. The engine decides nothing until it has listed that.
        """
        before = await driver.in_engine(lambda engine: engine.conf)
        await driver.reconfigure(conf)
        kinds = await driver.in_engine(lambda engine: engine.kinds)
        self._forbidden = await forbidden(self._client, (kind for kind in kinds if kind not in self._kinds))
        if self._forbidden:
            await driver.reconfigure(before)
            raise self._lack_of_permission()
        return kinds

    async def _until_worth_loading(self) -> None:
        while self._forbidden:
            with suppress(TimeoutError):
                return await asyncio.wait_for(self._source.changed(), _RETRY_SECONDS)
            if not await forbidden(self._client, self._forbidden):
                return None
        return await self._source.changed()

    def _lack_of_permission(self) -> InputError:
        return InputError("; ".join(self._forbidden.values()))

    async def _parse_stored(self, address: tuple[str, str], text: str) -> "Conf":
        return await self._source.parse(text, f"configmap/{'/'.join(address)}")

    async def warn(self, driver: "Driver") -> None:
        """While leading, log the conf's warnings and send them as events: after each change, and again now and then."""
        sent: dict[str, str] = {}
        repeat_at = 0.0
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            now, warnings = time.monotonic(), self._warnings()
            if driver.leading and (warnings != sent or now > repeat_at):
                sent, repeat_at = warnings, now + _REPEAT_SECONDS
                for reason, message in warnings.items():
                    _log.warning("%s", message)
                    driver.events.add(Event(self._source.subject, reason, message, warning=True))

    async def store(self, driver: "Driver") -> None:
        """While leading, store the last good conf: after each change, and again now and then in case it was deleted.

        A conf counts as good only once all that it watches has been listed. Its plugins may need a forbidden kind.
        """
        good: str | None = None
        stored: LastGood | None = None
        repeat_at = 0.0
        while self._address:
            await asyncio.sleep(_POLL_SECONDS)
            if driver.inbox.current().issuperset(self._kinds):
                good = self._in_use
            now, record = time.monotonic(), LastGood(good, self.rejection)
            if driver.leading and good is not None and (record != stored or now > repeat_at):
                stored, repeat_at = record, now + _REPEAT_SECONDS
                try:
                    await _store(driver.writer.send, self._address, record)
                except ApiError as error:
                    _log.warning("cannot store the last good conf", extra={"fields": {"why": str(error)}})
                    repeat_at = now + (_RETRY_SECONDS if error.is_transient else _REPEAT_SECONDS)

    def _warnings(self) -> dict[str, str]:
        """The message of each warning event, by its reason."""
        from pumice.hooks.conf import NO_ALLOCATE

        warnings = {} if self._allocates else {"NoAllocate": NO_ALLOCATE}
        if self.rejection:
            warnings["InvalidConf"] = f"{self.rejection.why}; the last good conf stays"
        return warnings

    async def _stored_text(self, address: tuple[str, str], timeout: float) -> str:
        """The last good conf. Without one, it stores the rejection for `pumice check` and raises InputError."""
        text = LastGood.read(await self._fetch(address, timeout)).text
        if text is None:
            with suppress(ApiError):
                await _store(self._client.send, address, LastGood(None, self.rejection))
            raise InputError("none has been stored yet")
        return text

    async def _fetch(self, address: tuple[str, str], timeout: float) -> Object | None:
        give_up = time.monotonic() + timeout
        while True:
            try:
                return await self._client.get(path_of(CONFIG_MAP, "v1", *address))
            except ApiError as error:
                if error.status == 404:
                    return None
                if not error.is_transient or (timeout and time.monotonic() > give_up):
                    raise InputError(describe(error, self._client.server, f"configmap/{'/'.join(address)}")) from None
            await asyncio.sleep(_POLL_SECONDS)

    def _note_in_use(self, conf: "Conf", kinds: tuple[Kind, ...], text: str) -> None:
        self._in_use, self._kinds, self._allocates = text, kinds, conf.allocates
        self.on_use(text)
        for warning in conf.warnings:
            _log.warning("%s", warning)
        actions, plugins = (tuple(entry.name for entry in entries) for entries in (conf.actions, conf.plugins))
        _log.info("loaded the conf", extra={"fields": {"source": conf.source, "actions": actions, "plugins": plugins}})


async def _store(
    send: Callable[[str, str, Object, str], Awaitable[bytes]], address: tuple[str, str], record: LastGood
) -> None:
    """Applied on the server, since a role can limit that, unlike a POST, to creating this one ConfigMap."""
    path = f"{path_of(CONFIG_MAP, 'v1', *address)}?fieldManager=pumice&force=true"
    await send("PATCH", path, record.as_config_map(*address), "application/apply-patch+yaml")
