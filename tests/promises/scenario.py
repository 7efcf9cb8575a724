"""A scenario is plain data: a conf, and steps that each apply objects and then let some time pass."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

import yaml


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
    objects: list[dict] = field(default_factory=list)
    seconds: float = 0
    """Short spans leave victims terminating when the next step comes."""
    restart: bool = False
    faults: list[Fault] = field(default_factory=list)


@dataclass
class Scenario:
    conf: dict
    steps: list[Step]

    def __repr__(self):
        return f"<Scenario of {len(self.steps)} steps>"

    def save(self, folder: Path) -> str:
        """Write it out, and return the commands that run it again."""
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "scenario.json").write_text(self.to_json())
        (folder / "scheduler.conf").write_text(yaml.safe_dump(self.conf, sort_keys=False))
        for stale in folder.glob("step-*.yaml"):
            stale.unlink()
        for number, step in enumerate(self.steps, 1):
            note = f"# runs for {step.seconds:g} s; restart first: {step.restart}; faults: {step.faults or 'none'}\n"
            plain = json.loads(json.dumps(step.objects))  # Shared parts would become YAML anchors.
            text = yaml.safe_dump_all(plain, sort_keys=False, default_flow_style=None, width=120)
            (folder / f"step-{number:02}.yaml").write_text(note + text)
        return (
            f"pumice simulate --scheduler-conf {folder}/scheduler.conf {folder}/step-*.yaml\n"
            f"python -m tests.promises.soak --replay {folder}/scenario.json  # with its timing and faults"
        )

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "Scenario":
        data = json.loads(text)
        steps = [Step(**step | {"faults": [Fault(**fault) for fault in step["faults"]]}) for step in data["steps"]]
        return cls(data["conf"], steps)
