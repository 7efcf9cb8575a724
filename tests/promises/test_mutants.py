"""`make mutants` must not take a stale or crashing mutant, or a harmless one, for one that was caught."""

import pytest
from pytest import param

from pumice.eviction import solver
from tests.promises.mutants import MUTANTS, hunt
from tests.promises.mutation import Mutant

GUARD = "pumice.eviction.loop_guards:WorkloadLoopGuard.veto"


@pytest.mark.parametrize("name", MUTANTS)
def test_every_mutant_is_caught_by_the_family_that_it_names(name):
    caught, story = hunt(MUTANTS[name], [MUTANTS[name].try_first])
    assert caught, story


@pytest.mark.parametrize(
    ("mutant", "story"),
    [
        param(Mutant("pumice.eviction.solver:renamed", returns="None"), "NO LONGER APPLIES", id="no such function"),
        param(Mutant("pumice.moved:reprieve", returns="None"), "NO LONGER APPLIES", id="no such module"),
        param(Mutant(GUARD, replaces=("rewritten()", "None")), "NO LONGER APPLIES", id="no such text"),
        param(Mutant(GUARD, returns="renamed_argument"), "CRASHED", id="an error that the scheduler survives"),
        param(Mutant(GUARD, replaces=("nothing has changed", "all is the same")), "SURVIVED", id="harmless"),
    ],
)
def test_only_a_broken_promise_counts(mutant, story):
    caught, told = hunt(mutant, ["workload-ring"])
    assert not caught and told.startswith(story)


def test_a_mutant_is_undone():
    original = solver.reprieve.__code__
    with MUTANTS["no-reprieve"].applied():
        assert solver.reprieve(["victim"], None, None) == ["victim"]
    assert solver.reprieve.__code__ is original
