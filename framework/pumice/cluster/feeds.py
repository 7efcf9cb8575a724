"""Polls the plugins' feeds, each in a thread of its own, so that none can hold up the engine or another feed."""

import asyncio
import threading
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any

import aiohttp
import msgspec
from yarl import URL

from pumice.cluster.client import ApiError, Client
from pumice.engine.plugin_data import Owned
from pumice.errors import PluginError
from pumice.hooks.feed import Feed
from pumice.model.records import Record

_TIMEOUT = 30.0
_MAX_ANSWER_BYTES = 32 * 2**20


class _Fetcher:
    """The `Fetcher` of one call. The event loop makes the requests, while the feed's thread waits."""

    def __init__(self, client: Client) -> None:
        self.now = time.time()
        self._client = client
        self._loop = asyncio.get_running_loop()

    def get(self, url: str, *, verify: bool = True) -> Any:
        # Only the host is named in errors, since the rest of an address may hold a password.
        return self._json(URL(url).host or "the address", _download(url, verify))

    def get_from_api(self, path: str) -> Any:
        if not path.startswith("/"):  # Anything else would become part of the host that gets the credentials.
            raise PluginError(f"a path of the API server begins with /, unlike {path!r:.80}")
        return self._json(path, self._client.send("GET", path))

    def _json(self, source: str, request: Coroutine[Any, Any, bytes]) -> Any:
        answer = asyncio.run_coroutine_threadsafe(asyncio.wait_for(request, _TIMEOUT), self._loop)
        try:
            return msgspec.json.decode(answer.result())
        except TimeoutError:
            why = f"no answer in {_TIMEOUT:.0f}s"
        except aiohttp.ClientResponseError as error:
            why = f"status {error.status}"
        except (ApiError, PluginError, aiohttp.ClientConnectorError, msgspec.DecodeError) as error:
            why = str(error)
        except aiohttp.ClientError as error:
            why = type(error).__name__
        raise PluginError(f"cannot read {source}: {why}")


async def _download(url: str, verify: bool) -> bytes:
    async with aiohttp.ClientSession(raise_for_status=True) as http, http.get(url, ssl=verify) as response:
        body = bytearray()
        async for chunk in response.content.iter_any():
            body += chunk
            if len(body) > _MAX_ANSWER_BYTES:
                raise PluginError(f"the answer is longer than {_MAX_ANSWER_BYTES} bytes")
        return bytes(body)


async def poll(
    owned: Owned[Feed[Any]],
    client: Client,
    supply: Callable[[Feed[Any], object, float], None],
    report: Callable[[Record], None],
) -> None:
    """Fetch for ever, one call at a time."""
    feed = owned.part
    while True:
        fetcher, result = _Fetcher(client), Future[object]()
        result.set_running_or_notify_cancel()
        # Not an executor's thread: a function that never returns must not keep the process from ending.
        threading.Thread(target=_fetch, args=(feed, fetcher, result), name=f"feed {feed.name}", daemon=True).start()
        call = asyncio.wrap_future(result)
        try:
            while not (await asyncio.wait([call], timeout=feed.stale_after))[0]:
                report(owned.failure("feed", PluginError(f"no value after {time.time() - fetcher.now:.0f}s")))
        finally:
            call.cancel()  # After a new conf, nobody takes its result.
        if error := call.exception():
            report(owned.failure("feed", error))
        else:
            supply(feed, call.result(), fetcher.now)
        await asyncio.sleep(feed.every)


def _fetch(feed: Feed[Any], fetcher: _Fetcher, result: Future[object]) -> None:
    try:
        result.set_result(feed.checked(feed.fetch(fetcher)))
    except PluginError as error:
        result.set_exception(error)
    except BaseException as error:  # An event loop's future takes neither SystemExit nor StopIteration.
        result.set_exception(PluginError(f"{type(error).__name__}: {error}"))
