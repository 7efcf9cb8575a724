import pytest
from pytest import param

from pumice.testing import objects

PLUGINS = ["gang", "nodeorder", ("task-topology", {"task-topology.weight": 10})]


def roles_by_node(cluster, wishes, cpu=8, plugins=PLUGINS):
    for name in ("n1", "n2", "n3"):
        cluster.node(name, cpu=cpu)
    annotations = {f"volcano.sh/task-topology-{key}": value for key, value in wishes.items()}
    names = ["ps-0", "ps-1", "worker-0", "worker-1", "worker-2", "worker-3"]
    cluster.apply(objects.pod_group("job", {"annotations": annotations}, minMember=6, queue="default"))
    for name in names:
        metadata = {"annotations": {objects.GROUP_NAME: "job", "volcano.sh/task-spec": name[:-2]}}
        cluster.apply(objects.pod(name, {"cpu": 1}, metadata, schedulerName="pumice"))
    cluster.settle(plugins)
    found = {}
    for name in names:
        found.setdefault(cluster.get(name, "Pod")["spec"]["nodeName"], []).append(name[0])
    return sorted(map("".join, found.values()))


@pytest.mark.parametrize(
    ("wishes", "nodes"),
    [
        param({"affinity": "ps,worker"}, ["ppwwww"], id="all together"),
        param({"affinity": "ps,worker", "anti-affinity": "ps"}, ["pww", "pww"], id="workers split between servers"),
        param({"affinity": "ps;worker", "anti-affinity": "ps, worker"}, ["pp", "wwww"], id="roles apart"),
        param({"affinity": "ps,worker,absent"}, ["ppwwww"], id="a role without pods is passed over"),
    ],
)
def test_buckets(cluster, wishes, nodes):
    assert roles_by_node(cluster, wishes) == nodes


def test_it_never_keeps_a_job_from_running(cluster):
    assert list(map(len, roles_by_node(cluster, {"affinity": "ps,worker"}, cpu=2))) == [2, 2, 2]


def test_the_task_order_decides_who_shares_the_first_node(cluster):
    wishes = {"affinity": "ps,worker", "task-order": "worker,ps"}
    assert roles_by_node(cluster, wishes, cpu=4, plugins=["gang", "task-topology"]) == ["pp", "wwww"]


def test_it_scores_without_ordering_tasks(cluster):
    plugins = ["gang", "nodeorder", {"name": "task-topology", "enableTaskOrder": False}]
    assert roles_by_node(cluster, {"affinity": "ps,worker"}, plugins=plugins) == ["ppwwww"]
