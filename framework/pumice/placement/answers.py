"""Checks what `filter_nodes` and `score_nodes` return, which the guard cannot do without knowing the nodes."""

from functools import reduce
from typing import Any

import numpy as np

from pumice.hooks.answers import RuledOut
from pumice.hooks.guard import Impl, wrong_answer
from pumice.model.arrays import Nodes
from pumice.model.node import FloatArray
from pumice.model.reasons import Reason

_FLOAT = np.dtype(float)


def ruled_out_by(impl: Impl, answer: Any, nodes: Nodes) -> list[RuledOut]:
    """A `filter_nodes` answer in one form. A wrong answer, or a failure, rules out every node."""
    if answer is None:
        return []
    if isinstance(answer, np.ndarray) and answer.dtype == np.bool_:
        answer = RuledOut(~answer, f"ruled out by {impl.plugin}")
    refusals = answer if isinstance(answer, list) else [answer]
    for refusal in refusals:
        where = getattr(refusal, "where", None)
        if not (isinstance(where, np.ndarray) and where.dtype == np.bool_ and where.shape == (len(nodes),)):
            if not isinstance(answer, Reason):
                answer = impl.fail(wrong_answer(refusal, f"one True or False for each of {len(nodes)} nodes"))
            return [RuledOut(np.ones(len(nodes), np.bool_), answer.message)]
    return refusals


def is_score(impl: Impl, answer: Any, nodes: Nodes) -> bool:
    """Whether a `score_nodes` answer can be used. If not, the failure is reported."""
    if answer.shape == (len(nodes),) and answer.dtype.kind in "fiub":
        if np.count_nonzero(np.isfinite(answer)) == len(answer):
            return True
        if answer.flags.writeable and np.isfinite(answer[nodes.usable]).all():
            answer[~nodes.usable] = 0  # such as 0 / 0 in a row without a node
            return True
    impl.fail(wrong_answer(answer, f"one finite number for each of {len(nodes)} nodes"))
    return False


def sum_of_scores(answers: list[tuple[Impl, Any]], nodes: Nodes) -> FloatArray:
    """The sum of the `score_nodes` answers that can be used, as a new array."""
    shape = (len(nodes),)
    floats = [answer for _, answer in answers if answer.shape == shape and answer.dtype is _FLOAT]
    if len(floats) == len(answers) > 1:  # A sum is finite only if its terms are, so one check does for them all.
        total: FloatArray = reduce(np.add, floats)
        if np.count_nonzero(np.isfinite(total)) == len(total):
            return total
    total = np.zeros(shape)
    for impl, answer in answers:
        if is_score(impl, answer, nodes):
            total += answer
    return total
