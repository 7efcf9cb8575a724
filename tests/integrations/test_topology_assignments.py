"""Topology for the pods of another scheduler: the assignment, its room, and its failed nodes."""

import json
import random
from collections import Counter

import pytest
from pytest import param

from pumice.api.job_kinds import PodSet
from pumice.controllers.integrations.workloads import job_pod_sets
from pumice.manifests.kinds import BATCH_JOB, NODE, POD
from pumice.manifests.kueue.ranks import pod_set_places
from pumice.manifests.kueue.topology import read_assignments, with_assignments
from pumice.manifests.pod_status import is_live
from pumice.model.topology_assignment import TopologyAssignment
from tests.integrations.objects import (
    V2,
    K,
    app_wrapper,
    conditions,
    flavor,
    job,
    leader_worker_set,
    obj,
    pod,
    pods,
    priority,
    queued,
    queues,
    ray_cluster_spec,
    ray_job,
    replicated,
    runtime,
    said,
    spark,
    template,
    train_job,
    workloads,
)
from tests.kueue.objects import provisioned_queue
from tests.kueue.test_provisioning import answer, stored

HOST, INDEX = "kubernetes.io/hostname", "batch.kubernetes.io/job-completion-index"
THEIRS = "default-scheduler"
OWN_GATE = {"schedulingGates": [{"name": "example.com/wait"}]}


def add_nodes(cluster, names, **labels):
    """Nodes of 2 CPUs, each in the rack that its name begins with."""
    for name in names.split():
        cluster.node(name, cpu=2, labels={"pool": "all", "rack": name[0], HOST: name, **labels})
    return cluster


def racks(cluster, names, levels=("rack", HOST), queue=None):
    topology = obj(V2, "Topology", "racks", levels=[{"nodeLabel": each} for each in levels])
    nodes = flavor(nodeLabels={"pool": "all"}, topologyName="racks")
    return add_nodes(cluster, names).apply(topology, nodes, *queue or queues(cpu=100), priority("high", 100))


def wishes(**asked):
    return {f"{K}podset-{name.replace('_', '-')}": text for name, text in asked.items()}


def train(count, cpu=2, name="train", scheduler=THEIRS, rank=None, pod=None, **asked):
    pod = {"scheduler": scheduler, **(pod or {})}
    made = job(name, count, cpu, rank=rank, pod=pod, completions=count, completionMode="Indexed")
    made["spec"]["template"]["metadata"] = {"annotations": wishes(**asked)}
    return made


def by_rank(cluster, name="train"):
    live = (each for each in pods(cluster) if each["status"]["phase"] in ("Pending", "Running"))
    own = (each for each in live if each["metadata"]["name"].startswith(name))
    return [each["spec"].get("nodeName") for each in sorted(own, key=lambda it: int(it["metadata"]["labels"][INDEX]))]


def workload_of(cluster, name="train"):
    [workload] = (each for each in workloads(cluster) if name in each["metadata"]["name"])
    return workload


def given(cluster, name="train"):
    return workload_of(cluster, name)["status"]["admission"]["podSetAssignments"][0]


def places(cluster, name="train"):
    return ["/".join(place) for place in read_assignments(workload_of(cluster, name))["main"].places]


def test_the_assignment_is_written_as_kueue_writes_it_and_each_rank_goes_to_its_place(cluster):
    racks(cluster, "a1 b1 b2").apply(train(3, 1, required_topology="rack")).settle()
    values = [{"individual": {"prefix": "b", "roots": ["1", "2"]}}]
    part = {"domainCount": 2, "valuesPerLevel": values, "podCounts": {"individual": [2, 1]}}
    assert given(cluster)["topologyAssignment"] == {"levels": [HOST], "slices": [part]}
    assert by_rank(cluster) == ["b1", "b1", "b2"]


@pytest.mark.parametrize("version", ["v1beta1", "v1beta2"])
def test_an_assignment_is_read_as_it_was_written(version):
    made = {"main": TopologyAssignment(("zone", "rack"), (("z", "r"), ("z", "r1"), ("z", "r1"), ("z", "r")))}
    admission = with_assignments({"podSetAssignments": [{"name": "main"}]}, made, f"{K}{version}")
    assert ("domains" in admission["podSetAssignments"][0]["topologyAssignment"]) == (version == "v1beta1")
    assert read_assignments({"status": {"admission": admission}}) == made


