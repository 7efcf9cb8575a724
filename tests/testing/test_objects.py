"""What the fixture takes as objects: lists, a plugin's own kinds, and only strings as labels and annotations."""

import datetime
import json

import pytest
from click.testing import CliRunner
from pytest import param

from pumice.api import Kind, hookimpl
from pumice.cli import main
from pumice.errors import InputError


def licence(name, **metadata):
    return {"apiVersion": "example.com/v1", "kind": "Licence", "metadata": {"name": name, **metadata}}


def watcher(seen, *, namespaced):
    """A plugin with a declaration of its own for Licences, which copies those that it sees into `seen`."""
    kind = Kind("example.com", "Licence", "licences", namespaced=namespaced)

    class Watcher:
        watches = (kind,)

        @hookimpl
        def object_changed(self, session):
            seen.clear()
            seen.update(session.objects(kind))

    return Watcher


@pytest.mark.parametrize("namespaced", [False, True], ids=["cluster-scoped", "namespaced"])
@pytest.mark.parametrize("earlier_confs", [None, [], [["gang"]]], ids=["plugin first", "object first", "other conf"])
def test_an_object_of_a_plugins_kind_comes_changes_and_goes(cluster, namespaced, earlier_confs):
    seen, key = {}, "default/cad" if namespaced else "cad"
    plugin = watcher(seen, namespaced=namespaced)
    if earlier_confs is None:
        cluster.settle([plugin])
    cluster.apply(licence("cad", labels={"old": "yes"}))
    uid = cluster.get("cad", "Licence")["metadata"]["uid"]
    for plugins in earlier_confs or ():
        cluster.settle(plugins)
    cluster.settle([plugin])
    assert seen == {key: cluster.get("cad", "Licence")}
    assert (seen[key]["metadata"]["uid"], "namespace" in seen[key]["metadata"]) == (uid, namespaced)

    cluster.apply(licence("cad", labels={"new": "yes"})).restart().settle()
    assert seen[key]["metadata"]["labels"] == {"new": "yes"}

    cluster.delete("cad", "Licence").settle()
    assert not seen
    with pytest.raises(KeyError, match="there is no Licence named 'cad'"):
        cluster.get("cad", "Licence")


def test_objects_follow_the_scope_that_the_present_conf_declares(cluster):
    seen = {}
    plugins = {scope: watcher(seen, namespaced=scope) for scope in (False, True)}
    cluster.apply(licence("cad"))
    for namespaced, key in ((False, "cad"), (True, "default/cad"), (False, "cad")):
        cluster.settle([plugins[namespaced]])
        assert seen.keys() == {key}


def test_a_cluster_scoped_name_is_one_object_whatever_namespace_it_was_given(cluster):
    seen = {}
    cluster.apply(licence("cad", namespace="a"), licence("cad", namespace="b") | {"spec": {"seats": 2}})
    cluster.settle([watcher(seen, namespaced=False)])
    assert {key: obj["spec"] for key, obj in seen.items()} == {"cad": {"seats": 2}}


def test_a_plugins_kind_may_share_its_name_with_a_built_in_one(cluster):
    cluster.queue("theirs").apply({"apiVersion": "example.com/v1", "kind": "Queue", "metadata": {"name": "ours"}})
    groups = [cluster.get(name, "Queue")["apiVersion"] for name in ("ours", "theirs")]
    assert groups == ["example.com/v1", "scheduling.volcano.sh/v1beta1"]


LIST = {"apiVersion": "v1", "kind": "List", "items": [licence("a"), licence("b")]}
TYPED_LIST = {"apiVersion": "example.com/v1", "kind": "LicenceList", "items": [{"metadata": {"name": n}} for n in "ab"]}


@pytest.mark.parametrize(
    "given", [LIST, json.dumps(LIST), TYPED_LIST, LIST | {"items": [LIST]}], ids=["dict", "text", "typed", "nested"]
)
def test_a_list_stands_for_its_items(cluster, given):
    seen = {}
    cluster.apply(given).settle([watcher(seen, namespaced=False)])
    assert seen.keys() == {"a", "b"}
    cluster.delete(LIST).settle()
    assert not seen


def deployment(**metadata):
    template = {"metadata": metadata, "spec": {"containers": [{"name": "main"}]}}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": {"template": template}}


@pytest.mark.parametrize("field", ["labels", "annotations"])
@pytest.mark.parametrize("value", [3, 0.5, False, None, ["x"], datetime.date(2020, 1, 1)], ids=repr)
@pytest.mark.parametrize(
    ("build", "place"),
    [
        param(lambda cluster, **meta: cluster.node("n2", **meta), "Node n2: "),
        param(lambda cluster, **meta: cluster.queue("q", **meta), "Queue q: "),
        param(lambda cluster, **meta: cluster.submit("job", **meta), "PodGroup job: "),
        param(lambda cluster, **meta: cluster.running("job", **meta), "PodGroup job: "),
        param(lambda cluster, **meta: cluster.apply(LIST | {"items": [licence("cad", **meta)]}), "Licence cad: "),
        param(
            lambda cluster, **meta: cluster.apply(deployment(), deployment(**meta)), "Deployment web: spec.template."
        ),
    ],
)
def test_a_value_that_is_no_string_is_refused_and_nothing_is_applied(cluster, build, place, field, value):
    with pytest.raises(InputError, match=f"^{place}metadata.{field}.x: expected a string"):
        build(cluster.node("n1"), **{field: {"x": value}})
    assert not cluster.settle(["gang"]).pods


def test_the_refusal_of_yaml_text_names_the_line(cluster):
    with pytest.raises(InputError, match=r"^yaml:6: ConfigMap c: .* not true; put it in quotes"):
        cluster.apply("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: c\n  labels:\n    frozen: true\n")


@pytest.mark.parametrize("obj", [licence("cad", annotations={"x": 3}), deployment(labels={"x": 3})])
def test_simulate_refuses_such_values_too(obj):
    result = CliRunner().invoke(main, ["simulate", "-"], input=json.dumps(obj))
    assert (result.exit_code, ".x: expected a string, not 3" in result.output) == (2, True)
