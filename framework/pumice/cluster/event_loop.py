"""The event loop on which both the scheduler's process and the webhooks' run."""

import asyncio
import logging
from collections.abc import Coroutine
from typing import Any, TypeVar

import uvloop

_log = logging.getLogger(__name__)
_Result = TypeVar("_Result")


def run_loop(main: Coroutine[Any, Any, _Result]) -> _Result:
    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        runner.get_loop().set_exception_handler(_on_loop_error)
        return runner.run(main)


def _on_loop_error(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """Log a broken connection only for debugging, since the request that was using it gets an error itself."""
    if "transport" in context:
        _log.debug("a connection broke", extra={"fields": {"why": str(context.get("exception", context["message"]))}})
    else:
        loop.default_exception_handler(context)
