"""Run many random scenarios: python -m tests.promises.soak [--scenarios N] [--seed S] [--jobs J]"""

import argparse
import hashlib
import re
import sys
import tempfile
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from random import Random

from pumice.model.records import SessionRan
from pumice.testing.checker import BrokenPromise
from tests.promises import generate
from tests.promises.books import audit
from tests.promises.play import play
from tests.promises.scenario import Scenario
from tests.promises.shrink import shrink


def attempt(scenario: Scenario) -> tuple[str, str, Counter]:
    """The sort of failure and its message, both empty if there was none, and what the checker saw."""
    try:
        return "", "", play(scenario, audit).seen
    except BrokenPromise as error:
        return f"promise {error.promise}: {error.rule}", str(error), Counter()
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        return f"{type(error).__name__} in {Path(place.filename).name}: {place.name}", traceback.format_exc(), Counter()


def _numbered(seed: int, families: list[str]) -> Scenario:
    return generate.scenario(Random(seed), families[seed % len(families)])


def _run(seed: int, families: list[str]) -> tuple[str, str, Counter]:
    return attempt(_numbered(seed, families))


def fingerprint(seeds: range) -> str:
    """A digest of every decision and write in these scenarios."""
    digest = hashlib.sha256()

    def listen(step):
        records = [record for record in step.records if not isinstance(record, SessionRan)]
        digest.update(repr((records, [(write.name, write.body) for write in (*step.writes, *step.reports)])).encode())

    for seed in seeds:
        play(_numbered(seed, list(generate.FAMILIES)), lambda simulation: simulation.on_step.append(listen))
    return digest.hexdigest()


def _report(seed: int, scenario: Scenario, sort: str, folder: Path) -> None:
    smallest = shrink(scenario, lambda trial: attempt(trial)[0] == sort)
    commands = smallest.save(folder / f"{seed}-{re.sub(r'[^a-z0-9]+', '-', sort.lower())[:40]}")
    print(f"\nseed {seed}: {attempt(smallest)[1]}\n{commands}", flush=True)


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


def main() -> int:
    parser = argparse.ArgumentParser(description="Check the promises on random scenarios.")
    parser.add_argument("--scenarios", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=0, help="that of the first scenario; the next gets S + 1")
    parser.add_argument("--jobs", type=int, default=1, help="processes")
    parser.add_argument("--family", action="append", choices=generate.FAMILIES, help="only these; repeatable")
    parser.add_argument("--out", type=Path, help="where failing scenarios go; by default a temporary folder")
    parser.add_argument("--no-shrink", action="store_true", help="only list the seeds that fail")
    parser.add_argument(
        "--replay", type=Path, metavar="SCENARIO.yaml", help="run one saved scenario, and tell its story"
    )
    options = parser.parse_args()
    if options.replay:
        _replay(options.replay)
        return 0
    families = options.family or list(generate.FAMILIES)
    seeds = range(options.seed, options.seed + options.scenarios)
    seen, failures = Counter(), {}
    with ProcessPoolExecutor(options.jobs) as pool:
        results = pool.map(_run, seeds, [families] * len(seeds), chunksize=10)
        for done, (seed, (sort, _, counts)) in enumerate(zip(seeds, results, strict=True), 1):
            seen += counts
            if sort:
                failures.setdefault(sort, []).append(seed)
                print(f"seed {seed} failed with {sort}", flush=True)
            if sort and len(failures[sort]) == 1 and not options.no_shrink:
                options.out = options.out or Path(tempfile.mkdtemp(prefix="pumice-soak-"))
                _report(seed, _numbered(seed, families), sort, options.out)
            if done % 1000 == 0:
                print(f"{done} scenarios, {sum(map(len, failures.values()))} failed", flush=True)
    print(f"\nchecked: {', '.join(f'{count} {what}' for what, count in sorted(seen.items()))}")
    for sort, failed in failures.items():
        print(f"{len(failed)} failed with {sort}; seeds {failed[:20]}")
    print(f"{len(seeds) - sum(map(len, failures.values()))} of {len(seeds)} scenarios clean")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
