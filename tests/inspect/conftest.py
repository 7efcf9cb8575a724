import json

import pytest
import yaml
from click.testing import CliRunner

from pumice.cli import main


class Shell:
    """Runs commands in a folder of its own."""

    def __init__(self, folder):
        self.folder = folder

    def file(self, *objects, name=None):
        path = self.folder / (name or f"{len(list(self.folder.iterdir()))}.yaml")
        plain = json.loads(json.dumps(objects))
        path.write_text(objects[0] if isinstance(objects[0], str) else yaml.safe_dump_all(plain))
        return path.name

    def save(self, cluster, *more):
        """A cluster as it would be found live."""
        return self.file(*cluster.simulation.api.objects(), *more)

    def run(self, *arguments, status=0):
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert status in (None, result.exit_code), result.output
        return result

    def text(self, *arguments, status=0):
        return " ".join(self.run(*arguments, status=status).output.split())

    def json(self, *arguments, status=0):
        return json.loads(self.run(*arguments, "-o", "json", status=status).stdout)


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "no-kubeconfig"))
    return Shell(tmp_path)
