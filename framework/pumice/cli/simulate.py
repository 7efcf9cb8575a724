"""`pumice simulate`."""

import gc
from dataclasses import asdict
from pathlib import Path

import click

from pumice.cli.common import conf_options, output_option, print_json, read_conf, warn
from pumice.simulator import Simulation, read_manifests


@click.command("simulate")
@conf_options
@output_option
@click.argument("paths", nargs=-1, required=True, type=click.Path(path_type=Path, allow_dash=True))
def command(
    scheduler_conf: Path | None, plugins_dir: Path | None, ignore_unknown_plugins: bool, output: str, paths: list[Path]
) -> None:
    """Run manifests through the scheduler, without a cluster."""
    gc.set_threshold(100_000, 50, 100)
    conf = read_conf(scheduler_conf, plugins_dir, ignore_unknown_plugins)
    inputs = [read_manifests(path, warn) for path in paths]
    simulation = Simulation(conf)
    steps = []
    for path, manifests in zip(paths, inputs, strict=True):
        simulation.apply(manifests)
        result = simulation.settle()
        jobs = {key: asdict(job) for key, job in result.jobs.items()}
        steps.append(
            {"source": str(path), "settled": result.settled, "deciding_seconds": result.deciding_seconds, "jobs": jobs}
        )
    print_json({"steps": steps})
