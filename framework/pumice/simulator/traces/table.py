"""The rows of a CSV file as a spreadsheet may have saved it."""

import csv
import io
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple, NoReturn

from pumice.errors import InputError, did_you_mean
from pumice.model.values import parse_duration, parse_quantity, parse_time
from pumice.simulator.traces.columns import AMOUNTS, FIELDS, OF_NODES, SPANS, Columns, candidates, plain
from pumice.simulator.validation import MAX_PODS

_DELIMITERS = ",;\t|"
_ROWS_ABOVE_HEADER = 20
_NONE = frozenset(("", "-", "none"))
_NOTHING = _NONE | {"na", "n/a", "#n/a", "nan", "null"}
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
_DECIMAL_COMMA = re.compile(r"[0-9]+,[0-9]+([eE][+-]?[0-9]+)?")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")
_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}([\s,.'])[0-9]{3}(\1[0-9]{3})*((?!\1)[.,][0-9]+)?")
_TOTALS = ("total", "totals", "grandtotal", "sum")
_CLOCK = re.compile(r"([0-9]{1,6}):([0-5][0-9]):([0-5][0-9])")
_DATE = re.compile(r"[0-9]{4}[-/][0-9]{2}[-/][0-9]{2}")
_parse_quantity = lru_cache(maxsize=4096)(parse_quantity)


class _FoundColumn(NamedTuple):
    """Where a field is in each row, and the unit of its bare numbers."""

    position: int
    unit: str


class _Header(NamedTuple):
    """A row that may be the header, as split by one delimiter."""

    fields: dict[str, _FoundColumn]
    line: int
    cells: list[str]
    delimiter: str


@dataclass
class Table:
    """A CSV file: its header, the column of each field that it has, and its rows."""

    source: str
    delimiter: str
    headers: list[str]
    fields: dict[str, _FoundColumn]
    rows: list["Row"]

    def __post_init__(self) -> None:
        self._zeros: dict[str, bool] = {}

    @property
    def lists_nodes(self) -> bool:
        return "node" in self.fields and not {"name", "arrival", *SPANS} & self.fields.keys()

    def writes_zero(self, field: str) -> bool:
        """Whether any row has the amount 0 in this field, so that an empty cell must mean something else."""
        if field not in self._zeros:
            self._zeros[field] = any(row.amount(field) == 0 for row in self.rows)
        return self._zeros[field]

    @property
    def has_unknown_columns(self) -> bool:
        return len(self.fields) < len(self.headers)


@dataclass(slots=True)
class Row:
    """One row of a `Table`.

    Unless it says otherwise, a method gives None, or "", for an empty cell and for a field that has no column.
    """

    table: Table
    line: int
    cells: list[str]

    def place(self, field: str) -> str:
        found = self.table.fields.get(field)
        column = f" column {self.table.headers[found.position]!r}:" if found else ""
        return f"{self.table.source}:{self.line}:{column}"

    def fail(self, field: str, problem: str) -> NoReturn:
        raise InputError(f"{self.place(field)} {problem}")

    def text(self, field: str) -> str:
        return self.cells[self.table.fields[field].position] if field in self.table.fields else ""

    def optional(self, field: str) -> str:
        return "" if (text := self.folded(field)).lower() in _NOTHING else text

    def folded(self, field: str) -> str:
        """The cell with one spelling for characters that look the same, such as wide letters and digits."""
        return unicodedata.normalize("NFKC", self.text(field))

    def _normalized(self, field: str) -> str:
        """The cell with a decimal point, and with the column's unit if it is a bare number."""
        text = self.optional(field)
        if _GROUPED.fullmatch(text) and ("," in text or self.table.delimiter == ";"):
            self.fail(field, f"{text!r} may be thousands or a fraction; save numbers without thousands separators")
        if not _NUMBER.fullmatch(text) and (grouped := _THOUSANDS.fullmatch(text)):
            text = text.replace(grouped[1], "")
        if _DECIMAL_COMMA.fullmatch(text):
            text = text.replace(",", ".")
        if _NUMBER.fullmatch(text) and (unit := self.table.fields[field].unit):
            return f"{float(text):f}{unit}" if "e" in text.lower() else text + unit
        return text

    def amount(self, field: str) -> Fraction | None:
        if not (text := self._normalized(field)):
            return None
        try:
            amount = _parse_quantity(text)
        except InputError:
            self.fail(field, f"{self.text(field)[:60]!r} is not an amount; write it like 2, 0.5, 500m or 4Gi")
        return amount if amount >= 0 else self.fail(field, f"{text!r} is negative")

    def required_amount(self, field: str, fix: str) -> Fraction | None:
        """Like `amount`, but an empty cell is an error. None if the field has no column."""
        if (amount := self.amount(field)) is None and field in self.table.fields:
            text = self.text(field)
            self.fail(field, f"{f'{text!r} is not an amount' if text else 'the cell is empty'}; {fix}")
        return amount

    def gpus(self, field: str) -> Fraction | None:
        """An amount that most rows lack, so that a file may leave the cell empty for none."""
        if self.folded(field).lower() in _NONE and not self.table.writes_zero(field):
            return None
        return self.required_amount(field, "write 0 for none")

    def is_date(self, field: str) -> bool:
        return bool(_DATE.match(self.text(field)))

    def seconds(self, field: str) -> float | None:
        if not (text := self._normalized(field)):
            return None
        if clock := _CLOCK.fullmatch(text):
            return int(clock[1]) * 3600 + int(clock[2]) * 60 + float(clock[3])
        try:
            if self.is_date(field) and field not in SPANS:
                return parse_time(text.replace("/", "-"))
            return float(text) if _NUMBER.fullmatch(text) else parse_duration(text)
        except InputError:
            moment = "" if field in SPANS else " or, for a moment, 2026-01-31 12:00:00"
            self.fail(field, f"{self.text(field)[:60]!r} is not a time; write it like 90, 1h30m, 1:30:00{moment}")


def read_table(text: str, source: str, given: Columns, warn: Callable[[str], None]) -> Table:
    """Parse a CSV file. Its header is the row near the top that, with a usual delimiter, names the most fields."""
    tried = [
        _Header(_fields(cells, given), line, cells, delimiter)
        for delimiter in _DELIMITERS
        for line, cells in itertools.islice(_records(text, source, delimiter, strict=False), _ROWS_ABOVE_HEADER)
    ]
    if not tried:
        raise InputError(f"{source}: the file is empty")
    fields, header_line, headers, delimiter = max(tried, key=lambda each: (len(each.fields), len(each.cells)))
    table = Table(source, delimiter, headers, fields, [])
    _check_header(table, header_line, given, warn)
    needed = max(index for index, _ in fields.values()) + 1
    for line, cells in _records(text, source, delimiter, strict=True):
        if line <= header_line or cells == headers or cells[0].startswith("#"):
            continue
        if len(cells) < needed or any(cells[len(headers) :]):
            raise InputError(f"{source}:{line}: this row has {len(cells)} cells, and the header {len(headers)}")
        if len(table.rows) == MAX_PODS:
            raise InputError(f"{source}:{line}: the trace has more than the limit of {MAX_PODS:,} rows")
        table.rows.append(Row(table, line, cells))
    if table.rows and plain(table.rows[-1].cells[0]) in _TOTALS:
        warn(f"{source}:{table.rows.pop().line}: this row is taken to be the totals, and is left out")
    return table


def _records(text: str, source: str, delimiter: str, strict: bool) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not blank, each with its first line."""
    reader, line = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict), 1
    try:
        for record in reader:
            if any(cells := [cell.strip() for cell in record]):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise InputError(f"{source}:{line}: {error}; check the quotes in this row") from None


def _fields(headers: list[str], given: Columns) -> dict[str, _FoundColumn]:
    indexes = {plain(header): index for index, header in enumerate(headers)}
    found = {}
    for field in FIELDS:
        for column in reversed(candidates(field, given)):
            if plain(column.header) in indexes:
                found[field] = _FoundColumn(indexes[plain(column.header)], column.unit)
    return found


def _check_header(table: Table, line: int, given: Columns, warn: Callable[[str], None]) -> None:
    place, names = f"{table.source}:{line}", [plain(header) for header in table.headers]
    for field, column in given.items():
        if plain(column.header) in names or field == "node":
            continue
        lack = f"{place}: there is no column {column.header!r} for --column {field}"
        hint = did_you_mean(column.header, table.headers)
        if not table.lists_nodes:
            raise InputError(lack + hint)
        if field in OF_NODES and field not in table.fields and table.has_unknown_columns:
            warn(f"{lack}, so these nodes have no {field}{hint}")
    if not table.fields.keys() & set(AMOUNTS):
        raise InputError(f"{place}: no column gives cpu, memory or gpu; name one with --column, as in cpu=HEADER")
    for index, _ in table.fields.values():
        if names.count(names[index]) > 1:
            raise InputError(f"{place}: two columns are called {table.headers[index]!r}; rename one")
