"""The real engine on an in-memory API and a virtual clock."""

from pumice.simulator.inputs import read_manifests
from pumice.simulator.manifest import Manifest
from pumice.simulator.results import JobResult, StepResult
from pumice.simulator.simulation import DEFAULT, Simulation

__all__ = ["DEFAULT", "JobResult", "Manifest", "Simulation", "StepResult", "read_manifests"]
