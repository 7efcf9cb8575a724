"""Which column of a trace holds what."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from pumice.errors import InputError, did_you_mean
from pumice.model.values import parse_duration, parse_quantity


class Column(NamedTuple):
    header: str
    unit: str = ""
    """What a bare number counts: a quantity's suffix such as "Mi", or a duration's such as "ms"."""


Columns = Mapping[str, Column]

SPANS = ("run-time", "estimate")
TIMES = ("arrival", *SPANS, "start", "end")
AMOUNTS = ("cpu", "memory", "gpu", "gpu-share")
FIELDS = ("name", "node", "namespace", "queue", "local-queue", "priority", "pods", "gpu-model", *TIMES, *AMOUNTS)
OF_NODES = ("node", "gpu-model", "cpu", "memory", "gpu")

ALIBABA: Columns = {
    "node": Column("sn"),
    "cpu": Column("cpu_milli", "m"),
    "memory": Column("memory_mib", "Mi"),
    "gpu": Column("num_gpu"),
    "gpu-share": Column("gpu_milli", "m"),
    "arrival": Column("creation_time"),
    "start": Column("scheduled_time"),
    "end": Column("deletion_time"),
}
"""The headers of Alibaba's public GPU traces need no mapping."""
_MODELS = (Column("gpu_spec"), Column("model"))


def plain(header: str) -> str:
    """A header without what people vary: case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", header.casefold())


def candidates(field: str, given: Columns) -> list[Column]:
    """The columns that may hold a field, the best first.

    Mappings apply to every file, and most are meant for the jobs. So a file of nodes keeps its own columns.
    """
    known = _MODELS if field == "gpu-model" else [ALIBABA[field]] if field in ALIBABA else []
    own = [Column(field), *known]
    return own if field not in given else [given[field], *(own if field in OF_NODES else ())]


def parse_columns(texts: Iterable[str]) -> Columns:
    """Mappings written as FIELD=HEADER or FIELD=HEADER:UNIT."""
    columns = {}
    for text in texts:
        field, _, rest = text.partition("=")
        if field not in FIELDS:
            hint = did_you_mean(field, FIELDS) or f"; the fields are {', '.join(FIELDS)}"
            raise InputError(f"--column {text}: unknown field {field!r}{hint}")
        header, unit = rest.rsplit(":", 1) if ":" in rest and field in TIMES + AMOUNTS else (rest, "")
        if not header:
            raise InputError(f"--column {text}: write it as {field}=HEADER")
        try:
            if unit:
                (parse_duration if field in TIMES else parse_quantity)(f"1{unit}")
        except InputError:
            units = "ms, s, m or h" if field in TIMES else "m, Mi or Gi"
            raise InputError(f"--column {text}: unknown unit {unit!r}; use one such as {units}") from None
        columns[field] = Column(header, unit)
    return columns
