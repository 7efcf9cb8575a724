import json
import math
import os

import pytest
import yaml
from pytest import param

from pumice.cluster.credentials import Login
from pumice.errors import InputError


def kubeconfig(folder, name, encoding="utf-8", **changes):
    """One context, whose token is in a file beside it."""
    config = {
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "clusters": [{"name": name, "cluster": {"server": f"https://{name}.invalid"}}],
        "users": [{"name": name, "user": {"tokenFile": "token"}}],
    }
    (folder := folder / name).mkdir()
    (folder / "token").write_text(f"of-{name}")
    (folder / "config").write_text("# é\n" + yaml.safe_dump(config | changes), encoding, newline="\r\n")
    return str(folder / "config")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_encodings(tmp_path, encoding):
    assert Login(kubeconfig(tmp_path, "prod", encoding)).load().server == "https://prod.invalid"


@pytest.mark.parametrize(("context", "chosen"), [(None, "staging"), ("prod", "prod")])
def test_of_several_files_the_first_names_the_context_as_for_kubectl(tmp_path, context, chosen):
    (empty := tmp_path / "empty").touch()
    paths = os.pathsep.join([str(empty), kubeconfig(tmp_path, "staging"), kubeconfig(tmp_path, "prod")])
    found = Login(paths, context).load()
    assert (found.server, found.headers) == (f"https://{chosen}.invalid", (("Authorization", f"Bearer of-{chosen}"),))


@pytest.mark.parametrize(
    ("context", "message"), [("prd", "there is no context 'prd'; did you mean 'prod'"), (None, "choose one with")]
)
def test_a_context_that_is_not_there(tmp_path, context, message):
    with pytest.raises(InputError, match=message):
        Login(kubeconfig(tmp_path, "prod", **{"current-context": ""}), context).load()


@pytest.mark.parametrize(
    ("order", "context", "namespace"),
    [("ab", None, "of-a"), ("ba", None, "of-b"), ("ab", "b", "of-b"), ("cab", None, "default"), ("ab", "both", "of-a")],
)
def test_the_namespace_is_that_of_the_merged_context(tmp_path, monkeypatch, order, context, namespace):
    def contexts(name):
        fields = {"cluster": name, "user": name, "namespace": f"of-{name}"}
        return [{"name": each, "context": fields} for each in (name, "both")]

    files = {name: kubeconfig(tmp_path, name, contexts=contexts(name)) for name in "ab"}
    files["c"] = kubeconfig(tmp_path, "c")
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(files[name] for name in order))
    assert Login(context=context).load().namespace == namespace


VERSION = "client.authentication.k8s.io/v1"


def load(folder, user=None, server="https://api.example.invalid", **cluster):
    clusters = [{"name": "c", "cluster": {"server": server, **cluster}}]
    return Login(kubeconfig(folder, "c", users=[{"name": "c", "user": user}], clusters=clusters)).load()


def plugin(script, **fields):
    return {"exec": {"apiVersion": VERSION, "command": "sh", "args": ["-c", script], **fields}}


def printing(version=VERSION, **status):
    return f"echo '{json.dumps({'apiVersion': version, 'kind': 'ExecCredential', 'status': status})}'"


@pytest.mark.parametrize(
    ("user", "header"),
    [
        param({"token": "inline", "tokenFile": "token"}, "Bearer of-c", id="the file goes first"),
        param({"token": "inline", "tokenFile": "missing"}, "Bearer inline", id="unless it cannot be read"),
        param({"token": "", "tokenFile": "token", "exec": None}, "Bearer of-c", id="empty fields are absent"),
        param({"token": "inline", **plugin("exit 1")}, "Bearer inline", id="a token goes before a plugin"),
        param({"username": "a", "password": "b", **plugin("exit 1")}, "Basic YTpi", id="and so does a password"),
        param(plugin(printing(token="issued")), "Bearer issued", id="a plugin"),
        param(None, None, id="nobody"),
    ],
)
def test_who_a_user_is(tmp_path, user, header):
    assert dict(load(tmp_path, user).headers).get("Authorization") == header