LAYERS = json.dumps([{"topology": "rack", "size": 4}, {"topology": HOST, "size": 2}])


@pytest.mark.parametrize("scheduler", [THEIRS, "pumice"])
@pytest.mark.parametrize(("nodes", "count", "cpu", "asked", "racks_by_rank"), [
    param("a1 b1 b2", 2, 2, {"required_topology": "rack"}, ["bb"], id="required"),
    param("a1 b1", 2, 2, {"required_topology": "rack"}, [""], id="required waits"),
    param("a1 b1", 2, 2, {"preferred_topology": "rack"}, ["ab", "ba"], id="preferred spreads"),
    param("a1 b1", 2, 2, {"unconstrained_topology": "true"}, ["ab", "ba"], id="unconstrained"),
    param("a1 b1", 2, 2, {}, ["ab", "ba"], id="implied"),
    param("a1 b1 b2 c1 c2", 5, 2, {"slice_required_topology": "rack", "slice_size": "2"}, ["bbcca", "ccbba"],
          id="the incomplete slice is last"),
    param("a1 b1 b2 c1 c2", 8, 1, {"slice_required_topology_constraints": LAYERS}, ["bbbbcccc", "ccccbbbb"],
          id="layers"),
    param("a1 a2 a3 a4", 4, 2, {"slice_required_topology_constraints": LAYERS}, [""], id="an inner layer waits"),
])  # fmt: skip
def test_a_request_holds_under_any_scheduler(cluster, scheduler, nodes, count, cpu, asked, racks_by_rank):
    racks(cluster, nodes).apply(train(count, cpu, scheduler=scheduler, **asked)).settle()
    assert "".join(name[0] for name in by_rank(cluster)) in racks_by_rank


def test_without_a_hostname_level_the_other_scheduler_picks_the_node(cluster):
    racks(cluster, "a1 b1 b2", levels=["rack"]).apply(train(2, required_topology="rack")).settle()
    assert places(cluster) == ["b", "b"] and sorted(by_rank(cluster)) == ["b1", "b2"]


def test_a_hold_moves_within_its_domain_when_another_pod_has_come_to_its_node(cluster):
    racks(cluster, "a1 a2", levels=["rack"]).apply(train(1, pod=OWN_GATE, required_topology="rack")).settle()
    cluster.apply(train(1, name="second", required_topology="rack")).settle()
    assert by_rank(cluster, "second") == ["a1"]
    assert not cluster.submit("plain", cpu=2).settle().running - {"second"}


def test_a_request_waits_while_there_are_no_nodes(cluster):
    assert not racks(cluster, "").apply(train(1, required_topology="rack")).settle().admitted
    assert add_nodes(cluster, "a1").settle().pods["train"] == 1


def test_a_conf_without_predicates_assigns_no_node_that_the_pods_could_not_use(cluster):
    racks(cluster, "b1").node("a1", cpu=2, labels={"rack": "a", HOST: "a1"})
    cluster.apply(train(1, required_topology="rack")).settle(plugins=["gang"])
    assert by_rank(cluster) == ["b1"]


@pytest.mark.parametrize("levels", [("rack", HOST), ("rack",)])
def test_the_room_is_held_until_the_pods_come_also_across_a_restart(cluster, levels):
    racks(cluster, "a1 a2", levels).apply(train(2, pod=OWN_GATE, required_topology="rack"))
    cluster.apply(train(1, name="later", required_topology="rack")).settle()
    cluster.submit("plain", cpu=2)
    for run in cluster.settle(), cluster.restart().settle():
        assert run.admitted & {"train", "later"} == {"train"} and not run.running
    run = cluster.delete("train", "Job").settle()
    assert run.running == {"plain", "later"}


def test_pods_that_have_come_take_no_more_room_than_their_own(cluster):
    racks(cluster, "a1 a2").apply(train(3, 1, required_topology="rack")).settle()
    assert cluster.submit("plain", cpu=1).settle().running == {"train", "plain"}


