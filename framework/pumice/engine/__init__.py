"""The engine that the cluster and the simulator both drive."""

from pumice.engine.core import Engine, Step
from pumice.engine.reserved_room import ReservedRoom
from pumice.engine.story import StoryEntry
from pumice.engine.view import EngineView

__all__ = ["Engine", "EngineView", "ReservedRoom", "Step", "StoryEntry"]
