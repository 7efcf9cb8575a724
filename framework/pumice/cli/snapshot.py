"""`pumice snapshot`."""

import json
from collections.abc import Sequence
from dataclasses import replace

import click
import yaml

from pumice.cli import looking
from pumice.inspect import snapshot
from pumice.inspect.sources import Source


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        """Without empty lines in it, which loads faster."""
        node: yaml.ScalarNode = super().represent_scalar(tag, value, '"' if "\n" in value else style)
        return node


@click.command("snapshot")
@looking.namespace_option
@looking.all_namespaces_option
@click.option(
    "--keep-annotation", "keep", multiple=True, metavar="PREFIX", help="Also keep these, for your own plugins."
)
@click.option("-o", "--output", type=click.Choice(["yaml", "json"]), default="yaml", help="JSON loads faster.")
@looking.files_option
@looking.with_source
def command(source: Source, namespace: str | None, all_namespaces: bool, keep: Sequence[str], output: str) -> None:
    """Print a cluster as a file for `pumice simulate` and the other commands, without env values, commands or secrets.

    It has every namespace, since they share the nodes; -n keeps only one. With -f, it cleans a dump that you have.
    """
    world = looking.read(replace(source, for_any_conf=True))
    objects = [manifest.obj for step in world.steps for manifest in step]
    if namespace and not all_namespaces:
        objects = [obj for obj in objects if obj["metadata"].get("namespace", namespace) == namespace]
    taken = snapshot.take(objects, world.scheduler, world.now, keep, world.conf)
    if output == "json":
        items = ",\n".join(map(json.dumps, taken))
        click.echo(f'{{"apiVersion": "v1", "kind": "List", "items": [\n{items}\n]}}')
    else:
        click.echo(yaml.dump_all(taken, Dumper=_Dumper, sort_keys=False), nl=False)
