import os
import sys
from pathlib import Path

import pytest

from pumice.api import InputError
from pumice.loading import catalog, fingerprint, load_conf, parse_conf

PLUGIN = """
from pumice.api import hookimpl

class Mine:
    @hookimpl
    def job_order(self, job):
        return 1
"""


def load(folder, name, actions="allocate", **options):
    return parse_conf(f"actions: {actions}\ntiers: [{{plugins: [{{name: '{name}'}}]}}]", plugins_dir=folder, **options)


@pytest.mark.parametrize("name", ["my-order", "my_order", "my_order:Mine"])
def test_a_file_gives_its_plugin_its_name(tmp_path, name):
    (tmp_path / "my_order.py").write_text(PLUGIN, "utf-8-sig", newline="\r\n")
    assert load(tmp_path, name).plugins[0].create().job_order(None) == 1


def test_a_folder_holds_actions_job_plugins_and_job_kinds(tmp_path):
    (tmp_path / "both.py").write_text(PLUGIN + "class Act:\n    def run(self, session): pass\n")
    (tmp_path / "stamp.py").write_text(PLUGIN.replace("job_order", "check_job"))
    (tmp_path / "spark.py").write_text("from pumice.api import hookimpl\n@hookimpl\ndef job_kinds(): return []\n")
    conf = load(tmp_path, "both", actions="both")
    assert (conf.actions[0].cls.__name__, conf.plugins[0].cls.__name__) == ("Act", "Mine")
    assert {"stamp", "svc"} <= conf.job_plugins.keys()
    assert conf.job_kinds["spark"].job_kinds() == []


def test_an_edit_takes_effect_even_in_a_helper_and_within_the_second(tmp_path):
    (tmp_path / "mine.py").write_text("from _numbers import ONE" + PLUGIN.replace("return 1", "return ONE"))
    answers, prints = [], set()
    for value in (1, 2):
        (tmp_path / "_numbers.py").write_text(f"ONE = {value}")
        os.utime(tmp_path / "_numbers.py", (0, 0))
        answers.append(load(tmp_path, "mine").plugins[0].create().job_order(None))
        prints.add(fingerprint(None, tmp_path))
    assert (answers, len(prints)) == ([1, 2], 2)


def test_a_mounted_config_map_is_a_folder_of_links(tmp_path):
    (tmp_path / "..2026").mkdir()
    (tmp_path / "..2026/random.py").write_text(PLUGIN)
    (tmp_path / "random.py").symlink_to("..2026/random.py")
    assert load(tmp_path, "random").warnings == ()
    assert hasattr(sys.modules["random"], "shuffle")


def test_a_broken_file_stops_only_a_conf_that_names_it(tmp_path):
    (tmp_path / "broken.py").write_text("\nimport no_such_library\n")
    assert "broken.py:2: ModuleNotFoundError" in load(tmp_path, "gang").warnings[0]
    with pytest.raises(InputError, match=r"broken\.py:2: ModuleNotFoundError"):
        load(tmp_path, "broken", ignore_unknown_plugins=True)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("job_order", "job_ordre", "did you mean 'job_order'?"),
        ("self, job", "self, jobb", "unknown argument 'jobb'"),
        ("def", "async def", "async"),
        ("self, job", "job", "Mine.job_order must take `self`"),
        ("class Mine:", "class Mine:\n    watches = ('ConfigMap',)", "a tuple of Kinds"),
        ("    @hookimpl\n", "", "@hookimpl"),
        ("return 1", "return (", "mine.py:7: SyntaxError"),
        ("class Mine:", "raise SystemExit(3)\nclass Mine:", "mine.py:4: SystemExit"),
        ("class Mine:", "class Mine:\n    def __init__(self, args): pass", "has no `Args`"),
        ("class Mine:", "class Mine:\n    class Args: pass\n    def __init__(self, args): pass", "inherit from"),
        ("return 1", "return 1\nclass Other(Mine): pass", "mine:Mine or mine:Other"),
    ],
)
def test_an_authors_mistake_fails_at_load(tmp_path, old, new, words):
    (tmp_path / "mine.py").write_text(PLUGIN.replace(old, new))
    with pytest.raises(InputError, match=r"^conf:2: ") as caught:
        load(tmp_path, "mine")
    assert words in str(caught.value)


def test_a_forgotten_plugins_dir_is_suggested():
    with pytest.raises(InputError, match="install its package or pass --plugins-dir"):
        load(None, "mine")


def test_an_argument_beside_the_name_is_told_where_to_go():
    conf = parse_conf("actions: allocate\ntiers: [{plugins: [{name: binpack, binpack.weight: 5}]}]")
    assert conf.warnings == ("conf:2: 'binpack.weight' has no effect here, as in Volcano; put it below `arguments:`",)


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(entry_points):
        info = tmp_path / "third_party-1.dist-info"
        info.mkdir()
        (info / "METADATA").write_text("Name: third-party\nVersion: 1\n")
        (info / "entry_points.txt").write_text(entry_points)
        (tmp_path / "third_party.py").write_text(PLUGIN)
        monkeypatch.syspath_prepend(tmp_path)
        catalog.installed.cache_clear()

    yield install
    catalog.installed.cache_clear()


def test_an_installed_plugin_loads_beside_broken_ones(install):
    install("[pumice.plugins]\nmine = third_party:Mine\nbad = gone:Bad\n[pumice.job_plugins]\nworse = gone:Worse\n")
    conf = load(None, "mine")
    assert conf.plugins[0].cls is load(None, "third_party:Mine").plugins[0].cls
    assert ["job plugin 'worse'" in warning for warning in conf.warnings] == [True]


def test_two_packages_cannot_share_a_name(install):
    install("[pumice.plugins]\ngang = third_party:Mine\n")
    with pytest.raises(InputError, match="installed twice"):
        load(None, "gang")


@pytest.mark.parametrize("path", sorted(Path(__file__).parents[2].glob("conf/*.conf")), ids=lambda path: path.name)
def test_the_projects_confs_load_without_warnings(path):
    assert load_conf(path).warnings == ()
