"""`pumice diff --drain`."""

import pytest
from pytest import approx, param

from pumice.loading import load_conf
from pumice.simulator import Simulation
from pumice.simulator.patches import merge
from tests.simulator.builders import deployment, job, kueue, node, pod, queued, template, thing, timed


def drain(shell, *steps, nodes=("n1",), status=1, output="json"):
    arguments = [word for step in steps for word in ("--snapshot", shell.file(*step))]
    arguments += [word for name in nodes for word in ("--drain", name)]
    return (shell.json if output == "json" else shell.text)("diff", *arguments, status=status)


def budget(name="b", **spec):
    return thing("PodDisruptionBudget", name, {"selector": {"matchLabels": {"app": "x"}}, **spec})


def volcano_job(**spec):
    tasks = [{"name": "w", "replicas": 2, "template": template(4)}]
    spec = {"schedulerName": "pumice", "tasks": tasks, **spec}
    return thing("Job", "train", spec, apiVersion="batch.volcano.sh/v1alpha1")


def owned(obj, kind, name):
    owner = {"apiVersion": "apps/v1" if kind == "DaemonSet" else "v1", "kind": kind, "name": name, "uid": name}
    return merge(obj, {"metadata": {"ownerReferences": [owner | {"controller": True}]}})


@pytest.mark.parametrize(
    ("min_member", "spare", "breaks", "starts_on", "running"),
    [
        param(2, 4, True, {"n3": 1}, 2, id="a gang breaks and heals"),
        param(1, 4, False, {"n3": 1}, 2, id="surplus moves"),
        param(1, 1, False, {}, 1, id="surplus waits"),
    ],
)
def test_what_a_job_loses(shell, min_member, spare, breaks, starts_on, running):
    first = [
        node(),
        node("n2", cpu=5),
        pod("calm", nodeName="n2"),
        timed(volcano_job(minAvailable=min_member), run_time="9h"),
    ]
    answer = drain(shell, first, [timed(node("n3", cpu=spare), "2h")])
    [(key, train)] = answer["jobs"].items()
    cost = train["cost"]
    assert (key, train["effect"], train["after"]["running"]) == ("default/train", "drained", running)
    assert (cost["drained"], cost["stopped"], cost["breaks_gang"], cost["starts_on"]) == (1, 1, breaks, starts_on)
    assert cost["lost_hours"] == approx({"cpu": 8, "pods": 2}, rel=0.02)
    assert ("Insufficient cpu" in cost["waits"], train["after"]["evicted"]) == (not starts_on, 0)


def test_the_text_names_who_is_evicted_to_make_room(shell):
    simulation = Simulation(load_conf(None))
    urgent = timed(job("urgent", cpu=4, priorityClassName="high"), "2h")
    simulation.apply(
        [thing("PriorityClass", "high", value=9), node("n2"), job("batch", cpu=4), timed(node(), "2h"), urgent]
    )
    simulation.apply([timed(pod("latest", cpu=9), "3h")])
    simulation.settle()
    text = drain(shell, list(simulation.api.objects()), nodes=["node/n1"], output="text")
    assert "Job default/urgent default 1 pod drained 1 → 1 4.1 core hours restarts on n2" in text
    assert "Job default/batch default loses 1 pod 1 → 0 12.1 core hours preempted" in text
    assert "Draining n1 would evict 1 pod. Work lost: 16.1 core hours, 4.0 pod hours." in text


def test_pods_that_fall_with_a_drained_one_are_counted(shell):
    train = volcano_job(policies=[{"event": "PodEvicted", "action": "RestartJob"}])
    cost = drain(shell, [node(), node("n2"), train], [node("n3")])["jobs"]["default/train"]["cost"]
    assert (cost["drained"], cost["stopped"], cost["breaks_gang"]) == (1, 2, True)
    assert (cost["starts_on"], cost["lost_hours"]) == ({"n2": 1, "n3": 1}, None)


def test_a_workload_is_a_gang_too(shell):
    answer = drain(shell, [node(), node("n2"), *kueue(cpu=8), queued(job(pods=2, cpu=4))], [node("n3")])
    cost = answer["jobs"]["default/train"]["cost"]
    assert (cost["drained"], cost["breaks_gang"], cost["starts_on"]) == (1, True, {"n3": 1})


def test_no_pod_moves_to_another_drained_node(shell):
    answer = drain(shell, [node(), deployment()], [node("n2"), node("n3", cpu=1)], nodes=["n1", "n2", "n1"])
    web = answer["jobs"]["default/web"]
    assert (answer["drain"]["nodes"], web["cost"]["starts_on"], web["after"]["pending"]) == (["n1", "n2"], {"n3": 1}, 1)


def test_a_new_node_can_be_tried_with_the_drain(shell):
    arguments = "--snapshot", shell.file(node(), deployment()), "-f", shell.file(node("new")), "--drain", "n1"
    assert shell.json("diff", *arguments, status=1)["jobs"]["default/web"]["cost"]["starts_on"] == {"new": 2}