def test_a_pod_that_has_succeeded_gives_its_place_back_and_its_node_may_go(cluster):
    racks(cluster, "a1 a2").apply(train(2, required_topology="rack")).settle()
    first, api = min(pods(cluster), key=lambda each: each["spec"]["nodeName"]), cluster.simulation.api
    api.set_status(POD, first, {"phase": "Succeeded"})
    assert cluster.submit("plain", cpu=2).settle().nodes["plain"] == {"a1": 1}
    cluster.delete("a1", "Node").settle()
    assert by_rank(cluster) == ["a2"] and "Evicted" not in conditions(workload_of(cluster))


@pytest.mark.parametrize("victims_pod", [param({}, id="running"), param(OWN_GATE, id="still to come")])
def test_a_preemptor_gets_the_places_of_its_victim(cluster, victims_pod):
    racks(cluster, "a1 a2 b1").apply(train(2, pod=victims_pod, required_topology="rack")).settle()
    run = cluster.apply(train(2, name="urgent", rank="high", required_topology="rack")).settle()
    assert by_rank(cluster, "urgent") == ["a1", "a2"] and run.admitted == {"urgent"}
    assert "schedulingGates" not in cluster.get("train", "Job")["spec"]["template"]["spec"] or victims_pod


def test_a_failed_node_is_replaced_within_the_domain_and_no_other_pod_moves(cluster):
    racks(cluster, "b1 b2 b3").apply(train(3, required_topology="rack")).settle()
    add_nodes(cluster, "a1 a2 a3 b9").restart().delete("b1", "Node").settle()
    assert places(cluster) == by_rank(cluster) == ["b9", "b2", "b3"]
    assert "Evicted" not in conditions(workload_of(cluster))


def test_replacements_stay_with_their_slices(cluster):
    racks(cluster, "a1 a2 b1 b2").apply(train(4, slice_required_topology="rack", slice_size="2")).settle()
    add_nodes(cluster, "c1 c2 b3 a3").delete("a1", "Node").delete("b2", "Node").settle()
    assert by_rank(cluster) == ["a3", "a2", "b1", "b3"]


def test_a_preferred_topology_takes_a_replacement_from_further_away(cluster):
    racks(cluster, "a1 a2").apply(train(2, preferred_topology="rack")).settle()
    add_nodes(cluster, "b1").delete("a2", "Node").settle()
    assert by_rank(cluster) == ["a1", "b1"]


def test_without_a_replacement_the_workload_is_requeued(cluster):
    racks(cluster, "a1 a2").apply(train(2, required_topology="rack")).settle()
    run = add_nodes(cluster, "b1 b2").delete("a2", "Node").settle()
    assert by_rank(cluster) == ["b1", "b2"]
    assert said(run, "EvictedDueToNodeFailures")[0].startswith("a2 has failed")


def test_a_pod_that_waits_for_a_cordoned_node_is_made_anew_and_one_that_runs_there_stays(cluster):
    def cordon(name):
        node = cluster.get(name, "Node")
        return cluster.apply({**node, "metadata": {"name": name, "labels": node["metadata"]["labels"]}} | spec)

    spec = {"spec": {"unschedulable": True}}
    racks(cluster, "a1").apply(train(1, name="runs", required_topology="rack")).settle()
    add_nodes(cluster, "b1").apply(train(1, pod=OWN_GATE, required_topology="rack")).settle()
    add_nodes(cluster, "c1 c2"), cordon("a1"), cordon("b1")
    run = cluster.settle()
    assert by_rank(cluster, "runs") == ["a1"] and places(cluster) == ["c1"]
    [waiting] = (each for each in pods(cluster) if not each["spec"].get("nodeName"))
    assert waiting["spec"]["nodeSelector"][HOST] == "c1" and said(run, "UnschedulableOnAssignedNode")


def end(cluster, pod_name, phase="Succeeded"):
    [found] = (each for each in pods(cluster) if each["metadata"]["name"].startswith(pod_name) and is_live(each))
    cluster.simulation.api.set_status(POD, found, {"phase": phase})
    return cluster.settle()


def kubeflow(kind, field, version="v1", **counts):
    pods = template(2, THEIRS) | {"metadata": {"annotations": wishes(required_topology="rack")}}
    roles = {role: {"replicas": count, "template": pods} for role, count in counts.items()}
    return obj(f"kubeflow.org/{version}", kind, "train", queued(), **{field: roles})


