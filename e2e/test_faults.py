"""Under load, each fault ends with every gang whole, no node overcommitted and no extra eviction."""

import random
import signal
import time

from e2e.kube import eventually
from e2e.kubelet import SHUTDOWN
from e2e.load import CPUS, FITTING, NODES, SIZE, Load
from e2e.objects import gang, node, pod, priority_class
from e2e.proxy import DROP_ANSWER, FAIL_LATE, after

LEASE_SECONDS = 6
ELECTION = ("--leader-elect", "--leader-elect-resource-namespace=default")
SHORT_LEASE = (
    *ELECTION,
    f"--leader-elect-lease-duration={LEASE_SECONDS}s",
    "--leader-elect-renew-deadline=5s",
    "--leader-elect-retry-period=500ms",
)
SLOWLY = ("--kube-api-qps=40", "--kube-api-burst=1")


def binds(proxy):
    return sum(request.is_bind for request in proxy.requests)


def test_killed_during_a_gangs_binds(kube, pumice, proxy):
    load = Load(kube).create()
    proxy.rule = after(10 * SIZE + 3, lambda request: request.is_bind)
    first = pumice(kubeconfig=proxy.kubeconfig)
    eventually(lambda: load.gangs().total() == 10 * SIZE + 3)
    first.end()
    pumice()
    load.ends_well()


def test_killed_during_a_preemption(kube, pumice, proxy):
    kube.apply(priority_class("high", 100))
    load = Load(kube).create(annotations={SHUTDOWN: "1"})
    proxy.rule = after(3, lambda request: request.method == "DELETE")
    first = pumice(kubeconfig=proxy.kubeconfig)
    load.ends_well()
    size = NODES * CPUS - (FITTING - 2) * SIZE  # the room of two gangs, and what was free
    kube.apply(*gang("urgent", size, priority_class="high"))
    eventually(lambda: len(load.evicted()) == 3)
    first.end()
    pumice()
    eventually(lambda: sorted(load.gangs().values()) == [SIZE] * (FITTING - 2) + [size], every=0.2)
    assert len(load.evicted()) == 2 * SIZE
    assert len({name.split("-")[0] for name in load.evicted()}) == 2


def test_leader_frozen_past_its_lease(kube, pumice, proxy):
    leader = pumice(*SHORT_LEASE, *SLOWLY, kubeconfig=proxy.kubeconfig)
    eventually(lambda: "msg=leading" in leader.log())
    standby = pumice(*ELECTION)
    eventually(lambda: "standing by" in standby.log())
    load = Load(kube).create(["PodGroup", "Pod"]).create(["Node"])
    eventually(lambda: binds(proxy) > SIZE, every=0.01)
    leader.send_signal(signal.SIGSTOP)
    eventually(lambda: "msg=leading" in standby.log(), timeout=LEASE_SECONDS + 2)
    load.ends_well()

    sent = binds(proxy)
    assert sent < FITTING * SIZE / 2
    leader.send_signal(signal.SIGCONT)
    assert leader.wait(10) == 1
    assert binds(proxy) <= sent + 1  # one may have been frozen on its way out
    load.ends_well()


def test_sigterm_finishes_gangs_and_hands_over(kube, pumice, proxy):
    load = Load(kube).create()
    leader = pumice(*ELECTION, *SLOWLY, kubeconfig=proxy.kubeconfig)
    eventually(lambda: binds(proxy) > 3, every=0.01)
    leader.terminate()
    assert leader.wait(20) == 0
    assert set(load.gangs().values()) == {SIZE}
    assert len(load.gangs()) < FITTING
    assert not kube.get("leases", "pumice")["spec"]["holderIdentity"]
    pumice(*ELECTION)
    load.ends_well()


def test_sigterm_repeats_a_bind_that_waits_for_its_next_try(kube, pumice, proxy):
    kube.apply(node("n1", cpu=3), *gang("train", 3))
    proxy.rule = lambda request: 500 if request.path.endswith("train-2/binding") else None
    scheduler = pumice(kubeconfig=proxy.kubeconfig)
    eventually(lambda: scheduler.log().count("write failed") >= 5)  # the pause has grown to over a second
    proxy.rule = lambda request: None
    scheduler.terminate()
    assert scheduler.wait(20) == 0
    assert len(kube.bound("train")) == 3


def test_dropped_answers_and_refusals(kube, pumice, proxy):
    load = Load(kube).create()
    dice = random.Random(0)
    faults = [429, 500, DROP_ANSWER, FAIL_LATE]
    proxy.rule = lambda request: dice.choice(faults) if request.method != "GET" and dice.random() < 0.25 else None
    pumice(kubeconfig=proxy.kubeconfig)
    eventually(lambda: binds(proxy) > 50, every=0.01)
    proxy.cut_watches()
    load.ends_well()
    assert {fault for request, fault in proxy.faults if request.is_bind} == set(faults)
    for refused in (request for request, fault in proxy.faults if fault == 429 and request.is_bind):
        again = [r.time - refused.time for r in proxy.requests if r.path == refused.path and r.time > refused.time]
        assert min(again, default=1) >= 1


def test_node_deleted_mid_bind(kube, pumice, proxy):
    load = Load(kube).create()
    pumice("--kube-api-qps=80", "--kube-api-burst=1", kubeconfig=proxy.kubeconfig)
    eventually(lambda: binds(proxy), every=0.01)
    lost = next(iter(eventually(kube.bound).values()))
    kube.delete("nodes", lost)

    def displaced_pods_fill_what_is_left():
        """Plays the pod garbage collector, and owners that make the pods again under the same names."""
        for name, where in kube.bound().items():
            if where == lost:
                kube.delete("pods", name, gracePeriodSeconds=0)
                kube.create(pod(name, name.split("-")[0]))
        bound = kube.bound()
        return lost not in bound.values() and len(bound) == (NODES - 1) * CPUS

    eventually(displaced_pods_fill_what_is_left, every=0.2)
    kube.apply(node("spare", cpu=CPUS))
    load.ends_well()


def test_a_gang_that_cannot_be_completed_is_rolled_back(kube, pumice, proxy):
    kube.apply(node("n1", cpu=3), *gang("train", 3))
    proxy.rule = lambda request: 422 if request.path.endswith("train-2/binding") else None
    patience = "configurations: [{name: allocate, arguments: {rollbackAfter: 1s}}]"
    pumice(kubeconfig=proxy.kubeconfig, conf=f"actions: allocate\n{patience}\ntiers: [{{plugins: [{{name: gang}}]}}]")
    eventually(lambda: len(kube.bound("train")) == 2)
    kube.apply(pod("intruder", nodeName="n1", schedulerName="default-scheduler"))
    eventually(lambda: not kube.bound("train"))


def test_nothing_is_decided_while_a_watch_is_broken(kube, pumice, proxy):
    scheduler = pumice(kubeconfig=proxy.kubeconfig)
    kube.apply(node("n1"))
    eventually(lambda: "synced" in scheduler.log())
    proxy.rule = lambda request: 503 if request.watches("nodes") else None
    proxy.cut_watches()
    eventually(lambda: "not scheduling" in scheduler.log())
    kube.patch("nodes", "n1", {"spec": {"unschedulable": True}})
    kube.apply(node("n2"), pod("late"))
    time.sleep(1)
    assert kube.bound() == {}
    proxy.rule = lambda request: None
    assert eventually(kube.bound) == {"late": "n2"}
