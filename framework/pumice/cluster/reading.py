"""One look at a cluster, for commands that change nothing."""

import asyncio
from collections.abc import Iterable
from contextlib import aclosing

from pumice.cluster.client import ApiError, Client, path_of
from pumice.cluster.credentials import Login
from pumice.errors import InputError
from pumice.manifests.kinds import Kind, Object


def read_objects(kinds: Iterable[Kind], login: Login) -> dict[Kind, list[Object]]:
    """Every object of each kind that the cluster serves; a kind without its CRD has no entry.

    Raises InputError, in one line, if the cluster cannot be reached or a kind may not be listed.
    """
    return asyncio.run(_read_all(list(dict.fromkeys(kinds)), login))


def describe(error: ApiError, server: str, what: object) -> str:
    """What a failure to read `what` means for the user."""
    if error.status == 0:
        return f"cannot reach the cluster at {server}: {error}"
    if error.status == 401:
        return f"the cluster at {server} does not accept these credentials; log in again"
    if error.status == 403:
        return f"no permission to read {what}; grant it in a role: {error}"
    return f"cannot read {what} from {server}: {error}"


async def forbidden(client: Client, kinds: Iterable[Kind]) -> dict[Kind, str]:
    """Those of these kinds that the cluster serves and does not let the client list and watch, each with a message."""

    async def refusal(kind: Kind) -> str:
        try:
            if api_version := await client.served_version(kind):
                path = path_of(kind, api_version)
                async with aclosing(client.pages(path, {}, metadata_only=True)) as pages:
                    query = {"watch": "1", "resourceVersion": str((await anext(pages)).resource_version)}
                async with aclosing(client.watch(path, query, metadata_only=True)) as batches:
                    await anext(batches)
        except ApiError as error:
            return describe(error, client.server, kind) if error.status == 403 else ""
        return ""

    kinds = list(kinds)
    return {kind: why for kind, why in zip(kinds, await asyncio.gather(*map(refusal, kinds)), strict=True) if why}


async def _read_all(kinds: list[Kind], login: Login) -> dict[Kind, list[Object]]:
    async with Client(login) as client:
        lists = await asyncio.gather(*(_read(client, kind) for kind in kinds), return_exceptions=True)
    found = {}
    for kind, objects in zip(kinds, lists, strict=True):
        if isinstance(objects, ApiError):
            raise InputError(describe(objects, client.server, kind))
        if isinstance(objects, BaseException):
            raise objects
        if objects is not None:
            found[kind] = objects
    return found


async def _read(client: Client, kind: Kind) -> list[Object] | None:
    if not (api_version := await client.served_version(kind)):
        return None
    objects, _ = await client.list_all(path_of(kind, api_version), {})
    return [{"apiVersion": api_version, "kind": kind.name, **obj} for obj in objects]
