"""One control plane for the whole run, emptied after each test.

def test_gang(kube, pumice):
    pumice("--controllers=volcano")
    kube.apply(node("n1"), *gang("train", 2))
    eventually(lambda: kube.bound() == {"train-0": "n1", "train-1": "n1"})
"""

import os

import pytest

from e2e.binaries import Unavailable, program
from e2e.controlplane import PUMICE, ControlPlane, load_crds
from e2e.proxy import Proxy


@pytest.fixture(scope="session")
def binaries():
    try:
        for name in ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl", "helm"):
            program(name)
    except Unavailable as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"e2e needs a control plane: {error}")


@pytest.fixture(scope="session")
def shared_plane(binaries):
    with ControlPlane() as plane:
        plane.install_crds(load_crds(os.environ.get("E2E_KUEUE_VERSION")))
        plane.start_controllers()
        plane.start_kubelet()
        yield plane


@pytest.fixture
def plane(shared_plane):
    """The control plane. Override this fixture in a module that needs one of its own."""
    yield shared_plane
    shared_plane.sweep()


@pytest.fixture
def kube(plane):
    return plane.kube


@pytest.fixture
def default_scheduler(plane):
    scheduler = plane.start_default_scheduler()
    yield scheduler
    scheduler.end()


@pytest.fixture
def pumice(plane, tmp_path):
    """Starts `pumice run` with some flags and a conf's text, and returns the Process. A logged traceback fails."""
    started = []

    def start(*flags, conf=None, kubeconfig=None, env=None):
        if conf is not None:
            (file := tmp_path / f"scheduler-{len(started)}.conf").write_text(conf)
            flags = (*flags, f"--scheduler-conf={file}")
        command = [*PUMICE, "run", f"--kubeconfig={kubeconfig or plane.kubeconfig}", *flags]
        started.append(plane.spawn("pumice", command, env))
        return started[-1]

    yield start
    for process in started:
        process.end()
        print(f"--- {' '.join(process.args)}\n{process.log()[-6000:]}")
    assert not any("Traceback" in process.log() for process in started)


@pytest.fixture
def proxy(plane):
    with Proxy(plane) as proxy:
        yield proxy
