"""Pumice while Volcano or Kueue comes back, and while a scheduler is missing."""

import json

from e2e.kube import eventually
from e2e.objects import node, pod


def test_it_stands_back_from_a_rival_and_reports_a_missing_scheduler(plane, kube, pumice):
    flags = ("--scheduler-name=pumice", "--scheduler-name=volcano", "--leader-elect")
    first = pumice(*flags)
    kube.apply(node("n1"), pod("astray", schedulerName="vulcano"), pod("early"))
    eventually(lambda: kube.bound("early"))

    rival = pod("vc-scheduler", schedulerName="default-scheduler", nodeName="n1")
    rival["metadata"]["namespace"], rival["spec"]["containers"][0]["image"] = "kube-system", "volcanosh/vc-scheduler"
    kube.apply(rival)
    try:
        assert first.wait(20) == 1
        assert kube.events("RivalRunning", "vc-scheduler")
        kube.apply(pod("late"))
        second = pumice(*flags)
        eventually(lambda: "decides nothing while it runs" in second.log())
        assert not kube.bound("late") and not kube.get("leases", "pumice")["spec"]["holderIdentity"]
    finally:
        kube.delete("pods", "vc-scheduler", "kube-system", gracePeriodSeconds=0)
    eventually(lambda: kube.bound("late"))

    [event] = eventually(lambda: kube.events("NoScheduler"))
    cause = json.loads(plane.run("pumice", "explain", "astray", "-o", "json").stdout)["cause"]
    assert (event["involvedObject"]["name"], cause["message"]) == ("astray", event["message"])