@pytest.mark.parametrize("levels", [("rack", HOST), ("rack",)])
def test_a_failed_node_that_no_pod_waits_for_evicts_nothing(cluster, levels):
    racks(cluster, "a1 a2 a3", levels).apply(kubeflow("TFJob", "tfReplicaSpecs", Worker=3)).settle()
    first, second, _ = (each["metadata"]["name"] for each in pods(cluster))
    end(cluster, first)
    cluster.simulation.api.patch(NODE, cluster.get("a1", "Node"), {"spec": {"unschedulable": True}})
    assert not cluster.settle().evicted and not cluster.restart().settle().evicted
    run = end(cluster, second, "Failed")
    assert not run.evicted and run.nodes["train"] == {"a2": 1, "a3": 1}
    assert said(cluster.delete("a3", "Node").settle(), "EvictedDueToNodeFailures")


def test_a_job_ends_in_peace_on_a_cordoned_node(cluster):
    racks(cluster, "a1").apply(train(1)).settle()
    cluster.simulation.api.patch(NODE, cluster.get("a1", "Node"), {"spec": {"unschedulable": True}})
    cluster.settle()
    end(cluster, "train")
    assert "Finished" in conditions(workload_of(cluster)) and "Evicted" not in conditions(workload_of(cluster))


def test_a_stateful_set_can_be_scaled_off_a_cordoned_node(cluster):
    racks(cluster, "a1 a2").apply(replicated("StatefulSet", "db", 2, 2, THEIRS)).settle()
    cluster.simulation.api.patch(NODE, cluster.get("a2", "Node"), {"spec": {"unschedulable": True}})
    cluster.settle()
    run = cluster.apply(replicated("StatefulSet", "db", 1, 2, THEIRS)).settle(wait="1m")
    assert run.nodes["db"] == {"a1": 1} and not run.evicted


def test_a_group_that_loses_a_node_for_good_is_evicted(cluster):
    racks(cluster, "a1 a2").apply(*(pod(f"p{n}", 2, "g", scheduler=THEIRS) for n in range(2))).settle()
    assert said(cluster.delete("a1", "Node").settle(), "EvictedDueToNodeFailures")


@pytest.mark.parametrize("restarts", [False, True])
def test_a_pod_that_is_made_anew_is_not_sent_to_a_place_that_was_given_back(cluster, restarts):
    made = train(3, required_topology="rack")
    made["spec"]["completions"] = 4
    racks(cluster, "a1 a2 a3").apply(made).settle()
    end(cluster, "train-1"), end(cluster, "train-0")
    assert cluster.apply(train(1, name="other")).settle().nodes["other"] == {"a1": 1}
    end(cluster.restart() if restarts else cluster, "train-3", "Failed")
    assert by_rank(cluster) == ["a3", "a2"]


def test_a_groups_replacement_is_not_sent_to_a_place_that_was_given_back(cluster):
    def member(name):
        return pod(name, 2, "g", 2, wishes(required_topology="rack"), scheduler=THEIRS)

    racks(cluster, "a1 a2").apply(member("p0"), member("p1")).settle()
    end(cluster, "p0")
    cluster.apply(train(1, name="other")).settle()
    end(cluster, "p1", "Failed")
    cluster.apply(member("again")).settle()
    assert cluster.get("again", "Pod")["spec"]["nodeName"] == "a2"


def test_of_a_groups_surplus_pods_those_with_a_place_stay(cluster):
    asked, index = wishes(required_topology="rack"), f"{K}pod-group-pod-index"
    group = [pod(f"p{n}", 2, "g", 2, asked, {index: rank}, scheduler=THEIRS) for n, rank in enumerate("001")]
    racks(cluster, "a1 b1 b2").apply(*group).settle()
    assert {it["metadata"]["name"]: it["spec"]["nodeSelector"][HOST] for it in pods(cluster)} == {
        "p0": "b1",
        "p2": "b2",
    }


