"""Helm's record of a release, which it keeps in a Secret."""

import base64
import gzip
import json
import zlib
from dataclasses import dataclass

from pumice.documents import parse
from pumice.errors import InputError
from pumice.manifests.kinds import Object
from pumice.manifests.meta import annotations_of, key_of


@dataclass(frozen=True)
class Release:
    """The deployed revision of a Helm release."""

    namespace: str
    name: str
    revision: int
    chart: str
    objects: list[Object]
    values: Object
    """Those that its user gave."""


def release_address(obj: Object) -> tuple[str, str] | None:
    """The namespace and name of the release that installed an object; None if Helm did not."""
    namespace, name = (annotations_of(obj).get(f"meta.helm.sh/release-{key}") for key in ("namespace", "name"))
    return (namespace, name) if namespace and name else None


def read_release(secret: Object) -> Release:
    source = f"secret/{key_of(secret)}"
    try:
        record = json.loads(gzip.decompress(base64.b64decode(base64.b64decode(secret["data"]["release"]))))
        objects = [each.value for each in parse(record["manifest"], source) if each.value]
        chart, values = record["chart"]["metadata"]["name"], record.get("config") or {}
        return Release(secret["metadata"]["namespace"], record["name"], int(record["version"]), chart, objects, values)
    except (EOFError, KeyError, OSError, TypeError, ValueError, zlib.error) as error:
        raise InputError(f"{source} is not a Helm release: {error}") from None
