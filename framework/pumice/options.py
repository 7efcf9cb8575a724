"""What the command line, rather than the conf, decides about an engine."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Options:
    """The flags of `pumice run` that decisions depend on."""

    scheduler_names: frozenset[str] = frozenset({"pumice"})
    controllers: frozenset[str] = frozenset()
    """Whose controllers to stand in for: "volcano", "kueue", both or neither."""
    default_queue: str = "default"
    node_selector: tuple[tuple[str, str], ...] = ()
    """Label pairs. If there are any, only nodes that have one of them are used."""
    priority_class: bool = True