@pytest.mark.parametrize(
    ("user", "message"),
    [
        (plugin("echo log in first >&2; exit 3"), "the credential plugin sh failed with exit code 3. log in first"),
        (plugin("echo hello"), "printed no ExecCredential"),
        (plugin(printing()), "gave neither a token nor a certificate"),
        (plugin(printing(clientCertificateData="x")), "only one of a certificate and its key"),
        (plugin(printing("v0", token="t")), "answered in v0"),
        (plugin("", command="no-such-plugin", installHint="Get it."), "no-such-plugin cannot be run: .* Get it."),
        (plugin("", interactiveMode="Always"), "needs a terminal"),
        ({"tokenFile": "missing"}, "No such file"),
        ({"tokenFile": os.devnull}, "is empty"),
        ({"token": "t", "username": "a"}, "both a token and a username"),
        ({"as-groups": ["a"]}, "need a user in `as`"),
        ({"as": "a", "as-groups": "b"}, r"users\[c\].as-groups: expected `array`"),
        ({"auth-provider": {"name": "azure"}}, "its auth-provider gave no token"),
    ],
)
def test_a_user_that_does_not_work_is_never_taken_for_nobody(tmp_path, user, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, user)


def test_a_user_that_is_not_there(tmp_path):
    with pytest.raises(InputError, match="there is no user"):
        Login(kubeconfig(tmp_path, "prod", users=[])).load()


def test_a_plugin_is_found_beside_its_user_and_told_of_the_cluster(tmp_path):
    (script := tmp_path / "login").write_text(f'#!/bin/sh\necho "$KUBERNETES_EXEC_INFO" >"$OUT"\n{printing(token="t")}')
    script.chmod(0o700)
    user = plugin("", command="../login", env=[{"name": "OUT", "value": f"{tmp_path}/told"}], provideClusterInfo=True)
    found = load(tmp_path, user, extensions=[{"name": "client.authentication.k8s.io/exec", "extension": {"a": 1}}])
    told = json.loads((tmp_path / "told").read_text())["spec"]
    assert told == {"interactive": False, "cluster": {"server": "https://api.example.invalid", "config": {"a": 1}}}
    assert found.stale_at == math.inf


@pytest.mark.parametrize(("server", "sent"), [("http://api.example.invalid", False), ("http://127.0.0.1:8001", True)])
def test_no_token_leaves_the_machine_in_the_clear(tmp_path, server, sent):
    assert bool(load(tmp_path, {"token": "t"}, server).headers) == sent


@pytest.mark.parametrize(
    ("server", "env", "proxy"),
    [
        ("https://api.example.invalid", {}, "http://proxy.invalid:3128"),
        ("https://api.example.invalid", {"HTTPS_PROXY": "socks5://first.invalid"}, "socks5://first.invalid"),
        ("http://api.example.invalid", {}, None),
        ("http://api.example.invalid", {"HTTP_PROXY": "plain.invalid"}, "http://plain.invalid"),
        ("https://localhost:6443", {}, None),
        ("https://[::1]:6443", {}, None),
        ("https://api.example.invalid", {"NO_PROXY": "*"}, None),
        ("https://api.example.invalid", {"no_proxy": "other, Example.invalid"}, None),
        ("https://api.example.invalid", {"NO_PROXY": "*.example.invalid:443"}, None),
        ("https://api.example.invalid", {"NO_PROXY": "example.invalid:6443"}, "http://proxy.invalid:3128"),
        ("https://api.example.invalid", {"NO_PROXY": "ample.invalid,"}, "http://proxy.invalid:3128"),
        ("https://example.invalid", {"NO_PROXY": ".example.invalid"}, "http://proxy.invalid:3128"),
        ("https://192.0.2.1", {"NO_PROXY": "192.0.2.0/24"}, None),
        ("https://192.0.2.1", {"NO_PROXY": "192.0.2.128/25,2.1"}, "http://proxy.invalid:3128"),
        ("https://[2001:db8::1]:6443", {"NO_PROXY": "[2001:db8::1]:6443"}, None),
        ("https://[2001:db8::1]:6443", {"NO_PROXY": "2001:db8::1"}, None),
    ],
)
def test_the_proxy_of_the_environment(tmp_path, monkeypatch, server, env, proxy):
    monkeypatch.setattr(os, "environ", {"https_proxy": "proxy.invalid:3128", **env})
    found = load(tmp_path, server=server).proxy
    assert (found and str(found)) == proxy


def test_a_clusters_own_proxy_goes_before_the_environment(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {"HTTPS_PROXY": "other.invalid", "NO_PROXY": "*"})
    assert load(tmp_path, **{"proxy-url": "socks5://own.invalid"}).proxy.host == "own.invalid"


def test_a_proxy_of_another_scheme_is_refused_without_showing_its_password(tmp_path):
    with pytest.raises(InputError, match=r"config: proxy-url must be a URL with the scheme http, https or socks5$"):
        load(tmp_path, **{"proxy-url": "ftp://me:secret@own.invalid"})
