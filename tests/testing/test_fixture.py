import re
import subprocess
import sys
from pathlib import Path

import pytest

from pumice.api import Arguments, hookimpl
from pumice.errors import InputError
from pumice.testing.checker.amounts import amount, request_of


class Prefer:
    class Args(Arguments):
        node: str = "n2"

    def __init__(self, args):
        self.node = args.node

    @hookimpl
    def score_node(self, node):
        return float(node.name == self.node)


class Raises:
    @hookimpl
    def filter_node(self):
        raise RuntimeError("boom")


@pytest.mark.parametrize("name", ["test_the_youngest_goes_first", "test_a_victim_knows_its_claimant"])
def test_the_examples_in_the_docs_pass(cluster, name):
    page, namespace = (Path(__file__).parents[2] / "docs/testing.md").read_text(), {}
    exec(re.search(rf"```python\n(def {name}.*?)```", page, re.S)[1], namespace)
    namespace[name](cluster)


def test_loading_the_pytest_plugin_imports_no_scheduler():
    program = "import sys, pumice.testing.fixtures; print(sorted({'numpy', 'pumice.engine'} & sys.modules.keys()))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"


@pytest.mark.parametrize(
    ("plugins", "node"),
    [
        ([Prefer], "n2"),
        ([(Prefer, {"node": "n3"})], "n3"),
        ([["gang"], [Prefer]], "n2"),
        ([{"name": Prefer, "enableNodeOrder": False}], "n1"),
    ],
)
def test_a_plugin_is_given_in_any_form(cluster, plugins, node):
    cluster.node("n1").node("n2").node("n3").submit("job")
    assert cluster.settle(plugins).nodes == {"job": {node: 1}}


def test_arguments_are_checked_as_in_production(cluster):
    with pytest.raises(InputError, match="nod"):
        cluster.settle([(Prefer, {"nod": "n3"})])


def test_a_misspelt_option_is_named(cluster):
    with pytest.raises(TypeError, match="did you mean 'gpu'"):
        cluster.submit("job", gpus=1)


def test_a_running_job_needs_a_node_with_room(cluster):
    with pytest.raises(ValueError, match="no node has room"):
        cluster.node("n1", cpu=1).running("job", pods=2)


def test_a_plugin_that_fails_fails_the_test_unless_that_is_expected(cluster):
    cluster.node("n1").submit("job")
    with pytest.raises(AssertionError, match="Raises failed in filter_node"):
        cluster.settle([Raises])
    run = cluster.settle([Raises], allow_failures=True)
    assert (run.waiting, run.failures[0].plugin) == ({"job"}, "Raises")


def test_an_evicted_pod_comes_back_and_starts_when_there_is_room(cluster):
    cluster.node("n1", cpu=1).running("team/low").submit("high", priority=9)
    run = cluster.settle()
    assert (run.running, run.waiting, run.evicted) == ({"high"}, {"team/low"}, {"team/low"})
    assert "cpu" in run.reasons["team/low"]
    run = cluster.delete("high").settle()
    assert (run.running, run.waiting, run.evicted) == ({"team/low"}, set(), set())


def test_the_clock_is_the_one_that_plugins_read(cluster):
    times = []

    class Clock:
        @hookimpl
        def session_open(self, session):
            times.append(session.now)

    start = cluster.now
    cluster.node("n1").settle([Clock], wait="1h")
    assert (start, cluster.now) == (1577836800, start + 3600)
    cluster.submit("job").settle()
    assert times[-1] == cluster.now == start + 3601


def test_the_clock_moves_only_when_asked(cluster):
    cluster.node("n1").submit("job", annotations={"pumice.dev/run-time": "10m"})
    assert cluster.settle().running == cluster.settle(wait="9m").running == {"job"}
    assert cluster.settle(wait="2m").running == set()


@pytest.mark.parametrize(
    ("resource", "written", "expected"),
    [
        ("cpu", "1500m", 1500),
        ("cpu", 0.1, 100),
        ("cpu", "1n", 1),
        ("memory", "1.5Gi", 3 << 29),
        ("memory", "2e3", 2000),
    ],
)
def test_the_checker_reads_quantities(resource, written, expected):
    assert amount(resource, written) == expected


def test_the_checker_counts_init_containers_sidecars_and_overhead():
    def container(cpus, **fields):
        return {"resources": {"limits": {"cpu": cpus}}, **fields}

    init = [container(1, restartPolicy="Always"), container(4)]
    assert request_of({"initContainers": init, "containers": [container(2)], "overhead": {"cpu": "100m"}}) == {
        "cpu": 5100
    }
