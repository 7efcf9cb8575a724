"""Faults of the control plane itself, on one that no other module shares."""

import pytest

from e2e.controlplane import ControlPlane, load_crds
from e2e.kube import eventually
from e2e.load import FITTING, SIZE, Load
from e2e.objects import pod


@pytest.fixture(scope="module")
def shared_plane(binaries):
    with ControlPlane() as plane:
        plane.start_kubelet()
        yield plane


def test_crds_installed_late(plane, kube, pumice):
    assert not kube.names("customresourcedefinitions")
    load = Load(kube).create(["Node", "Pod"])
    pumice("--controllers=volcano,kueue")
    kube.apply(pod("plain"))
    assert eventually(kube.bound).keys() == {"plain"}
    kube.delete("pods", "plain", gracePeriodSeconds=0)
    plane.install_crds(load_crds())
    load.create(["PodGroup"]).ends_well()
    eventually(lambda: kube.names("queues") == {"default", "root"})


def test_api_server_restarted(plane, kube, pumice):
    if not kube.names("customresourcedefinitions"):
        plane.install_crds(load_crds())
    load = Load(kube).create()
    scheduler = pumice("--kube-api-qps=60", "--kube-api-burst=1")
    bound = eventually(kube.bound, every=0.2)
    plane.api_server.end()
    assert len(bound) < FITTING * SIZE
    plane.start_api_server()
    load.ends_well()
    assert "cannot reach the cluster" in scheduler.log()
