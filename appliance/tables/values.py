"""A column's text as numbers, words or dates. What could be read in two ways is refused."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import date, datetime
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from appliance.tables.reading import Table, key

Value = TypeVar("Value")

MISSING = {
    "",
    "-",
    "--",
    ".",
    "?",
    "na",
    "n/a",
    "n.a.",
    "#n/a",
    "nan",
    "null",
    "unknown",
    "[not available]",
}
DATE_FORMATS = (
    *("%Y-%m-%d", "%Y%m%d", "%d-%m-%Y", "%m-%d-%Y", "%d-%m-%y", "%m-%d-%y"),
    *(f"{day}-{year}" for day in ("%d-%b", "%d-%B", "%b-%d", "%B-%d") for year in ("%Y", "%y")),
)


def parsed(
    table: Table, column: str, parse: Callable[[str], Value], problem: str
) -> list[Value | None]:
    """None for an empty cell. `parse` raises ValueError or KeyError on what it cannot read."""
    texts = table.column(column)
    known = dict[str, Value | None]()
    for text in dict.fromkeys(texts):
        try:
            known[text] = None if text.casefold() in MISSING else parse(text)
        except (ValueError, KeyError):
            table.reject(column, texts.index(text), problem)
    return [known[text] for text in texts]


def numbers(table: Table, column: str) -> NDArray[np.float64]:
    """NaN where the cell is empty."""
    texts = table.column(column)
    if table.decimal_point:
        with suppress(ValueError):  # Most columns are plain, and some are a million rows long.
            return _finite(np.array([text or "nan" for text in texts], np.float64))
    mark = _decimal_mark(table, column)
    return _finite(
        np.array(parsed(table, column, lambda t: number(t, mark), "is not a number"), float)
    )


def number(text: str, mark: str) -> float:
    whole, _, fraction = text.replace("−", "-").partition(mark)
    if re.fullmatch(r"[-+]?\d{1,3}([.,'’\s]\d{3})+", whole):
        whole = re.sub(r"[^\d-]", "", whole)
    elif re.search(r"[.,]", whole):
        raise ValueError(text)
    return float(f"{whole}.{fraction}" if fraction else whole)


def words(table: Table, column: str, meanings: Mapping[str, Value]) -> list[Value | None]:
    """`meanings` is by `key`. A number may be written as a spreadsheet would: 1.0 for 1."""
    choices = ", ".join(word.replace("_", " ") for word in meanings)
    return parsed(
        table, column, lambda t: meanings[key(re.sub(r"[.,]0+$", "", t))], f"is none of {choices}"
    )


def dates(table: Table, *columns: str) -> list[list[date | None]]:
    """Columns of one table share a spelling, so a 13th in any of them tells day from month."""
    texts = {t for column in columns for t in table.column(column) if t.casefold() not in MISSING}
    readings = {form: {text: _date(text, form) for text in texts} for form in DATE_FORMATS}
    counts = {form: sum(map(bool, reading.values())) for form, reading in readings.items()}
    best, *rivals = (
        readings[form] for form in DATE_FORMATS if counts[form] == max(counts.values())
    )

    def parse(text: str) -> date:
        if (day := best[text]) is None or any(rival[text] != day for rival in rivals):
            raise ValueError(text)
        return day

    return [
        parsed(table, c, parse, "is not a date, or could be two; write it as 2025-12-31")
        for c in columns
    ]


def _date(text: str, form: str) -> date | None:
    day = re.sub(r"[T ]\d\d?:\d\d.*", "", text)
    with suppress(ValueError):
        return datetime.strptime(re.sub(r"[/.,\s-]+", "-", day), form).date()
    return None


def _decimal_mark(table: Table, column: str) -> str:
    """Any one value settles it, unless all look like 1,234."""
    marked = [(row, t) for row, t in enumerate(table.column(column)) if re.search(r"\d[.,]\d", t)]
    for _, text in marked:
        marks = re.findall(r"[.,]", text)
        if len(marks) > 1 and len(set(marks)) == 1:
            return "." if marks[0] == "," else ","
        if not re.fullmatch(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}", text):
            return marks[-1]
    for row, text in marked:
        if "," in text or not table.decimal_point:
            table.reject(column, row, "could be a fraction or thousands; write no thousands mark")
    return "."


def _finite(values: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.where(np.isfinite(values), values, np.nan)
