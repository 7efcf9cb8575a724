"""An independent check of the scheduler's promises.

The checker shares no logic with the scheduler. It reads the API's objects with its own arithmetic, replays each
cycle's decisions on them, and on small clusters tries by brute force to do better. Start reading at `watch`.

Reading      `amounts`, `labels`, `pods`, `jobs`, `world` and `cohorts` read objects; `policy` reads the conf.
Rules        `room` and `topology` say what fits; `shares`, `drf` and `fair_sharing` what is owed; `vetoes` what may not
             be evicted; `ends` what jobs declare; `holders` who may have a reservation.
             `moment` joins the rules for one instant.
Each cycle   `replay` applies the decisions about pods and asks `victims`, `evictions`, `overruns` and `capability`.
             `order` and `starvation` look at who was passed over. `workloads` does all that for Kueue,
             with `workload_evictions`, `workload_holders` and `workload_loops`.
             `devices` checks the writes to ResourceClaims, and the binds of their pods.
Over time    `broken_gangs` follows the gangs that lack part of their minimum, until they heal or let go.
Memory       `intentions` holds the decisions that the API does not show yet; `failures` knows what failed lately.
At rest      `rest` and `workload_rest` look for what was left undone; `idle_room` asks if a reservation explains it.

A check that needs a rule which the checker does not know is skipped, and `coverage` counts the skip with its cause.
Where a skip excuses a documented limit of the scheduler, the code calls `scheduler_limit`.
"""

from pumice.testing.checker.coverage import Check, Coverage
from pumice.testing.checker.errors import BrokenPromise
from pumice.testing.checker.watch import Checker

__all__ = ["BrokenPromise", "Check", "Checker", "Coverage"]
