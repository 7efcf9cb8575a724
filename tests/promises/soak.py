"""Run many random scenarios: python -m tests.promises.soak [--scenarios N] [--seed S] [--jobs J]"""

import argparse
import gc
import hashlib
import re
import sys
import tempfile
import traceback
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from pumice.model.records import SessionRan
from pumice.testing.checker import BrokenPromise, Coverage
from tests.promises.families import CROWDED, FAMILIES
from tests.promises.play import play
from tests.promises.scenario import Scenario
from tests.promises.shrink import shrink
from tests.promises.totals import audit


@dataclass
class Result:
    """How one scenario went."""

    failure: str = ""
    """The sort of failure, which names no object; empty if there was none."""
    message: str = ""
    broke_a_promise: bool = False
    """If not, the failure is a crash or a wrong total."""
    coverage: Coverage = field(default_factory=Coverage)


def attempt(scenario: Scenario) -> Result:
    try:
        return Result(coverage=play(scenario, audit).coverage)
    except BrokenPromise as error:
        return Result(f"promise {error.promise}: {error.rule}", str(error), broke_a_promise=True)
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        return Result(f"{type(error).__name__} in {Path(place.filename).name}: {place.name}", traceback.format_exc())


def _family_of(seed: int, families: Sequence[str]) -> str:
    return families[seed % len(families)]


def _numbered(seed: int, families: Sequence[str]) -> Scenario:
    return FAMILIES[_family_of(seed, families)].scenario(seed)


def _run(seed: int, families: Sequence[str]) -> Result:
    return attempt(_numbered(seed, families))


def fingerprint(seeds: range, families: Sequence[str] = tuple(CROWDED)) -> str:
    """A digest of every decision and write in these scenarios."""
    digest = hashlib.sha256()

    def listen(step):
        records = [record for record in step.records if not isinstance(record, SessionRan)]
        digest.update(repr((records, [(write.name, write.body) for write in (*step.writes, *step.reports)])).encode())

    for seed in seeds:
        play(_numbered(seed, families), lambda simulation: simulation.on_step.append(listen))
    return digest.hexdigest()


def _report(seed: int, scenario: Scenario, failure: str, folder: Path) -> None:
    smallest = shrink(scenario, lambda trial: attempt(trial).failure == failure)
    commands = smallest.save(folder / f"{seed}-{re.sub(r'[^a-z0-9]+', '-', failure.lower())[:40]}")
    print(f"\nseed {seed}: {attempt(smallest).message}\n{commands}", flush=True)


def _replay(path: Path) -> None:
    def narrate(simulation):
        start = simulation.now

        def tell(step):
            for record in step.records:
                if not isinstance(record, SessionRan):
                    print(f"{simulation.now - start:7.1f} s  {record}")

        simulation.on_step.append(tell)
        audit(simulation)

    play(Scenario.load(path), narrate)


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Check the promises on random scenarios.")
    parser.add_argument("--scenarios", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=0, help="that of the first scenario; the next gets S + 1")
    parser.add_argument("--jobs", type=int, default=1, help="processes")
    parser.add_argument("--family", action="append", choices=FAMILIES, help="only these; repeatable")
    parser.add_argument("--out", type=Path, help="where failing scenarios go; by default a temporary folder")
    parser.add_argument("--no-shrink", action="store_true", help="only list the seeds that fail")
    parser.add_argument(
        "--replay", type=Path, metavar="SCENARIO.yaml", help="run a saved scenario; print its decisions"
    )
    return parser.parse_args()


def main() -> int:
    options = _options()
    if options.replay:
        _replay(options.replay)
        return 0
    families = options.family or list(FAMILIES)
    seeds = range(options.seed, options.seed + options.scenarios)
    coverage, failures = Coverage(), {}
    with ProcessPoolExecutor(options.jobs, initializer=gc.set_threshold, initargs=(100_000, 50, 100)) as pool:
        results = pool.map(_run, seeds, [families] * len(seeds), chunksize=10)
        for done, (seed, result) in enumerate(zip(seeds, results, strict=True), 1):
            coverage.add(result.coverage)
            if failure := result.failure:
                failures.setdefault(failure, []).append(seed)
                print(f"seed {seed} of {_family_of(seed, families)} failed with {failure}", flush=True)
                if len(failures[failure]) == 1 and not options.no_shrink:
                    options.out = options.out or Path(tempfile.mkdtemp(prefix="pumice-soak-"))
                    _report(seed, _numbered(seed, families), failure, options.out)
            if done % 1000 == 0:
                print(f"{done} scenarios, {sum(map(len, failures.values()))} failed", flush=True)
    print(f"\n{coverage}\n")
    for failure, failed in failures.items():
        print(f"{len(failed)} failed with {failure}; seeds {failed[:20]}")
    print(f"{len(seeds) - sum(map(len, failures.values()))} of {len(seeds)} scenarios clean")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
