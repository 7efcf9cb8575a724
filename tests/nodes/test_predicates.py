import pytest
from pytest import param

from pumice.inspect import snapshot
from pumice.inspect.scheduler import Scheduler
from pumice.testing import objects

HOSTNAME = "kubernetes.io/hostname"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PLUGINS = ["priority", "gang", "predicates", "nodeorder"]
SPOT = {"key": "spot", "value": "yes", "effect": "NoSchedule"}


def on_nodes(*terms):
    return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": list(terms)}}}}


def label(key, operator, *values):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": list(values)}]}


def term(side, app, key=HOSTNAME, **scope):
    return {
        "affinity": {side: {REQUIRED: [{"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}, **scope}]}}
    }


def spread(app, **fields):
    selector = {"matchLabels": {"app": app}}
    constraint = {"topologyKey": "zone", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector}
    return {"topologySpreadConstraints": [constraint | fields]}


def port(**fields):
    return {"ports": [{"containerPort": 80, "hostPort": 80, **fields}]}


@pytest.fixture
def zones(cluster):
    for name in ("a1", "a2", "b1"):
        cluster.node(name, cpu=4, labels={HOSTNAME: name, "zone": name[0]})
    return cluster


@pytest.mark.parametrize(
    ("node", "spec", "why"),
    [
        param({"taints": [SPOT]}, {}, "untolerated taint spot", id="a taint"),
        param({"taints": [SPOT]}, {"tolerations": [SPOT]}, None, id="a tolerated taint"),
        param({"taints": [SPOT]}, {"tolerations": [SPOT | {"value": "no"}]}, "taint", id="another value"),
        param({"taints": [SPOT | {"effect": "PreferNoSchedule"}]}, {}, None, id="a soft taint"),
        param({"unschedulable": True}, {}, "cordoned", id="a cordon"),
        param({"unschedulable": True}, {"tolerations": [{"operator": "Exists"}]}, None, id="a tolerated cordon"),
        param({}, {"nodeSelector": {"disk": "ssd"}}, "node selector", id="a missing label"),
        param({}, on_nodes(label("gen", "Gt", "3"), label("gen", "Lt", "4")), None, id="any term will do"),
        param({}, on_nodes(label("disk", "NotIn", "ssd")), None, id="NotIn without the label"),
        param({}, on_nodes({}), "affinity", id="an empty term"),
        param({}, on_nodes({"matchFields": label("metadata.name", "In", "n")["matchExpressions"]}), None, id="by name"),
        param({}, spread("x"), "no label zone", id="spread without its label"),
        param(
            {},
            {"resourceClaims": [{"name": "gpu", "resourceClaimName": "c"}]},
            "default/c does not exist",
            id="a claim",
        ),
    ],
)
def test_one_node(cluster, node, spec, why):
    run = cluster.node("n", labels={"gen": "3"}, **node).submit("job", spec=spec).settle(PLUGINS)
    assert why in run.reasons["job"] if why else run.running == {"job"}


@pytest.mark.parametrize(
    ("switch", "job"),
    [
        ("NodeAffinity", {"spec": {"nodeSelector": {"disk": "ssd"}, "tolerations": [SPOT]}}),
        ("TaintToleration", {}),
        ("NodePorts", {"pods": 2, "container": port(), "spec": {"tolerations": [SPOT]}}),
        ("PodAffinity", {"spec": term("podAffinity", "nobody") | {"tolerations": [SPOT]}}),
        ("PodTopologySpread", {"spec": spread("x") | {"tolerations": [SPOT]}}),
    ],
)
def test_a_filter_can_be_turned_off(cluster, switch, job):
    cluster.node("n", taints=[SPOT]).submit("job", **job)
    assert not cluster.settle(PLUGINS).running
    assert cluster.settle(["gang", ("predicates", {f"predicate.{switch}Enable": False})]).running == {"job"}


@pytest.mark.parametrize(
    ("there", "new", "runs"),
    [
        param(port(), port(), False, id="the same port"),
        param(port(), port(protocol="UDP"), True, id="another protocol"),
        param(port(hostIP="10.0.0.1"), port(hostIP="10.0.0.2"), True, id="two addresses"),
        param(port(hostIP="10.0.0.1"), port(), False, id="one address and all"),
    ],
)
def test_host_ports(cluster, there, new, runs):
    run = cluster.node("n").running("old", container=there).submit("new", container=new).settle(PLUGINS)
    assert ("new" in run.running) == runs


@pytest.mark.parametrize(
    ("pods", "spec", "nodes"),
    [
        param(3, term("podAntiAffinity", "x"), {"a1": 1, "a2": 1, "b1": 1}, id="one on each node"),
        param(4, term("podAntiAffinity", "x"), {}, id="too many to keep apart"),
        param(3, term("podAffinity", "x"), {"a1": 3}, id="the first may go anywhere"),
        param(6, term("podAffinity", "x", "zone"), {"a1": 3, "a2": 3}, id="one zone"),
        param(1, term("podAffinity", "nobody"), {}, id="nobody to be near"),
        param(8, spread("x"), {"a1": 2, "a2": 2, "b1": 4}, id="evenly over the zones"),
        param(10, spread("x"), {}, id="the small zone limits the large one"),
        param(3, spread("x", minDomains=3), {}, id="too few zones"),
    ],
)
def test_the_pods_of_a_gang_see_each_other(zones, pods, spec, nodes):
    assert zones.submit("job", pods=pods, labels={"app": "x"}, spec=spec).settle(PLUGINS).nodes["job"] == nodes


def test_anti_affinity_keeps_out_pods_that_have_none(zones):
    zones.running("loner", on="a1", spec=term("podAntiAffinity", "x", "zone"))
    assert zones.submit("job", pods=2, labels={"app": "x"}).settle(PLUGINS).nodes["job"] == {"b1": 2}


def test_a_job_starts_when_the_pod_that_it_wants_does(zones):
    assert zones.submit("client", spec=term("podAffinity", "db")).settle(PLUGINS).waiting == {"client"}
    run = zones.submit("db", labels={"app": "db"}, spec={"nodeSelector": {"zone": "b"}}).settle()
    assert run.nodes["client"] == {"b1": 1}


def test_a_namespace_selector_follows_the_namespaces_labels(zones):
    zones.apply(objects.manifest("v1", "Namespace", "other")).running("other/db", on="b1", labels={"app": "db"})
    zones.submit("client", spec=term("podAffinity", "db", namespaceSelector={"matchLabels": {"team": "x"}}))
    assert zones.settle(PLUGINS).waiting == {"client"}
    zones.apply(objects.manifest("v1", "Namespace", "other", {"labels": {"team": "x"}}))
    assert zones.settle().nodes["client"] == {"b1": 1}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        param({"container": port()}, {"container": port()}, id="its port"),
        param({"labels": {"app": "x"}}, {"spec": term("podAntiAffinity", "x")}, id="our anti-affinity"),
        param({"spec": term("podAntiAffinity", "x")}, {"labels": {"app": "x"}}, id="its anti-affinity"),
    ],
)
def test_only_the_pod_in_the_way_is_evicted_and_it_is_waited_for(cluster, old, new):
    old = old | {"spec": old.get("spec", {}) | {"terminationGracePeriodSeconds": 30}}
    cluster.node("n", labels={HOSTNAME: "n"}).running("old", **old).running("bystander")
    began = cluster.simulation.now
    run = cluster.submit("new", priority=9, **new).settle(PLUGINS)
    assert (run.evicted, run.running) == ({"old"}, {"new", "bystander"})
    assert cluster.job("new").started_at >= began + 30


def test_counts_stay_right_with_more_selectors_than_are_remembered(zones, monkeypatch):
    monkeypatch.setattr("pumice_plugins.matching.pods._REMEMBERED_TERMS", 2)
    for app in "pqrs":
        zones.submit(app, pods=2, cpu="1m", labels={"app": app}, spec=term("podAntiAffinity", app))
    first = zones.settle(PLUGINS).nodes["p"]
    run = zones.submit("late", pods=2, min_member=1, cpu="1m", spec=term("podAntiAffinity", "p")).settle()
    assert run.nodes["late"] == dict.fromkeys({"a1", "a2", "b1"} - first.keys(), 2)


@pytest.mark.parametrize(
    ("tainted", "operator", "tolerated", "runs"),
    [
        ("950", "Gt", "900", True),
        ("900", "Gt", "900", False),
        ("1000", "Gt", "900", True),
        ("800", "Lt", "900", True),
        ("900", "Lt", "900", False),
        ("0", "Gt", "-1", True),
        ("0950", "Gt", "900", False),
        ("high", "Gt", "900", False),
        ("", "Lt", "900", False),
        (str(2**63), "Gt", "900", False),
    ],
)
def test_a_toleration_may_compare_numbers(cluster, tainted, operator, tolerated, runs):
    cluster.node("n1", taints=[{"key": "sla", "value": tainted, "effect": "NoExecute"}])
    cluster.submit("job", spec={"tolerations": [{"key": "sla", "operator": operator, "value": tolerated}]})
    assert cluster.settle(PLUGINS, wait=60).pods["job"] == runs


RESTARTS = {"restartPolicy": "Never", "restartPolicyRules": [{"action": "RestartAllContainers"}]}


@pytest.mark.parametrize("scheduler", ["pumice", "default-scheduler"])
@pytest.mark.parametrize(
    ("container", "spec", "feature"),
    [
        (RESTARTS, {}, "RestartAllContainersOnContainerExits"),
        ({}, {"initContainers": [{"name": "first", **RESTARTS}]}, "RestartAllContainersOnContainerExits"),
        ({}, {"hostNetwork": True, "hostUsers": False}, "UserNamespacesHostNetworkSupport"),
        ({"volumeMounts": [{"name": "tmp", "bindMountOptions": ["noexec"]}]}, {}, "VolumeBindMountOptions"),
        (
            {"restartPolicyRules": [{"action": "Restart"}], "volumeMounts": [{"name": "tmp"}]},
            {"hostUsers": False},
            None,
        ),
    ],
)
def test_a_pod_needs_a_node_that_declares_its_features(cluster, scheduler, container, spec, feature):
    def apply_snapshot(obj):
        return cluster.apply(*snapshot.take([obj], Scheduler(), 0)[1:])

    def declaring(*features):
        node = objects.node("n1", {"cpu": 4})
        node["status"]["declaredFeatures"] = list(features)
        return node

    apply_snapshot(declaring("Another"))
    run = apply_snapshot(objects.pod("job", {"cpu": 1}, None, container, schedulerName=scheduler, **spec)).settle(
        PLUGINS
    )
    assert run.pods["job"] == (feature is None)
    if feature:
        assert scheduler != "pumice" or f"1 feature {feature} not declared" in run.reasons["job"]
        assert apply_snapshot(declaring("Another", feature)).settle().pods["job"] == 1
