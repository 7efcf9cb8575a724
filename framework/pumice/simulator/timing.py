"""The annotations that say when an object arrives in a simulation, and how long its pods run."""

from collections.abc import Iterator, Mapping
from typing import Any

from pumice.errors import InputError
from pumice.manifests.fields import dig
from pumice.manifests.kinds import Object
from pumice.manifests.meta import annotations_of
from pumice.model.values import parse_duration

ARRIVAL = "pumice.dev/arrival"
RUN_TIME = "pumice.dev/run-time"
MAX_SECONDS = 100 * 365 * 86400


def parse_seconds(value: object) -> float:
    """A span of simulated time: a Go duration, or a number of seconds."""
    try:
        seconds = float(str(value))
    except ValueError:
        seconds = parse_duration(value)
    if not 0 <= seconds <= MAX_SECONDS:
        raise InputError(f"{str(value)[:60]!r} is not between 0 and the limit of 100 years")
    return seconds


def annotations_in(obj: Object) -> Iterator[tuple[tuple[str | int, ...], Mapping[str, str]]]:
    """The annotations of the object and of its pod templates, each with the path to their `metadata`."""
    if annotations := annotations_of(obj):
        yield (), annotations
    if not isinstance(spec := obj.get("spec"), dict):
        return
    templates: dict[tuple[str | int, ...], Any] = {("spec", "template"): spec["template"]} if "template" in spec else {}
    if isinstance(tasks := spec.get("tasks"), list):
        templates |= {("spec", "tasks", index, "template"): dig(task, "template") for index, task in enumerate(tasks)}
    for path, template in templates.items():
        if isinstance(held := dig(template, "metadata", "annotations"), dict):
            yield path, held


def is_timed(obj: Object) -> bool:
    return any(ARRIVAL in annotations or RUN_TIME in annotations for _, annotations in annotations_in(obj))
