"""Pumice and the real kube-scheduler, on the same nodes."""

import threading
from collections import Counter

import pytest

from e2e.kube import eventually
from e2e.kubelet import SHUTDOWN
from e2e.objects import node, pod, pod_spec, priority_class

NODES, CPUS = 6, 4


class Peaks(threading.Thread):
    """Follows every change of a bound pod, and keeps the most CPUs that each node has held. Pods ask for whole CPUs."""

    def __init__(self, kube):
        super().__init__(daemon=True)
        self._kube = kube
        self.most = Counter()
        self.present = {}
        self.start()

    def run(self):
        for change, obj in self._kube.watch("pods", "spec.nodeName!="):
            name, spec = obj["metadata"]["name"], obj["spec"]
            if change == "DELETED":
                del self.present[name]
            else:
                self.present[name] = spec["nodeName"], int(spec["containers"][0]["resources"]["requests"]["cpu"])
            if name == "last":
                return
            held = sum(cpus for where, cpus in self.present.values() if where == spec["nodeName"])
            self.most[spec["nodeName"]] = max(self.most[spec["nodeName"]], held)

    def finish(self):
        self._kube.apply(pod("last", nodeName="nowhere"))
        self.join(30)
        assert not self.is_alive()
        return dict(self.most)


def filler(shutdown):
    labels = {"app": "filler"}
    metadata = {"labels": labels, "annotations": {SHUTDOWN: str(shutdown)}}
    template = {"metadata": metadata, "spec": pod_spec(cpu=CPUS, terminationGracePeriodSeconds=30 if shutdown else 0)}
    spec = {"replicas": NODES, "selector": {"matchLabels": labels}, "template": template}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "filler"}, "spec": spec}


@pytest.mark.parametrize(
    ("shutdown", "rival"),
    [
        pytest.param(1, False, id="victims take a while"),
        pytest.param(0, False, id="victims go at once"),
        pytest.param(2, True, id="a higher priority wants the room too"),
    ],
)
def test_no_node_is_overcommitted_when_kube_scheduler_preempts(kube, pumice, default_scheduler, shutdown, rival):
    names = [f"n{number}" for number in range(NODES)]
    kube.apply(priority_class("high", 1000), priority_class("highest", 2000), *(node(name, CPUS) for name in names))
    peaks = Peaks(kube)
    pumice()
    kube.apply(filler(shutdown))
    eventually(lambda: len(kube.bound("filler")) == NODES)

    theirs = {"schedulerName": "default-scheduler", "priorityClassName": "high", "cpu": CPUS}
    kube.apply(*(pod(f"urgent-{name}", nodeSelector={"kubernetes.io/hostname": name}, **theirs) for name in names))
    if rival:
        eventually(lambda: sum("nominatedNodeName" in each["status"] for each in kube.list("pods")) >= NODES)
        kube.apply(*(pod(f"rival-{name}", cpu=CPUS, priorityClassName="highest") for name in names))

    eventually(lambda: len(kube.bound("urgent")) == NODES and not kube.bound("filler"))
    eventually(lambda: len(kube.events("FailedScheduling", "filler")) >= NODES)
    assert peaks.finish() == dict.fromkeys(names, CPUS)
