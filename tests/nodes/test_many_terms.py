"""Pods with hundreds of terms are judged by every one of them, or refused with the limit that they pass."""

import pytest
from pytest import param

from pumice_plugins.matching import pods
from tests.nodes.test_predicates import HOSTNAME, PLUGINS, REQUIRED, label


def avoiding(*selectors):
    terms = [{"topologyKey": HOSTNAME, "labelSelector": selector} for selector in selectors]
    return {"affinity": {"podAntiAffinity": {REQUIRED: terms}}}


@pytest.fixture
def three(cluster):
    for name in "abc":
        cluster.node(name, cpu=4, labels={HOSTNAME: name} | {f"level-{number}": name for number in range(300)})
    return cluster


@pytest.mark.parametrize("condition", [("Exists",), ("In", "yes")], ids=["Exists", "In"])
def test_each_of_many_terms_counts_pods_that_were_there_and_pods_that_come(three, condition):
    shy = avoiding(*(label(f"key-{number}", *condition) for number in range(300)))
    three.running("old", on="a", labels={"key-299": "yes"}).submit("first", spec=shy).settle(PLUGINS)
    three.delete("first").running("new", on="b", labels={"key-200": "yes", "late": "yes"})
    assert three.submit("second", pods=2, spec=shy).settle().nodes["second"] == {"c": 2}
    run = three.submit("third", spec=avoiding(label("late", *condition)) | {"nodeSelector": {HOSTNAME: "b"}}).settle()
    assert "pod anti-affinity" in run.reasons["third"]


def test_constraints_with_one_selector_count_the_pods_once(three, monkeypatch):
    spread = {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {"matchLabels": {"app": "web"}}}
    spec = {"topologySpreadConstraints": [spread | {"topologyKey": f"level-{number}"} for number in range(300)]}
    counted, selects = [], pods.selects
    monkeypatch.setattr(pods, "selects", lambda *args: counted.append(args[2].name) or selects(*args))
    three.running("old", on="a", labels={"app": "web"}).submit("web", pods=2, labels={"app": "web"}, spec=spec)
    assert three.settle(PLUGINS).nodes["web"] == {"b": 1, "c": 1}
    assert sum(name.startswith("old") for name in counted) == 1


@pytest.mark.parametrize(
    ("count", "operator", "why"),
    [
        param(1000, "In", None),
        param(1001, "In", "it has 1001 pod affinity terms and spread constraints, and the limit is 1000"),
        param(32, "NotIn", None),
        param(33, "NotIn", "it has 33 different pod selectors without matchLabels, In or Exists, and the limit is 32"),
    ],
)
def test_limits(three, count, operator, why):
    spec = avoiding(*(label("app", operator, f"app-{number}") for number in range(count)))
    assert three.submit("job", spec=spec).settle(PLUGINS).reasons.get("job") == why
