"""`pumice snapshot`."""

import json
from collections.abc import Sequence
from dataclasses import replace

import click
import yaml

from pumice.cli import inspect_common
from pumice.inspect import snapshot
from pumice.inspect.sources import Source


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    """A YAML dumper that writes no aliases and no scalar over several lines."""

    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        """Quote a text with line breaks, so that it has no empty lines."""
        node: yaml.ScalarNode = super().represent_scalar(tag, value, '"' if "\n" in value else style)
        return node


@click.command("snapshot")
@inspect_common.namespace_option
@inspect_common.all_namespaces_option
@click.option(
    "--keep-annotation", "keep", multiple=True, metavar="PREFIX", help="Also keep these, for your own plugins."
)
@click.option("-o", "--output", type=click.Choice(["yaml", "json"]), default="yaml", help="JSON loads faster.")
@inspect_common.files_option
@inspect_common.with_source
def command(source: Source, namespace: str | None, all_namespaces: bool, keep: Sequence[str], output: str) -> None:
    """Print a cluster as a file for `pumice simulate` and the other commands, without env values, commands or secrets.

    It has every namespace, since they share the nodes; -n keeps only one. With -f, it cleans a dump that you have.
    """
    inputs = inspect_common.read(replace(source, for_any_conf=True))
    objects = [manifest.obj for step in inputs.steps for manifest in step]
    if namespace and not all_namespaces:
        objects = [obj for obj in objects if obj["metadata"].get("namespace", namespace) == namespace]
    taken = snapshot.take(objects, inputs.scheduler, inputs.now, keep, inputs.conf)
    if output == "json":
        items = ",\n".join(map(json.dumps, taken))
        click.echo(f'{{"apiVersion": "v1", "kind": "List", "items": [\n{items}\n]}}')
    else:
        click.echo(yaml.dump_all(taken, Dumper=_Dumper, sort_keys=False), nl=False)
