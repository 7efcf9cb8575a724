"""The scores that look at how full a node would be."""

import numpy as np

from pumice.api import CPU, GPU, MEMORY, PODS, FloatArray, Nodes, Resources

_ASSUMED = {CPU: 100, MEMORY: 200 * 2**20}
"""What kube-scheduler takes a pod to use of a resource that it does not request."""


def usage_score(nodes: Nodes, request: Resources, least: float, most: float, balanced: float) -> FloatArray:
    """The weighted sum of the least-requested, most-requested and balanced scores, each from 0 to 100."""
    if not (CPU in request and MEMORY in request and nodes.derived("have cpu and memory", _have_both)):
        return _general_score(nodes, request, least, most, balanced)
    # The usual case of the same sum, in as few passes as it takes.
    cpu, memory = nodes.fill(CPU, request[CPU]), nodes.fill(MEMORY, request[MEMORY])
    scores = cpu + memory
    scores *= 50 * (most - least)
    deviation = cpu - memory
    if GPU in request:
        gpu = nodes.fill(GPU, request[GPU])
        deviation *= deviation
        deviation += np.square(cpu - gpu)
        deviation += np.square(memory - gpu)
        np.sqrt(deviation, out=deviation)
        deviation *= 100 / 3 * balanced
    else:
        np.abs(deviation, out=deviation)
        deviation *= 50 * balanced
    scores -= deviation
    scores += 100 * (least + balanced)
    return scores


def _have_both(nodes: Nodes) -> bool:
    return bool((np.minimum(nodes.allocatable(CPU), nodes.allocatable(MEMORY)) > 0)[nodes.usable].all())


def _general_score(nodes: Nodes, request: Resources, least: float, most: float, balanced: float) -> FloatArray:
    """`usage_score` for any request and any nodes. A resource that a node does not have is left out of its score."""
    names = (CPU, MEMORY, GPU) if GPU in request else (CPU, MEMORY)
    has = np.array([nodes.allocatable(name) > 0 for name in names], float)
    fills = np.array([nodes.fill(name, request.get(name, 0)) for name in names])
    assumed = np.array([fills[at] if name in request else _assumed(nodes, name) for at, name in enumerate(_ASSUMED)])
    scores: FloatArray = least * _mean(1 - assumed, has[:2]) + most * _mean(assumed, has[:2])
    if any(name in request for name in names):
        scores += balanced * (1 - np.sqrt(_mean(np.square(fills - _mean(fills, has)), has)))
    return 100 * scores


def _assumed(nodes: Nodes, resource: str) -> FloatArray:
    """How full each node would be if every pod used at least the assumed amount of the resource.

    If pods without requests were taken to use nothing, they would all go to one node.
    """
    each = _ASSUMED[resource]
    used = np.maximum(nodes.used(resource), nodes.used(PODS) * each) + each
    fill: FloatArray = np.minimum(used / np.maximum(nodes.allocatable(resource), 1), 1)
    return fill


def _mean(values: FloatArray, counted: FloatArray) -> FloatArray:
    mean: FloatArray = (values * counted).sum(axis=0) / np.maximum(counted.sum(axis=0), 1)
    return mean
