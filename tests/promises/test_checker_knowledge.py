"""What the checker knows of Kubernetes' rules, and that what it does not know turns off no more than it must."""

import pytest
from pytest import param

from pumice.api import hookimpl
from pumice.model.records import Placed
from pumice.testing import BrokenPromise, objects
from pumice.testing.checker import Check, Coverage
from tests.promises.families import FAMILIES
from tests.promises.mutation import Mutant

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
TAINTED = {"taints": [{"key": "dedicated", "value": "batch", "effect": "NoSchedule"}]}
PLUGINS = ["priority", "gang", "predicates", "capacity"]
NEVER_ALLOCATES = Mutant("pumice.actions.allocate:Allocate.run", returns="None")


def init(cpus, **fields):
    return {"name": f"init-{cpus}", "image": "pause", "resources": {"requests": {"cpu": str(cpus)}}, **fields}


def sidecar(cpus, **fields):
    return init(cpus, restartPolicy="Always", name="sidecar", **fields)


def tolerating(**toleration):
    return {"tolerations": [toleration]}


def on_nodes(operator, *values):
    term = {"matchExpressions": [{"key": "size", "operator": operator, "values": list(values)}]}
    return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}}


def port(**fields):
    return {"initContainers": [sidecar(1, ports=[{"containerPort": 80, "hostPort": 80, **fields}])]}


FITS = [
    param({}, {"initContainers": [init(4)]}, id="an init container ends before the others start"),
    param({}, {"initContainers": [init(4), sidecar(3)]}, id="a sidecar after it"),
    param({}, {"runtimeClassName": "sandbox", "initContainers": [init(3)]}, id="overhead"),
    param({}, {"volumes": [{"name": "scratch", "emptyDir": {}}]}, id="a volume that any node has"),
    param(TAINTED, tolerating(key="dedicated", value="batch"), id="an equal toleration"),
    param(TAINTED, tolerating(operator="Exists"), id="a toleration of everything"),
    param({"taints": [{"key": "busy", "effect": "PreferNoSchedule"}]}, {}, id="a soft taint"),
    param({"unschedulable": True}, tolerating(key="node.kubernetes.io/unschedulable", operator="Exists"), id="cordon"),
    param({}, on_nodes("Gt", "3"), id="node affinity"),
    param({}, port(hostIP="10.0.0.2"), id="a host port on another address"),
]
DOES_NOT_FIT = [
    param({}, {"initContainers": [init(5)]}, id="an init container"),
    param({}, {"initContainers": [sidecar(1), init(4)]}, id="a sidecar beside an init container"),
    param({}, {"runtimeClassName": "sandbox", "initContainers": [init(4)]}, id="overhead"),
    param(TAINTED, {}, id="a taint"),
    param(TAINTED, tolerating(key="dedicated", value="web"), id="a toleration of another value"),
    param(TAINTED, tolerating(operator="Exists", effect="NoExecute"), id="a toleration of another effect"),
    param({"unschedulable": True}, {}, id="a cordon"),
    param({}, on_nodes("NotIn", "4"), id="node affinity"),
    param({}, port(), id="a host port on every address"),
]


def one_node(cluster, node, spec):
    """Four CPUs are free, and port 80 is taken on one address."""
    overhead = {"podFixed": {"cpu": "1"}}
    cluster.apply(objects.manifest("node.k8s.io/v1", "RuntimeClass", "sandbox", handler="sandbox", overhead=overhead))
    cluster.node("n1", cpu=5, labels={"size": "4"}, **node)
    ports = {"ports": [{"containerPort": 80, "hostPort": 80, "hostIP": "10.0.0.1"}]}
    return cluster.running("web", container=ports).submit("job", spec=spec)


@pytest.mark.parametrize(("node", "spec"), FITS)
def test_a_pod_that_fits_and_waits_is_caught(cluster, node, spec):
    with NEVER_ALLOCATES.applied(), pytest.raises(BrokenPromise, match="a gang that fits is left waiting"):
        one_node(cluster, node, spec).settle(PLUGINS)


@pytest.mark.parametrize(("node", "spec"), DOES_NOT_FIT)
def test_a_pod_that_does_not_fit_may_wait_and_may_not_be_placed(cluster, node, spec):
    assert one_node(cluster, node, spec).settle(PLUGINS).waiting == {"job"}
    assert cluster.checker.coverage.checked[Check.JOB_STARTS] == 1
    placed = Placed("default/job", "default", 0, {"default/job-0": "n1"})
    cluster.simulation.on_step.insert(0, lambda step: step.records.append(placed))
    with pytest.raises(BrokenPromise, match="a pod does not fit its node"):
        cluster.settle()


def plugin_with(hook):
    return type("Custom", (), {"anything": hookimpl(specname=hook)(lambda self: None)})


@pytest.mark.parametrize("hook", ["score_node", "tasks_placed", "victim_order", "job_order", "protect_victim"])
def test_a_plugin_that_cannot_keep_a_job_out_leaves_brute_force_on(cluster, hook):
    with NEVER_ALLOCATES.applied(), pytest.raises(BrokenPromise, match="a gang that fits is left waiting"):
        cluster.node("n1").submit("job").settle([*PLUGINS, plugin_with(hook)])


@pytest.mark.parametrize(
    ("hook", "check"),
    [("filter_node", Check.JOB_STARTS), ("protect_victim", Check.JOB_PREEMPTS), ("grant_victim", Check.JOB_PREEMPTS)],
)
def test_a_plugin_that_can_is_named_as_the_cause_of_a_skip(cluster, hook, check):
    cluster.node("n1", cpu=1).running("low").submit("job", cpu=2, priority=9).settle([*PLUGINS, plugin_with(hook)])
    coverage = cluster.checker.coverage
    assert (coverage.checked[check], coverage.skipped[check]) == (0, {f"a plugin has {hook}": 1})


def test_an_unknown_rule_excuses_only_its_own_job(cluster):
    volume = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}
    with NEVER_ALLOCATES.applied():
        cluster.node("n1").submit("stateful", spec=volume).settle(PLUGINS, actions="enqueue, allocate")
        assert cluster.checker.coverage.skipped[Check.JOB_STARTS] == {"the job has a persistent volume": 1}
        with pytest.raises(BrokenPromise, match=r"left waiting.*plain-0"):
            cluster.submit("plain").settle()


def test_a_family_whose_checks_are_mostly_skipped_or_never_made_is_reported():
    coverage = Coverage()
    for cause in (None, "one cause", "another"):
        coverage.count(Check.JOB_ORDER, cause)
    expected = [Check.JOB_ORDER.value, Check.NO_STARVATION.value, "all checks together"]
    assert FAMILIES["stream"].mostly_skipped(coverage) == expected
    assert "        1         2  jobs start in order\n                  1    - one cause" in str(coverage)
