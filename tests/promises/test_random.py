"""The promises hold in the seeded sample of random scenarios. `python -m tests.promises.soak` runs many more."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from pumice.testing.checker import Coverage
from tests.promises import totals
from tests.promises.families import FAMILIES
from tests.promises.play import play
from tests.promises.soak import fingerprint


@pytest.mark.parametrize("name", FAMILIES)
def test_every_promise_holds_and_few_checks_are_skipped(name):
    family, coverage = FAMILIES[name], Coverage()
    for seed, scenario in family.sample():
        try:
            coverage.add(play(scenario, totals.audit).coverage)
        except Exception as error:
            error.add_note(f"To shrink it: python -m tests.promises.soak --family {name} --seed {seed} --scenarios 1")
            error.add_note(scenario.save(Path(tempfile.mkdtemp(prefix="pumice-promises-"))))
            raise
    assert not family.mostly_skipped(coverage), f"\n{coverage}"


def test_the_same_input_gives_the_same_decisions_in_another_process():
    """There, strings hash differently and objects lie at other addresses."""
    seeds, families = range(len(FAMILIES)), list(FAMILIES)
    program = f"from tests.promises.soak import fingerprint; print(fingerprint({seeds!r}, {families!r}))"
    environment = os.environ | {"PYTHONHASHSEED": "12345"}
    other = subprocess.check_output(
        [sys.executable, "-c", program], cwd=Path(__file__).parents[2], env=environment, text=True
    )
    assert other.strip() == fingerprint(seeds, families)
