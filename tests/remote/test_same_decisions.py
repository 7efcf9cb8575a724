"""An ordinary plugin decides the same behind gRPC as in process, and differently from no plugin at all."""

import random
import zlib
from collections import Counter

import numpy as np
import pytest

from pumice.api import PERMIT, Domain, Reason, RuledOut, hookimpl, kinds
from pumice.model.records import Evicted, Placed
from pumice.testing import Cluster


def luck(*words):
    return zlib.crc32(" ".join(map(str, words)).encode()) % 100


class ByName:
    @hookimpl
    def filter_node(self, task, node):
        return luck(task.name, node.name) > 30

    @hookimpl
    def score_node(self, task, node):
        return luck(task.annotations["team"], node.labels["zone"]) + len(task.pod["spec"]["containers"])


class ByUsage:
    @hookimpl
    def filter_node(self, task, node):
        return "crowded" if sum(other.labels["team"] == task.labels["team"] for other in node.tasks) > 1 else None

    @hookimpl
    def score_node(self, node):
        return node.free("cpu") / 7


class ByRoom:
    @hookimpl
    def filter_node(self, task, node):
        return node.free("cpu") > task.request["cpu"]

    @hookimpl
    def score_node(self, node):
        return luck(node.name, node.free("cpu"))


class Arrays:
    @hookimpl
    def filter_nodes(self, task, nodes):
        return RuledOut(nodes.used("cpu") + task.request["cpu"] > 7000, "kept spare")

    @hookimpl
    def score_nodes(self, nodes):
        return nodes.column("luck", lambda node: luck(node.name)) - 40 * nodes.fill("cpu")


class Relative:
    @hookimpl
    def score_nodes(self, session, task, nodes):
        mates = Counter(mate.node.row for mate in task.job.tasks.values() if mate.node)
        apart = np.array([-mates[node.row] for node in nodes])
        return apart + 0.5 * (np.cumsum(nodes.feasible) == 2)


class Orders:
    @hookimpl
    def queue_order(self, queue):
        return -queue.allocated.get("cpu", 0), queue.name

    @hookimpl
    def job_order(self, job):
        return job.seated, str(luck(job.name))

    @hookimpl
    def task_order(self, task):
        return -task.rank

    @hookimpl
    def victim_order(self, victim):
        return luck(*(task.name for task in victim.tasks))


class Admission:
    @hookimpl
    def job_enqueueable(self, session, job):
        if session.now < job.created + luck(job.name):
            return Reason("too early", "Early", retry_after=job.created + luck(job.name) - session.now)
        return PERMIT

    @hookimpl
    def allocatable(self, job, request):
        if job.queue.allocated.get("cpu", 0) + request["cpu"] > 14_000:
            return Reason("over budget", queue=job.queue.name, resources=("cpu",))
        return None

    @hookimpl
    def filter_task(self, task):
        return Reason("unlucky") if luck(task.name) < 5 else None


class Vetoes:
    @hookimpl
    def protect_victim(self, session, bid, victim):
        if len(bid.victims) > 1 or victim.job.seated == 3:
            return Reason("enough")
        return Reason("young") if session.now - victim.started_at < 20 else None


class Grants:
    @hookimpl
    def grant_victim(self, victim):
        return luck(victim.job.name) > 50


class SecondBest:
    @hookimpl
    def best_node(self, task, nodes, scores):
        ranked = sorted((node for node in nodes if scores[node.row] > -np.inf), key=lambda n: (-scores[n.row], n.name))
        return ranked[1 % len(ranked)] if task.labels["team"] == "x" else None


class PairsInZones:
    @hookimpl
    def task_groups(self, tasks):
        return [tasks[at : at + 2] for at in range(0, len(tasks), 2)]

    @hookimpl
    def task_domains(self, session, tasks, slots):
        if len(tasks) <= 2:
            zones = session.nodes.column("zone", lambda node: int(node.labels["zone"][1:]) + 1)
            domains = [Domain(str(zone), zones == zone) for zone in sorted(set(zones) - {0})]
            yield sorted(domains, key=lambda domain: -slots()[domain.nodes].sum())
        else:
            yield [Domain("all", session.nodes.usable)]


class Stateful:
    watches = (kinds.CONFIG_MAP,)

    def __init__(self):
        self.pods, self.last, self.closed = Counter(), None, ""

    @hookimpl
    def task_counted(self, node, sign):
        self.pods[node.labels.get("zone")] += sign

    @hookimpl
    def tasks_placed(self, tasks):
        self.last = tasks[-1].node.name

    @hookimpl
    def object_changed(self, session, kind, new):
        self.closed = session.objects(kind)["default/closed"]["data"]["node"]
        session.refresh()

    @hookimpl
    def filter_node(self, node):
        return node.name != self.closed

    @hookimpl
    def score_node(self, session, node):
        return -self.pods[node.labels["zone"]] - (node.name == self.last)


def play(seed, plugin):
    """Jobs, nodes and queues come, change and go. Returns every decision."""
    rng, decisions, jobs = random.Random(seed), [], []
    with Cluster() as cluster:
        cluster.queue("top").queue("a", parent="top").queue("b")
        for index in range(4):
            cluster.node(f"n{index}", cpu=8, labels={"zone": f"z{index % 3}"})
        plugins = [["priority", "gang", *plugin], ["binpack"]]
        for step in range(4):
            for index in range(3):
                pods, team = rng.randint(1, 5), {"team": rng.choice("xy")}
                sizes = {"pods": pods, "min_member": rng.randint(1, pods), "cpu": rng.choice([2, 3])}
                place = {"queue": rng.choice("ab"), "priority": step, "group": {"minResources": {"cpu": 1}}}
                jobs.append(f"j{step}{index}")
                cluster.submit(jobs[-1], labels=team, annotations=team, **sizes, **place)
            closed = {"metadata": {"name": "closed"}, "data": {"node": f"n{step}"}}
            cluster.apply({"apiVersion": "v1", "kind": "ConfigMap", **closed})
            run = cluster.settle(plugins=plugins if step == 0 else None, wait="15s")
            decisions += [(record.job, record.nodes) for record in run.records if isinstance(record, Placed)]
            decisions += [(record.job, record.pods) for record in run.records if isinstance(record, Evicted)]
            cluster.delete(jobs.pop(rng.randrange(len(jobs))))
            if step == 1:
                cluster.queue("a").queue("b", parent="top").node("n0", cpu=9, labels={"zone": "z9"})
            if step == 2:
                cluster.delete("n3", "Node").node("n5", cpu=4, labels={"zone": "z0"})
    return decisions


@pytest.fixture(scope="module")
def without_a_plugin():
    return play(1, [])


@pytest.mark.parametrize(
    "cls",
    [ByName, ByUsage, ByRoom, Arrays, Relative, Orders, Admission, Vetoes, Grants, SecondBest, PairsInZones, Stateful],
)
def test_same_decisions(serve, without_a_plugin, cls):
    in_process = play(1, [cls])
    assert in_process != without_a_plugin
    assert play(1, [("grpc", {"address": serve(cls).address, "timeout": "5m"})]) == in_process
