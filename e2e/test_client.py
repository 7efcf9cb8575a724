"""Credentials, lists and watches, against the real server."""

import asyncio
import json
import socket
import sys

import pytest

from e2e.kube import eventually
from e2e.objects import node
from e2e.proxy import SILENCE
from pumice.cluster import client as client_module
from pumice.cluster.client import Client
from pumice.cluster.credentials import Login
from pumice.cluster.lease import LeadershipLost
from pumice.cluster.reading import read_objects
from pumice.cluster.watching import Watcher
from pumice.errors import InputError
from pumice.manifests.kinds import NODE, SECRET, Kind
from pumice.manifests.store import Store


@pytest.fixture
def dead_url():
    """A port of our own that refuses connections."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"https://127.0.0.1:{reserved.getsockname()[1]}"


def watching(kubeconfig, scenario, kind=NODE):
    """Run `scenario(watcher, store)` in a thread, while the watcher fills the store."""

    async def main():
        store = Store()
        async with Client(Login(kubeconfig)) as client:
            watcher = Watcher(client, kind, lambda update: update(store))
            task = asyncio.create_task(watcher.run())
            await asyncio.to_thread(scenario, watcher, store)
            task.cancel()

    asyncio.run(main())


def test_lists_are_paged_and_absent_kinds_skipped(kube, proxy, monkeypatch):
    monkeypatch.setattr(client_module, "_PAGE", 2)
    kube.create_all(node(f"n{number}") for number in range(5))
    found = read_objects([NODE, Kind("example.com", "Thing", "things")], Login(proxy.kubeconfig))
    assert {kind: len(objects) for kind, objects in found.items()} == {NODE: 5}
    assert sum("continue=" in request.path for request in proxy.requests) == 2


def test_a_client_certificate(plane):
    certificate, key = plane.authority.issue("ada", "system:masters")
    kubeconfig = plane.write_kubeconfig({"client-certificate": certificate, "client-key": key})
    assert NODE in read_objects([NODE], Login(kubeconfig))


def test_failures_are_one_line(plane, dead_url):
    certificate, key = plane.authority.issue("nobody")
    for kubeconfig, message in [
        (plane.write_kubeconfig({"client-certificate": certificate, "client-key": key}), "no permission to read nodes"),
        (plane.write_kubeconfig({"token": "expired"}), "does not accept these credentials"),
        (plane.write_kubeconfig({}, dead_url), "cannot reach .* connection refused"),
        (plane.folder / "missing", "missing: no such file"),
    ]:
        with pytest.raises(InputError, match=rf"\A.*{message}.*\Z"):
            read_objects([NODE], Login(kubeconfig))


def test_a_token_file_is_read_again_after_a_401(plane, tmp_path):
    (file := tmp_path / "token").write_text("expired")

    def scenario(watcher, store):
        eventually(lambda: "credentials" in watcher.problem)
        file.write_text(f"{plane.token}\n")
        eventually(lambda: watcher.current)

    watching(plane.write_kubeconfig({"tokenFile": str(file)}), scenario)


@pytest.mark.parametrize(("expiry", "runs"), [("2001-01-01T00:00:00Z", 2), ("2999-01-01T00:00:00Z", 1)])
def test_an_exec_plugin_runs_again_only_when_its_token_expires(plane, tmp_path, expiry, runs):
    version = "client.authentication.k8s.io/v1"
    status = {"token": plane.token, "expirationTimestamp": expiry}
    answer = json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": status})
    script = "import sys; open(sys.argv[1], 'a').write('x'); print(sys.argv[2])"
    plugin = {"apiVersion": version, "command": sys.executable, "args": ["-c", script, str(tmp_path / "runs"), answer]}
    assert NODE in read_objects([NODE], Login(plane.write_kubeconfig({"exec": plugin})))
    assert min(len((tmp_path / "runs").read_text()), 2) == runs


def test_a_write_stays_here_if_the_deadline_passes_while_connecting(proxy):
    connected = []

    def guard():
        if connected:
            raise LeadershipLost

    async def main():
        loop = asyncio.get_running_loop()
        connect = loop.sock_connect

        async def connect_too_late(*args):
            connected.append(await connect(*args))

        loop.sock_connect = connect_too_late
        async with Client(Login(proxy.kubeconfig)) as client:
            await client.send("POST", "/api/v1/nodes", node("n1"), guard=guard)

    with pytest.raises(LeadershipLost):
        asyncio.run(main())
    assert proxy.requests == []


def test_a_watch_resumes_without_listing_again(kube, proxy):
    def scenario(watcher, store):
        eventually(lambda: watcher.current)
        proxy.cut_watches()
        kube.apply(node("n1"))
        eventually(lambda: store.get(NODE, "n1"))

    watching(proxy.kubeconfig, scenario)
    assert sum("nodes?limit" in request.path for request in proxy.requests) == 1


def test_a_410_brings_a_new_list_and_the_deletions_that_were_missed(kube, proxy):
    def scenario(watcher, store):
        eventually(lambda: watcher.current and store.get(NODE, "old"))
        proxy.rule = lambda request: 410 if request.watches("nodes") else None
        proxy.cut_watches()
        kube.delete("nodes", "old")
        kube.apply(node("new"))
        eventually(lambda: list(store.all(NODE)) == ["new"])

    kube.apply(node("old"))
    watching(proxy.kubeconfig, scenario)


def test_a_second_list_keeps_only_what_has_changed(kube, proxy, monkeypatch):
    def scenario(watcher, store):
        eventually(lambda: watcher.current)
        kube.apply(node("watched"))
        eventually(lambda: store.get(NODE, "watched"))
        proxy.rule = lambda request: 500
        proxy.cut_watches()
        eventually(lambda: watcher.problem)
        kube.patch("nodes", "edited", {"spec": {"unschedulable": True}})
        kube.delete("nodes", "gone")
        kube.delete("nodes", "replaced")
        kube.apply(node("new"), node("replaced"))
        given, listed = [], store.listed

        def note(kind, api_version, objects, *rest):
            given.extend(obj["metadata"]["name"] for obj in objects)
            listed(kind, api_version, objects, *rest)

        store.listed = note
        proxy.rule = lambda request: 410 if request.watches("nodes") and not given else None
        eventually(lambda: watcher.current)
        assert given == ["edited", "new", "replaced"]
        held = {name: obj["metadata"]["resourceVersion"] for name, obj in store.all(NODE).items()}
        assert held == {obj["metadata"]["name"]: obj["metadata"]["resourceVersion"] for obj in kube.list("nodes")}
        assert set(watcher.keys) == set(held)

    monkeypatch.setattr(client_module, "_PAGE", 2)
    kube.apply(*map(node, ("listed", "edited", "gone", "replaced")))
    watching(proxy.kubeconfig, scenario)


def test_a_silent_watch_is_given_up(kube, proxy, monkeypatch):
    def scenario(watcher, store):
        eventually(lambda: proxy.faults)
        kube.apply(node("n1"))
        eventually(lambda: store.get(NODE, "n1"), timeout=10)

    monkeypatch.setattr(Watcher, "watch_seconds", 1)
    proxy.rule = lambda request: SILENCE if request.watches("nodes") and not proxy.faults else None
    watching(proxy.kubeconfig, scenario)


def test_catching_up_does_not_trust_a_silent_watch(kube, proxy):
    async def main():
        store = Store()
        async with Client(Login(proxy.kubeconfig)) as client:
            watcher = Watcher(client, NODE, lambda update: update(store))
            task = asyncio.create_task(watcher.run())
            await asyncio.to_thread(eventually, lambda: watcher.current)
            kube.apply(node("n1"))
            await asyncio.wait_for(watcher.catch_up(), 10)
            task.cancel()
        return store

    proxy.rule = lambda request: SILENCE if request.watches("nodes") and not proxy.faults else None
    assert asyncio.run(main()).get(NODE, "n1")


def test_the_stored_version_is_read_when_the_conversion_webhook_is_gone(plane, kube, dead_url):
    kind = Kind("example.com", "Relic", "relics", ("v2", "v1"))
    version = {"served": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
    webhook = {"conversionReviewVersions": ["v1"], "clientConfig": {"url": dead_url}}
    spec = {
        "group": kind.group,
        "names": {"kind": kind.name, "plural": kind.plural},
        "scope": "Namespaced",
        "versions": [{"name": name, "storage": name == "v1", **version} for name in kind.versions],
        "conversion": {"strategy": "Webhook", "webhook": webhook},
    }
    crd = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "spec": spec}
    plane.install_crds([{**crd, "metadata": {"name": str(kind)}}])

    def scenario(watcher, store):
        eventually(lambda: watcher.current)
        kube.create({"apiVersion": "example.com/v1", "kind": kind.name, "metadata": {"name": "old"}})
        assert eventually(lambda: store.get(kind, "default/old"))["apiVersion"] == "example.com/v1"

    try:
        watching(plane.kubeconfig, scenario, kind)
    finally:
        kube.patch(
            "customresourcedefinitions", str(kind), {"spec": {"conversion": {"strategy": "None", "webhook": None}}}
        )
        kube.delete("customresourcedefinitions", str(kind))
        eventually(lambda: str(kind) not in kube.names("customresourcedefinitions"))


def test_the_data_of_secrets_is_never_fetched(plane, kube):
    def secret(name):
        return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {"key": "value"}}

    def scenario(watcher, store):
        eventually(lambda: watcher.current)
        kube.create(secret("watched"))
        eventually(lambda: store.get(SECRET, "default/watched"))
        assert [(obj["kind"], "data" in obj) for obj in store.all(SECRET).values()] == [("Secret", False)] * 2

    kube.create(secret("listed"))
    watching(plane.kubeconfig, scenario, SECRET)
