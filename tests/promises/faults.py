"""What must be true after each step of the examples in examples/faults, on the simulator and on a cluster."""

from pathlib import Path

FOLDER = Path(__file__).parents[2] / "examples" / "faults"

RUNNING = {
    "share-not-returned": [{"sweep": 8}, {"sweep": 4, "inference": 4}],
    "priority-inversion": [{"retrain": 8}, {"retrain": 8}],
    "sibling-loan": [
        {"benchmark": 3, "transcribe": 1},
        {"benchmark": 3, "transcribe": 1},
        {"benchmark": 1, "transcribe": 1, "pretrain": 2},
    ],
}
"""For each example and step, the pods on nodes by job."""

EVICTED = {"share-not-returned": {"sweep": 4}, "priority-inversion": {}, "sibling-loan": {"benchmark": 2}}
"""All of these go in the last step."""


def conf(example):
    return (FOLDER / example / "scheduler.conf").read_text()


def steps(example):
    texts = [path.read_text() for path in sorted((FOLDER / example).glob("*.yaml"))]
    return list(zip(texts, RUNNING[example], strict=True))
