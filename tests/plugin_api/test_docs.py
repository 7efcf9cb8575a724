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
