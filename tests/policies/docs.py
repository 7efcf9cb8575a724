"""The examples in policies.md."""

import re
from pathlib import Path

PAGE = (Path(__file__).parents[2] / "docs/policies.md").read_text("utf-8")


def example(language, words):
    """The one block of code that has these words."""
    (block,) = (block for block in re.findall(rf"```{language}\n(.+?)```", PAGE, re.DOTALL) if words in block)
    return block


def example_class(name):
    exec(example("python", f"class {name}"), found := {"__name__": "example"})
    return found[name]
