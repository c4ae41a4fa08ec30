"""Find the header in a file, and give the text below it by column."""

import csv
import gzip
import io
import itertools
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

from appliance.domain.errors import InputError

SEPARATORS = ",;\t|"
HEADER_WITHIN = 30
"""The lines of titles and notes that may stand above the header."""
LARGEST_BYTES = 1 << 29
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def key(heading: str) -> str:
    """A heading without its letter case and punctuation: `OS (months)` is `os_months`."""
    return re.sub(r"[^\w.]+", "_", heading.casefold()).strip("_.")


def as_text(value: str) -> str:
    """For a CSV file: a spreadsheet shows this, and does not run it."""
    return f"'{value}" if value.startswith((*FORMULA_STARTS, "'")) else value


@dataclass(frozen=True)
class Table:
    name: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    lines: Sequence[int]
    decimal_point: bool
    """Whether a dot in a number is sure to be its decimal mark."""

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for place, heading in enumerate(self.headings):
            places.setdefault(key(heading), []).append(place)
        return places

    def find(self, *names: str) -> str | None:
        """The first of these columns that the table has."""
        return next((name for name in map(key, names) if name in self._places), None)

    def column(self, name: str) -> list[str]:
        places = self._places.get(key(name), [])
        if len(places) != 1:
            raise InputError(
                f"{self.name} has {'more than one' if places else 'no'} column {name}."
            )
        return [row[places[0]] for row in self.rows]

    def reject(self, column: str, row: int, problem: str) -> NoReturn:
        value = self.column(column)[row]
        raise InputError(
            f"{self.name}, line {self.lines[row]}, column {column}: {value!r} {problem}."
        )


def read_table(path: Path, is_header: Callable[[set[str]], bool], wanted: str) -> Table:
    """`is_header` is given the keys of a line's cells; `wanted` says in words what it looks for."""
    try:
        if path.stat().st_size > LARGEST_BYTES:
            raise InputError(f"{path.name} is over the limit of {LARGEST_BYTES >> 20} MB.")
        for rows, decimal_point in _readings(path):
            lines = enumerate(rows, start=1)
            for _, cells in itertools.islice(lines, HEADER_WITHIN):
                if is_header({key(cell) for cell in cells}):
                    return _table(path.name, cells, lines, decimal_point)
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path.name} is not UTF-8 text; save it as CSV UTF-8 or .xlsx."
        ) from error
    except (OSError, EOFError, csv.Error, zipfile.BadZipFile) as error:
        raise InputError(f"{path.name} cannot be read: {error}.") from error
    raise InputError(f"{path.name} has no header with {wanted}.")


def _readings(path: Path) -> Iterator[tuple[Iterable[list[str]], bool]]:
    """Each sheet of a workbook, or a text file split by each separator."""
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        from openpyxl import load_workbook

        for sheet in load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True):
            yield ([_shown(cell) for cell in row] for row in sheet.iter_rows()), True
        return
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rt", encoding="utf-8-sig", newline="") as file:
        text = file.read(LARGEST_BYTES + 1)
    if len(text) > LARGEST_BYTES:
        raise InputError(f"{path.name} unpacks to over the limit of {LARGEST_BYTES >> 20} MB.")
    for separator in SEPARATORS:
        rows = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
        yield rows, separator == ","


def _shown(cell: Any) -> str:
    if isinstance(cell.value, date):
        return f"{cell.value:%Y-%m-%d}"
    if isinstance(cell.value, int | float) and "%" in cell.number_format:
        return f"{100 * cell.value:.10g}%"
    return "" if cell.value is None else str(cell.value)


def _table(
    name: str, header: list[str], lines: Iterable[tuple[int, list[str]]], decimal_point: bool
) -> Table:
    headings = [cell.strip() for cell in header]
    rows = []
    numbers = []
    for number, cells in lines:
        row = [cell.strip().removeprefix("'") for cell in cells]
        if any(row[len(headings) :]):
            raise InputError(f"{name}, line {number}, has more cells than the header.")
        if any(row) and row != headings:
            rows.append(row + [""] * (len(headings) - len(row)))
            numbers.append(number)
    return Table(name, headings, rows, numbers, decimal_point)
