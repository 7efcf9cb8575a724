"""CSV files of jobs or of nodes, as the objects of one step."""

from collections.abc import Callable
from pathlib import Path

from pumice.documents import read_text
from pumice.simulator.manifest import Manifest
from pumice.simulator.traces.columns import FIELDS, Columns, parse_columns
from pumice.simulator.traces.objects import jobs_of, nodes_of
from pumice.simulator.traces.table import read_table

__all__ = ["FIELDS", "Columns", "is_trace", "parse_columns", "read_trace"]


def is_trace(path: Path) -> bool:
    return path.suffix.lower() in (".csv", ".tsv")


def read_trace(path: Path, columns: Columns, warn: Callable[[str], None]) -> list[Manifest]:
    table = read_table(read_text(path), str(path), columns, warn)
    if table.has_unknown_columns and not {"arrival", "run-time", "end", "node"} & table.fields.keys():
        warn(f"{path}: no column gives times, so all jobs come at once and never end; name one with --column")
    return list(nodes_of(table) if table.lists_nodes else jobs_of(table, warn))
