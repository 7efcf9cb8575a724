"""HTTP to the API server: credentials, discovery, paged lists and watch streams."""

import asyncio
import base64
import hashlib
import logging
import re
import sys
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, Self, TypeVar
from urllib.parse import quote, urlencode

import aiohttp
import aiohttp_socks
import msgspec
from yarl import URL

from pumice.cluster.credentials import Login
from pumice.cluster.proxies import SOCKS
from pumice.errors import InputError
from pumice.manifests.field_managers import drop_managed_fields
from pumice.manifests.kinds import Kind, Object

_log = logging.getLogger(__name__)
_Decoded = TypeVar("_Decoded")
JSON = "application/json"
_API_VERSION = re.compile(r"([a-z0-9][a-z0-9.-]*/)?[a-z0-9-]+")
_METADATA_ONLY = JSON + ";as=PartialObjectMetadata{};g=meta.k8s.io;v=v1," + JSON
_NOT_AN_API_SERVER = "the answer is not from a Kubernetes API server"
_PLAIN = re.compile(r"[a-z0-9.-]+")
_SERVER_DEPTH, _USEFUL_DEPTH = 10_010, 100
_PAGE = 500
_LONGEST_RETRY_AFTER = 60
_SOCKS_ERRORS = (aiohttp_socks.ProxyError, aiohttp_socks.ProxyConnectionError, aiohttp_socks.ProxyTimeoutError)
_guard: ContextVar[Callable[[], None]] = ContextVar("guard")


