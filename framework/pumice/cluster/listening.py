"""Opens the port of an HTTP server."""

import ssl

from aiohttp import web

from pumice.cluster.settings import Address
from pumice.errors import InputError


async def listen(runner: web.AppRunner, address: Address, tls: ssl.SSLContext | None, flag: str) -> None:
    """`flag` is the one that gave the address, for the error."""
    try:
        await web.TCPSite(runner, address.host or None, address.port, ssl_context=tls).start()
    except OSError as error:
        raise InputError(f"cannot listen on {address}: {error.strerror}; choose another {flag}") from None
