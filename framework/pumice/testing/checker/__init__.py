"""An independent check of the scheduler's promises.

It shares no logic with the scheduler: it reads the API's objects with its own arithmetic, replays each cycle's
records on them, and on small clusters tries by brute force to do better.

Reading:   `amounts`, `jobs`, `world` and `cohorts` read objects; `policy` reads the conf.
Rules:     `room`, `topology`, `shares` and `fairness` say what fits and what is owed; `moment` joins them.
Checking:  `watch` hands each cycle to `replay`, which asks `evictions` and `capability` about each decision, and to
           `workloads`. `intentions` is what lasts between cycles. `rest` looks for what was left undone.

A check that needs a rule which the checker does not know is skipped: see `understood` and `Moment.is_searchable`.
"""

from pumice.testing.checker.errors import BrokenPromise
from pumice.testing.checker.watch import Checker

__all__ = ["BrokenPromise", "Checker"]
