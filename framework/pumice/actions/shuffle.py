"""`shuffle`: the evictions that plugins make for no waiting job."""

from pumice.hooks.conf import BuiltIn
from pumice.hooks.dispatch import Hooks
from pumice.session.session import Session


class Shuffle(BuiltIn):
    """Let plugins such as `tdm` and `rescheduling` evict or move running pods."""

    def __init__(self, hooks: Hooks) -> None:
        self._hooks = hooks

    def run(self, session: Session) -> None:
        self._hooks.ask.shuffle()
