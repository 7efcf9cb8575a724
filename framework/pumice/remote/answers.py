"""A hook's answer as the protocol's `Answer`, and back. The form follows from the answer's declared type."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from numbers import Real
from typing import Any

import numpy as np

from pumice.api import PERMIT, BoolArray, Domain, PluginError, Reason, Task
from pumice.hooks.combining import VOTE
from pumice.hooks.declaration import AMOUNTS, NUMBER, TRUTH, HookSpec
from pumice.hooks.guard import wrong_answer
from pumice.hooks.specs import ANNOTATIONS, GROUPS, LEVELS, NODE
from pumice.model.node import NodeTable
from pumice.remote import wire
from pumice.remote.v1 import plugin_pb2 as pb

_FIELD_OF = {AMOUNTS: "amounts", ANNOTATIONS: "annotations", NODE: "node", GROUPS: "groups", LEVELS: "levels"}
"""The types of answer that have a field of `Answer` to themselves."""


def write(spec: HookSpec, value: Any, tasks: Sequence[Task], ids_of: Callable[[BoolArray], list[int]]) -> pb.Answer:
    """What a hook returned, as a message. `tasks` are the question's, and `ids_of` gives the ids of some nodes."""
    if value is None:
        return pb.Answer()
    if isinstance(value, Reason):
        return pb.Answer(reason=_reason(value))
    match _FIELD_OF.get(spec.answer):
        case "amounts":
            return pb.Answer(amounts=pb.Amounts(values=wire.capped({name: int(n) for name, n in value.items()})))
        case "annotations":
            return pb.Answer(annotations=pb.Annotations(values=value))
        case "node":
            return pb.Answer(node=value.name)
        case "groups":
            return pb.Answer(groups=_groups(value, tasks))
        case "levels":
            levels = [[pb.Domain(name=each.name, nodes=ids_of(each.nodes)) for each in level] for level in value]
            return pb.Answer(levels=pb.Levels(levels=[pb.Level(domains=domains) for domains in levels]))
    if value is PERMIT or spec.answer is TRUTH:
        return pb.Answer(yes=bool(value))
    return pb.Answer(key=pb.Key(parts=_key_parts(value)))


def read(spec: HookSpec, message: pb.Answer, tasks: Sequence[Task], table: NodeTable) -> object:
    """What the hook would have returned in Python. Raises PluginError if the server failed."""
    field = message.WhichOneof("value")
    if field in _FIELD_OF.values() and field != _FIELD_OF.get(spec.answer):
        raise PluginError(f"the server answers with `{field}`, which is not for this hook")
    match field:
        case "error":
            raise PluginError(message.error)
        case "yes" if spec.rule is VOTE:
            return PERMIT if message.yes else Reason("the plugin's server refuses it")
        case "yes":
            return message.yes
        case "reason":
            return _read_reason(message.reason)
        case "key":
            key = _read_key(message.key)
            return next(iter(key), None) if spec.answer is NUMBER else key
        case "amounts":
            return dict(sorted(message.amounts.values.items()))
        case "annotations":
            return dict(sorted(message.annotations.values.items()))
        case "node":
            return table.by_name.get(message.node)
        case "groups":
            return [_read_group(group, tasks) for group in message.groups.groups]
        case "levels":
            return [[_read_domain(domain, table) for domain in level.domains] for level in message.levels.levels]
    return None


def _groups(groups: Iterable[Iterable[Task]], tasks: Sequence[Task]) -> pb.Groups:
    places = {task: place for place, task in enumerate(tasks)}
    try:
        return pb.Groups(groups=[pb.Group(tasks=[places[task] for task in group]) for group in groups])
    except (KeyError, TypeError):
        raise wrong_answer(groups, "a partition of the tasks") from None


def _read_group(message: pb.Group, tasks: Sequence[Task]) -> list[Task]:
    if max(message.tasks, default=0) >= len(tasks):
        raise PluginError("the server's group has a task that it was not asked about")
    return [tasks[place] for place in message.tasks]


def _read_domain(message: pb.Domain, table: NodeTable) -> Domain:
    rows = message.nodes[:]
    if max(rows, default=-1) >= len(table):
        raise PluginError(f"the server's domain {message.name[:60]!r} has a node that does not exist")
    nodes = np.zeros(len(table), np.bool_)
    nodes[rows] = True
    return Domain(message.name, nodes)


def _reason(reason: Reason) -> pb.Reason:
    return pb.Reason(
        message=reason.message,
        code=reason.code,
        numbers={name: int(number) for name, number in reason.numbers.items()},
        queue=reason.queue,
        resources=reason.resources,
        permanent=reason.permanent,
        retry_after=reason.retry_after,
        until=reason.until,
    )


def _read_reason(message: pb.Reason) -> Reason:
    optional = {name: getattr(message, name) for name in ("queue", "retry_after", "until") if message.HasField(name)}
    return Reason(
        message.message,
        message.code or "Refused",
        numbers=dict(sorted(message.numbers.items())),
        resources=tuple(message.resources),
        permanent=message.permanent,
        **optional,
    )


def _key_parts(key: object) -> Iterator[pb.KeyPart]:
    if isinstance(key, tuple | list):
        for part in key:
            yield from _key_parts(part)
    else:
        yield pb.KeyPart(number=float(key)) if isinstance(key, Real) else pb.KeyPart(text=str(key))


def _read_key(message: pb.Key) -> tuple[float | str, ...]:
    if any(math.isnan(part.number) for part in message.parts):
        raise PluginError("the server's key is not a number")
    return tuple(part.text if part.HasField("text") else part.number for part in message.parts)
