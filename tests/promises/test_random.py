"""The promises hold in random scenarios. `python -m tests.promises.soak` runs many more."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from random import Random

import pytest
from hypothesis import HealthCheck, Phase, given, note, settings
from hypothesis import strategies as st

from tests.promises import books, generate
from tests.promises.play import play
from tests.promises.soak import fingerprint

QUICK = settings(
    max_examples=20,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
    phases=[Phase.generate],  # The soak's shrinker knows the shape of a scenario, and is far quicker.
)


@pytest.mark.parametrize("family", generate.FAMILIES)
@QUICK
@given(random=st.randoms(use_true_random=True))
def test_every_promise_holds_after_every_cycle(family, random):
    """Hypothesis gives only seeds. Its own draws lean to the simplest values, which makes half as many evictions."""
    scenario = generate.scenario(random, family)
    try:
        play(scenario, books.audit)
    except Exception:
        note(scenario.save(Path(tempfile.mkdtemp(prefix="pumice-promises-"))))
        raise


@pytest.mark.parametrize("name", generate.FAMILIES)
def test_the_checker_knows_every_rule_of_a_family(name):
    """Otherwise it would skip most of its checks, and say nothing."""
    family = generate.FAMILIES[name]
    wanted = {"waiting jobs"} if family.volcano else set()
    wanted |= {"waiting Workloads"} if family.kueue else set()
    wanted |= {"Workload gangs"} if family.kueue and family.volcano else set()
    wanted |= {"topology limits"} if family.racks else set()
    wanted |= {"restored capabilities"} if family.converges else set()
    for seed in range(20):
        wanted -= set(+play(generate.scenario(Random(seed), name)).seen)
        if not wanted:
            break
    assert not wanted


def test_the_same_input_gives_the_same_decisions_in_another_process():
    """There, strings hash differently and objects lie at other addresses."""
    seeds = range(len(generate.FAMILIES))
    program = f"from tests.promises.soak import fingerprint; print(fingerprint({seeds!r}))"
    environment = os.environ | {"PYTHONHASHSEED": "12345"}
    other = subprocess.check_output(
        [sys.executable, "-c", program], cwd=Path(__file__).parents[2], env=environment, text=True
    )
    assert other.strip() == fingerprint(seeds)
