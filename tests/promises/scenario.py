"""A scenario is plain data: a conf, and steps that each apply objects and then let some time pass."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

import yaml


@dataclass(frozen=True)
class Ingredients:
    """What the scenarios of one of the crowded families are made of."""

    shares: str
    """ "capacity", "hierarchy", "proportion", "hdrf" or "one-queue"."""
    volcano: bool = True
    """Nodes, Volcano Queues and their gangs."""
    kueue: bool = False
    """With nodes, the Workloads have pods."""
    fair: float = 0
    """The chance of Kueue's fair sharing."""
    racks: bool = False
    subgroups: bool = False
    converges: bool = False
    """A Volcano Queue has its capability restored."""


@dataclass
class Fault:
    """What happens to one write: the `nth` of its sort in the step, counted from 0."""

    sort: str
    """ "bind", "evict", "claim" (a patch of a PodGroup or Workload), or "any"."""
    nth: int
    mishap: str
    """ "refused", "lost-request", "lost-answer", or "crash": the scheduler dies before the write and starts anew."""
    times: int = 1


@dataclass
class Step:
    """Objects that are applied at once, the time that then passes, and what goes wrong meanwhile."""

    objects: list[dict] = field(default_factory=list)
    seconds: float = 0
    """Short spans leave victims terminating when the next step comes."""
    restart: bool = False
    faults: list[Fault] = field(default_factory=list)


@dataclass
class Scenario:
    """A scheduler conf, as the dict of its YAML, and the steps to run under it."""

    conf: dict
    steps: list[Step]

    def __repr__(self):
        return f"<Scenario of {len(self.steps)} steps>"

    def save(self, folder: Path) -> str:
        """Write it out, and return the commands that run it again."""
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "scenario.yaml").write_text(_as_yaml([self._plain()]))
        (folder / "scheduler.conf").write_text(_as_yaml([self.conf]))
        for stale in folder.glob("step-*.yaml"):
            stale.unlink()
        for number, step in enumerate(self.copy().steps, 1):
            (folder / f"step-{number:02}.yaml").write_text(_as_yaml(step.objects))
        return (
            f"pumice simulate --scheduler-conf {folder}/scheduler.conf {folder}/step-*.yaml\n"
            f"python -m tests.promises.soak --replay {folder}/scenario.yaml  # with its timing and faults"
        )

    @classmethod
    def load(cls, path: Path) -> "Scenario":
        return cls._of(yaml.safe_load(path.read_text()))

    def copy(self) -> "Scenario":
        return self._of(self._plain())

    def _plain(self) -> dict:
        """With no shared parts, which would be edited together, and would become YAML anchors."""
        return json.loads(json.dumps(asdict(self)))

    @classmethod
    def _of(cls, data: dict) -> "Scenario":
        steps = [Step(**step | {"faults": [Fault(**fault) for fault in step["faults"]]}) for step in data["steps"]]
        return cls(data["conf"], steps)


def _as_yaml(documents: list[dict]) -> str:
    return yaml.safe_dump_all(documents, sort_keys=False, default_flow_style=None, width=120)
