"""A queue label that has no effect is a warning in the simulator, and an error in `pumice check`."""

import json

import pytest
from click.testing import CliRunner
from pytest import param

from pumice.cli import main
from tests.integrations.objects import flavor, job, obj, pod, queued, queues, replicated, template
from tests.integrations.test_operators import owned, saved

CONF = """
actions: "enqueue, allocate"
configurations: [{name: enqueue, arguments: {integrations: {frameworks: [batch/job, pod]}}}]
tiers: [{plugins: [{name: priority}, {name: gang}, {name: predicates}, {name: capacity}]}]
"""
FLOW = saved(obj("argoproj.io/v1alpha1", "Workflow", "x", queued()))
LABELLED = {"metadata": {"labels": queued()}, **template()}


def in_kube_system(manifest):
    return manifest | {"metadata": manifest["metadata"] | {"namespace": "kube-system"}}


@pytest.mark.parametrize(
    ("objects", "subject", "why"),
    [
        param([FLOW], "Workflow default/x", "does not serve the kind Workflow", id="before it has pods"),
        param(
            [FLOW, owned(job("step", queue=None, suspend=False), FLOW)],
            "Workflow default/x",
            "does not serve",
            id="pods",
        ),
        param([replicated("Deployment", "x", 2)], "Deployment default/x", "integrations.frameworks", id="left out"),
        param([in_kube_system(job("x"))], "Job kube-system/x", "leaves out the namespace kube-system", id="namespace"),
        param([FLOW, owned(job("step"), FLOW)], None, None, id="its Jobs have the label too"),
        param([obj("example.org/v1", "Render", "x", queued(), template=LABELLED)], None, None, id="or its template"),
        param([obj("v1", "Service", "x", queued()), job("x"), pod("y")], None, None, id="a Service makes no pods"),
    ],
)
def test_a_label_without_effect_is_named(tmp_path, objects, subject, why):
    (tmp_path / "conf").write_text(CONF)
    (tmp_path / "in.json").write_text(json.dumps([flavor(), *queues(), *objects]))
    flags = ["--scheduler-conf", str(tmp_path / "conf"), "-o", "json"]
    simulated = CliRunner().invoke(main, ["simulate", *flags, str(tmp_path / "in.json")])
    warnings = [each for each in json.loads(simulated.stdout)["steps"][0]["warnings"] if "names the queue" in each]
    checked = CliRunner().invoke(main, ["check", *flags, "-f", str(tmp_path / "in.json")])
    errors = [each for each in json.loads(checked.stdout)["findings"] if each["code"] == "NotHeldForQuota"]
    assert [(each["severity"], each["subject"]) for each in errors] == ([("error", subject)] if subject else [])
    assert warnings == [f"{subject}: {each['message']}" for each in errors] and all(why in each for each in warnings)
