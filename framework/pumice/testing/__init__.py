"""Test a plugin against the real engine, with no cluster: see the `cluster` fixture and docs/testing.md."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pumice.testing.cluster import Cluster, Run

__all__ = ["Cluster", "Run"]


def __getattr__(name: str) -> Any:
    # pytest imports this package in every project where Pumice is installed, so it must stay light.
    if name in __all__:
        return getattr(importlib.import_module("pumice.testing.cluster"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
