"""Test a plugin against the real engine, with no cluster: see the `cluster` fixture and docs/testing.md.

The names in `__all__` are public. The modules below this one are not.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pumice.testing.checker import BrokenPromise
    from pumice.testing.cluster import Cluster
    from pumice.testing.run import Run

__all__ = ["BrokenPromise", "Cluster", "Run"]

_MODULES = {"BrokenPromise": "checker", "Cluster": "cluster", "Run": "run"}


def __getattr__(name: str) -> Any:
    # pytest imports this package in every project where Pumice is installed, so it must stay light.
    if name in _MODULES:
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
