"""Break the scheduler on purpose, and fail unless the seeded random sample notices: python -m tests.promises.mutants

To add a mutant, add an entry to `MUTANTS`. Name some on the command line to try only those.
"""

import argparse
import sys
from collections.abc import Iterable

from pumice.testing.checker import Coverage
from tests.promises.families import FAMILIES
from tests.promises.mutation import Mutant, StaleMutant
from tests.promises.soak import attempt

_NO_EXACT_SEARCH = Mutant(
    "pumice.eviction.least_loss:least_loss", returns="Result(None, False)", try_first="least-loss"
)

MUTANTS = {
    "no-reprieve": Mutant(
        "pumice.eviction.solver:reprieve", returns="list(taken)", try_first="unequal-victims", also=_NO_EXACT_SEARCH
    ),
    "no-exact-search": _NO_EXACT_SEARCH,
    "one-device-twice": Mutant(
        "pumice_plugins.predicates.dra.allocator:Room.fits", returns="True", try_first="devices"
    ),
    "cost-by-pod-count": Mutant(
        "pumice.eviction.loss:Losses.of_each", returns="[1 for task in tasks]", try_first="least-loss"
    ),
    "shares-judged-in-every-resource": Mutant(
        "pumice_plugins.shares:_judged", replaces=("if resource in short]", "]"), try_first="least-loss"
    ),
    "shielded-pods-borrow": Mutant(
        "pumice_plugins.shares:SharePolicy.may_shield", returns="None", try_first="least-loss"
    ),
    "no-reservations": Mutant("pumice.session.in_turn:InTurn.apply_against", returns="None", try_first="stream"),
    "waiting-jobs-keep-min-resources": Mutant(
        "pumice.actions.overbooking:Overbooking.refusal_to_admit", returns="reason", try_first="min-resources"
    ),
    "reservations-wait-for-services": Mutant(
        "pumice.model.expected_ends:expected_end", replaces=("return inf", "return None"), try_first="estimates"
    ),
    "no-backfill": Mutant(
        "pumice.session.in_turn:InTurn.apply_against",
        replaces=("end <= each.plan.start", "False"),
        try_first="estimates",
    ),
    "backfill-ends-late": Mutant(
        "pumice.session.reservations:Reservations.end_of",
        replaces=("now + duration()", "now + duration() / 4"),
        try_first="estimates",
    ),
    "no-workload-backfill": Mutant(
        "pumice.admission.passing:Passing.ahead_of",
        replaces=("end <= each.plan.start", "False"),
        try_first="gather-after",
    ),
    "workload-backfill-ends-late": Mutant(
        "pumice.admission.passing:Passing.ahead_of",
        replaces=("end <= each.plan.start", "end is not None"),
        try_first="gather-after",
    ),
    "no-backfill-on-nodes": Mutant(
        "pumice.admission.node_fit:NodeFitCheck._beside_reservations",
        replaces=("passing.ahead_of(self._proposal).binding", "sum(passing.ahead_of(self._proposal), [])"),
        try_first="fit-nodes",
    ),
    "reservations-never-lapse": Mutant(
        "pumice.reservations.lapses:Lapses.lapses_at", returns="math.inf", try_first="lapses"
    ),
    "reservations-evict-anything": Mutant(
        "pumice.reservations.backfilled:Backfilled.overrunning_pods",
        returns="[task for task in self._cluster.tasks.values() if task.state.stays]",
        try_first="estimates",
    ),
    "workloads-take-victims-in-one-order": Mutant(
        "pumice.admission.preemption:_Search._by_domain", returns="None", try_first="crowded-racks"
    ),
    "workloads-take-only-short-quota": Mutant(
        "pumice_plugins.capacity.candidates:_allowed",
        replaces=("job in demand.in_the_way", "False"),
        try_first="crowded-racks",
    ),
    "workloads-take-guarantees": Mutant(
        "pumice_plugins.shares:SharePolicy.workload_allocatable", returns="None", try_first="both-apis"
    ),
    "no-pod-loop-guard": Mutant("pumice.eviction.loop_guards:PodLoopGuard.veto", returns="None", try_first="pod-ring"),
    "no-workload-loop-guard": Mutant(
        "pumice.eviction.loop_guards:WorkloadLoopGuard.veto", returns="None", try_first="workload-ring"
    ),
    "job-order-ignored": Mutant(
        "pumice.session.turn_order:TurnOrder.push", replaces=("self._job_order(job)", "()"), try_first="stream"
    ),
    "broken-gangs-keep-wanted-room": Mutant(
        "pumice.eviction.broken_gangs:BrokenGangs._make_room", returns="None", try_first="broken-gangs"
    ),
    "broken-gangs-always-let-go": Mutant(
        "pumice.eviction.broken_gangs:BrokenGangs._could_start_elsewhere", returns="True", try_first="broken-gangs"
    ),
    "broken-gangs-get-no-time": Mutant(
        "pumice.model.job:Job.note_broken", replaces=("since + heal_within", "since"), try_first="broken-gangs"
    ),
    "workloads-never-preempt": Mutant(
        "pumice_plugins.capacity.cohorts:CohortPolicy.victim_runs", returns="[]", try_first="workload-stream"
    ),
    "every-strategy-allows": Mutant(
        "pumice_plugins.capacity.fair_preemption:_is_fair", returns="True", try_first="workload-stream"
    ),
}


def unbroken_failure() -> str | None:
    """What is wrong with the sample as it is. If anything is, a mutant's failure proves nothing."""
    for name, family in FAMILIES.items():
        coverage = Coverage()
        for seed, scenario in family.sample():
            if (result := attempt(scenario)).failure:
                return f"seed {seed} of {name}: {result.message}"
            coverage.add(result.coverage)
        if skipped := family.mostly_skipped(coverage):
            return f"{name} mostly skips: {'; '.join(skipped)}"
    return None


def hunt(mutant: Mutant, families: Iterable[str] = FAMILIES) -> tuple[bool, str]:
    """Whether the checker catches the mutant, and the story. Any error but a broken promise is the mutant's own."""
    try:
        with mutant.applied():
            for name in sorted(families, key=lambda name: name != mutant.try_first):
                for seed, scenario in FAMILIES[name].sample():
                    if (result := attempt(scenario)).failure and result.broke_a_promise:
                        return True, f"caught by seed {seed} of {name}: {result.failure}"
                    if result.failure:
                        return False, f"CRASHED in seed {seed} of {name}:\n{result.message}"
    except StaleMutant as error:
        return False, f"NO LONGER APPLIES: {error}"
    return False, "SURVIVED"


def main() -> int:
    parser = argparse.ArgumentParser(description="Check that the random sample notices a broken scheduler.")
    parser.add_argument("names", nargs="*", metavar="MUTANT", help=f"by default all: {', '.join(MUTANTS)}")
    names = parser.parse_args().names or list(MUTANTS)
    if unknown := [name for name in names if name not in MUTANTS]:
        parser.error(f"there is no mutant {unknown[0]}; there are {', '.join(MUTANTS)}")
    if failure := unbroken_failure():
        print(f"the sample fails without any mutant: {failure}")
        return 1
    caught = 0
    for name in names:
        is_caught, story = hunt(MUTANTS[name])
        caught += is_caught
        print(f"{name:30} {story}", flush=True)
    print(f"{caught} of {len(names)} mutants caught")
    return 0 if caught == len(names) else 1


if __name__ == "__main__":
    sys.exit(main())
