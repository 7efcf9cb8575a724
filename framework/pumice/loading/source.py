"""The text of a conf: in a file of its own, or inside a ConfigMap."""

import hashlib
import re
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

from pumice import documents
from pumice.errors import InputError
from pumice.loading import folder
from pumice.loading.field import Field, show

MAX_CONF_BYTES = 2**20
"""What a ConfigMap can hold."""
ACTIONS_EXAMPLE = 'actions: "enqueue, allocate, backfill"'


def fingerprint(path: Path | None, plugins_dir: Path | None = None) -> str:
    """A digest that changes when the conf or a file of --plugins-dir does. Unreadable files are skipped."""
    paths = [path] if path else []
    with suppress(InputError):
        paths += folder.python_files(plugins_dir) if plugins_dir else []
    digest = hashlib.sha256()
    for file in paths:
        with suppress(OSError), file.open("rb") as stream:
            digest.update(repr((file.name, stream.read(MAX_CONF_BYTES + 1))).encode())
    return digest.hexdigest()


def read_conf(path: Path | None) -> tuple[str, str]:
    """The text of a conf file or of the default conf, and what messages call it."""
    source = "default.conf" if path is None else str(path)
    return documents.decode(read_file(path), source), source


def read_file(path: Path | None) -> bytes:
    """The bytes of a conf file; those of the default conf if there is no path."""
    if path is None:
        packaged = files("pumice") / "default.conf"
        return (packaged if packaged.is_file() else Path(__file__).parents[3] / "conf/default.conf").read_bytes()
    try:
        with path.open("rb") as stream:
            data = stream.read(MAX_CONF_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; --scheduler-conf takes a conf file or a ConfigMap") from None
    if len(data) > MAX_CONF_BYTES:
        raise InputError(f"{path}: a scheduler conf can be at most 1 MiB; is this the right file?")
    return data


def find_conf(text: str, source: str) -> Field:
    """The conf itself, be it the whole text or inside a ConfigMap."""
    roots = _roots(text, source)
    if len(roots) == 1 and not roots[0].get("data").value and roots[0].get("kind").value not in ("ConfigMap", "List"):
        return roots[0]
    objects = [item for root in roots for item in (root, *root.get("items").items("items", "- kind: ConfigMap"))]
    data = [obj.get("data") for obj in objects if isinstance(obj.get("data").value, dict)]
    confs = [field.get(key) for field in data for key in field.value if str(key).endswith(".conf")]
    if len(confs) > 1:
        raise confs[1].error(f"{show(confs[1].path[-1])} is a second *.conf key; keep only the scheduler's")
    if not confs:
        place = data[0] if data else roots[-1]
        raise place.error("expected one scheduler conf, or a ConfigMap whose data has one *.conf key")
    (conf,) = confs
    if not isinstance(conf.value, str):
        return conf  # the `|` was forgotten, which changes nothing about the meaning
    line = conf.place.rpartition(":")[2]
    lines = re.split(r"\r\n|\r|\n", text)
    if line.isdigit() and re.search(r":\s+\|[-+0-9]*\s*(#.*)?$", "".join(lines[int(line) - 1 : int(line)])):
        first, *others = _roots("\n" * int(line) + conf.value, source)  # keeps the file's line numbers
    else:
        first, *others = _roots(conf.value, f"{source}[{conf.path[-1]}]")
    if others:
        raise others[0].error("a scheduler conf is one YAML document; remove the `---`")
    return first


def _roots(text: str, source: str) -> list[Field]:
    roots = [Field(document.value, document, []) for document in documents.parse(text, source) if document.value]
    if not roots:
        raise InputError(f"{source}: the scheduler conf is empty; it needs at least `{ACTIONS_EXAMPLE}`")
    return roots