def test_daemon_set_and_mirror_pods_stay(shell):
    mirror = merge(pod("static", nodeName="n1"), {"metadata": {"annotations": {"kubernetes.io/config.mirror": "x"}}})
    pods = owned(pod("agent", nodeName="n1"), "DaemonSet", "ds"), owned(pod("etcd", nodeName="n1"), "Node", "n1")
    answer = drain(shell, [node(), mirror, *pods], status=0)
    assert (answer["jobs"], answer["drain"]["evicted"]) == ({}, [])
    assert answer["drain"]["staying"] == ["default/agent", "default/etcd", "default/static"]


def test_a_bare_pod_is_lost_for_good(shell):
    text = drain(shell, [node(), pod("[red]p")], [node("n2")], output="text")
    assert "Pod default/[red]p default 1 pod drained 1 → 0 is not replaced" in text
    assert "needs --force for pods without a controller: default/[red]p." in text


@pytest.mark.parametrize(
    ("budgets", "spare", "evicted", "blocked"),
    [
        param([budget(maxUnavailable=1)], 4, 3, [], id="one at a time"),
        param([budget(maxUnavailable=1)], 1, 2, [["default/b"]], id="until a replacement finds no room"),
        param([budget(minAvailable=3)], 4, 0, [["default/b"]] * 3, id="none may go"),
        param([budget(minAvailable=3, selector={"matchLabels": {"app": "y"}})], 4, 3, [], id="other pods' budget"),
        param([merge(budget(minAvailable=3), {"metadata": {"namespace": "far"}})], 4, 3, [], id="another namespace"),
        param([budget(minAvailable=0), budget("c", minAvailable=0)], 4, 0, [["default/b", "default/c"]] * 3, id="two"),
    ],
)
def test_budgets(shell, budgets, spare, evicted, blocked):
    outcome = drain(shell, [node(), deployment(replicas=3), *budgets], [node("n2", cpu=spare)])["drain"]
    assert (len(outcome["evicted"]), [each["budgets"] for each in outcome["blocked"]]) == (evicted, blocked)


@pytest.mark.parametrize(
    ("spec", "evicted"),
    [
        param({"minAvailable": 1}, ["default/sick"], id="the budget is met"),
        param({"minAvailable": 2}, [], id="the budget is not met"),
        param({"minAvailable": 2, "unhealthyPodEvictionPolicy": "AlwaysAllow"}, ["default/sick"], id="always"),
    ],
)
def test_a_pod_that_is_not_ready_may_go_without_using_the_budget(shell, spec, evicted):
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "False"}]}
    objects = [node(), pod(), merge(pod("sick", nodeName="n1"), {"status": status}), budget(**spec)]
    assert drain(shell, objects)["drain"]["evicted"] == evicted


def test_the_text_names_the_budget_that_blocks(shell):
    text = drain(shell, [node(), pod(), budget(minAvailable=1)], output="text")
    assert "not finish: PodDisruptionBudget default/b keeps default/p (healthy pods: 1 now, 1 needed)." in text


def test_a_job_that_ends_during_a_slow_drain_is_not_its_doing(shell):
    slow = deployment(replicas=3, kind="StatefulSet", terminationGracePeriodSeconds=300)
    ends = merge(job("ends"), {"spec": {"activeDeadlineSeconds": 500}})
    later = [node("n2", cpu=8), merge(ends, {"spec": {"template": {"spec": {"nodeName": "n2"}}}})]
    answer = drain(shell, [node(), slow, budget(maxUnavailable=1)], [*later, timed(pod(nodeName="n2"), run_time="400")])
    assert {key: each["cost"]["starts_on"] for key, each in answer["jobs"].items()} == {"default/web": {"n2": 3}}


@pytest.mark.parametrize(("name", "hint"), [("gpu1", "did you mean 'gpu-1'?"), ("x", "it has gpu-1")])
@pytest.mark.parametrize("run_time", [None, "1h"])
def test_an_unknown_node_is_named(shell, name, hint, run_time):
    text = drain(shell, [node("gpu-1"), timed(pod(), run_time=run_time)], nodes=[name], status=2, output="text")
    assert f"--drain: there is no node {name!r} in 0.yaml; {hint}" in text


@pytest.mark.parametrize("saved", [False, True])
def test_it_looks_ahead_until_a_broken_gang_lets_go(shell, saved):
    steps = [node(), node("n2"), timed(volcano_job(), run_time="9h")], [timed(job("small", cpu=4), "1h")]
    if saved:
        simulation = Simulation(load_conf(None))
        simulation.apply([node(), node("n2"), volcano_job()])
        simulation.settle()
        simulation.apply([job("small", cpu=4)])
        simulation.settle()
        steps = (list(simulation.api.objects()),)
    jobs = drain(shell, *steps)["jobs"]
    train = jobs["default/train"]
    assert (train["after"]["running"], train["cost"]["stopped"], jobs["default/small"]["effect"]) == (0, 2, "starts")
    assert "default/small can use its room" in train["reason"]
    assert "below its minimum; loses 1 more pod on other nodes (it has lacked" in drain(shell, *steps, output="text")
