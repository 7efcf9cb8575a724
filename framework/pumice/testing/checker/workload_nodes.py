"""The nodes that Workloads which wait for admission would need, and those that they may have reserved."""

import math
from collections.abc import Iterator
from itertools import chain, product

from pumice.manifests import kinds
from pumice.testing.checker.amounts import Json, dig, is_true
from pumice.testing.checker.cohorts import Charge, QuotaNode, QuotaTrees
from pumice.testing.checker.ends import ROUNDING, declared_by_workload, pod_end, soonest
from pumice.testing.checker.moment import Moment
from pumice.testing.checker.pods import Placements, Pod, requested
from pumice.testing.checker.topology import INDEX, has_requested_levels, is_understood, kueue_limits


class FuturePods:
    """The pods that a Workload of one pod set would get with one of its options."""

    def __init__(self, moment: Moment, trees: QuotaTrees, key: str, option: Charge) -> None:
        self._moment = moment
        (self._flavor,) = {pair.flavor for pair in option.usage}
        (self._pod_set,) = trees.workloads[key]["spec"]["podSets"]
        self._pods = _future_pods(key, self._pod_set, trees.flavor_spec(self._flavor))

    def why_unknown(self) -> str | None:
        return _why_nodes_are_unknown(self._moment, self._pod_set, self._pods)

    def arrangements(self, beside: Placements) -> Iterator[Placements]:
        world = self._moment.world
        if has_requested_levels(world, self._pod_set, self._flavor):
            limits = list(kueue_limits(world, self._pod_set, [self._flavor], self._pods))
            yield from self._moment.room.arrangements(self._pods, limits, beside)

    def fit(self, beside: Placements) -> bool:
        """On the nodes, and within the limits of Volcano's queues."""
        moment, pods = self._moment, self._pods
        queue, with_them = moment.world.queue_named_by(pods), beside | dict.fromkeys(pods, "")
        is_allowed = moment.shares.surely_allows(queue, requested(pods), with_them)
        return is_allowed and next(self.arrangements(beside), None) is not None


class ReservedNodes:
    """Every place that some Workloads' reservations could have, as far as it would bind one refused Workload."""

    def __init__(self, moment: Moment, trees: QuotaTrees, ahead: dict[QuotaNode, list[str]], refused: str) -> None:
        self._moment = moment
        self._gangs = [
            [FuturePods(moment, trees, key, option) for key in keys for option in trees.options(key, queue)]
            for queue, keys in ahead.items()
            if trees.needs_nodes(queue)
        ]
        """For each queue, the gangs of which one may have its reservation."""
        declared = declared_by_workload(trees.listed, trees.workloads[refused])
        self._end = moment.now + declared.duration if declared else math.inf

    def why_unknown(self) -> str | None:
        return next(filter(None, (gang.why_unknown() for gangs in self._gangs for gang in gangs)), None)

    def keep_out(self, refused: FuturePods) -> bool:
        places = ([{}, *chain.from_iterable(map(self._places_of, gangs))] for gangs in self._gangs)
        placements = self._moment.world.placements
        ways = ({pod: node for each in way for pod, node in each.items()} for way in product(*places))
        return any(not refused.fit(placements | reserved) for reserved in ways)

    def _places_of(self, gang: FuturePods) -> Iterator[Placements]:
        """None if the refused Workload is declared to end before the gang could start."""
        world, now = self._moment.world, self._moment.now
        ends = {pod.uid: pod_end(world.listed, pod, now) for pod in world.placements}

        def only(uids: set[str]) -> Placements:
            return {pod: node for pod, node in world.placements.items() if pod.uid in uids}

        if self._end + ROUNDING > soonest(ends, now, 0.0, lambda uids: gang.fit(only(uids))):
            yield from gang.arrangements(only({uid for uid, end in ends.items() if end == math.inf}))


def _future_pods(key: str, pod_set: Json, flavor: Json) -> list[Pod]:
    """The pods that a Workload's pod set would get in a flavor."""
    is_indexed = dig(pod_set, "topologyRequest").get("podIndexLabel") == INDEX
    spec = dict(pod_set["template"]["spec"])
    spec["nodeSelector"] = {**dig(spec, "nodeSelector"), **dig(flavor, "nodeLabels")}
    spec["tolerations"] = [*dig(spec, "tolerations"), *dig(flavor, "tolerations")]
    pods = []
    for index in range(pod_set.get("count", 1)):
        labels = {"kueue.x-k8s.io/podset": pod_set["name"]} | ({INDEX: str(index)} if is_indexed else {})
        pods.append(Pod.from_template(pod_set["template"] | {"spec": spec}, f"{key}-{index}", labels))
    return pods


def _why_nodes_are_unknown(moment: Moment, pod_set: Json, pods: list[Pod]) -> str | None:
    world = moment.world
    if pod_set["template"]["spec"].get("schedulerName") not in world.scheduler_names:
        return "Pumice does not place the Workload's pods by topology"
    if not is_understood(pod_set, pods) or any(pod.unknown_rule for pod in pods):
        return "the Workload has an unknown rule on where its pods run"
    unfinished = {key: obj for key, obj in world.listed(kinds.WORKLOAD).items() if not is_true(obj, "Finished")}
    admitted = (key for key, obj in unfinished.items() if dig(obj, "status", "admission"))
    if world.leaving or not all(
        (job := world.workloads.get(key)) and job.is_running(world.placements) for key in admitted
    ):
        return "room is kept for the pods of Workloads that were admitted earlier"
    return moment.why_nothing_is_searchable
