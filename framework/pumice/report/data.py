"""Replays as the JSON that `-o json` prints."""

from collections.abc import Sequence
from typing import Any

import msgspec

from pumice.simulator.replay import Replay, ReplayStep


def as_data(replays: Sequence[Replay]) -> dict[str, Any]:
    if len(replays) == 1:
        return _replay(replays[0])
    return {"runs": [{"conf": replay.name, **_replay(replay)} for replay in replays]}


def _replay(replay: Replay) -> dict[str, Any]:
    data: dict[str, Any] = {"steps": [_step(step) for step in replay.steps]}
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


def _step(step: ReplayStep) -> dict[str, Any]:
    result = step.result
    return {
        "source": step.source,
        "settled": result.settled,
        "deciding_seconds": round(result.deciding_seconds, 6),
        "jobs": msgspec.to_builtins(result.jobs),
        "evictions": [
            {
                "job": each.victim,
                "claimant": each.claimant,
                "pods": each.pods,
                "action": each.action,
                "reason": each.message,
                "lost": str(each.lost),
                "lost_hours": each.lost.hours,
                "choice": each.choice,
            }
            for each in result.evictions
        ],
        "warnings": result.warnings,
    }