def test_a_stateful_sets_ranks_begin_at_its_first_ordinal(cluster):
    made = replicated("StatefulSet", "db", 4, 2, THEIRS, ordinals={"start": 1})
    made["spec"]["template"]["metadata"]["annotations"] = wishes(slice_required_topology="rack", slice_size="2")
    racks(cluster, "a1 a2 b1 b2").apply(made).settle()
    assert [cluster.get(f"db-{n}", "Pod")["spec"]["nodeName"] for n in range(1, 5)] == ["a1", "a2", "b1", "b2"]


def test_the_ranks_of_mpi_workers_begin_after_a_launcher_that_is_one_of_them(cluster):
    def offset():
        worker = cluster.get("train", "MPIJob")["spec"]["mpiReplicaSpecs"]["Worker"]["template"]
        return worker["metadata"]["annotations"].get(f"{K}pod-index-offset")

    made = kubeflow("MPIJob", "mpiReplicaSpecs", "v2beta1", Launcher=1, Worker=1)
    made["spec"]["runLauncherAsWorker"] = True
    racks(cluster, "a1 a2").apply(made).settle()
    assert offset() == "1"
    cluster.apply(train(2, name="urgent", rank="high")).settle()
    assert offset() is None


def test_a_pod_group_gets_its_places_as_it_is_released(cluster):
    asked, index = wishes(required_topology="rack"), f"{K}pod-group-pod-index"
    group = [pod(f"p{n}", 2, "g", 2, asked, {index: str(1 - n)}, scheduler=THEIRS) for n in range(2)]
    racks(cluster, "a1 b1 b2").apply(*group).settle()
    assert [each["spec"]["nodeName"] for each in pods(cluster)] == ["b2", "b1"]


@pytest.mark.parametrize("objects", [
    param([ray_job("x", submissionMode="K8sJobMode")], id="RayJob"),
    param([runtime(), train_job("x", numNodes=2)], id="TrainJob"),
    param([spark("x")], id="SparkApplication"),
    param([app_wrapper("x", job("inner", 2, queue=None))], id="AppWrapper"),
    param([replicated("Deployment", "x", 2)], id="Deployment"),
])  # fmt: skip
def test_the_pods_of_every_kind_get_their_places(cluster, objects):
    theirs = json.loads(json.dumps(objects).replace('"pumice"', f'"{THEIRS}"'))
    racks(cluster, "a1 a2 a3").apply(*theirs).settle()
    specs = [each["spec"] for each in pods(cluster)]
    assert len(specs) > 1 and all(spec["nodeSelector"][HOST] == spec["nodeName"] for spec in specs)
    assert not cluster.simulation.engine.cluster.ledger.assignment_holds


def test_a_stateful_set_keeps_its_rack(cluster):
    made = replicated("StatefulSet", "db", 2, 2, THEIRS)
    made["spec"]["template"]["metadata"]["annotations"] = wishes(required_topology="rack")
    assert racks(cluster, "a1 b1 b2").apply(made).settle().nodes["db"] == {"b1": 1, "b2": 1}


@pytest.mark.parametrize("leaders_scheduler", [THEIRS, "pumice"])
def test_a_leader_and_its_workers_share_their_domain(cluster, leaders_scheduler):
    made, meta = leader_worker_set("serve", 2, 3), {"annotations": wishes(required_topology="rack", group_name="g")}
    made["spec"]["leaderWorkerTemplate"] |= {
        "leaderTemplate": template(1, leaders_scheduler) | {"metadata": meta},
        "workerTemplate": template(2, THEIRS) | {"metadata": meta},
    }
    racks(cluster, "a1 b1 b2 b3 c1 c2 d1 d2 d3").apply(made).settle()
    group = "leaderworkerset.sigs.k8s.io/group-index"
    found = Counter((each["metadata"]["labels"][group], each["spec"]["nodeName"][0]) for each in pods(cluster))
    assert list(found.values()) == [3, 3]


