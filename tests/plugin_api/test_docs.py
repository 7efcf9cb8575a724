import ast
import json
import os
import re
import shlex
import subprocess
import sys

import pytest
from click.testing import CliRunner

from pumice.cli import main
from pumice.loading.conf import ALL_FLAGS, parse_conf
from tests.plugin_api import reference

TUTORIAL = (reference.DOCS / "plugins.md").read_text("utf-8")


@pytest.mark.parametrize("name", reference.PAGES)
def test_the_reference_is_in_step_with_the_code(name):
    page = (reference.DOCS / name).read_text("utf-8")
    assert page == reference.PAGES[name](), "run: python -m tests.plugin_api.reference"


def test_the_built_in_plugins_use_no_member_that_the_reference_leaves_out():
    """It goes by names alone, so it passes one that is also public elsewhere, or a plugin's own."""
    things = [getattr(module, name) for module in reference.MODULES for name in module.__all__]
    classes = [thing for thing in things if isinstance(thing, type) and thing.__module__.startswith("pumice.")]
    public = {name for cls in classes for name in reference.public_members(cls)}
    withheld = set(" ".join(reference.FRAMEWORK_ONLY.values()).split()) - public
    files = (reference.DOCS.parent / "plugins").rglob("*.py")
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_bytes()))]
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    own = {node.attr for node in attributes if isinstance(node.ctx, ast.Store)}
    own |= {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    assert {node.attr for node in attributes} & (withheld - own) == set()


def test_every_hook_says_when_it_is_called():
    groups = [group for title, group in reference.GROUPS.items() if title != "Job kinds"]
    specs = [getattr(group, spec.name) for group in groups for spec in reference.hook_specs(group)]
    assert len(specs) > 30
    assert [spec.__name__ for spec in specs if not spec.__doc__.startswith("Called ")] == []


def test_the_tutorial(tmp_path, monkeypatch):
    files = re.findall(r"Save this as\s`(.+?)`:\n\n```\w+\n(.+?)```", TUTORIAL, re.DOTALL)
    assert len(files) == TUTORIAL.count("```python") + TUTORIAL.count("```yaml")
    (tmp_path / "plugins").mkdir()
    for name, text in files:
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    assert CliRunner().invoke(main, ["plugins", "new", "prefer-label"]).exit_code == 0
    env = os.environ | {"PYTHONPATH": str(tmp_path / "prefer-label")}
    tests = subprocess.run([sys.executable, "-m", "pytest", "-q"], capture_output=True, text=True, env=env)
    assert "3 passed" in tests.stdout

    command = shlex.split(re.search(r"^pumice (simulate --plugins-dir .*)", TUTORIAL, re.MULTILINE)[1])
    for words, node in ((command, "spot"), (["simulate", "cluster.yaml"], "steady")):
        (step,) = json.loads(CliRunner().invoke(main, [*words, "-o", "json"]).stdout)["steps"]
        assert step["jobs"]["default/train"]["nodes"] == {node: 1}


def test_the_conf_page_names_every_flag_and_its_example_loads():
    page = (reference.DOCS / "configuration.md").read_text("utf-8")
    assert [flag for flag in ALL_FLAGS if f"`{flag}`" not in page] == []
    assert parse_conf(re.search(r"```yaml\n(.+?)```", page, re.DOTALL)[1]).warnings == ()