class ApiError(Exception):
    """A request that failed. `status` is 0 if no answer came, so that a write may or may not have happened."""

    def __init__(self, status: int, message: str, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after

    @property
    def is_transient(self) -> bool:
        """Whether the same request may well succeed later."""
        return self.status in (0, 429) or self.status >= 500


class Page(msgspec.Struct):
    """One page of a list. Its objects stay JSON until they are taken, since decoded they are several times as large."""

    metadata: Object
    items: list[msgspec.Raw] | None = None

    @property
    def resource_version(self) -> int:
        """That of the whole list, from which to watch."""
        return int(self.metadata["resourceVersion"])

    def objects(self) -> Iterator[Object]:
        for item in self.items or ():
            obj = decode(item)
            drop_managed_fields(obj)
            yield obj


def path_of(kind: Kind, api_version: str, namespace: str = "", name: str = "", subresource: str = "") -> str:
    scope = f"/namespaces/{_segment(namespace)}" if namespace and kind.namespaced else ""
    rest = "".join([f"/{_segment(part)}" for part in (name, subresource) if part])
    return f"{_root(api_version)}{scope}/{kind.plural}{rest}"


def _segment(text: str) -> str:
    return text if _PLAIN.fullmatch(text) else quote(text, safe="")


def _root(api_version: str) -> str:
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"


def _storage_hash(api_version: str, kind: Kind) -> str:
    return base64.b64encode(hashlib.sha256(f"{api_version}/{kind.name}".encode()).digest()[:8]).decode()


class _GuardedConnector(aiohttp.TCPConnector):
    """A connector that calls the request's guard once it has a connection.

    Connecting can take seconds, and aiohttp repeats some requests by itself, so an earlier check could be stale.
    """

    async def connect(self, *args: Any, **kwargs: Any) -> aiohttp.connector.Connection:
        connection = await super().connect(*args, **kwargs)
        try:
            _guard.get()()
        except BaseException:
            connection.close()
            raise
        return connection


class _SocksConnector(_GuardedConnector, aiohttp_socks.ProxyConnector):
    """The same through a SOCKS proxy, which also resolves the server's name."""

    def __init__(self, proxy: URL, **options: Any) -> None:
        address = proxy.host or "", proxy.port or 1080
        super().__init__(*address, username=proxy.user, password=proxy.password, rdns=True, **options)


class Client:
    """A connection to the API server. Use it in an `async with`, which raises InputError without credentials."""

    def __init__(self, login: Login, timeout: float = 60.0) -> None:
        self._login = login
        self._timeout = timeout
        self._renewing = asyncio.Lock()
        self._renewed_at = 0.0
        self._discovered: dict[str, tuple[float, asyncio.Task[dict[str, Object]]]] = {}
        self.on_answer: Callable[[str, int], None] = lambda method, status: None

    async def __aenter__(self) -> Self:
        self._credentials = self._login.loaded or await asyncio.to_thread(self._login.load)
        # Or `kubectl config use-context` would move a running scheduler to another cluster.
        self._login = replace(self._login, context=self._credentials.context)
        proxy = self._credentials.proxy
        socks = proxy if proxy and proxy.scheme in SOCKS else None
        self._http_proxy = None if socks else proxy
        pool: dict[str, Any] = {"limit": 0, "keepalive_timeout": 60}
        self._http = aiohttp.ClientSession(
            connector=_SocksConnector(socks, **pool) if socks else _GuardedConnector(**pool),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": "pumice", "Accept-Encoding": "identity"},
            read_bufsize=2**20,
        )
        return self

    async def __aexit__(self, *error: object) -> None:
        for _, task in self._discovered.values():
            task.cancel()
        await self._http.close()

    @property
    def server(self) -> str:
        return self._credentials.server

    async def send(
        self,
        method: str,
        path: str,
        body: Object | None = None,
        content_type: str = JSON,
        *,
        accept: str = JSON,
        guard: Callable[[], None] = lambda: None,
    ) -> bytes:
        """One request. `guard` is called at the last moment before it leaves, and may raise."""
        try:
            data = None if body is None else msgspec.json.encode(body)
        except (TypeError, ValueError, RecursionError) as error:  # a body may come from a plugin or a user's template
            raise ApiError(400, f"the request cannot be written as JSON: {error}") from None
        headers = {"Content-Type": content_type, "Accept": accept}
        async with self._open(method, path, data, headers, self._timeout, guard) as response:
            return await response.read()

    async def get(self, path: str) -> Object:
        return decode(await self._read(path, JSON))

    async def connect(self, connections: int) -> None:
        """Have this many connections open in the pool."""
        await asyncio.gather(*(self.send("GET", "/version") for _ in range(connections)), return_exceptions=True)

    async def served_version(self, kind: Kind) -> str | None:
        """The `apiVersion` in which to use the kind; None without its CRD.

        The stored version goes first. Others may need a conversion webhook, and Kueue's stops when Kueue does.
        """
        served = []
        for api_version in map(kind.api_version, kind.versions):
            if resource := (await self._served(api_version)).get(kind.plural):
                if resource.get("storageVersionHash") == _storage_hash(api_version, kind):
                    return api_version
                served.append(api_version)
        return next(iter(served), None)

    async def owner(self, reference: Object, namespace: str) -> Object | None:
        """The kind and the metadata of what an owner reference names, whatever its kind; None if it is gone."""
        api_version, name = reference.get("apiVersion", ""), reference.get("kind")
        served = await self._served(api_version) if _API_VERSION.fullmatch(api_version) else {}
        for resource in (each for each in served.values() if each.get("kind") == name and "/" not in each["name"]):
            kind = Kind("", resource["kind"], resource["name"], namespaced=resource["namespaced"])
            try:
                found = await self._read(
                    path_of(kind, api_version, namespace, reference["name"]), _METADATA_ONLY.format("")
                )
            except ApiError as error:
                if error.status == 404:
                    return None
                raise
            if (meta := decode(found)["metadata"])["uid"] == reference.get("uid"):
                meta.pop("managedFields", None)
                return {"apiVersion": api_version, "kind": name, "metadata": meta}
        return None

    async def pages(
        self, path: str, query: Mapping[str, str], metadata_only: bool = False
    ) -> AsyncGenerator[Page, None]:
        """One consistent list, a page at a time. Each page is emptied when the next is asked for."""
        query = {**query, "limit": str(_PAGE)}
        accept = _METADATA_ONLY.format("List") if metadata_only else JSON
        while True:
            page = _decode(_decode_page, await self._read(f"{path}?{urlencode(query)}", accept))
            yield page
            page.items = None
            if not (token := page.metadata.get("continue")):
                return
            query = {**query, "continue": token}

    async def list_all(
        self, path: str, query: Mapping[str, str], metadata_only: bool = False
    ) -> tuple[list[Object], int]:
        """Every object, and the resource version from which to watch."""
        objects: list[Object] = []
        async for page in self.pages(path, query, metadata_only):
            objects += page.objects()
        return objects, page.resource_version

    async def watch(
        self, path: str, query: Mapping[str, str], metadata_only: bool
    ) -> AsyncGenerator[list[Object], None]:
        """Watch events in batches, as they arrive. The first batch is empty and says that the stream is open."""
        headers = {"Accept": _METADATA_ONLY.format("") if metadata_only else JSON}
        async with self._open("GET", f"{path}?{urlencode(query)}", None, headers, None) as response:
            yield []
            unfinished = b""
            async for chunk in response.content.iter_any():
                *lines, unfinished = (unfinished + chunk).split(b"\n")
                yield [decode(line) for line in lines if line]

    async def _read(self, path: str, accept: str) -> bytes:
        """Read, and wait as long as a busy server asks."""
        for _ in range(5):
            try:
                return await self.send("GET", path, accept=accept)
            except ApiError as error:
                if not error.retry_after:
                    raise
                await asyncio.sleep(error.retry_after)
        return await self.send("GET", path, accept=accept)

    async def _served(self, api_version: str) -> dict[str, Object]:
        """The resources of a group version. All who ask within a second share one request."""
        asked_at, resources = self._discovered.get(api_version, (0.0, None))
        if resources is None or (resources.done() and time.monotonic() - asked_at > 1):
            resources = asyncio.create_task(self._discover(api_version))
            self._discovered[api_version] = time.monotonic(), resources
        return await asyncio.shield(resources)

    async def _discover(self, api_version: str) -> dict[str, Object]:
        try:
            return {each["name"]: each for each in (await self.get(_root(api_version))).get("resources") or ()}
        except ApiError as error:
            if error.status != 404:
                raise
            if api_version == "v1":
                raise ApiError(0, _NOT_AN_API_SERVER) from None
            return {}

    @asynccontextmanager
    async def _open(
        self,
        method: str,
        path: str,
        data: bytes | None,
        headers: dict[str, str],
        timeout: float | None,
        guard: Callable[[], None] = lambda: None,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        if time.time() > self._credentials.stale_at:
            await self._renew()
        _guard.set(guard)
        try:
            for last_try in (False, True):
                credentials = self._credentials
                async with self._http.request(
                    method,
                    URL(credentials.server + path, encoded=True),
                    data=data,
                    headers=[*headers.items(), *credentials.headers],
                    ssl=credentials.tls,
                    proxy=self._http_proxy,
                    timeout=aiohttp.ClientTimeout(total=timeout, sock_connect=10),
                    allow_redirects=False,
                ) as response:
                    self.on_answer(method, response.status)
                    if response.status < 300:
                        yield response
                        return
                    refusal = _refusal(response, await response.read())
                if refusal.status != 401 or last_try:
                    raise refusal
                await self._renew()
        except (aiohttp.ClientError, OSError, asyncio.IncompleteReadError, *_SOCKS_ERRORS) as error:
            self.on_answer(method, 0)
            raise ApiError(0, _describe_failure(error)) from None

    async def _renew(self) -> None:
        """Load the credentials again, at most once a second however many requests ask."""
        async with self._renewing:
            if time.monotonic() - self._renewed_at > 1:
                try:
                    self._credentials = await asyncio.to_thread(self._login.load)
                except InputError as error:
                    _log.warning("keeping the old credentials: %s", error)
                self._renewed_at = time.monotonic()


_decode_object = msgspec.json.Decoder(dict[str, Any]).decode
_decode_page = msgspec.json.Decoder(Page).decode


def decode(data: bytes | msgspec.Raw) -> Object:
    return _decode(_decode_object, data)


def _decode(decoder: Callable[[bytes | msgspec.Raw], _Decoded], data: bytes | msgspec.Raw) -> _Decoded:
    try:
        return decoder(data)
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise ApiError(0, _NOT_AN_API_SERVER) from None
    except RecursionError:
        # The server stores objects that nest far deeper than Python follows. One of them must not end a watch.
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(limit + _SERVER_DEPTH)
        try:
            deep: _Decoded = _truncate(decoder(data), _USEFUL_DEPTH)
            return deep
        finally:
            sys.setrecursionlimit(limit)


def _truncate(value: Any, depth: int) -> Any:
    if isinstance(value, dict):
        return {key: _truncate(item, depth - 1) for key, item in value.items()} if depth else {}
    if isinstance(value, list):
        return [_truncate(item, depth - 1) for item in value] if depth else []
    return value


def _refusal(response: aiohttp.ClientResponse, body: bytes) -> ApiError:
    try:
        message = str(decode(body)["message"])
    except (ApiError, KeyError):
        message = " ".join(body[:200].decode(errors="replace").split()) or f"HTTP {response.status}"
    asked = response.headers.get("Retry-After", "")
    seconds = int(asked) if asked.isdecimal() else int(response.status == 429)
    return ApiError(response.status, message, min(seconds, _LONGEST_RETRY_AFTER))


def _describe_failure(error: Exception) -> str:
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"its proxy answers {error.status} {error.message}"
    if isinstance(error, aiohttp.ClientProxyConnectionError | aiohttp_socks.ProxyConnectionError):
        return "its proxy cannot be reached"
    if isinstance(error, _SOCKS_ERRORS):
        return f"its proxy says: {error}"
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return str(error.certificate_error)
    if isinstance(error, aiohttp.ClientConnectorError):
        cause = error.os_error
        return "connection refused" if isinstance(cause, ConnectionRefusedError) else cause.strerror or str(cause)
    return str(error) or "no answer in time"
