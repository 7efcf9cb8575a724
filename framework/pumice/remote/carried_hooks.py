"""Which hooks the protocol carries, and by which call. All of it follows from the hooks' declarations."""

from typing import Any

from pumice.hooks.catalog import SPECS
from pumice.hooks.combining import EVERY_FILTER, SUM_OF_SCORES
from pumice.remote.v1 import plugin_pb2 as pb

NUMBERS: dict[str, Any] = {name.removeprefix("HOOK_").lower(): number for name, number in pb.Hook.items() if number}
"""The protocol's enum `Hook`, by the names of Python's hooks, with "filter" and "score" for those that judge nodes."""
BY_NUMBER = {number: SPECS[name] for name, number in NUMBERS.items() if name in SPECS}
"""The hooks that go by the calls `Ask` and `Notify`."""
JUDGED = {
    name: "filter" if spec.rule is EVERY_FILTER else "score"
    for name, spec in SPECS.items()
    if spec.rule in (EVERY_FILTER, SUM_OF_SCORES)
}
"""The hooks that go by the call `Judge`, each with its name in `NUMBERS`."""
SHAPING = frozenset({"filter_task", "best_node"})
"""The hooks of `Ask` whose answers say what they read of the task, which makes that part of its shape."""
SERVABLE = frozenset({*NUMBERS, *JUDGED, "task_counted", "object_changed"})
"""The hooks that a served plugin may have. The server calls the last two itself, as it applies each `State`."""
