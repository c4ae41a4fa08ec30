"""Tables of labels, as people and spreadsheets save them."""

import csv
import io
from pathlib import Path
from typing import Annotated, Literal, TypeAlias, TypeVar

from pydantic import BaseModel, BeforeValidator, FiniteFloat, ValidationError

from appliance.domain.errors import InputError

Row = TypeVar("Row", bound=BaseModel)

Lower: TypeAlias = Annotated[str, BeforeValidator(str.lower)]
Split: TypeAlias = Annotated[Literal["train", "val", "test"], BeforeValidator(str.lower)]
Number: TypeAlias = Annotated[FiniteFloat, BeforeValidator(lambda text: text.replace(",", "."))]

SEPARATORS = ",;\t|"


def read_table(path: Path, row_type: type[Row]) -> list[Row]:
    """The rows below the first line that names every required column."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"{path.name} cannot be read as UTF-8 text: {error}.") from error
    required = {name for name, field in row_type.model_fields.items() if field.is_required()}
    for separator in SEPARATORS:
        lines = enumerate(csv.reader(io.StringIO(text), delimiter=separator), start=1)
        for _, cells in lines:
            header = [cell.strip().lower() for cell in cells]
            if required <= set(header) and (len(header) > 1 or not set(SEPARATORS) & set(text)):
                return [
                    _parse(row_type, header, cells, f"{path.name}, line {number}")
                    for number, cells in lines
                    if "".join(cells).strip()
                ]
    raise InputError(f"{path.name} has no header with the columns {', '.join(sorted(required))}.")


def _parse(row_type: type[Row], header: list[str], cells: list[str], place: str) -> Row:
    if "".join(cells[len(header) :]).strip():
        raise InputError(f"{place} has more cells than the header.")
    values = {name: cell.strip() for name, cell in zip(header, cells, strict=False) if cell.strip()}
    try:
        return row_type.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        column = str(first["loc"][0])
        raise InputError(
            f"{place}, column {column}, has {values.get(column, '')!r}: {first['msg']}."
        ) from error
