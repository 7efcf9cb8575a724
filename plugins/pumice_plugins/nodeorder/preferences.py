"""The scores for what a pod would like. Each spans 0 to 100 over all nodes; None means that all are equal."""

import math

import numpy as np

from pumice.api import FloatArray, NodeRules, Nodes, PodTerm, Spread, Task
from pumice_plugins.matching.devices import DevicePreference
from pumice_plugins.matching.nodes import HOSTNAME, by_label, by_taints, matching, tolerance
from pumice_plugins.matching.pods import CarriedTerms, SelectedPods
from pumice_plugins.matching.spread import layouts, peers
from pumice_plugins.matching.tally import Tally

_MIB = 2**20
_SMALLEST_IMAGES, _LARGEST_IMAGE = 23 * _MIB, 1000 * _MIB


def node_affinity(rules: NodeRules, nodes: Nodes) -> FloatArray | None:
    def add_up(every: Nodes) -> FloatArray:
        sums: FloatArray = np.add.reduce([float(weight) * matching(every, [term]) for weight, term in rules.preferred])
        return sums

    return _scaled_to_best(nodes.derived(("preferred", rules.preferred), add_up), nodes)


def device_alternatives(task: Task, nodes: Nodes) -> FloatArray | None:
    for needs in task.device_needs:
        if isinstance(needs, DevicePreference) and needs.merits:
            return _scaled_to_best(needs.merits(needs, nodes).astype(float), nodes)
    return None


def has_soft_taints(nodes: Nodes) -> bool:
    return len(by_taints(nodes, "PreferNoSchedule").values) > 1


def taint_toleration(rules: NodeRules, nodes: Nodes) -> FloatArray | None:
    def count(every: Nodes) -> FloatArray:
        tolerates = tolerance(rules.tolerations)
        counts: FloatArray = by_taints(every, "PreferNoSchedule").judge(
            lambda taints: sum(not tolerates(taint) for taint in taints or ()), float
        )
        return counts

    untolerated = _scaled_to_best(nodes.derived(("soft taints", rules.tolerations), count), nodes)
    return None if untolerated is None else 100 - untolerated


def pod_affinity(task: Task, pods: SelectedPods, carried: CarriedTerms, nodes: Nodes) -> FloatArray | None:
    """The score from the pod's own preferred terms, and from those of the pods that are on nodes already."""
    own = task.pod_rules.preferred if task.pod_rules else ()
    attractions = [weight * _nearby(tally, term, nodes) for weight, term in own if (tally := pods.tally((term,)))]
    attractions += [_nearby(tally, term, nodes) for (term,), tally in carried.selecting(task)]
    if not attractions:
        return None
    attraction = sum(attractions[1:], attractions[0])
    return _scaled_to_best(attraction - attraction.min(where=nodes.feasible, initial=attraction.max()), nodes)


def topology_spread(rules: NodeRules, spreads: list[Spread], pods: SelectedPods, nodes: Nodes) -> FloatArray | None:
    laid_out = layouts(nodes, rules, spreads)
    judged = laid_out[0].labelled & nodes.feasible
    if not judged.any():
        return None
    crowding = np.zeros(len(nodes))
    for spread, domains in zip(spreads, laid_out, strict=True):
        tally = peers(pods, spread)
        if spread.term.topology_key == HOSTNAME:
            counts, choices = tally.by_row(len(nodes)), np.count_nonzero(judged)
        else:
            counts = domains.counts(tally).take(domains.codes)
            choices = np.count_nonzero(np.bincount(domains.codes[judged]))
        crowding += counts * math.log(choices + 2) + (spread.max_skew - 1)
    crowding = np.floor(crowding + 0.5)
    among = crowding[judged]
    least, most = among.min(), among.max()
    scores: FloatArray = judged * (100 * (most + least - crowding) / most if most else 100.0)
    return scores


def image_holders(nodes: Nodes) -> dict[str, dict[int, int]]:
    """For each image, its size by the row of each node that has it."""
    holders: dict[str, dict[int, int]] = {}
    for node in nodes:
        for image, size in node.images.items() if node.exists else ():
            holders.setdefault(image, {})[node.row] = size
    return holders


def image_locality(images: tuple[str, ...], nodes: Nodes) -> FloatArray | None:
    """An image counts by its size and by the share of nodes that have it, lest one node draw every pod."""

    def score(every: Nodes) -> FloatArray | None:
        holders = every.derived("images", image_holders)
        sizes = np.zeros(len(every))
        for image in images:
            tagged = image if ":" in image.rpartition("/")[2] else f"{image}:latest"
            if rows := holders.get(tagged):
                sizes[list(rows)] += np.array(list(rows.values()), float) * len(rows) / every.usable.sum()
        if not (sizes > _SMALLEST_IMAGES).any():
            return None
        return np.interp(sizes, (_SMALLEST_IMAGES, _LARGEST_IMAGE * len(images)), (0, 100))

    scores = nodes.derived(("image locality", images), score)
    return None if scores is None else nodes.pick(scores)


def _nearby(tally: Tally, term: PodTerm, nodes: Nodes) -> FloatArray:
    """For each node, the tally's sum over the node's domain of the term's topology key."""
    codes, values, *_ = by_label(nodes, term.topology_key)
    return tally.by_domain(codes, len(values)).take(codes)


def _scaled_to_best(values: FloatArray, nodes: Nodes) -> FloatArray | None:
    """The values scaled so that the highest among the feasible nodes is 100; None if that is 0."""
    most = (values * nodes.feasible).max(initial=0)
    return values * (100 / most) if most else None
