"""etcd, kube-apiserver and kube-controller-manager on loopback, in a temporary folder."""

import contextlib
import itertools
import os
import secrets
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml
from urllib3.exceptions import HTTPError

from e2e.binaries import program
from e2e.certificates import Authority
from e2e.kube import Kube, Refused, eventually, tolerating
from e2e.kubelet import Kubelet

ROOT = Path(__file__).resolve().parent.parent
PUMICE = [str(Path(sys.executable).with_name("pumice"))]
_CONTROLLERS = (
    "deployment,replicaset,statefulset,job,garbagecollector,namespace,disruption,resourcequota,"
    "persistentvolume-binder,pvc-protection,pv-protection,resource-claim-controller"
)
_SWEPT = """deployments replicasets statefulsets daemonsets jobs pods nodes services configmaps secrets limitranges
podtemplates resourceclaims resourceclaimtemplates resourceslices deviceclasses
    resourcequotas persistentvolumeclaims persistentvolumes storageclasses csinodes csidrivers networkpolicies
    csistoragecapacities priorityclasses runtimeclasses poddisruptionbudgets controllerrevisions leases events"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def load_crds(kueue_version=None):
    """The CRDs in deploy/crds, or under $E2E_CRDS.

    Kueue's own need its webhook to serve two versions, so of those only the stored one is kept, or `kueue_version`.
    """
    foreign = os.environ.get("E2E_CRDS")
    files = sorted(Path(foreign or ROOT / "deploy/crds").rglob("*.yaml"))
    crds = [crd for file in files for crd in yaml.load_all(file.read_bytes(), yaml.CSafeLoader) if crd]
    for spec in (crd["spec"] for crd in crds):
        named = [
            version for version in spec["versions"] if "kueue" in spec["group"] and version["name"] == kueue_version
        ]
        if named or foreign:
            [kept] = named or [version for version in spec["versions"] if version["storage"]]
            spec["versions"] = [{**kept, "served": True, "storage": True}]
            spec.pop("conversion", None)
    return crds


class Process(subprocess.Popen):
    """A process whose output goes to a file."""

    def __init__(self, command, log_file, env):
        self.log_file = log_file
        with log_file.open("wb") as log:
            super().__init__(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env={**os.environ, **env})

    def log(self):
        return self.log_file.read_text(errors="replace")

    def end(self):
        self.kill()
        self.wait()


class ControlPlane(contextlib.ExitStack):
    """Use in a `with`. `kube` is the administrator's client, and `kubeconfig` holds the same credentials."""

    def __init__(self, server_flags=()):
        super().__init__()
        self._server_flags = dict(server_flags)

    def __enter__(self):
        try:
            self._start()
        except BaseException:
            self.close()
            raise
        return self

    def spawn(self, name, command, env=None):
        """Start a process that ends with the control plane at the latest."""
        log_file = self.folder / f"{name}-{next(self._serial)}.log"
        process = Process(list(map(str, command)), log_file, {"KUBECONFIG": str(self.kubeconfig), **(env or {})})
        self.callback(process.end)
        return process

    def run(self, *command, check=True, input=None):
        """Run "pumice", "kubectl" or "helm" to its end against this cluster."""
        start = PUMICE if command[0] == "pumice" else [program(command[0])]
        env = {**os.environ, "KUBECONFIG": str(self.kubeconfig), "KUBECACHEDIR": str(self.folder / "cache")}
        done = subprocess.run([*start, *command[1:]], env=env, input=input, capture_output=True, text=True, timeout=120)
        assert not (check and done.returncode), done.stderr
        return done

    def write_kubeconfig(self, user, server=None):
        """A kubeconfig file with these credentials, for this server or for one in front of it."""
        cluster = {"server": server or self.url, "certificate-authority": str(self.authority.file)}
        config = {
            "current-context": "e2e",
            "contexts": [{"name": "e2e", "context": {"cluster": "e2e", "user": "e2e"}}],
            "clusters": [{"name": "e2e", "cluster": cluster}],
            "users": [{"name": "e2e", "user": user}],
        }
        file = self.folder / f"kubeconfig-{next(self._serial)}"
        file.touch(0o600)
        file.write_text(yaml.safe_dump({"apiVersion": "v1", "kind": "Config", **config}))
        return file

    def install_crds(self, crds):
        self.kube.create_all(crds)

        def served():
            self.kube.discover()
            return all(self.kube.resource(crd["metadata"]["name"]) for crd in crds)

        eventually(served)
        for crd in crds:
            eventually(lambda crd=crd: self._answers(self.kube.resource(crd["metadata"]["name"]).path()))

    def start_controllers(self, controllers=_CONTROLLERS):
        """Install CRDs first: the garbage collector looks for new kinds only every 30 s."""
        return self._component(
            "kube-controller-manager", f"--controllers={controllers}", "--pvclaimbinder-sync-period=1s"
        )

    def start_default_scheduler(self):
        return self._component("kube-scheduler")

    def start_kubelet(self):
        kubelet = Kubelet(self.kube)
        self.callback(kubelet.stopped.set)
        kubelet.start()

    def start_api_server(self):
        self.api_server = self.spawn("kube-apiserver", self._api_server_command)

        def ready():
            if self.api_server.poll() is not None:
                raise RuntimeError(f"kube-apiserver exited:\n{self.api_server.log()[-2000:]}")
            return self._answers("/readyz") and self._answers("/api/v1/namespaces/default")

        eventually(ready, timeout=120, every=0.1)

    def sweep(self):
        """Remove what a test left behind. Namespaces, CRDs and RBAC stay."""
        for _ in range(20):
            if not sum(map(self._sweep, [*self.kube.names("customresourcedefinitions"), *_SWEPT.split()])):
                return
        raise RuntimeError("objects keep coming back: is a scheduler still running?")

    def _sweep(self, resource):
        left = [meta for obj in self.kube.list(resource) if not _built_in(meta := obj["metadata"])]
        for meta in left:
            with tolerating(404):
                if meta.get("finalizers"):
                    self.kube.patch(resource, meta["name"], {"metadata": {"finalizers": None}}, meta.get("namespace"))
                self.kube.delete(resource, meta["name"], meta.get("namespace"), gracePeriodSeconds=0)
        return len(left)

    def _answers(self, path):
        with contextlib.suppress(HTTPError, Refused):
            return self.kube.call("GET", path)

    def _component(self, name, *flags):
        common = [f"--kubeconfig={self.kubeconfig}", "--leader-elect=false", "--secure-port=0"]
        return self.spawn(name, [program(name), *common, "--kube-api-qps=1000", "--kube-api-burst=1000", *flags])

    def _start(self):
        self._serial = itertools.count()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="pumice-e2e-")))
        self.authority = Authority(self.folder)
        self.token, port = secrets.token_hex(16), free_port()
        self.url = f"https://127.0.0.1:{port}"
        self.kubeconfig = self.write_kubeconfig({"token": self.token})
        self.kube = Kube(self.url, self.authority.file, self.token)
        (self.folder / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")
        certificate, key = self.authority.issue("kube-apiserver")
        etcd, peer = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}"
        etcd_flags = {
            "data-dir": self.folder / "etcd",
            "unsafe-no-fsync": "true",
            "listen-client-urls": etcd,
            "advertise-client-urls": etcd,
            "listen-peer-urls": peer,
        }
        server_flags = {
            "etcd-servers": etcd,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "secure-port": port,
            "endpoint-reconciler-type": "none",
            "tls-cert-file": certificate,
            "tls-private-key-file": key,
            "client-ca-file": self.authority.file,
            "token-auth-file": self.folder / "tokens.csv",
            "authorization-mode": "RBAC",
            "service-account-issuer": self.url,
            "service-account-key-file": key,
            "service-account-signing-key-file": key,
            "service-cluster-ip-range": "127.96.0.0/16",  # so that a test can be what a Service leads to
            "enable-admission-plugins": "OwnerReferencesPermissionEnforcement",
            "disable-admission-plugins": "ServiceAccount,TaintNodesByCondition",
        }
        self._api_server_command = _command("kube-apiserver", server_flags | self._server_flags)
        self.spawn("etcd", _command("etcd", etcd_flags))
        self.start_api_server()


def _command(name, flags):
    return [program(name), *(f"--{flag}={value}" for flag, value in flags.items())]


def _built_in(meta):
    name = meta["name"]
    return meta.get("namespace", "").startswith("kube-") or name == "kubernetes" or name.startswith("system-")
