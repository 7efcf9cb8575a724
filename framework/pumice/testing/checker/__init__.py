"""An independent check of the scheduler's promises.

It shares no logic with the scheduler: it reads the API's objects with its own arithmetic, replays each cycle's
records on them, and on small clusters tries by brute force to do better.
"""

from pumice.testing.checker.errors import BrokenPromise
from pumice.testing.checker.watch import Checker

__all__ = ["BrokenPromise", "Checker"]
