"""The `licences` plugin: counted pools whose sizes are in the conf."""

from typing import Annotated

from msgspec import Meta

from pumice.api import Arguments, Resources, hookimpl


class Licences:
    """Let the pods of the whole cluster request no more of each licence than there is."""

    class Args(Arguments):
        pools: dict[Annotated[str, Meta(pattern=".+/.+")], Annotated[int, Meta(ge=0, le=10**9)]] = {}
        """How many there are of each, by the extended resource that pods request, such as example.com/matlab."""

    def __init__(self, args: Args) -> None:
        self._pools = args.pools

    @hookimpl
    def pool_sizes(self) -> Resources:
        return self._pools
