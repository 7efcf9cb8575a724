"""A gang that loses part of its minimum heals, or lets go if that helps."""

import pytest
from pytest import param

from pumice.manifests.kinds import POD, WORKLOAD
from pumice.manifests.writes import Outcome
from pumice.model.records import Evicted
from pumice.model.values import format_time
from pumice.simulator.controllers.taints import TaintEvictions
from pumice.testing import objects
from tests.integrations import objects as kueue
from tests.promises.volcano_side import ONE_RACK, hyper_node
from tests.volcano.vcjobs import end, retries, status, task, vcjob

UNREACHABLE = "node.kubernetes.io/unreachable"


def gang(name, pods=2, cpu=8, pod=None, **spec):
    return vcjob(task(replicas=pods, cpu=cpu, pod={"schedulerName": "pumice", **(pod or {})}), name=name, **spec)


def nodes(cluster, *names, **options):
    for name in names:
        cluster.node(name, cpu=8, **options)
    return cluster


def model_job(cluster, name="job"):
    (job,) = cluster.simulation.model_jobs(f"default/{name}")
    return job


def let_go(run):
    return [record for record in run.records if isinstance(record, Evicted) and record.action == "let-go"]


@pytest.fixture
def broken(cluster):
    """The Volcano Job `job` ran on n1 and n2, and has just lost n1."""
    nodes(cluster, "n1", "n2").apply(gang("job")).settle()
    cluster.delete("n1", "Node").settle()
    return cluster


def test_it_lets_go_after_heal_within_and_keeps_its_place_and_its_retries(cluster):
    policies = [{"event": "PodFailed", "action": "RestartJob"}]
    nodes(cluster, "n1", "n2").apply(gang("job", policies=policies)).settle()
    cluster.apply(gang("small", 1), gang("later")).delete("n1", "Node")
    assert not cluster.settle(wait=590).evicted
    run = cluster.settle(wait=20)
    assert (run.lost, run.running) == ({"job": 1}, {"small"})
    assert any(event.reason == "Evict" and "more than 10m" in event.message for event in run.events)
    (eviction,) = (entry for entry in cluster.story("job") if entry.event == "evicted")
    assert eviction.reason.code == "BrokenGang" and "and default/small can use its room" in eviction.message
    run = nodes(cluster, "n3").delete(gang("small")).settle()
    assert (run.pods["job"], run.pods["later"], retries(cluster)) == (2, 0, 0)


@pytest.mark.parametrize(("other", "lets_go"), [
    param(gang("other", 1), True, id="it fits"),
    param(gang("other", 2, cpu=4), True, id="its whole gang fits"),
    param(gang("other", 2), False, id="it is too large"),
    param(gang("other", 1, pod={"nodeSelector": {"pool": "none"}}), False, id="it needs other nodes"),
    param(gang("other", 1, queue="tight"), False, id="its queue has no room"),
])  # fmt: skip
def test_a_job_that_arrives_later_counts_only_if_it_could_start(broken, other, lets_go):
    assert not broken.queue("tight", capability={"cpu": 4}).settle(wait="1h").evicted
    run = broken.apply(other).settle(wait=5)
    assert (run.evicted, run.running) == (({"job"}, {"other"}) if lets_go else (set(), {"job"}))


def test_it_looks_again_when_room_is_freed(cluster):
    nodes(cluster, "n1", "n2").apply(gang("job")).settle()
    cluster.node("half", cpu=4).running("filler", cpu=4, on="half").delete("n1", "Node").submit("wide", pods=3, cpu=4)
    assert not cluster.settle(wait="1h").evicted
    assert cluster.delete("filler").settle(wait=5).running == {"wide"}


def test_heal_within_is_an_argument(broken):
    conf = "actions: allocate\nconfigurations: [{name: allocate, arguments: {healWithin: 1m}}]\n"
    broken.submit("small", cpu=8)
    assert not broken.settle(conf=conf + "tiers: [{plugins: [{name: gang}]}]", wait=50).evicted
    assert broken.settle(wait=15).evicted == {"job"}


def test_a_restart_counts_anew(broken):
    broken.submit("small", cpu=8).settle(wait="9m")
    assert not broken.restart().settle(wait=590).evicted
    assert broken.settle(wait=20).evicted == {"job"}


def test_a_gang_that_has_healed_gets_its_full_time_again(broken):
    broken.submit("small", cpu=8, spec={"nodeSelector": {"old": "yes"}}).settle(wait="9m")
    nodes(nodes(broken, "n3"), "n2", labels={"old": "yes"}).settle(wait="9m")
    assert not broken.delete("n3", "Node").settle(wait="9m").evicted
    assert broken.settle(wait="2m").evicted == {"job"}


