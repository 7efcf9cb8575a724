"""What the policies have in common: how their waiting jobs share turns, hold nothing, and are explained."""

import json

import pytest
import yaml
from click.testing import CliRunner
from pytest import param

from pumice.api import hookimpl
from pumice.cli import main
from pumice.manifests.stored_states import states_config_map

BOOKING = {"name": "booked", "start": "2020-01-01T02:00:00Z", "end": "2020-01-01T03:00:00Z"}
USERS = {"userLabel": "user"}


def booked(**what):
    return "advance-reservations", {"reservations": [BOOKING | what]}


@pytest.mark.parametrize(
    "plugin",
    [("tdm", {}), booked(nodeSelector={"rack": "r7"}), ("fair-share", USERS), ("budget", USERS), ("job-limits", USERS)],
    ids=lambda plugin: plugin[0],
)
def test_a_backlog_shares_its_turns(cluster, plugin):
    turns = []

    class Turns:
        treats_alike = True

        @hookimpl
        def job_valid(self, job):
            turns.append(job.name)

    cluster.node("n1", gpu=1).running("first", gpu=1)
    for number in range(30):
        cluster.submit(f"job{number}", gpu=1, labels={"user": f"user{number % 2}"})
    cluster.settle(["gang", Turns, plugin], actions="enqueue, allocate")
    turns.clear()
    assert len(cluster.delete("first").settle().running) == 1
    assert len(set(turns)) <= 3


@pytest.mark.parametrize(
    ("plugin", "annotations"),
    [
        param("job-limits", {"pumice.dev/max-running-jobs-per-user": "1"}, id="job-limits"),
        param("budget", {"pumice.dev/budget-per-user": "nvidia.com/gpu=1"}, id="budget"),
    ],
)
def test_a_job_that_is_held_back_keeps_no_quota_from_other_users(cluster, plugin, annotations):
    def submit(name, gpus):
        return cluster.submit(name, queue="q", gpu=gpus, group={"minResources": {"nvidia.com/gpu": gpus}})

    cluster.node("n1", gpu=8).queue("q", capability={"gpu": 8}, annotations=annotations)
    submit("x/first", 2).settle(["gang", plugin, "capacity"], wait="1h")
    assert submit("x/second", 6).settle().waiting == {"x/second"}
    assert submit("y/other", 6).settle().running == {"x/first", "y/other"}
    assert cluster.delete("x/first").delete("y/other").settle(wait="170h").running == {"x/second"}


def test_a_moved_job_keeps_its_place_under_a_limit(cluster):
    cluster.node("n1", gpu=8).node("n2", gpu=8).queue("q", annotations={"pumice.dev/max-running-jobs": "2"})
    for name, node in (("a", "n1"), ("b", "n2")):
        cluster.running(name, queue="q", gpu=1, on=node, annotations={"pumice.dev/movable": "true"})
    cluster.submit("next", queue="q", gpu=1).submit("big", gpu=8)
    run = cluster.settle(["gang", "job-limits"], actions="enqueue, allocate, defragment")
    assert (len(run.evicted), run.running) == (1, {"a", "b", "big"})


def explain(cluster, tmp_path, job, plugin, *options):
    """The answer for a snapshot of the cluster, with the plugins' states."""
    name, arguments = plugin
    state = states_config_map("pumice-system", "pumice-state", cluster.simulation.engine.states.texts)
    items = [*cluster.simulation.api.objects(), state]
    (dump := tmp_path / "dump.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
    (snapshot := tmp_path / "snapshot.yaml").write_text(CliRunner().invoke(main, ["snapshot", "-f", str(dump)]).stdout)
    tiers = [{"plugins": [{"name": "gang"}, {"name": name, "arguments": arguments}]}]
    (conf := tmp_path / "a.conf").write_text(yaml.safe_dump({"actions": "enqueue, allocate", "tiers": tiers}))
    arguments = ["explain", job, "-f", str(snapshot), "--scheduler-conf", str(conf), "--no-suggestions", *options]
    return CliRunner().invoke(main, arguments).stdout


@pytest.mark.parametrize(
    ("job", "starts"),
    [
        param("x/heavy", ["queue a has lately used", "namespace x in queue a has lately used"], id="both"),
        param("y/light", ["queue a has lately used"], id="its queue"),
        param("z/other", [], id="neither"),
    ],
)
def test_explain_says_who_has_used_more(cluster, tmp_path, job, starts):
    cluster.node("n1", gpu=8).queue("a").queue("b").submit("x/old", queue="a", gpu=8)
    cluster.settle(["gang", "fair-share"], wait="9h")
    cluster.submit("x/heavy", queue="a", gpu=8).submit("y/light", queue="a", gpu=8)
    cluster.submit("z/other", queue="b", gpu=8).settle()
    order = json.loads(explain(cluster, tmp_path, job, ("fair-share", {}), "-o", "json"))["order"]
    assert [(each["code"], each["plugin"]) for each in order] == [("UsedMore", "fair-share")] * len(starts)
    text = " ".join(explain(cluster, tmp_path, job, ("fair-share", {})).split())
    assert [start for start in starts if f"fair-share: {start}" in text] == starts


@pytest.mark.parametrize(
    "plugin",
    [
        param(booked(nodeSelector={}), id="booked nodes"),
        param(booked(resources={"nvidia.com/gpu": 8}), id="a booked amount"),
        param(("tdm", {"tdm.revocable-zone.z": "11:11-11:12"}), id="a closed zone"),
    ],
)
def test_a_job_that_waits_for_a_time_is_not_told_that_it_never_fits(cluster, tmp_path, plugin):
    cluster.node("n1", gpu=8, labels={"volcano.sh/revocable-zone": "z"})
    cluster.submit("job", gpu=8, annotations={"volcano.sh/revocable-zone": "*"}).settle(["gang", plugin])
    answer = json.loads(explain(cluster, tmp_path, "job", plugin, "-o", "json"))
    assert answer["cause"]["permanent"] is False
