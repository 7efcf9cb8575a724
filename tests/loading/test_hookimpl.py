"""No option of `@hookimpl` is dropped in silence, and no unmarked method either."""

import pytest
from click.testing import CliRunner

from pumice.api import InputError, Reason, hookimpl
from pumice.cli import main
from pumice.loading import parse_conf
from pumice.testing.confs import make_conf

REFUSED = ["wrapper", "hookwrapper", "tryfirst", "trylast"]
PLUGIN = "class Mine:\n    @hookimpl({})\n    def job_valid(self): ..."
JOB_PLUGIN = "class Mine:\n    @hookimpl({})\n    def check_job(self): ..."
JOB_KINDS = "@hookimpl({})\ndef job_kinds(): ..."


def write(folder, source):
    (folder / "mine.py").write_text(f"from pumice.api import hookimpl\n{source}\n")
    return folder


def load(folder, plugin="gang"):
    return parse_conf(f"actions: allocate\ntiers: [{{plugins: [{{name: {plugin}}}]}}]", plugins_dir=folder)


@pytest.mark.parametrize("option", REFUSED)
def test_an_option_that_reorders_or_wraps_is_refused(tmp_path, option):
    with pytest.raises(
        InputError, match=rf"Mine.job_valid: @hookimpl\({option}=True\) .*order of the plugins in the conf"
    ):
        load(write(tmp_path, PLUGIN.format(f"{option}=True")), "mine")


@pytest.mark.parametrize(("source", "group"), [(JOB_PLUGIN, "job_plugins"), (JOB_KINDS, "job_kinds")])
def test_job_plugins_and_job_kinds_may_use_pluggys_order(tmp_path, source, group):
    assert "mine" in getattr(load(write(tmp_path, source.format("tryfirst=True"))), group)


@pytest.mark.parametrize("option", REFUSED)
def test_such_a_plugin_is_not_served_either(tmp_path, option):
    folder = write(tmp_path, PLUGIN.format(f"{option}=True"))
    words = ["serve", "mine", "--plugins-dir", str(folder), "--listen", f"unix:{folder}/missing/socket"]
    result = CliRunner().invoke(main, ["plugins", *words])
    assert (result.exit_code, f"Mine.job_valid: @hookimpl({option}=True)" in result.stderr) == (2, True)


def test_an_option_that_is_false_is_not_refused(tmp_path):
    assert load(write(tmp_path, PLUGIN.format("tryfirst=False")), "mine").warnings == ()


def test_an_optional_hook_is_called_if_it_exists_and_else_left_out(cluster):
    class Ahead:
        @hookimpl(optionalhook=True)
        def hook_of_a_later_release(self, novelty):
            raise AssertionError

        @hookimpl(optionalhook=True, specname="job_valid")
        def closed(self):
            return Reason("closed today")

    assert "closed today" in cluster.node("n1").submit("job").settle([Ahead]).reasons["job"]


def test_a_module_of_job_kinds_may_use_specname(tmp_path):
    conf = load(write(tmp_path, "@hookimpl(specname='job_kinds')\ndef ours(): return []"))
    assert "mine" in conf.job_kinds


class Older:
    """It has a helper whose name a hook has too."""

    @hookimpl
    def score_node(self, node):
        return node.name == "n2"

    def job_valid(self):
        return Reason("never asked")


def test_an_unmarked_method_with_a_hooks_name_is_not_called_and_gets_a_warning(cluster, caplog):
    (warning,) = make_conf([Older], None, None).warnings
    assert "Older.job_valid is named after a hook, but is not called; put @hookimpl above it" in warning
    assert caplog.messages == [warning]
    assert cluster.node("n1").node("n2").submit("job").settle([Older]).nodes == {"job": {"n2": 1}}


def test_a_class_with_no_marked_hook_is_refused():
    class Forgetful:
        def job_valid(self): ...

    with pytest.raises(InputError, match=r"never be called; put @hookimpl above Forgetful\.job_valid"):
        make_conf([Forgetful], None, None)