@pytest.mark.parametrize(("labels", "annotations", "place"), [
    param({INDEX: "1", "jobset.sigs.k8s.io/job-index": "1", "jobset.sigs.k8s.io/replicatedjob-replicas": "2"}, {}, "3",
          id="JobSet"),
    param({"leaderworkerset.sigs.k8s.io/worker-index": "4", "apps.kubernetes.io/pod-index": "4"}, {}, "3", id="LWS"),
    param({"training.kubeflow.org/replica-index": "3"}, {f"{K}pod-index-offset": "1"}, "2", id="offset"),
    param({"own": "2"}, {f"{K}pod-group-pod-index-label": "own"}, "2", id="a named label"),
    param({INDEX: "9"}, {}, "0", id="out of range"),
    param({INDEX: "x"}, {}, "0", id="no number"),
])  # fmt: skip
def test_a_pods_rank_comes_from_its_operators_labels(labels, annotations, place):
    made = {"worker": TopologyAssignment((HOST,), tuple((str(rank),) for rank in range(4)))}
    workload = obj(V2, "Workload", "w", podSets=[{"name": "leader"}, {"name": "worker"}])
    workload["status"] = {"admission": with_assignments({"podSetAssignments": [{"name": "worker"}]}, made, V2)}
    [(_, selector)] = pod_set_places(workload)["worker"].selectors([obj("v1", "Pod", "p", labels, annotations)], [])
    assert selector == {HOST: place}


@pytest.mark.parametrize("scheduler", [THEIRS, "pumice"])
def test_with_a_provisioning_request_the_topology_waits_for_the_new_nodes(cluster, scheduler):
    updates = {"nodeSelector": [{"key": "batch", "valueFromProvisioningClassDetail": "Batch"}]}
    config, check, *_ = provisioned_queue("team", podSetUpdates=updates)
    team = queues(cpu=100, admissionChecksStrategy={"admissionChecks": [{"name": "grow"}]})
    racks(cluster, "a1", queue=(config, check, *team))
    cluster.apply(train(2, scheduler=scheduler, required_topology="rack")).settle()
    assert len(stored(cluster)) == 1 and "topologyAssignment" not in given(cluster)
    answer(add_nodes(cluster, "b1 b2"), "Provisioned", provisioningClassDetails={"Batch": "new"})
    if scheduler == THEIRS:
        assert given(cluster)["delayedTopologyRequest"] == "Pending"
        assert conditions(workload_of(cluster))["Admitted"] == ("False", "PendingDelayedTopologyRequests")
    add_nodes(cluster.restart(), "c1 c2", batch="new").settle()
    assert sorted(by_rank(cluster)) == ["c1", "c2"]
    assert given(cluster).get("delayedTopologyRequest") == ("Ready" if scheduler == THEIRS else None)


def elastic(count):
    return job("grows", count, 2, annotations={f"{K}elastic-job": "true"}, pod={"scheduler": THEIRS})


def test_an_elastic_job_grows_beside_the_room_that_is_held_for_others(cluster):
    racks(cluster, "a1 a2 a3 a4").apply(train(2, pod=OWN_GATE)).settle()
    assert cluster.apply(elastic(1)).settle().nodes["grows"] == {"a3": 1}
    for count, nodes in (3, "a3"), (2, "a3 a4"), (1, "a3"), (2, "a3 a4"):
        cluster.simulation.api.patch(BATCH_JOB, cluster.get("grows", "Job"), {"spec": {"parallelism": count}})
        run = cluster.settle(wait="1m")
        assert sorted(run.nodes["grows"]) == nodes.split()
        assert not said(run, "Stopped") and not said(run, "UnschedulableOnAssignedNode")
    assert sorted(add_nodes(cluster, "a5").delete("a4", "Node").settle().nodes["grows"]) == ["a3", "a5"]


def test_an_elastic_pod_set_grows_from_nothing_to_its_places(cluster):
    made = obj("ray.io/v1", "RayCluster", "ray", queued(), {f"{K}elastic-job": "true"}, **ray_cluster_spec(0))
    racks(cluster, "a1 a2").apply(json.loads(json.dumps(made).replace('"pumice"', f'"{THEIRS}"'))).settle()
    api, made = cluster.simulation.api, cluster.get("ray", "RayCluster")
    groups = [each | {"replicas": 2} for each in made["spec"]["workerGroupSpecs"]]
    api.patch(api.kind_of(made), made, {"spec": {"workerGroupSpecs": groups}})
    assert cluster.settle().pods["ray"] == 3
    assert all(each["spec"]["nodeSelector"][HOST] == each["spec"]["nodeName"] for each in pods(cluster))


