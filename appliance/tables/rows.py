"""A small table as checked objects, one per row."""

from pathlib import Path
from typing import Annotated, Literal, TypeAlias, TypeVar

from pydantic import BaseModel, BeforeValidator, FiniteFloat, ValidationError

from appliance.tables.reading import read_table

Row = TypeVar("Row", bound=BaseModel)

Lower: TypeAlias = Annotated[str, BeforeValidator(str.lower)]
Split: TypeAlias = Annotated[Literal["train", "val", "test"], BeforeValidator(str.lower)]
Number: TypeAlias = Annotated[FiniteFloat, BeforeValidator(lambda text: text.replace(",", "."))]
"""Too small to have a thousands mark."""


def read_rows(path: Path, row_type: type[Row]) -> list[Row]:
    fields = {field.alias or name: field for name, field in row_type.model_fields.items()}
    required = {name for name, field in fields.items() if field.is_required()}
    table = read_table(path, required.issubset, f"the columns {', '.join(sorted(required))}")
    columns = {name: table.column(name) for name in fields if table.find(name)}
    rows = []
    for index in range(len(table.rows)):
        try:
            rows.append(
                row_type.model_validate({n: c[index] for n, c in columns.items() if c[index]})
            )
        except ValidationError as error:
            first = error.errors()[0]
            table.reject(str(first["loc"][0]), index, f"is wrong ({first['msg']})")
    return rows
