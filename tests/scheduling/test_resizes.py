"""Pods that are resized in place."""

import pytest
from pytest import param

from pumice.inspect import snapshot
from pumice.inspect.scheduler import Scheduler
from pumice.manifests.pods import held_request
from pumice.testing import objects
from pumice.testing.checker.amounts import held_by


def requests(cpu):
    return {"requests": {"cpu": str(cpu)}}


def sizes(allocated=None, actuated=None):
    reported = {"allocatedResources": {"cpu": str(allocated)}} if allocated else {}
    return reported | ({"resources": requests(actuated)} if actuated else {})


def pod(containers, pending=None, init=None, of_pod=None, **spec):
    """Containers are (spec, allocated, actuated) by name. Init containers are sidecars if they are named so."""
    obj = objects.pod("web", {}, nodeName="n1", **spec) | {"status": {"phase": "Running", **(of_pod or {})}}
    for field, given in (("container", containers), ("initContainer", init or {})):
        obj["spec"][f"{field}s"] = [
            {"name": name, "resources": requests(cpu)} | ({"restartPolicy": "Always"} if name == "sidecar" else {})
            for name, (cpu, *_) in given.items()
        ]
        obj["status"][f"{field}Statuses"] = [{"name": name, **sizes(*rest)} for name, (_, *rest) in given.items()]
    obj["status"]["conditions"] = [{"type": "PodResizePending", "status": "True", "reason": pending}] if pending else []
    return obj


CHARGES = [
    param(pod({"a": (2, 2, 2)}), 2, id="at rest"),
    param(pod({"a": (2,)}), 2, id="nothing reported"),
    param(pod({"a": (1, 4, 4)}), 4, id="shrinking, not yet seen"),
    param(pod({"a": (1, 1, 4)}), 4, id="shrinking"),
    param(pod({"a": (1, 4, 2)}), 4, id="allocated is the largest"),
    param(pod({"a": (3, 1, 1)}, "Deferred"), 3, id="deferred"),
    param(pod({"a": (100, 1, 1)}, "Infeasible"), 1, id="infeasible"),
    param(pod({"a": (100, 2)}, "Infeasible"), 2, id="infeasible before it runs"),
    param(pod({"a": (1, 3, 3), "b": (3, 1, 1)}), 4, id="sums are compared, not containers"),
    param(pod({"a": (1, 1, 1)}, init={"sidecar": (1, 1, 3)}), 4, id="a sidecar"),
    param(pod({"a": (1, 1, 2)}, init={"setup": (5,)}), 5, id="an init container"),
    param(pod({"a": (1, 1, 2)}, overhead={"cpu": "1"}), 3, id="overhead"),
    param(pod({"a": (1, 1, 1)}, resources=requests(3)), 3, id="pod level, not reported"),
    param(pod({"a": (1, 1, 1)}, of_pod=sizes(2, 5), resources=requests(2)), 5, id="pod level, shrinking"),
    param(pod({"a": (1, 1, 1)}, "Infeasible", of_pod=sizes(2, 2), resources=requests(99)), 2, id="pod level, refused"),
    param(pod({"a": (1,)}, of_pod=sizes(1, 4)), 4, id="the pod's status has the containers' sums"),
]


@pytest.mark.parametrize(("obj", "cpus"), CHARGES)
def test_what_a_pod_is_charged(obj, cpus):
    _, kept = snapshot.take([obj], Scheduler(), 0)
    assert held_request(obj) == held_request(kept) == held_by(obj) == {"cpu": cpus * 1000}


@pytest.mark.parametrize("scheduler", ["pumice", "default-scheduler"])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        param(pod({"a": (1, 1, 4)}), pod({"a": (1, 1, 1)}), id="it has shrunk"),
        param(pod({"a": (100, 1, 1)}), pod({"a": (100, 1, 1)}, "Infeasible"), id="it is refused"),
    ],
)
def test_room_follows_a_change_of_the_status_alone(cluster, scheduler, before, after):
    cluster.node("n1", cpu=4).apply(before, objects.pod("next", {"cpu": 3}, schedulerName=scheduler))
    assert cluster.settle().pods["next"] == 0
    assert cluster.apply(after).settle().pods["next"] == 1


def test_a_queue_is_charged_what_the_pod_holds(cluster):
    cluster.node("n1").queue("default", capability={"cpu": 4}).apply(pod({"a": (1, 1, 4)}, schedulerName="pumice"))
    assert cluster.submit("next", cpu=3).settle().pods["next"] == 0
    assert cluster.apply(pod({"a": (1, 1, 1)}, schedulerName="pumice")).settle().pods["next"] == 1
