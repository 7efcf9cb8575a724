"""Leader election on a Lease, compatible with client-go's.

Nobody trusts another's clock. A standby takes over once it has itself seen the Lease stand still for its duration.
The leader counts its shorter renew deadline from before it sent the renewal, so it has stopped by then.
"""

import asyncio
import logging
import math
import socket
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from pumice.cluster.client import ApiError, Client, decode, path_of
from pumice.manifests.kinds import LEASE, Object
from pumice.manifests.meta import spec_of

_log = logging.getLogger(__name__)
_POLL_SECONDS = 0.5


class LeadershipLost(Exception):
    """This process is no longer the leader."""


@dataclass(frozen=True)
class LeaseTerms:
    """The Lease to elect on, and the periods of the election in seconds."""

    namespace: str
    name: str
    duration: float = 15.0
    renew_deadline: float = 10.0
    retry_period: float = 2.0


class Lease:
    """This process's side of the election: `acquire` the Lease, `hold` it, and `release` it."""

    def __init__(self, client: Client, terms: LeaseTerms) -> None:
        self._client = client
        self._terms = terms
        self._identity = f"{socket.gethostname()}_{uuid.uuid4()}"
        self._collection = path_of(LEASE, LEASE.api_version(), terms.namespace)
        self._path = path_of(LEASE, LEASE.api_version(), terms.namespace, terms.name)
        self._seen: Object | None = None
        self._free_at = 0.0
        self._deadline = -math.inf
        self._problem = ""
        self.obstacle = "has not yet read the Lease"
        """Why this instance could not lead if its turn came; empty if it could."""

    def check(self) -> None:
        """Raise Deposed unless a write may start now."""
        if time.monotonic() > self._deadline:
            raise LeadershipLost(f"the Lease {self._terms.namespace}/{self._terms.name} was not renewed in time")

    async def acquire(self) -> None:
        while not await self._attempt(self._terms.renew_deadline / 2):
            pause = self._terms.retry_period if self._problem else min(self._terms.retry_period, _POLL_SECONDS)
            until_free = self._free_at - time.monotonic()
            await asyncio.sleep(until_free if 0 < until_free < pause else pause)

    async def hold(self) -> None:
        """Renew until that fails, and then raise Deposed."""
        renewed = True
        while True:
            pause = self._terms.retry_period / (1 if renewed else 4)
            await asyncio.sleep(min(pause, self._deadline - time.monotonic()))
            self.check()
            timeout = min(self._terms.renew_deadline / 3, self._deadline - time.monotonic())
            renewed = await self._attempt(timeout, just_renewed=renewed)
            if self._holder() not in (self._identity, None):
                self._deadline = -math.inf
                raise LeadershipLost(f"the Lease is now held by {self._holder() or 'nobody'}")

    async def release(self) -> None:
        """Let a standby take over at once."""
        self._deadline = -math.inf
        with suppress(ApiError, TimeoutError):
            async with asyncio.timeout(2):
                await self._read()
                if self._holder() == self._identity:
                    await self._store({"holderIdentity": "", "leaseDurationSeconds": 1})
                    _log.info("released the lease")

    async def _attempt(self, timeout: float, just_renewed: bool = False) -> bool:
        """Try once to take or renew the Lease. After a renewal it is not read first: a stale write would fail."""
        try:
            async with asyncio.timeout(timeout):
                if not just_renewed:
                    await self._read()
                taken = await self._take()
        except (ApiError, TimeoutError) as error:
            self._note(error)
            return False
        self._problem = self.obstacle = ""
        return taken

    async def _take(self) -> bool:
        leading = time.monotonic() < self._deadline
        if leading and self._holder() not in (self._identity, None):
            return False
        if not leading and self._holder() not in (self._identity, "") and time.monotonic() < self._free_at:
            return False
        sent_at = time.monotonic()
        await self._store(self._as_holder())
        self._deadline = sent_at + self._terms.renew_deadline
        return True

    def _note(self, error: ApiError | TimeoutError) -> None:
        if getattr(error, "status", 0) == 409:  # another instance was quicker
            return
        if self._problem != (problem := str(error) or "no answer in time"):
            self._problem = problem
            _log.warning("cannot take or renew the lease", extra={"fields": {"why": problem}})
        if isinstance(error, ApiError) and not error.is_transient:
            self.obstacle = f"cannot take the Lease: {problem}"

    async def _read(self) -> None:
        try:
            lease = decode(await self._client.send("GET", self._path))
        except ApiError as error:
            if error.status != 404:
                raise
            lease = None
        before, self._seen = self._seen, lease
        # A Lease that was deleted may still have a leader, so that counts as a renewal too.
        if (latest := lease or before) and (before and spec_of(before)) != (lease and spec_of(lease)):
            self._free_at = time.monotonic() + spec_of(latest).get("leaseDurationSeconds", self._terms.duration)

    def _holder(self) -> str | None:
        return str(spec_of(self._seen).get("holderIdentity", "")) if self._seen else None

    def _as_holder(self) -> Object:
        now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"
        spec: Object = {
            "holderIdentity": self._identity,
            "leaseDurationSeconds": math.ceil(self._terms.duration),
            "renewTime": now,
        }
        if self._holder() != self._identity:
            transitions = spec_of(self._seen).get("leaseTransitions", 0) + 1 if self._seen else 0
            spec |= {"acquireTime": now, "leaseTransitions": transitions}
        return spec

    async def _store(self, changes: Object) -> None:
        """Write over the very version that was last seen."""
        if self._seen:
            answer = await self._client.send("PUT", self._path, {**self._seen, "spec": spec_of(self._seen) | changes})
        else:
            lease = {"metadata": {"name": self._terms.name}, "spec": changes}
            answer = await self._client.send("POST", self._collection, lease)
        self._seen = decode(answer)
