import json

import pytest
from msgspec import Struct
from pytest import param

from pumice.api import Feed, InputError, Reason, State, hookimpl
from pumice.manifests.stored_states import VERSION_KEY, states_config_map
from pumice.simulator.plugin_data import feed_config_map


def never_called(fetcher):
    raise AssertionError("the simulator must fetch nothing")


class Repairs:
    def __init__(self):
        self.broken = Feed("nodes", list[str], never_called, every=10, stale_after=60)

    @hookimpl
    def filter_node(self, node):
        return "in repair" if node.name in (self.broken.value or ()) else None


@pytest.fixture
def held(cluster):
    run = cluster.node("n1").feed("Repairs.nodes", ["n1"]).submit("job").settle([Repairs])
    assert "in repair" in run.reasons["job"]
    return cluster


@pytest.mark.parametrize(
    ("then", "wait", "starts"),
    [
        param(lambda cluster: cluster, "1h", False, id="a source that answers stays fresh"),
        param(lambda cluster: cluster.feed("Repairs.nodes", []), 0, True, id="a new value starts a cycle"),
        param(lambda cluster: cluster.feed("Repairs.nodes", None), 59, False, id="a dead source's value lasts a while"),
        param(lambda cluster: cluster.feed("Repairs.nodes", None), 60, True, id="and is then dropped"),
        param(lambda cluster: cluster.delete("feed-repairs.nodes", "ConfigMap"), 60, True, id="as without a ConfigMap"),
        param(lambda cluster: cluster.restart(), 0, False, id="a new scheduler gets the value"),
    ],
)
def test_a_feed(held, then, wait, starts):
    assert ("job" in then(held).settle(wait=wait).running) == starts


def test_a_feed_without_a_value_holds_nothing_up(cluster):
    assert cluster.node("n1").submit("job").settle([Repairs]).running == {"job"}


@pytest.mark.parametrize("data", [{"value": "7"}, {"value": "[n1"}, {"value": ["n1"]}, ["n1"], {}], ids=str)
def test_a_value_that_cannot_be_read_is_refused(held, data):
    with pytest.raises(InputError, match=r"data\.value is no value for the feed Repairs\.nodes: "):
        held.apply(feed_config_map("Repairs.nodes", []) | {"data": data})


def test_a_misspelt_feed_gets_a_warning(held):
    [warning] = held.feed("Repairs.node", []).simulation.settle().warnings
    assert warning.endswith("the conf has no feed 'Repairs.node'; it has Repairs.nodes")


class Tickets(Struct):
    used: int = 0
    note: str = ""


class TwoStarts:
    def __init__(self):
        self.state = State("tickets", Tickets, version=2, upgrade=lambda version, count: {"used": count})

    @hookimpl
    def job_valid(self, job):
        return Reason("no ticket left") if self.state.value.used >= 2 else None

    @hookimpl
    def tasks_placed(self, job):
        self.state.value.used += 1
        self.state.value.note = job.annotations.get("note", "") * 1000
        self.state.save()


KEY = "TwoStarts.tickets"


def stored(text):
    return states_config_map("pumice-system", "pumice-state", {KEY: text})


def used(cluster):
    return json.loads(cluster.simulation.engine.states.texts[KEY])["value"]["used"]


@pytest.mark.parametrize(
    "between",
    [
        param(lambda cluster: cluster.restart(), id="a restart"),
        param(lambda cluster: cluster.settle(["gang", TwoStarts]), id="a new conf"),
        param(lambda cluster: cluster.settle(["gang"]) and cluster.restart(), id="a conf without the plugin"),
    ],
)
def test_a_state_outlasts(cluster, between):
    cluster.node("n1").submit("a").settle([TwoStarts])
    between(cluster)
    cluster.submit("b").settle([TwoStarts])
    assert cluster.submit("c").settle().running == {"a", "b"}


@pytest.mark.parametrize("text", ['{"version": 2, "value": {"used": 1}}', '{"version": 1, "value": 1}'])
def test_a_stored_state_is_read_and_an_older_one_upgraded(cluster, text):
    run = cluster.node("n1").apply(stored(text)).submit("a").settle([TwoStarts])
    assert (run.running, used(cluster)) == ({"a"}, 2)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"version": 3, "value": {"used": 2}}', "it has version 3, and the plugin reads version 2"),
        ('{"version": 2, "value": {"used": "two"}}', "Expected `int`"),
        ('{"version": 2, "val', "truncated"),
    ],
)
def test_a_state_that_cannot_be_read_is_reported_and_kept(cluster, text, words):
    run = cluster.node("n1").apply(stored(text)).submit("a").settle([TwoStarts], allow_failures=True)
    [failure] = run.failures
    assert words in failure.message
    assert (failure.hook, run.running, cluster.simulation.engine.states.texts[KEY]) == ("state", {"a"}, text)


def test_a_later_format_of_the_config_map_is_refused(cluster):
    config_map = stored("{}")
    config_map["metadata"]["annotations"][VERSION_KEY] = "2"
    with pytest.raises(InputError, match="holds states in version 2; upgrade Pumice"):
        cluster.apply(config_map)


def test_a_state_that_grows_too_large_is_reported_and_the_last_one_stays(cluster):
    cluster.node("n1").submit("a").settle([TwoStarts])
    run = cluster.submit("b", annotations={"note": "x" * 256}).settle(allow_failures=True)
    assert "the most is 256000" in run.failures[0].message
    assert (run.running, used(cluster)) == ({"a", "b"}, 1)


def test_two_states_of_one_name_are_refused(cluster):
    class Twice(TwoStarts):
        def __init__(self):
            self.one, self.other = State("a", int, version=1), State("a", int, version=1)

    with pytest.raises(InputError, match="has two States named 'a'"):
        cluster.settle([Twice])
