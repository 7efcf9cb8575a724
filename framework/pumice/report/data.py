"""Replays as the JSON that `-o json` prints."""

from collections.abc import Sequence
from typing import Any

import msgspec

from pumice.simulator.replay import Replay, Stage


def as_data(replays: Sequence[Replay]) -> dict[str, Any]:
    if len(replays) == 1:
        return _replay(replays[0])
    return {"runs": [{"conf": replay.name, **_replay(replay)} for replay in replays]}


def _replay(replay: Replay) -> dict[str, Any]:
    data: dict[str, Any] = {"steps": [_step(stage) for stage in replay.stages]}
    if history := replay.history:
        start = history.start or 0.0
        data["summary"] = msgspec.to_builtins(replay.summary)
        data["timeline"] = {
            key: {
                "arrival": job.submitted - start,
                "runs": [[run.start - start, None if run.end is None else run.end - start] for run in job.runs],
            }
            for key, job in history.jobs.items()
        }
    return data


def _step(stage: Stage) -> dict[str, Any]:
    result = stage.result
    return {
        "source": stage.source,
        "settled": result.settled,
        "deciding_seconds": round(result.deciding_seconds, 6),
        "jobs": msgspec.to_builtins(result.jobs),
        "evictions": [
            {"job": victim, "claimant": claimant, "pods": pods, "action": action, "reason": message}
            for _, victim, claimant, action, message, pods in result.evictions
        ],
        "warnings": result.warnings,
    }
