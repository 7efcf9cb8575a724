"""Rivals, and pods whose scheduler nobody serves."""

import pytest
from pytest import param

from pumice.cluster.other_schedulers import OtherSchedulers
from pumice.manifests.kinds import POD
from pumice.manifests.store import Store
from pumice.model.values import format_time
from pumice.options import Options

BOTH = Options(scheduler_names=frozenset({"pumice", "volcano"}), controllers=frozenset({"volcano", "kueue"}))


def pod(name, namespace="default", image="pause", args=(), condition=None, **spec):
    meta = {"name": name, "namespace": namespace, "uid": name, "resourceVersion": "1"}
    return {
        "metadata": meta | {"creationTimestamp": format_time(100)},
        "spec": {"containers": [{"image": image, "args": list(args)}], **spec},
        "status": {"conditions": [condition] if condition else []},
    }


def among(options, *pods):
    store = Store()
    store.listed(POD, "v1", pods, 1)
    return OtherSchedulers(store, options)


@pytest.mark.parametrize(
    ("image", "args", "options", "is_rival"),
    [
        param("docker.io/volcanosh/vc-scheduler:v1.12.0", [], BOTH, True, id="vc-scheduler"),
        param("volcanosh/vc-scheduler", [], Options(), False, id="beside vc-scheduler"),
        param("volcanosh/vc-scheduler", ["--scheduler-name", "other"], BOTH, False, id="under another name"),
        param("volcanosh/vc-scheduler", ["--scheduler-name=pumice"], Options(), True, id="under our name"),
        param("mirror/volcano", ["/vc-controller-manager"], BOTH, True, id="known by its command"),
        param("volcanosh/vc-controller-manager", [], Options(), False, id="beside Volcano's controllers"),
        param("volcanosh/vc-webhook-manager", [], BOTH, False, id="Volcano's webhooks"),
        param("registry.k8s.io/kueue/kueue@sha256:00", [], BOTH, True, id="Kueue"),
        param("registry.k8s.io/kueue/kueueviz-backend:v0.15.0", [], BOTH, False, id="Kueue's dashboard"),
        param("pumice:0.1.0", ["run", "--controllers=kueue"], BOTH, False, id="a standby"),
    ],
)
def test_a_rival_is_what_does_the_same_work(image, args, options, is_rival):
    ready = pod("ready", "kube-system", image, args, {"type": "Ready", "status": "True"})
    found = among(options, ready, pod("unready", "kube-system", image, args)).rivals()
    assert [(rival.pod, rival.stops_pumice) for rival in found] == [(ready, True)] * is_rival


def test_a_tenants_pod_gets_a_warning_and_stops_nothing():
    seen = among(BOTH, pod("mine", "team", "kueue", condition={"type": "Ready", "status": "True"}))
    assert [rival.stops_pumice for rival in seen.rivals()] == [False]
    reasons = [[event.reason for event in seen.new_warnings(now)] for now in (0, 60, 1800)]
    assert reasons == [["RivalRunning"], [], ["RivalRunning"]]


def verdict(time, reason="Unschedulable"):
    return {"type": "PodScheduled", "status": "False", "reason": reason, "lastTransitionTime": format_time(time)}


@pytest.mark.parametrize(
    ("fields", "others", "now", "warned"),
    [
        param({}, [], 110, True, id="nobody has taken it up"),
        param({}, [], 105, False, id="too young"),
        param({"schedulerName": "pumice"}, [], 200, False, id="ours"),
        param({"schedulerName": "default-scheduler"}, [], 200, False, id="kube-scheduler's"),
        param({"condition": verdict(100)}, [], 200, False, id="refused by its scheduler"),
        param({"schedulingGates": [{"name": "wait"}]}, [], 200, False, id="gated"),
        param({"condition": verdict(100, "SchedulingGated")}, [], 200, True, id="no longer gated"),
        param({}, [verdict(150)], 200, False, id="its scheduler is busy with others"),
        param({}, [verdict(50)], 200, True, id="its scheduler has stopped"),
    ],
)
def test_a_pod_is_told_when_nobody_serves_its_scheduler(fields, others, now, warned):
    others = [pod("other", schedulerName="volcano", condition=each) for each in others]
    seen = among(Options(), pod("train", **{"schedulerName": "volcano"} | fields), *others)
    first, second, third = (seen.new_warnings(now) for _ in range(3))
    assert (first, [event.reason for event in second], third) == ([], ["NoScheduler"] * warned, [])