def test_a_veto_holds_until_it_ends(cluster):
    cluster.queue("default", annotations={"pumice.dev/min-runtime": "1h"})
    nodes(cluster, "n1", "n2").apply(gang("job")).settle(["gang", "min-runtime"])
    assert not cluster.delete("n1", "Node").submit("small", cpu=8).settle(wait="59m").evicted
    assert model_job(cluster).breakage.kept_because.code == "MinRuntime"
    assert cluster.settle(wait="2m").running == {"small"}


def test_a_gang_without_a_replacement_is_left_alone(cluster):
    pods = [objects.pod(f"p{n}", {"cpu": 8}, {"annotations": {objects.GROUP_NAME: "bare"}}) for n in (1, 2)]
    pods = [pod | {"spec": pod["spec"] | {"schedulerName": "pumice"}} for pod in pods]
    nodes(cluster, "n1", "n2").apply(objects.pod_group("bare", minMember=2), *pods).settle()
    run = cluster.delete("n1", "Node").submit("small", cpu=8).settle(wait="1h")
    assert (run.evicted, run.running) == (set(), {"bare"})


def test_of_two_broken_gangs_the_younger_lets_go_for_the_other(cluster):
    nodes(cluster, "n1", "n2").apply(gang("old")).settle()
    nodes(cluster, "n3", "n4").apply(gang("young")).settle()
    run = cluster.delete("n1", "Node").delete("n3", "Node").settle(wait="1h")
    assert (run.lost, run.pods["old"]) == ({"young": 1}, 2)


def test_as_many_gangs_let_go_as_a_job_needs(cluster):
    for name in "abc":
        nodes(cluster, f"{name}1", labels={"own": name})
        nodes(cluster, f"{name}2", labels={"own": name}).apply(gang(name, pod={"nodeSelector": {"own": name}})).settle()
    for name in "abc":
        cluster.delete(f"{name}1", "Node")
    run = cluster.submit("wide", pods=2, cpu=8).settle(wait="1h")
    assert (run.evicted, run.running) == ({"b", "c"}, {"a", "wide"})


def test_it_starts_whole_in_another_rack(cluster):
    nodes(cluster, "a1", "a2").apply(*(hyper_node(rack, 1, "Node", [f"{rack}1", f"{rack}2"]) for rack in "ab"))
    cluster.apply(gang("job", networkTopology=ONE_RACK)).settle(["gang", "network-topology-aware"])
    assert nodes(cluster, "b1", "b2").delete("a1", "Node").settle(wait="9m").nodes["job"] == {"a2": 1}
    run = cluster.settle(wait="1h")
    assert (run.nodes["job"], len(let_go(run))) == ({"b1": 1, "b2": 1}, 1)


def unreachable(cluster, name, ago=0):
    taint = {"key": UNREACHABLE, "effect": "NoExecute", "timeAdded": format_time(cluster.now - ago)}
    node = objects.node(name, {"cpu": 8}, taints=[taint])
    cluster.apply(node | {"status": node["status"] | {"conditions": [{"type": "Ready", "status": "Unknown"}]}})


def tolerating(**seconds):
    return {"tolerations": [{"key": UNREACHABLE, "operator": "Exists", "effect": "NoExecute", **seconds}]}


@pytest.mark.parametrize(("pod", "ago", "lost_after"), [
    param({}, 0, 300, id="by default"),
    param({}, 100, 200, id="from when the taint was added"),
    param(tolerating(tolerationSeconds=20), 0, 20, id="its own toleration"),
    param(tolerating(), 0, None, id="tolerated for ever"),
])  # fmt: skip
def test_a_pod_is_lost_when_its_toleration_runs_out(cluster, monkeypatch, pod, ago, lost_after):
    monkeypatch.setattr(TaintEvictions, "reconcile", lambda self, key: None)  # Kubernetes does not delete it.
    nodes(cluster, "n1", "n2").apply(gang("job", pod=pod)).settle(wait="1h")
    unreachable(cluster, "n1", ago)
    job, simulation = model_job(cluster), cluster.simulation
    simulation.settle(simulation.now + (lost_after or 9000) - 2)
    assert not job.is_broken
    simulation.settle(simulation.now + 3)
    assert (job.is_broken, job.queue.allocated["cpu"]) == ((True, 8000) if lost_after else (False, 16000))
    node = objects.node("n1", {"cpu": 8})
    cluster.apply(node | {"status": node["status"] | {"conditions": [{"type": "Ready", "status": "True"}]}}).settle()
    assert (job.is_broken, job.seated, job.lost, status(cluster)["state"].get("reason")) == (False, 2, {}, None)


