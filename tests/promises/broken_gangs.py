"""Scenarios in which running gangs lose pods in a full cluster, and stay broken for longer than `healWithin`.

Nodes are deleted, become unreachable and come back. The gangs are Volcano Jobs or Workloads, some bound to one rack.
"""

from random import Random

from pumice.testing import objects
from tests.promises import kueue_side
from tests.promises.scenario import Scenario, Step
from tests.promises.volcano_side import HOSTNAME, ONE_RACK, hyper_node

_NODES, _CPUS = 4, 2
_PLUGINS = ("priority", "gang", "predicates", "capacity", "network-topology-aware")


def scenario(random: Random) -> Scenario:
    with_kueue = random.random() < 0.35
    setup = [*map(objects.priority_class, (0, 10)), *map(_node, range(_NODES))]
    setup += [hyper_node(f"rack-{rack}", 1, "Node", [f"n{2 * rack}", f"n{2 * rack + 1}"]) for rack in (0, 1)]
    if with_kueue:
        setup += [objects.manifest(kueue_side.API, "ResourceFlavor", "plain")]
        setup += kueue_side.cluster_queue("team", random.choice([4, 8]), "all", {})

    def gang(name, pods):
        spec = _pod_spec(random, random.choice([1, _CPUS, _CPUS, _CPUS]))
        return _queued_job(name, pods, spec) if with_kueue and random.random() < 0.6 else _job(random, name, pods, spec)

    steps = [Step([*setup, *(gang(f"first-{n}", random.randint(2, 3)) for n in range(random.randint(1, 2)))], 5)]
    for number in range(6):
        index = random.randrange(_NODES)
        lost, back = objects.deletion(_node(index)), _node(index)
        change = random.choice([lost, lost, _node(index, "Unknown"), back])
        arrivals = [gang(f"later-{number}", random.randint(1, 2))] if random.random() < 0.5 else []
        steps.append(Step([change, *arrivals], random.choice([10, 40, 100]), restart=random.random() < 0.1))
    conf = {
        "actions": random.choice(["enqueue, allocate", "enqueue, allocate, gangpreempt"]),
        "configurations": [{"name": "allocate", "arguments": {"healWithin": "30s"}}],
        "tiers": [{"plugins": [{"name": name} for name in _PLUGINS]}],
    }
    return Scenario(conf, steps)


def _node(index, ready="True"):
    node = objects.node(f"n{index}", {"cpu": _CPUS}, {"labels": {HOSTNAME: f"n{index}"}})
    node["status"]["conditions"] = [{"type": "Ready", "status": ready}]
    return node


def _pod_spec(random, cpus):
    brief = {"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute"}
    fields = {"terminationGracePeriodSeconds": random.choice([0, 5]), "tolerations": [brief | {"tolerationSeconds": 5}]}
    return objects.pod("any", {"cpu": cpus}, schedulerName="pumice", restartPolicy="Never", **fields)["spec"]


def _job(random, name, pods, spec):
    shield = {"volcano.sh/preemptable": "false"} if random.random() < 0.1 else {}
    fields = {
        "schedulerName": "pumice",
        "minAvailable": pods,
        "priorityClassName": f"priority-{random.choice([0, 0, 10])}",
        "tasks": [{"name": "main", "replicas": pods, "template": {"spec": spec}}],
    } | ({"networkTopology": ONE_RACK} if pods == 2 and random.random() < 0.5 else {})
    return objects.manifest("batch.volcano.sh/v1alpha1", "Job", name, {"annotations": shield}, spec=fields)


def _queued_job(name, pods, spec):
    metadata = {"labels": {"kueue.x-k8s.io/queue-name": "team"}}
    fields = {"suspend": True, "parallelism": pods, "template": {"spec": spec}}
    return objects.manifest("batch/v1", "Job", name, metadata, spec=fields)
