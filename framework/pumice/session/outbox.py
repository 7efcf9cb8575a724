"""What cycles have to tell the outside world."""

from dataclasses import dataclass, field

from pumice.manifests.writes import Event, Write
from pumice.model.records import Record


@dataclass
class Outbox:
    """The engine empties this at the end of each step. Binds and evictions are not here, but in the model."""

    records: list[Record] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    writes: dict[Write, str] = field(default_factory=dict)
    """Those of `session.write`, each with the plugin or action that made it."""
