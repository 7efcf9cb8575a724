import subprocess
import sys
import time

from e2e.controlplane import PUMICE, free_port
from e2e.kube import eventually
from e2e.objects import gang, node

STUCK = """
import time
from pumice.api import hookimpl

class Stuck:
    @hookimpl
    def filter_node(self):
        print("asked", flush=True)
        time.sleep(60)
"""


def serve(plane, *words, env=None):
    server = plane.spawn("plugin", [*PUMICE, "plugins", "serve", *words], env)
    eventually(lambda: "Serving" in server.log())
    return server


def test_a_new_plugin_changes_a_placement_in_process_and_behind_grpc(plane, kube, pumice, tmp_path):
    plane.run("pumice", "plugins", "new", "prefer-label", "--directory", str(tmp_path))
    package, env = tmp_path / "prefer-label", {"PYTHONPATH": str(tmp_path / "site")}
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--target", tmp_path / "site", package], check=True)
    kube.apply(node("plain", cpu=64), node("preferred", labels={"example.com/preferred": "true"}))

    def place(name):
        kube.apply(*gang(name, 2))
        eventually(lambda: len(kube.bound(name)) == 2)
        return set(kube.bound(name).values())

    scheduler = pumice("--controllers=volcano")
    assert place("without") == {"plain"}
    scheduler.end()

    scheduler = pumice("--controllers=volcano", conf=(package / "scheduler.conf").read_text(), env=env)
    assert place("inside") == {"preferred"}
    scheduler.end()

    address = f"127.0.0.1:{free_port()}"
    server = serve(plane, "prefer-label", "--listen", address, env=env)
    pumice("--controllers=volcano", conf=(package / "grpc.conf").read_text().replace("127.0.0.1:50051", address))
    assert place("behind") == {"preferred"}
    server.end()
    server = serve(plane, "prefer-label", "--listen", address, "--arg", "label=none", env=env)
    assert place("restarted") == {"plain"}
    server.end()


def test_a_stuck_server_does_not_stall_the_lease(plane, kube, pumice, tmp_path):
    (tmp_path / "stuck.py").write_text(STUCK)
    address = f"unix:{tmp_path}/s"
    server = serve(plane, "stuck", "--plugins-dir", tmp_path, "--listen", address)
    plugin = f"{{name: grpc, arguments: {{address: '{address}', timeout: 5s}}}}"
    timing = "lease-duration=6s", "renew-deadline=5s", "retry-period=300ms", "resource-namespace=default"
    flags = "--controllers=volcano", "--leader-elect", *(f"--leader-elect-{flag}" for flag in timing)
    scheduler = pumice(*flags, conf=f"actions: allocate\ntiers: [{{plugins: [{plugin}]}}]")
    kube.apply(node("n1"), *gang("job", 1))
    eventually(lambda: "asked" in server.log())
    renewals = set()
    while "did not answer within 5s" not in scheduler.log() and scheduler.poll() is None and len(renewals) < 100:
        renewals.add(kube.list("leases", "default")[0]["spec"]["renewTime"])
        time.sleep(0.1)
    assert (len(renewals) > 3, scheduler.poll(), kube.bound()) == (True, None, {})
    server.end()
