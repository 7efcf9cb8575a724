"""A gang starts if there is any way to place it, whatever the order of its unequal subgroups, pod sets or pods.

A *rack* here is a tuple of its nodes' GPUs. A *part* is `(pods, GPUs of each, whether it needs one rack)`.
"""

import random
from itertools import permutations

import numpy as np
import pytest
from pytest import param

from pumice.api import Domain, hookimpl
from pumice.manifests import kinds
from pumice.placement.gang_search import GangSearch
from pumice.placement.packer import Packer
from pumice.testing import Cluster
from tests.volcano.test_topology import KUEUE, URGENT, asking, hypernode, matching, within
from tests.volcano.vcjobs import task, vcjob

K = "kueue.x-k8s.io/"


def build(cluster, racks):
    for number, rack in enumerate(racks):
        for index, gpus in enumerate(rack):
            cluster.node(f"r{number}-{index}", gpu=gpus, labels={"pool": "gpus", "spine": "s", "rack": f"r{number}"})
        cluster.apply(hypernode(f"r{number}", 1, matching(f"^r{number}-")))
    return cluster


def subgroups(cluster, parts, **spec):
    def policy(pods):
        return {"partitionPolicy": {"totalPartitions": 1, "partitionSize": pods, **within(1)}}

    tasks = [
        task(f"p{number}", pods, pod=asking(gpus), **(policy(pods) if in_rack else {}))
        for number, (pods, gpus, in_rack) in enumerate(parts)
    ]
    return cluster.apply(vcjob(*tasks, **spec))


