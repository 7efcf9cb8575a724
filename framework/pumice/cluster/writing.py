"""Carries out the engine's writes: binds and evictions first, status next, events last."""

import asyncio
import logging
from collections.abc import Callable, Set
from dataclasses import dataclass
from functools import partial

from pumice.cluster.client import JSON, ApiError, Client, decode, path_of
from pumice.cluster.lease import LeadershipLost
from pumice.cluster.request_queue import RequestQueue
from pumice.cluster.throttle import Throttle
from pumice.engine.core import Step
from pumice.manifests.kinds import Object
from pumice.manifests.writes import Outcome, Write
from pumice.model.records import Placed

_log = logging.getLogger(__name__)
_TRIES_WHILE_BUSY = 5
_REPORTS_AHEAD = 32
"""Status is asked of the engine only shortly before it can be sent, so that it is fresh and changes merge."""


@dataclass(slots=True)
class _Gang:
    """The binds of one decision."""

    begun: bool = False


class Writer:
    """Sends the engine's writes through three request queues, and reports each outcome to `finished`."""

    def __init__(
        self,
        client: Client,
        throttle: Throttle,
        guard: Callable[[], None],
        finished: Callable[[Write, Outcome], None],
    ) -> None:
        """`guard` raises if this process may no longer write."""
        self.writes = RequestQueue(32)
        self.reports = RequestQueue(8, self.writes)
        self.events = RequestQueue(8, self.writes, self.reports)
        self.stopping = False
        """From now on, gangs that have no bind under way are left to the next leader, and the others are finished."""
        self._client = client
        self._throttle = throttle
        self._guard = guard
        self._finished = finished
        self._unsent_binds: dict[str, dict[Write, None]] = {}
        """By node."""

    @property
    def room_for_reports(self) -> int:
        return max(0, (self.reports.width if self.writes.backed_up else _REPORTS_AHEAD) - self.reports.load)

    def add(self, step: Step) -> None:
        gangs: dict[str, _Gang] = {}
        for record in step.records:
            if isinstance(record, Placed):
                gangs.update(dict.fromkeys(record.nodes, _Gang()))
        for write in step.writes:
            if write.verb == "bind":
                unsent = self._unsent_binds.setdefault(write.body["target"]["name"], {})
                unsent[write] = None
                self.writes.add(partial(self._bind, write, gangs.get(f"{write.namespace}/{write.name}"), unsent))
            else:
                self.writes.add(partial(self._carry_out, write))
        for write in step.reports:
            self.reports.add(partial(self._carry_out, write))

    def withdraw_binds(self, existing_nodes: Set[str]) -> None:
        """Fail the waiting binds to nodes that are gone, since the server would accept them."""
        for node in self._unsent_binds.keys() - existing_nodes:
            unsent = self._unsent_binds.pop(node)
            for write in unsent:
                self._finished(write, Outcome(422, message=f"node {node} was deleted"))
            unsent.clear()

    async def send(self, method: str, path: str, body: Object, content_type: str = JSON) -> bytes:
        """Send within the rate limit. Only a 429 is tried again, since only that says that nothing happened."""
        tries = 0
        while True:
            await self._throttle.wait()
            try:
                return await self._client.send(method, path, body, content_type, guard=self._guard)
            except ApiError as error:
                await asyncio.sleep(error.retry_after)
                tries += 1
                if error.status != 429 or tries == _TRIES_WHILE_BUSY:
                    raise

    async def _bind(self, write: Write, gang: _Gang | None, unsent: dict[Write, None]) -> None:
        if write not in unsent or (self.stopping and gang and not gang.begun):
            return
        del unsent[write]
        if gang:
            gang.begun = True
        await self._carry_out(write)

    async def _send_write(self, write: Write) -> bytes:
        method, path, body, content_type = _request(write)
        if apply := write.as_apply:
            try:
                query = f"?fieldManager={apply.manager}&force=true"
                return await self.send(method, path + query, apply.body, "application/apply-patch+yaml")
            except ApiError as error:
                # Unlike a merge patch, an apply fails on a field that an older CRD lacks, and when an earlier manager
                # used a version whose conversion webhook is gone.
                if error.status not in (400, 500):
                    raise
        return await self.send(method, path, body, content_type)

    async def _carry_out(self, write: Write) -> None:
        while True:
            try:
                answer = await self._send_write(write)
                stored = write.verb == "patch" or (write.verb == "create" and not write.subresource)
                outcome = Outcome(200, decode(answer) if stored else None)
            except ApiError as error:
                if self.stopping and write.verb == "bind" and error.is_transient:
                    await asyncio.sleep(0.1)  # the engine has stopped, so it will not try again
                    continue
                outcome = Outcome(error.status, message=str(error))
                level = logging.DEBUG if error.status in (404, 409) else logging.WARNING
                fields = {"verb": write.verb, "kind": str(write.kind), "object": f"{write.namespace}/{write.name}"}
                _log.log(level, "write failed", extra={"fields": {**fields, "status": error.status, "why": str(error)}})
            except LeadershipLost:
                raise
            except Exception as error:  # To the engine this is a write that was refused, so it backs off.
                _log.exception("could not send a write for %s %s/%s", write.kind.name, write.namespace, write.name)
                outcome = Outcome(400, message=f"the request could not be made: {error!r}")
            self._finished(write, outcome)
            return


def _request(write: Write) -> tuple[str, str, Object, str]:
    name = "" if write.verb == "create" and not write.subresource else write.name
    path = path_of(write.kind, write.api_version, write.namespace, name, write.subresource)
    if write.verb == "patch":
        return "PATCH", path, write.body, f"application/{'strategic-' if write.strategic else ''}merge-patch+json"
    return "DELETE" if write.verb == "delete" else "POST", path, write.body, JSON
