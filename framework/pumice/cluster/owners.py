"""Reads the owners of pods that are of kinds which Pumice does not watch, to see whether they name a queue."""

import asyncio
from collections.abc import Iterable

from pumice.cluster.client import ApiError, Client
from pumice.manifests.kinds import Object
from pumice.manifests.meta import controller_of

DEEPEST_OWNER = 8
_AT_ONCE = 8


class Owners:
    """The metadata of the owners that have been asked for. Each is read once."""

    def __init__(self) -> None:
        self.by_uid: dict[str, Object | None] = {}
        """None for one that is gone, or could not be read."""
        self.forbidden: dict[str, None] = {}
        """The kinds that may not be read, as "apiVersion kind"."""

    async def read(self, client: Client, dependents: Iterable[Object]) -> None:
        """Read the controller of each of these objects."""
        room = asyncio.Semaphore(_AT_ONCE)

        async def read_one(reference: Object, namespace: str) -> None:
            kind = f"{reference['apiVersion']} {reference['kind']}"
            async with room:
                try:
                    if kind not in self.forbidden:
                        self.by_uid[reference["uid"]] = await client.owner(reference, namespace)
                except ApiError as error:
                    if error.status == 403:
                        self.forbidden[kind] = None

        reads = []
        for obj in dependents:
            if (reference := controller_of(obj)) and reference["uid"] not in self.by_uid:
                self.by_uid[reference["uid"]] = None
                reads.append(read_one(reference, obj["metadata"].get("namespace", "")))
        await asyncio.gather(*reads)


def no_permission(kind: str) -> str:
    return f"cannot tell whether any {kind} that owns pods names a queue; grant `get` on that kind"
