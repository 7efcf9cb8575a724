import json

import pytest
from click.testing import CliRunner

from pumice.cli import main


def pumice(*words):
    return CliRunner().invoke(main, ["plugins", *map(str, words)])


def test_lists_everything_with_hooks_and_arguments():
    found = {(each["kind"], each["name"]): each for each in json.loads(pumice("-o", "json").stdout)["extensions"]}
    assert [each["error"] for each in found.values() if each["error"]] == []
    assert {("action", "preempt"), ("job plugin", "ssh"), ("job kind", "builtin")} <= found.keys()
    assert "job_ready" in found["plugin", "gang"]["hooks"]
    address, timeout, *_ = found["plugin", "grpc"]["arguments"]
    assert (address["name"], address["required"], timeout["default"]) == ("address", True, "1s")


def test_a_broken_file_is_listed_with_its_error_as_plain_text(tmp_path):
    (tmp_path / "bad.py").write_text("raise ValueError('[red]\\x1b[2J')")
    result = pumice("--plugins-dir", tmp_path, "list", "bad")
    assert r"ValueError: [red]\x1b[2J" in " ".join(result.stdout.split())
    assert "gang" not in result.stdout


def test_a_file_from_powershell_is_told_what_is_wrong(tmp_path):
    (tmp_path / "wide.py").write_text("WIDE = True", "utf-16")
    assert "save the file as UTF-8" in pumice("--plugins-dir", tmp_path, "-o", "json", "list", "wide").stdout


def test_new_leaves_an_existing_folder_alone(tmp_path):
    (tmp_path / "mine").mkdir()
    result = pumice("new", "mine", "--directory", tmp_path)
    assert (result.exit_code, list((tmp_path / "mine").iterdir())) == (2, [])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("new ../up", "cannot name a plugin"),
        ("new gang", "already installed"),
        ("list gnag", "did you mean 'gang'?"),
        ("serve gnag", "did you mean 'gang'?"),
        ("serve binpack --arg binpack.wieght=1", "did you mean 'binpack.weight'?"),
        ("serve binpack --arg weight", "KEY=VALUE"),
        ("serve binpack --cert-file x", "--key-file"),
        ("serve binpack --cert-file missing.crt --key-file missing.key", "No such file"),
    ],
)
def test_bad_input(words, message):
    result = pumice(*words.split())
    assert result.exit_code == 2
    assert message in result.stderr
