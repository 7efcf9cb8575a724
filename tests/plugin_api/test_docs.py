import ast
import json
import os
import re
import shlex
import subprocess
import sys

import griffe
import pytest
from click.testing import CliRunner

from pumice.cli import main
from pumice.loading.conf import ALL_FLAGS, parse_conf
from tests.plugin_api import breaks, public_api, reference

TUTORIAL = (reference.DOCS / "plugins.md").read_text("utf-8")
SELF_EXPLANATORY = {
    *("name", "namespace", "uid", "labels", "annotations", "job", "workload", "pod_sets", "state", "succeeded"),
    *("taints", "tolerations", "host_ports", "port", "protocol", "requirements", "resources", "spread"),
    *("key", "operator", "value", "values", "effect"),
}
"""Members that need no sentence. Most are spelled as in Kubernetes."""


def described():
    """Every name on api.md, and the public members of each class."""
    things = [thing for _, things in reference.entries() for thing in things]
    return things + [member for thing in things if thing.is_class for member in public_api.public_members(thing)]


def test_every_public_member_has_a_type():
    members = [each for each in described() if each.is_attribute and each.parent.is_class]
    assert [each.path for each in members if not (public_api.type_of(each) or public_api.is_enum_member(each))] == []


def test_every_public_name_has_a_sentence_unless_it_says_it_all():
    assert [each.path for each in described() if not (each.docstring or each.name in SELF_EXPLANATORY)] == []


@pytest.mark.parametrize("name", reference.PAGES)
def test_the_reference_is_in_step_with_the_code(name):
    page = (reference.DOCS / name).read_text("utf-8")
    assert page == reference.PAGES[name](), "run: python -m tests.plugin_api.reference"


def test_the_built_in_plugins_use_no_member_that_the_reference_leaves_out():
    """It goes by names alone, so it passes one that is also public elsewhere, or a plugin's own."""
    classes = [thing for thing in described() if thing.is_class]
    public = {member.name for cls in classes for member in public_api.public_members(cls)}
    withheld = {name for cls in classes for name, member in cls.members.items() if public_api.is_withheld(member)}
    withheld -= public
    assert withheld
    files = (reference.DOCS.parent / "plugins").rglob("*.py")
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_bytes()))]
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    own = {node.attr for node in attributes if isinstance(node.ctx, ast.Store)}
    own |= {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    own |= {getattr(node.target, "id", "") for node in nodes if isinstance(node, ast.AnnAssign)}
    assert {node.attr for node in attributes} & (withheld - own) == set()


@pytest.mark.parametrize(
    ("old", "new", "found"),
    [
        ("def age(self, now)", "def age(self, time)", ["Job.age(now): Parameter was removed"]),
        ("def age(self, now)", "def age(self, now, exact=False)", []),
        ("def forget(self)", "def drop(self)", []),
        ("message: str", "text: str", ["Reason.__init__(message): Parameter was removed"]),
    ],
)
def test_only_changes_to_documented_names_are_breaks(old, new, found):
    source = """
        class Job:
            def age(self, now): ...
            def forget(self): ...
        class Reason(NamedTuple):
            message: str
    """

    def package(text):
        files = {f"{module.replace('.', '/')}/__init__.py": "" for module in public_api.MODULES}
        extensions = griffe.load_extensions(public_api.RecordConstructors)
        with griffe.temporary_visited_package("p", files | {"api/__init__.py": text}, extensions=extensions) as loaded:
            return loaded

    documented = breaks.documented_names("## `pumice.api`\n### `Job`\n- `age(now)` Its age.\n### `Reason`\n")
    lines = breaks.incompatibilities(package(source), package(source.replace(old, new)), documented)
    assert [line.split(": ", 1)[1] for line in lines][:1] == found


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
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path / "prefer-label"), *sys.path])}
    tests = subprocess.run([sys.executable, "-m", "pytest", "-q"], capture_output=True, text=True, env=env)
    assert "6 passed" in tests.stdout

    command = shlex.split(re.search(r"^pumice (simulate --plugins-dir .*)", TUTORIAL, re.MULTILINE)[1])
    for words, node in ((command, "spot"), (["simulate", "cluster.yaml"], "steady")):
        (step,) = json.loads(CliRunner().invoke(main, [*words, "-o", "json"]).stdout)["steps"]
        assert step["jobs"]["default/train"]["nodes"] == {node: 1}


def test_the_conf_page_names_every_flag_and_its_example_loads():
    page = (reference.DOCS / "configuration.md").read_text("utf-8")
    assert [flag for flag in ALL_FLAGS if f"`{flag}`" not in page] == []
    assert parse_conf(re.search(r"```yaml\n(.+?)```", page, re.DOTALL)[1]).warnings == ()
