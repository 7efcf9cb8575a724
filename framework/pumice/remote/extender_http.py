"""POSTs to an extender from the engine's thread, several at a time and each with a deadline."""

import asyncio
import threading
from collections.abc import Coroutine, Iterable
from typing import Any, TypeVar

import aiohttp
import msgspec

from pumice.api import Object, PluginError

MAX_ANSWER_BYTES = 10 * 2**20
_AT_ONCE = 16
_T = TypeVar("_T")


class Poster:
    """An HTTP client that the engine's thread can wait for. It runs an event loop in a thread of its own."""

    def __init__(self, prefix: str, timeout: float) -> None:
        self._prefix, self._timeout = prefix.rstrip("/"), timeout
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="extender", daemon=True)
        self._thread.start()
        self._http = self._run(self._open())

    def post(self, verb: str, bodies: Iterable[Object], answer: type[_T] | None) -> list[_T]:
        """The answers in order; none if `answer` is None. The first failure ends all the calls."""
        texts = self._run(self._post_all(verb, bodies))
        try:
            return [msgspec.convert(_lower(msgspec.json.decode(text) or {}), answer) for text in texts if answer]
        except (msgspec.DecodeError, RecursionError) as error:
            raise PluginError(f"the extender's answer to {verb} is malformed: {error}") from None

    def close(self) -> None:
        self._run(self._http.close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run(self, work: Coroutine[Any, Any, _T]) -> _T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _open(self) -> aiohttp.ClientSession:
        timeout = aiohttp.ClientTimeout(total=self._timeout)
        return aiohttp.ClientSession(timeout=timeout, headers={"Content-Type": "application/json"})

    async def _post_all(self, verb: str, bodies: Iterable[Object]) -> list[bytes]:
        texts: dict[int, bytes] = {}
        numbered = enumerate(bodies)

        async def work() -> None:
            for index, body in numbered:
                texts[index] = await self._post(verb, msgspec.json.encode(body))

        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(_AT_ONCE):
                    group.create_task(work())
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        return [texts[index] for index in range(len(texts))]

    async def _post(self, verb: str, body: bytes) -> bytes:
        try:
            async with self._http.post(f"{self._prefix}/{verb}", data=body, allow_redirects=False) as response:
                if response.status != 200:
                    raise PluginError(f"the extender answered {verb} with status {response.status}")
                text = bytearray()
                async for chunk in response.content.iter_any():
                    text += chunk
                    if len(text) > MAX_ANSWER_BYTES:
                        raise PluginError(f"the extender's answer to {verb} is longer than 10 MiB")
                return bytes(text)
        except TimeoutError:
            raise PluginError(f"the extender did not answer {verb} within {self._timeout:g}s") from None
        except aiohttp.ClientError as error:
            raise PluginError(f"the extender cannot be reached: {error}") from None


def _lower(answer: Any) -> Any:
    """Go matches field names in any case, and takes null for an absent field."""
    if not isinstance(answer, dict):
        return answer
    fields = {key.lower(): value for key, value in answer.items() if value is not None}
    if isinstance(fields.get("victims"), list):
        fields["victims"] = [_lower(victim) for victim in fields["victims"]]
    return fields
