"""Puts together the plugins' answers to the hook `share_limits`."""

from collections.abc import Mapping
from numbers import Integral

from pumice.hooks.dispatch import Hooks
from pumice.hooks.guard import wrong_answer
from pumice.model.queue import Queue


def ask_for_share_limits(hooks: Hooks) -> dict[Queue, dict[str, int]]:
    limits: dict[Queue, dict[str, int]] = {}
    for impl in hooks.of["share_limits"]:
        answer = impl.call() or {}
        if not all(isinstance(queue, Queue) and _is_amounts(amounts) for queue, amounts in answer.items()):
            impl.fail(wrong_answer(answer, "whole amounts by Queue, such as {queue: {GPU: 0}}"))
            continue
        for queue, amounts in answer.items():
            least = limits.setdefault(queue, {})
            least |= {name: min(int(amount), least.get(name, int(amount))) for name, amount in amounts.items()}
    return limits


def _is_amounts(value: object) -> bool:
    return isinstance(value, Mapping) and all(isinstance(each, Integral) and int(each) >= 0 for each in value.values())
