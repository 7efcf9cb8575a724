"""The same kubeconfig, given to kubectl and to Pumice."""

import asyncio
import contextlib
import json
import select
import socket
import socketserver
import threading

import pytest
import uvloop
import yaml

from pumice.cluster.client import ApiError, Client
from pumice.cluster.credentials import Login
from pumice.inspect.live import Reader
from pumice.manifests.kinds import NAMESPACE, NODE

REVIEW = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
REVIEWS = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
VERSION = "client.authentication.k8s.io/v1"
BEHIND_PROXY = {"server": "https://api.invalid", "tls-server-name": "127.0.0.1"}


class Tunnel(socketserver.BaseRequestHandler):
    """A SOCKS5 or HTTP proxy. Whatever host it is asked for, it connects to the test's API server."""

    def handle(self):
        client = self.request
        if (greeting := client.recv(4096))[0] == 5:
            client.sendall(b"\x05\x00")
            self.server.asked.add(("socks5", client.recv(4096)[5:-2].decode()))
            client.sendall(b"\x05\x00\x00\x01" + bytes(6))
        else:
            self.server.asked.add(("http", greeting.split()[1].decode().removesuffix(":443")))
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        with socket.create_connection(("127.0.0.1", self.server.api_port)) as api, contextlib.suppress(OSError):
            while data := (source := select.select([client, api], [], [])[0][0]).recv(65536):
                (api if source is client else client).sendall(data)


@pytest.fixture
def tunnel(plane):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as server:
        server.daemon_threads, server.asked, server.api_port = True, set(), int(plane.url.rpartition(":")[2])
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


def kubeconfig(plane, user, **cluster):
    file = plane.write_kubeconfig(user)
    config = yaml.safe_load(file.read_text())
    config["clusters"][0]["cluster"] |= cluster
    file.write_text(yaml.safe_dump(config))
    return file


async def ask_who(client):
    return json.loads(await client.send("POST", REVIEWS, REVIEW))["status"]["userInfo"]


def who_is_pumice(file, run=asyncio.run):
    async def main():
        async with Client(Login(file)) as client:
            return await ask_who(client)

    return run(main())


def who_is_kubectl(plane, file):
    done = plane.run("kubectl", f"--kubeconfig={file}", "create", "--raw", REVIEWS, "-f", "-", input=json.dumps(REVIEW))
    return json.loads(done.stdout)["status"]["userInfo"]


@pytest.mark.parametrize(
    ("case", "name"),
    [("as", "bob"), ("token file", "admin"), ("plugin", "ada"), ("certificate and plugin", "ada")],
)
def test_pumice_is_who_kubectl_is(plane, tmp_path, case, name):
    def plugin(**status):
        answer = json.dumps({"apiVersion": VERSION, "kind": "ExecCredential", "status": status})
        (tmp_path / "answer").write_text(answer)
        return {"apiVersion": VERSION, "interactiveMode": "Never", "command": "cat", "args": [f"{tmp_path}/answer"]}

    (tmp_path / "token").write_text(f"{plane.token}\n")
    certificate, key = map(str, plane.authority.issue("ada"))
    if case == "as":
        extra = {"example.com/scopes": ["read", "write"]}
        user = {"token": plane.token, "as": "bob", "as-uid": "7", "as-groups": ["a", "b"], "as-user-extra": extra}
    elif case == "token file":
        user = {"token": "expired", "tokenFile": f"{tmp_path}/token"}
    elif case == "plugin":
        with open(certificate) as public, open(key) as private:
            user = {
                "exec": plugin(token=plane.token, clientCertificateData=public.read(), clientKeyData=private.read())
            }
    else:
        user = {"client-certificate": certificate, "client-key": key, "exec": plugin()}
    file = kubeconfig(plane, user)
    assert (found := who_is_pumice(file)) == who_is_kubectl(plane, file)
    assert found["username"] == name


@pytest.mark.parametrize("scheme", ["http", "socks5"])
@pytest.mark.parametrize("source", ["proxy-url", "HTTPS_PROXY"])
def test_through_a_proxy(plane, tunnel, monkeypatch, scheme, source):
    url = f"{scheme}://127.0.0.1:{tunnel.server_address[1]}"
    monkeypatch.setenv("NO_PROXY", "other.invalid")
    monkeypatch.setenv("HTTPS_PROXY", url if source == "HTTPS_PROXY" else "")
    file = kubeconfig(plane, {"token": plane.token}, **BEHIND_PROXY, **({source: url} if source == "proxy-url" else {}))
    assert who_is_pumice(file) == who_is_pumice(file, uvloop.run) == who_is_kubectl(plane, file)
    assert tunnel.asked == {(scheme, "api.invalid")}

    wrong_name = kubeconfig(plane, {"token": plane.token}, server="https://api.invalid", **{"proxy-url": url})
    with pytest.raises(ApiError, match="certificate"):
        who_is_pumice(wrong_name)


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_a_proxy_that_is_down(plane, scheme):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        url = f"{scheme}://me:secret@127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(ApiError, match=r"^its proxy cannot be reached$"):
            who_is_pumice(kubeconfig(plane, {"token": plane.token}, **{"proxy-url": url}))


def test_a_client_stays_with_the_context_that_it_began_with(plane, monkeypatch):
    monkeypatch.setattr("pumice.cluster.credentials._REREAD_SECONDS", -1)
    file = kubeconfig(plane, {"token": plane.token})
    config = yaml.safe_load(file.read_text())
    config["users"].append({"name": "other", "user": {"token": plane.token, "as": "bob"}})
    config["contexts"].append({"name": "other", "context": {"cluster": "e2e", "user": "other"}})

    async def main():
        async with Client(Login(file)) as client:
            file.write_text(yaml.safe_dump(config | {"current-context": "other"}))
            return await ask_who(client)

    assert asyncio.run(main())["username"] == "admin"


def test_a_command_runs_the_credential_plugin_once(plane, tmp_path):
    answer = json.dumps({"apiVersion": VERSION, "kind": "ExecCredential", "status": {"token": plane.token}})
    script = ["-c", 'echo ran >> "$0"; echo "$1"', f"{tmp_path}/runs", answer]
    file = kubeconfig(plane, {"exec": {"apiVersion": VERSION, "command": "sh", "args": script}})
    reader = Reader(str(file), None, [])
    reader.find_scheduler(with_conf=True)
    reader.objects([NODE], [NAMESPACE])
    assert (tmp_path / "runs").read_text().split() == ["ran"]
