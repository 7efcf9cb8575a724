"""Who is behind a request to Pumice, and whether they may do it. The API server answers both, so RBAC decides.

Answers are remembered for as long as Kueue and other programs built on controller-runtime remember them.
"""

import asyncio
import hashlib
import logging
import re
import time
from collections.abc import Callable, Mapping

import msgspec
from aiohttp import web

from pumice.cluster.client import ApiError, Client, decode
from pumice.manifests.kinds import Object

_log = logging.getLogger(__name__)
_TOKEN_REVIEWS = "/apis/authentication.k8s.io/v1/tokenreviews"
_ACCESS_REVIEWS = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
_BEARER = re.compile(r"bearer +([!-~]+)", re.IGNORECASE)
_TOKEN_SECONDS, _ALLOWED_SECONDS, _DENIED_SECONDS = 60.0, 300.0, 30.0
_REMEMBERED = 4096
_AT_ONCE, _TIMEOUT = 4, 10.0
"""Anybody can cause a review, and reviews must not crowd out the scheduler's own requests."""


class Access:
    """Checks requests with TokenReviews and SubjectAccessReviews. A refusal is raised as its HTTP response."""

    def __init__(self, client: Client, clock: Callable[[], float] = time.monotonic) -> None:
        self._client, self._clock = client, clock
        self._slots = asyncio.Semaphore(_AT_ONCE)
        self._answers: dict[bytes, tuple[float, Object]] = {}
        """Each review's expiry and status, by a digest of its question, so that no token is kept."""
        self._problem = ""

    async def require_path(self, request: web.BaseRequest) -> None:
        """Let a request through if a role grants `get` on its path, among `nonResourceURLs`."""
        user = await self.user_of(request)
        if not await self.allows(user, {"nonResourceAttributes": {"verb": "get", "path": request.path}}):
            raise web.HTTPForbidden(text=f"no role lets {user.get('username')} get {request.path}\n")

    async def user_of(self, request: web.BaseRequest) -> Object:
        """The `username`, `uid`, `groups` and `extra` of the request's bearer token."""
        if token := _BEARER.fullmatch(request.headers.get("Authorization", "")):
            status = await self._review(_TOKEN_REVIEWS, {"token": token[1]}, lambda _: _TOKEN_SECONDS)
            if status.get("authenticated"):
                user: Object = status["user"]
                return user
        text = "send a bearer token that the cluster accepts\n"
        raise web.HTTPUnauthorized(text=text, headers={"WWW-Authenticate": "Bearer"})

    async def allows(self, user: Object, attributes: Mapping[str, Object]) -> bool:
        """`attributes` has a SubjectAccessReview's `resourceAttributes` or `nonResourceAttributes`."""
        who: Object = {key: user[key] for key in ("uid", "groups", "extra") if key in user}
        status = await self._review(
            _ACCESS_REVIEWS,
            {"user": user.get("username"), **who, **attributes},
            lambda status: _ALLOWED_SECONDS if status.get("allowed") else _DENIED_SECONDS,
        )
        return bool(status.get("allowed"))

    async def _review(self, path: str, spec: Object, lifetime: Callable[[Object], float]) -> Object:
        key = hashlib.sha256(msgspec.json.encode([path, spec])).digest()
        expiry, status = self._answers.pop(key, (0.0, {}))
        if expiry <= self._clock():
            status = await self._ask(path, spec)
            expiry = self._clock() + lifetime(status)
        self._answers[key] = expiry, status
        if len(self._answers) > _REMEMBERED:
            del self._answers[next(iter(self._answers))]  # the one that was used longest ago
        return status

    async def _ask(self, path: str, spec: Object) -> Object:
        try:
            async with asyncio.timeout(_TIMEOUT), self._slots:
                status: Object = decode(await self._client.send("POST", path, {"spec": spec})).get("status") or {}
        except (ApiError, TimeoutError) as error:
            if self._problem != (problem := str(error) or "no answer in time"):
                self._problem = problem
                _log.warning("cannot check a request's token", extra={"fields": {"why": problem}})
            raise web.HTTPServiceUnavailable(text="the token cannot be checked; Pumice's log says why\n") from None
        self._problem = ""
        return status
