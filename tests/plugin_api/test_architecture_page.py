"""architecture.md and guarantees.md say what is so."""

import re
from pathlib import Path

from pumice.hooks.catalog import SPECS

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/architecture.md").read_text("utf-8")
SOURCE = "\n".join(path.read_text("utf-8") for path in (ROOT / "framework").rglob("*.py"))


def test_every_path_exists():
    paths = re.findall(r"`(\w+/[\w/.]*)`", PAGE)
    folders = ROOT, ROOT / "framework/pumice", ROOT / "plugins"
    assert len(paths) > 20
    assert [path for path in paths if not any((folder / path).exists() for folder in folders)] == []


def test_every_class_has_the_member_that_is_named():
    def has(cls, member):
        bodies = re.findall(rf"^class {cls}\b.*?(?=^\S|\Z)", SOURCE, re.MULTILINE | re.DOTALL)
        return any(re.search(rf"def {member}\(|^    {member}:", body, re.MULTILINE) for body in bodies)

    named = re.findall(r"`([A-Z]\w+)\.(\w+)`", PAGE)
    assert len(named) > 30
    assert [each for each in named if not has(*each)] == []


def test_every_function_and_hook_exists():
    names = re.findall(r"`([a-z]+_[a-z_]+)`", PAGE)
    assert [name for name in names if name not in SPECS and f"def {name}(" not in SOURCE] == []


def test_the_example_of_the_guarantees(cluster):
    cluster.node("n1", gpu=8).node("n2", gpu=8)
    cluster.queue("research", deserved={"gpu": 8}).queue("product", deserved={"gpu": 8})
    cluster.running("pretrain", queue="research", on="n1", pods=2, gpu=4)
    cluster.running("sweep", queue="research", on="n2", pods=4, min_member=1, gpu=2)
    assert not cluster.submit("too-large", queue="product", pods=6, gpu=2).settle().evicted
    run = cluster.delete("too-large").submit("finetune", queue="product", pods=2, gpu=2).settle()
    assert (run.lost, run.running) == ({"sweep": 2}, {"pretrain", "sweep", "finetune"})
