import random

import pytest
import yaml

from pumice.documents import parse, yaml_data
from pumice.documents.block_style import UnusualError, read_block_style
from pumice.errors import InputError

POD = """\
# saved
apiVersion: v1
metadata:
  labels: {}
  annotations:
    a.b/c: "two\\nlines"
    empty:
    why: 'no nodes are
      available: none'
    when: '2026-01-31T12:00:00Z'
spec:
  containers:
  - args:
    - --size=1
    - 0x10
    image: pause:3.10
    ports:
      - containerPort: 80
  - name: it's 50%
      and more # said
  hostNetwork: yes
---
---
- null
"""
KEYS = ["a: ", "b: ", "a:", "c:", "- ", "- a: ", "- b:", "- c: ", "", "-", "---", "? ", "<<: ", "# "]
VALUES = [""] * 6 + [
    "1",
    "x",
    "x y",
    "no",
    "'q'",
    "{}",
    "[1]",
    "x: y",
    "- z",
    "|",
    "&n 1",
    "*n",
    "'x",
    "1 #",
    "~",
    "\t",
]


def outcome(text):
    try:
        return repr([each.value for each in parse(text, "f")])
    except InputError as error:
        return str(error)


def give_up(*_):
    raise UnusualError


def test_what_programs_write_takes_the_shortcut():
    assert read_block_style(POD, yaml.safe_load, 100) == list(yaml.safe_load_all(POD))


@pytest.mark.parametrize("seed", range(3))
def test_the_shortcut_never_changes_a_value_or_an_error(seed, monkeypatch):
    dice, texts = random.Random(seed), [POD]

    def line():
        return " " * dice.choice([0, 0, 0, 1, 2, 2, 4]) + dice.choice(KEYS) + dice.choice(VALUES)

    for _ in range(600):
        lines = POD.split("\n")
        lines[dice.randrange(len(lines))] = line()
        texts += ["\n".join(lines), "\n".join(line() for _ in range(dice.randint(1, 3)))]
    with_it = list(map(outcome, texts))
    monkeypatch.setattr(yaml_data, "read_block_style", give_up)
    assert dict(zip(texts, with_it, strict=True)) == {text: outcome(text) for text in texts}
