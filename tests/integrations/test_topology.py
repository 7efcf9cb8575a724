import pytest
from pytest import param

from pumice.manifests.kinds import POD
from tests.integrations.objects import V2, K, flavor, job, obj, queues, template, workloads

HOST = "kubernetes.io/hostname"


@pytest.fixture
def racks(cluster):
    for name in ("n1", "n2", "n3"):
        cluster.node(name, labels={"pool": "all", "rack": "a", HOST: name})
    topology = obj(V2, "Topology", "racks", levels=[{"nodeLabel": "rack"}, {"nodeLabel": HOST}])
    return cluster.apply(topology, flavor(nodeLabels={"pool": "all"}, topologyName="racks"), *queues())


def wishing(scheduler="pumice", **wishes):
    made = job("train", 2, pod={"scheduler": scheduler})
    annotations = {f"{K}podset-{name.replace('_', '-')}": text for name, text in wishes.items()}
    made["spec"]["template"]["metadata"] = {"annotations": annotations}
    return made


@pytest.mark.parametrize(("bad", "words"), [
    (wishing(required_topology="rack", preferred_topology="rack"), "keep one"),
    (wishing(slice_required_topology="rack"), "need each other"),
    (wishing(slice_size="2"), "need each other"),
    (wishing(slice_required_topology_constraints="rack"), "expected JSON"),
    (wishing(slice_required_topology_constraints='[{"topology": "row", "size": 2}]'), "does not contain the requested"),
    (wishing(required_topology="rakc"), "does not contain the requested level"),
])  # fmt: skip
def test_a_wish_that_cannot_be_met_is_named_and_the_job_starts_once_it_is_mended(racks, bad, words):
    run = racks.apply(bad).settle()
    assert not run.admitted and words in run.reasons["train"]
    assert racks.apply(wishing(required_topology="rack")).settle().pods["train"] == 2


def test_a_required_topology_holds_under_a_conf_without_the_plugin(racks):
    run = racks.apply(wishing(required_topology=HOST)).settle(plugins=["gang", "predicates", "proportion", "nodeorder"])
    assert list(run.nodes["train"].values()) == [2]


def admitted_by_kueue(assignment, **pod_set):
    given = {"name": "main", "count": 2, "flavors": {"cpu": "plain"}, "resourceUsage": {"cpu": "2"}}
    since = {"status": "True", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"}
    pod_sets = [{"name": "main", "count": 2, "template": template(scheduler="default-scheduler"), **pod_set}]
    status = {
        "admission": {"clusterQueue": "team", "podSetAssignments": [given | assignment]},
        "conditions": [{"type": each, "reason": each, **since} for each in ("QuotaReserved", "Admitted")],
    }
    return obj(V2, "Workload", "old", queueName="team", podSets=pod_sets) | {"status": status}


def member(name, **spec):
    spec = spec or {"schedulingGates": [{"name": f"{K}topology"}]}
    pod = template(scheduler="default-scheduler", **spec)["spec"]
    return obj("v1", "Pod", name, {f"{K}podset": "main"}, {f"{K}workload": "old"}, **pod)


def node_of(cluster, name):
    return cluster.simulation.api.get(POD, f"default/{name}")["spec"].get("nodeName")


@pytest.mark.parametrize("domains", [
    param({"domains": [{"values": ["n2"], "count": 1}, {"values": ["n3"], "count": 1}]}, id="v1beta1"),
    param({"slices": [{"domainCount": 2, "podCounts": {"universal": 1},
                       "valuesPerLevel": [{"individual": {"prefix": "n", "roots": ["2", "3"]}}]}]}, id="v1beta2"),
    param({"slices": [{"domainCount": 1, "podCounts": {"individual": [1]}, "valuesPerLevel": [{"universal": name}]}
                      for name in ("n2", "n3")]}, id="two slices"),
])  # fmt: skip
def test_a_replacement_pod_of_a_job_that_kueue_started_takes_the_vacant_place(racks, domains):
    old = admitted_by_kueue({"topologyAssignment": {"levels": [HOST], **domains}})
    racks.apply(old, member("first", nodeSelector={HOST: "n2"}), member("second"), member("spare")).settle()
    assert [node_of(racks, name) for name in ("first", "second", "spare")] == ["n2", "n3", None]
    racks.delete("first", "Pod").settle()
    assert node_of(racks, "spare") == "n2"


def test_without_an_assignment_the_gate_is_only_removed(racks):
    racks.apply(admitted_by_kueue({}), member("pod")).settle()
    assert node_of(racks, "pod")


def test_an_admitted_workload_that_cannot_be_read_stops_no_other(racks):
    racks.apply(admitted_by_kueue({}, topologyRequest={"required": "rack", "preferred": "rack"})).settle()
    assert racks.apply(wishing(required_topology="rack")).settle().pods["train"] == 2
    assert all(each["status"].get("admission") for each in workloads(racks))