def pod_sets(cluster, parts, sliced=False):
    """One Workload of plain pods. With `sliced`, a part's pods are one slice of a pod set that may go anywhere."""
    cluster.apply(KUEUE)
    for number, (pods, gpus, in_rack) in enumerate(parts):
        asks = {"required-topology": "rack"} if in_rack else {"unconstrained-topology": "true"}
        if sliced and in_rack:
            asks = {"required-topology": "spine", "slice-required-topology": "rack", "slice-size": str(pods)}
        annotations = {f"{K}podset-{name}": value for name, value in asks.items()}
        annotations[f"{K}pod-group-total-count"] = str(sum(part[0] for part in parts))
        labels = {f"{K}queue-name": "all", f"{K}pod-group-name": "job"}
        spec = {"schedulerName": "pumice", "tolerations": [{"key": f"p{number}", "operator": "Exists"}], **asking(gpus)}
        for index in range(pods):
            metadata = {"name": f"job-p{number}-{index}", "labels": labels, "annotations": annotations}
            cluster.apply({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
    return cluster


def slices(cluster, parts):
    return pod_sets(cluster, parts, sliced=True)


def has_started(cluster, parts):
    """Whether all pods are bound. None may be unless all are, and each part must keep to its rack."""
    pods = cluster.simulation.api.all(kinds.POD)
    bound = {key: pod["spec"]["nodeName"] for key, pod in pods.items() if "/job-" in key and "nodeName" in pod["spec"]}
    assert len(bound) in (0, sum(part[0] for part in parts))
    for number, (_, _, in_rack) in enumerate(parts):
        used = {node.split("-")[0] for key, node in bound.items() if f"job-p{number}-" in key}
        assert len(used) <= 1 or not in_rack
    return bool(bound)


def fits_by_brute_force(racks, parts):
    rack_of = [number for number, rack in enumerate(racks) for _ in rack]
    states = {tuple(gpus for rack in racks for gpus in rack)}
    for pods, gpus, in_rack in parts:
        following = set()
        for allowed in [{number} for number in range(len(racks))] if in_rack else [set(rack_of)]:
            reached = states
            for _ in range(pods):
                reached = {
                    (*free[:node], free[node] - gpus, *free[node + 1 :])
                    for free in reached
                    for node, rack in enumerate(rack_of)
                    if rack in allowed and free[node] >= gpus
                }
            following |= reached
        states = following
    return bool(states)


def tight_case(seed, *, in_racks):
    """Parts, and racks that hold them exactly. Half of the time one GPU then moves to another node."""
    chance = random.Random(seed)
    racks = [[0] * chance.randint(1, 2) for _ in range(chance.randint(2, 3))]
    parts = []
    for _ in range(chance.randint(3, 5)):
        pods, gpus, in_rack = chance.randint(1, 3), chance.choice([1, 2, 3, 4]), in_racks and chance.random() < 0.85
        parts.append((pods, gpus, in_rack))
        home = chance.choice(racks)
        for _ in range(pods):
            rack = home if in_rack else chance.choice(racks)
            rack[chance.randrange(len(rack))] += gpus
    if chance.random() < 0.5:
        giver, taker = max(racks, key=max), chance.choice(racks)
        giver[giver.index(max(giver))] -= 1
        taker[chance.randrange(len(taker))] += 1
    return racks, parts


@pytest.mark.parametrize(
    ("submit", "in_racks"),
    [(subgroups, True), (pod_sets, True), (slices, True), param(subgroups, False, id="plain pods")],
)
def test_a_gang_starts_exactly_if_brute_force_places_it(submit, in_racks):
    outcomes = set()
    for seed in range(25):
        racks, parts = tight_case(seed, in_racks=in_racks)
        with Cluster() as cluster:
            submit(build(cluster, racks), parts).settle()
            outcomes.add(fits := fits_by_brute_force(racks, parts))
            assert has_started(cluster, parts) == fits, (seed, racks, parts)
    assert outcomes == {True, False}


@pytest.mark.parametrize("submit", [subgroups, pod_sets, slices])
@pytest.mark.parametrize("sizes", sorted(set(permutations([3, 3, 4]))), ids=str)
@pytest.mark.parametrize(("racks", "starts"), [([[6], [4]], True), ([[5], [5]], False)], ids=["6 and 4", "5 and 5"])
def test_parts_of_3_3_and_4(cluster, submit, sizes, racks, starts):
    parts = [(pods, 1, True) for pods in sizes]
    submit(build(cluster, racks), parts).settle()
    assert has_started(cluster, parts) == starts


@pytest.mark.parametrize(("racks", "parts"), [
    param([[4, 3]], [(1, 2, True), (1, 2, True), (1, 3, True)], id="an earlier part moves within its rack"),
    param([[5, 5]] * 8, [(4, 1, True)] * 8 + [(3, 1, True)] * 16, id="the largest first is wrong in each rack"),
    param([[5, 5]] * 8, [(1, 1, False), *[(4, 1, True)] * 7, *[(3, 1, True)] * 17], id="with a launcher"),
    param([[10] * 30], [(30, 4, False), (60, 3, False)], id="the largest first is wrong on each node"),
])  # fmt: skip
def test_a_gang_that_fills_the_nodes_exactly(cluster, racks, parts):
    subgroups(build(cluster, racks), parts).settle()
    assert has_started(cluster, parts)


def test_a_gang_evicts_for_the_only_arrangement_that_fits(cluster):
    build(cluster, [[6], [4], [4]]).running("a", on="r0-0", gpu=6).running("b", on="r1-0", gpu=4)
    cluster.running("kept", on="r2-0", gpu=4, priority=100)
    parts = [(3, 1, True), (3, 1, True), (4, 1, True)]
    run = subgroups(cluster.apply(URGENT), parts, priorityClassName="urgent").settle()
    assert (has_started(cluster, parts), run.evicted) == (True, {"a", "b"})


def test_a_gang_evicts_although_its_first_part_would_take_the_room_that_the_next_needs(cluster):
    build(cluster, [[4], [3]]).running("low", on="r0-0", gpu=2).running("kept", on="r1-0", gpu=1, priority=100)
    parts = [(1, 2, True), (1, 4, False)]
    run = subgroups(cluster.apply(URGENT), parts, priorityClassName="urgent").settle()
    assert (run.nodes["job"], run.evicted) == ({"r0-0": 1, "r1-0": 1}, {"low"})


def test_nobody_is_evicted_if_another_arrangement_fits(cluster):
    build(cluster, [[6], [4], [4]]).running("low", on="r2-0", gpu=4)
    parts = [(3, 1, True), (3, 1, True), (4, 1, True)]
    run = subgroups(cluster.apply(URGENT), parts, priorityClassName="urgent").settle()
    assert (has_started(cluster, parts), run.evicted) == (True, set())


def test_a_hopeless_gang_is_not_searched_anew_for_each_set_of_victims(cluster, monkeypatch):
    searches, search = [], GangSearch.run
    monkeypatch.setattr(GangSearch, "run", lambda *args: searches.append(args[0]) or search(*args))
    build(cluster, [[7]] * 6 + [[9]] * 6)
    for number in range(12):
        cluster.running(f"low-{number}", on=f"r{number}-0", gpu=1)
    parts = [(2, 1, True)] * 7 + [(4, 1, True)] * 9 + [(6, 1, True)] * 6
    run = subgroups(cluster.apply(URGENT), parts, priorityClassName="urgent").settle()
    assert (run.pods["job"], run.evicted) == (0, set())
    assert 0 < sum(each.steps_taken for each in searches) < 40_000


class OneRoleOnEachNode:
    @hookimpl
    def task_groups(self, tasks):
        return [[task for task in tasks if task.role == role] for role in dict.fromkeys(task.role for task in tasks)]

    @hookimpl
    def task_domains(self, session, job, depth):
        taken = {task.node for task in job.tasks.values()}
        free = [node for node in session.nodes if node not in taken]
        return [[Domain(node.name, np.arange(len(session.nodes)) == node.row) for node in free]] if depth else None


@pytest.mark.parametrize(("nodes", "starts"), [([6, 4], False), ([6, 3, 3], True)])
def test_domains_that_depend_on_earlier_groups_are_respected(cluster, nodes, starts):
    parts = [(3, 1, False), (3, 1, False), (4, 1, False)]
    run = subgroups(build(cluster, [nodes]), parts).settle(["gang", OneRoleOnEachNode])
    assert sorted(run.nodes["job"].values()) == ([3, 3, 4] if starts else [])


def test_the_search_for_a_hopeless_gang_is_bounded(monkeypatch):
    """Each node has an odd number of GPUs and each pod asks for an even one, which no sum shows."""
    tries, place, search = [], Packer.place_again, GangSearch.run
    monkeypatch.setattr(GangSearch, "run", lambda *args: tries.append([]) or search(*args))
    monkeypatch.setattr(Packer, "place_again", lambda *args: tries[-1].append(args) or place(*args))
    parts = [(10, 2, False), (10, 4, False), (11, 6, False)]
    with Cluster() as cluster:
        subgroups(build(cluster, [[7, 9, 11, 13, 15, 17, 19, 21, 19]]), parts).settle(["gang"], actions="allocate")
        assert not has_started(cluster, parts)
    assert max(map(len, tries)) == 1000 + 4 * 31
