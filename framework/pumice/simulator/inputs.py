"""From a path to the objects of one step."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from pumice.documents import Document, parse, read_text
from pumice.errors import InputError
from pumice.manifests.job_kinds import spell
from pumice.simulator.manifest import Manifest
from pumice.simulator.validation import Validator

_SUFFIXES = (".yaml", ".yml", ".json")


def source_name(path: Path) -> str:
    return "stdin" if str(path) == "-" else str(path)


def read_manifests(path: Path, warn: Callable[[str], None]) -> list[Manifest]:
    """The checked objects of a file, of the files in a folder by name, or of standard input for "-"."""
    if path.suffix.lower() in (".csv", ".tsv"):
        raise InputError(f"{path}: only `pumice simulate` reads traces; give YAML or JSON here")
    files = [path]
    if str(path) != "-" and path.is_dir():
        files = sorted(file for file in path.iterdir() if file.suffix.lower() in _SUFFIXES and file.is_file())
        files = [file for file in files if not file.name.startswith(".")]
        if not files:
            raise InputError(f"{path}: this folder has no .yaml, .yml or .json file")
    validator = Validator(warn)
    return [
        checked
        for file in files
        for document in parse(read_text(file), source_name(file))
        for manifest in objects_in(document.value, document)
        if (checked := validator.check(manifest))
    ]


def objects_in(value: Any, document: Document | None = None, path: tuple[str | int, ...] = ()) -> Iterator[Manifest]:
    """The objects in a value that is one object, a `List` or a plain list."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from objects_in(item, document, (*path, index))
    elif not isinstance(value, dict):
        place = document.place(*path) if document else spell(path) or repr(value)[:60]
        raise InputError(f"{place}: expected a Kubernetes object, with apiVersion, kind and metadata")
    elif "items" in value and str(value.get("kind")).endswith("List"):
        items = value["items"] or []
        if isinstance(items, list) and (kind := value["kind"].removesuffix("List")):
            # The API server leaves these out of the items of a PodList and the like.
            given = {"apiVersion": value.get("apiVersion"), "kind": kind}
            items = [given | item if isinstance(item, dict) else item for item in items]
        yield from objects_in(items, document, (*path, "items"))
    else:
        yield Manifest(value, document, path)
