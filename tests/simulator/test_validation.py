"""Manifests as people save them, and their mistakes."""

import json

import pytest
import yaml
from pytest import param

from pumice.errors import InputError
from pumice.simulator import read_manifests, schema
from tests.simulator import make_schema
from tests.simulator.builders import deployment, kueue, node, pod, thing, timed

POD = """\
apiVersion: v1
kind: Pod
metadata:
  name: p
spec:
  containers:
    - name: main
      resources:
        requests: {cpu: 1}
"""


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(content):
        (tmp_path / "in.yaml").write_text(content if isinstance(content, str) else yaml.safe_dump_all(content))
        warnings = []
        return [each.obj for each in read_manifests(type(tmp_path)("in.yaml"), warnings.append)], warnings

    return read


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "resources",
            "resouces",
            "in.yaml:8: Pod p: spec.containers[0].resouces: unknown field; did you mean 'resources'?",
        ),
        ("spec", "sepc", "in.yaml:5: Pod p: sepc: unknown field; did you mean 'spec'?"),
        ("apiVersion", "apiversion", "in.yaml:1: Pod p: apiversion: unknown field; did you mean 'apiVersion'?"),
        ("cpu: 1", "memory: 4GB", "in.yaml:9: Pod p: spec.containers[0].resources.requests.memory: '4GB' is not a"),
        ("cpu: 1", "cpu: -1", "-1 is negative"),
        ("name: p", "name: 7", "in.yaml:4: Pod 7: metadata.name: expected a string, not 7; put it in quotes"),
        ("name: p", "labels: {}", "it needs a name or a generateName"),
        ("    - name", "      name", "in.yaml:6: Pod p: spec.containers: expected a list, not a mapping"),
        ("kind: Pod", "kind: pod", "in.yaml:2: pod p: kind: unknown kind; did you mean 'Pod'?"),
        ("kind: Pod", "kind: Deployment", "did you mean 'apps/v1'?"),
        ("v1", "v2", "this version is not served; use v1"),
    ],
)
def test_a_mistake_is_named_with_its_place_and_fix(read, old, new, message):
    with pytest.raises(InputError) as error:
        read(POD.replace(old, new))
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        param([thing("Queue", "q", {"desrved": {"cpu": 1}})], "did you mean 'deserved'", id="a field of a CRD"),
        param([thing("Queue", "q", {"deserved": {"cpu": "lots"}})], "'lots' is not a quantity", id="a quota"),
        param(kueue(queueingStrategy="strictFIFO"), "did you mean 'StrictFIFO'", id="a choice"),
        param([deployment(replicas=10**9)], "limit of 200,000", id="replicas"),
        param([deployment(f"d{n}", 200_000) for n in range(3)], "limit of 500,000 pods", id="replicas in all"),
        param([timed(pod(), run_time="soon")], "'soon' is not a duration", id="a run time"),
        param("actions: allocate\ntiers: []", "--scheduler-conf", id="a conf"),
        param("just words", "in.yaml:1: expected a Kubernetes object", id="no object"),
    ],
)
def test_refusals(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_a_field_that_may_be_newer_than_pumice_is_warned_of_once(read):
    objects, warnings = read([pod("a", qubits="On"), pod("b", qubits="On")])
    assert len(objects) == 2
    assert [warning.partition(": ")[2] for warning in warnings] == [
        "Pod a: spec.qubits: unknown field, which is ignored"
    ]


def test_lists_nulls_and_unrelated_kinds(read):
    namesake = {"apiVersion": "sqs.example.com/v1", "kind": "Queue", "metadata": {"name": "q"}, "spec": 3}
    typed_list = {"apiVersion": "v1", "kind": "NodeList", "items": [{"metadata": {"name": "n1", "labels": None}}]}
    content = [{"apiVersion": "v1", "kind": "List", "items": [namesake]}, typed_list, {"kind": "Kustomization"}]
    assert read(content) == ([namesake, thing("Node", "n1")], [])


def test_a_folder_is_its_manifests_by_name(tmp_path):
    for name, content in {"b.json": node("b"), "a.yml": node("a"), "notes.md": "?", "._a.yml": "?"}.items():
        (tmp_path / name).write_text(json.dumps(content))
    assert [each.obj for each in read_manifests(tmp_path, print)] == [node("a"), node("b")]


def test_the_table_of_fields_follows_the_crds():
    expected = make_schema.custom_types()
    actual = {name: schema.types().get(name) for name in expected}
    assert actual == expected, "run `python -m tests.simulator.make_schema`"


def test_a_list_that_only_equals_a_sound_one_is_checked_too(read):
    pods = [pod(name, tolerations=[{"tolerationSeconds": value}]) for name, value in (("a", 1), ("b", True))]
    with pytest.raises(InputError, match=r"Pod b: spec.tolerations\[0\].tolerationSeconds: expected a whole number"):
        read(pods)
