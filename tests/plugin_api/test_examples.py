import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from pumice.loading import parse_conf
from pumice.model.values import format_time

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples/plugins"


def conf(plugin, actions="enqueue, allocate, gangpreempt"):
    text = f"actions: {actions}\ntiers: [{{plugins: [{{name: priority}}, {{name: gang}}, {plugin}]}}]"
    return parse_conf(text, plugins_dir=EXAMPLES)


@contextmanager
def serving(*command):
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield f"{{name: grpc, arguments: {{timeout: 5m, address: '{process.stdout.readline().split()[-1]}'}}}}"
        finally:
            process.terminate()


def check_cheapest_node(cluster, plugin):
    for name, price in (("dear", "3"), ("cheap", "0.5"), ("fair", "1")):
        cluster.node(name, cpu=2, labels={"example.com/price": price})
    cluster.submit("first", pods=3, age=9).submit("thrifty", pods=2, annotations={"example.com/max-price": "2"})
    run = cluster.settle(conf=conf(plugin))
    assert (run.nodes["first"], run.running) == ({"cheap": 2, "fair": 1}, {"first"})
    assert "too expensive" in run.reasons["thrifty"]
    assert cluster.node("dear", cpu=2, labels={"example.com/price": "0.1"}).settle().nodes["thrifty"] == {"dear": 2}


def test_cheapest_node(cluster):
    check_cheapest_node(cluster, "{name: cheapest-node}")


def test_cheapest_node_behind_grpc(cluster):
    command = "plugins", "serve", "cheapest-node", "--plugins-dir", EXAMPLES, "--listen", "127.0.0.1:0"
    with serving(Path(sys.executable).with_name("pumice"), *command) as plugin:
        check_cheapest_node(cluster, plugin)


@pytest.mark.skipif(not (shutil.which("node") and shutil.which("npm")), reason="needs Node.js")
def test_cheapest_node_in_javascript(cluster, tmp_path):
    for name in ("package.json", "cheapest_node.js"):
        shutil.copy(EXAMPLES / name, tmp_path)
    install = ["npm", "install", "--prefer-offline", "--ignore-scripts", "--no-audit", "--no-fund", "--fetch-retries=0"]
    if subprocess.run(install, cwd=tmp_path, timeout=300).returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("npm could not install the example's packages")
    proto = ROOT / "protos/pumice/remote/v1/plugin.proto"
    with serving("node", tmp_path / "cheapest_node.js", "127.0.0.1:0", proto) as plugin:
        check_cheapest_node(cluster, plugin)


@pytest.mark.parametrize(("saved_ago", "evicted"), [(60, "old"), (3600, "young")])
def test_just_checkpointed(cluster, saved_ago, evicted):
    saved = {"example.com/checkpointed-at": format_time(cluster.simulation.now - saved_ago)}
    cluster.node("n", cpu=2).running("young", age="10m").running("old", age="9h", annotations=saved)
    assert cluster.submit("urgent", priority=9).settle(conf=conf("{name: just-checkpointed}")).evicted == {evicted}


@pytest.mark.parametrize(("actions", "first"), [("allocate", "big"), ("express-lane, allocate", "small")])
def test_express_lane(cluster, actions, first):
    cluster.node("n", cpu=4).submit("big", pods=4, age=9).submit("small").submit("huge", cpu=9, age=20)
    assert cluster.settle(conf=conf("{name: predicates}", f"enqueue, {actions}")).running == {first}
