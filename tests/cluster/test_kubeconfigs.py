import os

import pytest
import yaml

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
    assert (found.server, found.headers) == (f"https://{chosen}.invalid", {"Authorization": f"Bearer of-{chosen}"})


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
