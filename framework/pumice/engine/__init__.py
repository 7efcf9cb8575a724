"""The engine that the cluster and the simulator both drive."""

from pumice.engine.core import Engine, Step

__all__ = ["Engine", "Step"]