def test_a_pod_is_judged_by_the_taint_that_its_node_has_now(cluster):
    nodes(cluster, "n1", "n2").apply(gang("job", pod=tolerating())).settle()
    node = objects.node("n1", {"cpu": 8})
    cluster.apply(node | {"status": node["status"] | {"conditions": [{"type": "Ready", "status": "False"}]}})
    cluster.simulation.settle(cluster.now + 60)
    unreachable(cluster, "n1")
    run = cluster.submit("small", cpu=8).settle(wait="1h")
    assert (run.evicted, model_job(cluster).is_broken) == (set(), False)


def strand(cluster, node):
    """Make a node unreachable, with its pod long past its grace period."""
    api = cluster.simulation.api
    (pod,) = (pod for pod in api.all(POD).values() if pod["spec"].get("nodeName") == node)
    unreachable(cluster, node)
    api.delete(POD, pod, grace=0)
    gone_by = {"deletionTimestamp": "2019-12-31T00:00:00Z", "deletionGracePeriodSeconds": 30}
    cluster.apply(pod | {"metadata": pod["metadata"] | gone_by})
    return pod["metadata"]


def test_a_volcano_job_makes_no_second_copy_of_a_stuck_pod_but_lets_go(cluster):
    nodes(cluster, "n1", "n2").apply(gang("job")).settle()
    stuck = strand(cluster, "n1")
    assert not cluster.submit("small", cpu=8).settle(wait="9m").evicted
    assert status(cluster)["state"]["reason"] == "PodStuck"
    assert cluster.settle(wait="2m").running >= {"small"}
    assert cluster.get(stuck["name"], "Pod")["metadata"]["uid"] == stuck["uid"]
    run = nodes(cluster, "n3", "n4").delete("n1", "Node").settle()
    assert (run.pods["job"], status(cluster)["state"].get("reason")) == (2, None)


def test_a_gang_whose_succeeded_pods_are_deleted_is_not_broken(cluster):
    group = {"annotations": {objects.GROUP_NAME: "bare"}}
    pods = [objects.pod(f"job-{n}", {"cpu": 1}, group, schedulerName="pumice") for n in range(3)]
    cluster.node("n1").apply(objects.pod_group("bare", minMember=3), *pods).settle()
    end(cluster, "0")
    cluster.settle()
    cluster.delete(pods[0]).settle()
    assert not cluster.job("bare").is_broken
    cluster.delete(pods[1]).settle()
    assert cluster.job("bare").is_broken
    cluster.delete("bare").settle()
    assert not cluster.job("bare").is_broken


def test_a_volcano_job_is_broken_by_a_loss_after_its_minimum_fell(cluster):
    nodes(cluster, "n1", "n2", "n3").apply(gang("job", 3)).settle()
    end(cluster, "worker-0")
    cluster.settle()
    cluster.delete("n1", "Node").settle()
    assert not model_job(cluster).is_broken
    cluster.delete("n2", "Node").settle()
    assert model_job(cluster).is_broken


def test_scaling_down_breaks_nothing(cluster):
    nodes(cluster, "n1", "n2", "n3").apply(gang("job", 3)).settle()
    assert cluster.apply(gang("job", 2)).settle().pods["job"] == 2 and not model_job(cluster).is_broken


def test_a_gang_that_is_half_bound_on_its_second_start_is_rolled_back(cluster):
    cluster.node("n1").submit("job", pods=2).settle()
    cluster.simulation.refuse = lambda write: Outcome(403) if (write.verb, write.name) == ("bind", "job-1") else None
    cluster.delete("job-0", "Pod").delete("job-1", "Pod")
    cluster.settle()
    assert not cluster.job("job").is_broken
    records = cluster.settle(wait=70).records
    assert [record.action for record in records if isinstance(record, Evicted)] == ["rollback"]


def queued(name, pods, **options):
    return kueue.job(name, pods, cpu=8, **options)


def workload(cluster, name):
    return next(obj for key, obj in cluster.simulation.api.all(WORKLOAD).items() if f"job-{name}-" in key)


@pytest.mark.parametrize("restart", [False, True])
def test_a_workload_lets_go_for_one_that_waits_for_its_quota(cluster, restart):
    nodes(cluster, "n1", "n2").apply(kueue.flavor(), *kueue.queues(cpu=16), queued("train", 2)).settle()
    cluster.apply(queued("wide", 2)).settle()
    cluster.apply(queued("small", 1)).delete("n1", "Node").settle()
    assert not (cluster.restart() if restart else cluster).settle(wait=590).evicted
    run = cluster.settle(wait=20)
    assert (run.evicted, run.running, len(let_go(run))) == ({"train"}, {"small"}, 2)
    said = kueue.conditions(workload(cluster, "train"))
    assert (said["Evicted"], said["Requeued"][0], "Preempted" in said) == (("True", "NodeFailures"), "True", False)
    cluster.settle(wait="1h")
    run = nodes(cluster, "n3").delete(queued("small", 1)).settle()
    assert (run.pods["train"], run.pods["wide"]) == (2, 0)


