"""Run every benchmark, or the named ones, each in a process of its own: `python -m benchmarks [NAME...]`."""

import argparse
import subprocess
import sys

NAMES = (
    "race",
    "devices",
    "deciding",
    "busy",
    "eviction",
    "topology",
    "admission",
    "plugins",
    "explain",
    "trace",
    "webhooks",
    "footprint",
    "memory",
)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
    parser.add_argument("--against", action="append", default=[], metavar="COMMAND", help="another scheduler to race")
    args = parser.parse_args()
    if unknown := set(args.names) - set(NAMES):
        parser.error(f"no benchmark is named {min(unknown)!r}; there are {', '.join(NAMES)}")
    failed = 0
    for name in args.names or NAMES:
        print(f"\n== {name}", flush=True)
        command = [sys.executable, "-m", f"benchmarks.{name}", *(args.against if name == "race" else ())]
        failed += subprocess.run(command, check=False).returncode != 0
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
