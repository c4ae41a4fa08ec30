"""`cells.parquet`: one row per nucleus."""

from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from appliance.domain.cells import RADIUS_STEP_UM, RAYS, CellKind, Cells
from appliance.domain.geometry import Spacing

OUTLINE_NOTE = (
    f"{RAYS} radii in steps of {RADIUS_STEP_UM} um, the first along +x, the next turning towards +y"
)


def write_cells(cells: Cells, path: Path) -> None:
    x, y = np.ascontiguousarray(cells.xy.T, np.float32)
    steps = np.rint(cells.radii_um / RADIUS_STEP_UM).astype(np.uint8)
    columns = {
        "x_px": x,
        "y_px": y,
        "kind": pa.DictionaryArray.from_arrays(
            cells.kind_code.view(np.int8), [kind.value for kind in CellKind]
        ),
        "score": cells.score,
        "outline": pa.FixedSizeListArray.from_arrays(pa.array(steps.ravel()), RAYS),
    }
    table = pa.table(columns, metadata={"outline": OUTLINE_NOTE})
    parquet.write_table(table, path, use_dictionary=["kind", "outline.list.element"])


def read_cells(path: Path, spacing: Spacing) -> Cells:
    table = parquet.ParquetFile(path).read()
    xy = np.column_stack([table[name].to_numpy() for name in ("x_px", "y_px")])
    kinds = table["kind"].combine_chunks()
    codes = np.array([CellKind(name).code for name in kinds.dictionary.to_pylist()], np.uint8)
    steps = table["outline"].combine_chunks().flatten().to_numpy().reshape(-1, RAYS)
    return Cells(
        spacing.to_um(xy).astype(np.float32),
        codes[kinds.indices.to_numpy()],
        table["score"].to_numpy(),
        steps * np.float32(RADIUS_STEP_UM),
        spacing,
    )