def test_a_workload_that_let_go_preempts_only_to_run_but_gets_idle_quota_for_an_autoscaler(cluster):
    nodes(cluster, "n1", "n2").apply(kueue.flavor(), *kueue.queues(cpu=16), kueue.priority("high", 9))
    cluster.apply(queued("train", 2, rank="high")).settle()
    run = cluster.apply(queued("small", 1)).delete("n1", "Node").settle(wait="2h")
    assert (run.lost, run.running) == ({"train": 2}, {"small"})
    assert cluster.delete(queued("small", 1)).settle().admitted == {"train"}


@pytest.mark.parametrize(("strategy", "other"), [
    param("BestEffortFIFO", queued("other", 2), id="the other does not fit the nodes"),
    param("StrictFIFO", queued("other", 1), id="the other may not pass it"),
])  # fmt: skip
def test_a_workload_stays_if_its_quota_is_of_no_use(cluster, strategy, other):
    nodes(cluster, "n1", "n2").apply(kueue.flavor(), *kueue.queues(cpu=16, queueingStrategy=strategy))
    cluster.apply(queued("train", 2)).settle()
    assert not cluster.apply(other).delete("n1", "Node").settle(wait="1h").evicted


def test_a_workload_heals_within_its_rack_or_moves_whole(cluster):
    def rack(name, *numbers):
        for number in numbers:
            cluster.node(f"{name}{number}", cpu=8, labels={"pool": "all", "rack": name})

    topology = kueue.obj(kueue.V2, "Topology", "racks", levels=[{"nodeLabel": "rack"}])
    train = queued("train", 2)
    train["spec"]["template"]["metadata"] = {"annotations": {f"{kueue.K}podset-required-topology": "rack"}}
    rack("a", 1, 2)
    cluster.apply(topology, kueue.flavor(nodeLabels={"pool": "all"}, topologyName="racks"), *kueue.queues(cpu=16))
    cluster.apply(train).settle()
    rack("b", 1, 2)
    rack("a", 3)
    assert cluster.delete("a1", "Node").settle().nodes["train"] == {"a2": 1, "a3": 1}
    assert cluster.delete("a2", "Node").settle(wait="9m").nodes["train"] == {"a3": 1}
    assert cluster.settle(wait="2m").nodes["train"] == {"b1": 1, "b2": 1}


def test_a_workload_moves_to_another_flavor(cluster):
    queue, local = kueue.queues(cpu=16, flavor="a")
    (group,) = queue["spec"]["resourceGroups"]
    group["flavors"].append(group["flavors"][0] | {"name": "b"})
    for pool in "ab":
        nodes(cluster, f"{pool}1", f"{pool}2", labels={"pool": pool}).apply(
            kueue.flavor(pool, nodeLabels={"pool": pool})
        )
    cluster.apply(queue, local, queued("train", 2)).settle()
    run = cluster.delete("a1", "Node").settle(wait="1h")
    assert (run.nodes["train"], run.lost) == ({"b1": 1, "b2": 1}, {"train": 2})


def test_the_job_that_a_gang_lets_go_for_gets_the_room_although_another_has_a_reservation(cluster):
    nodes(cluster, "n1", "n2").apply(gang("job")).settle()
    nodes(cluster, "n3").apply(gang("long", 1)).settle(wait="1h")
    cluster.apply(gang("wide", 2)).settle(wait="1h")
    run = cluster.apply(gang("small", 1)).delete("n1", "Node").settle(wait="12m")
    assert (run.evicted, run.running) == ({"job"}, {"long", "small"})


def test_the_nodes_that_a_gang_moves_to_are_held_while_its_old_pods_stop(cluster):
    nodes(cluster, "a1", "a2").apply(*(hyper_node(rack, 1, "Node", [f"{rack}1", f"{rack}2"]) for rack in "ab"))
    cluster.apply(gang("job", networkTopology=ONE_RACK)).settle(["gang", "network-topology-aware"])
    nodes(cluster, "b1", "b2").delete("a1", "Node").settle(wait=590)
    cluster.simulation.settle(cluster.simulation.now + 15)
    cluster.apply(gang("newcomer", 1, pod={"nodeSelector": {"kubernetes.io/hostname": "b1"}}))
    assert cluster.settle(wait="1m").nodes["job"] == {"b1": 1, "b2": 1}