def provisioned_racks(cluster, names, **config):
    config, check, *_ = provisioned_queue("team", **config)
    team = queues(cpu=100, admissionChecksStrategy={"admissionChecks": [{"name": "grow"}]})
    return racks(cluster, names, queue=(config, check, *team))


def test_a_workload_that_has_lost_a_node_asks_the_autoscaler_again_at_once(cluster):
    provisioned_racks(cluster, "a1 a2").apply(train(2, required_topology="rack")).settle()
    answer(cluster, "Provisioned")
    assert said(cluster.delete("a1", "Node").settle(), "EvictedDueToNodeFailures")
    assert len(stored(cluster)) == 1 and given(cluster)["delayedTopologyRequest"] == "Pending"


def test_a_pod_set_that_shrinks_to_nothing_while_its_nodes_come_needs_no_place(cluster):
    provisioned_racks(cluster, "a1").apply(kubeflow("TFJob", "tfReplicaSpecs", Chief=1, Worker=1)).settle()
    api, made = cluster.simulation.api, cluster.get("train", "TFJob")
    api.patch(api.kind_of(made), made, {"spec": {"tfReplicaSpecs": {"Worker": {"replicas": 0}}}})
    cluster.settle()
    assert answer(cluster, "Provisioned").nodes["train"] == {"a1": 1}


def test_of_those_that_wait_for_places_the_highest_priority_gets_them(cluster):
    provisioned_racks(cluster, "", managedResources=["nvidia.com/gpu"]).apply(train(1)).settle()
    cluster.apply(train(1, name="urgent", rank="high")).settle()
    assert add_nodes(cluster, "a1").settle().running == {"urgent"}


@pytest.mark.parametrize("seed", range(13))
def test_whatever_comes_and_goes_each_admitted_job_runs_whole_within_its_limits(cluster, seed):
    rng, nodes, jobs = random.Random(seed), ["a1", "a2", "a3", "b1", "b2", "c1"], {}
    racks(cluster, " ".join(nodes), rng.choice([("rack", HOST)] * 3 + [("rack",)]), queues(cpu=rng.choice([8, 100])))
    slices = {"slice_required_topology": "rack", "slice_size": "2"}
    for step in range(10):
        for name in (f"j{step}x", f"j{step}y")[: rng.randint(0, 2)]:
            jobs[name] = rng.randint(2, 4), rng.choice([{"required_topology": "rack"}, slices, {}])
            scheduler, rank = rng.choice([THEIRS, THEIRS, "pumice"]), rng.choice([None, None, "high"])
            cluster.apply(train(jobs[name][0], 2, name, scheduler, rank, **jobs[name][1]))
        run = cluster.settle()
        for name in run.admitted:
            (count, asked), on = jobs[name], by_rank(cluster, name)
            if cluster.get(name, "Job")["spec"]["template"]["spec"]["schedulerName"] == THEIRS:
                assert len(on) == count and all(on)
                size = count if "required_topology" in asked else 2 if asked else 1
                assert all(len({node[0] for node in on[at : at + size]}) == 1 for at in range(0, count, size))
        assert not cluster.simulation.engine.cluster.ledger.assignment_holds
        if rng.random() < 0.3:
            cluster.restart()
        if rng.random() < 0.5:
            cluster.delete(nodes.pop(rng.randrange(len(nodes))), "Node")
            nodes.append(f"{rng.choice('abc')}{step + 4}")
            add_nodes(cluster, nodes[-1])
        elif run.admitted:
            cluster.delete(rng.choice(sorted(run.admitted)), "Job")


def test_a_job_kind_can_name_the_label_that_ranks_its_pods():
    parts = [PodSet("main", ("spec", "template"), 2, index_label="example.com/shard")]
    assigned = {"main": TopologyAssignment((HOST,), (("a1",), ("a2",)))}
    admission = with_assignments({"podSetAssignments": [{"name": "main"}]}, assigned, V2)
    workload = {"spec": {"podSets": job_pod_sets(job("x"), parts, None)}, "status": {"admission": admission}}
    second = pod("second", labels={"example.com/shard": "1"})
    assert list(pod_set_places(workload)["main"].selectors([second], [])) == [(second, {HOST: "a2"})]
