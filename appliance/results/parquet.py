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
ROWS_AT_ONCE = 250_000


def write_cells(cells: Cells, path: Path) -> None:
    options = {"use_dictionary": ["kind", "outline.list.element"]}
    with parquet.ParquetWriter(path, _table(cells[:0]).schema, **options) as writer:
        for start in range(0, max(len(cells), 1), ROWS_AT_ONCE):
            writer.write_table(_table(cells[start : start + ROWS_AT_ONCE]))


def _table(cells: Cells) -> pa.Table:
    x, y = np.ascontiguousarray(cells.xy.T, np.float32)
    steps = np.rint(cells.radii_um / RADIUS_STEP_UM).astype(np.uint8)
    kinds = [kind.value for kind in CellKind]
    columns = {
        "x_px": x,
        "y_px": y,
        "kind": pa.DictionaryArray.from_arrays(cells.kind_code.astype(np.int8), kinds),
        "score": cells.score,
        "outline": pa.FixedSizeListArray.from_arrays(steps.ravel(), RAYS),
    }
    return pa.table(columns, metadata={"outline": OUTLINE_NOTE})


def read_cells(path: Path, spacing: Spacing) -> Cells:
    """Batch by batch, since Arrow needs several times the table's size to decode it whole."""
    with parquet.ParquetFile(path) as file:
        count = file.metadata.num_rows
        start = 0
        xy_um = np.empty((count, 2), np.float32)
        radii_um = np.empty((count, RAYS), np.float32)
        kind_code = np.empty(count, np.uint8)
        score = np.empty(count, np.float32)
        for batch in file.iter_batches(ROWS_AT_ONCE):
            rows = slice(start, start := start + batch.num_rows)
            kinds = batch["kind"]
            codes = np.array([CellKind(name).code for name in kinds.dictionary.to_pylist()])
            steps = batch["outline"].flatten().to_numpy().reshape(-1, RAYS)
            xy_um[rows] = spacing.to_um(np.column_stack([batch["x_px"], batch["y_px"]]))
            kind_code[rows] = codes[kinds.indices.to_numpy()]
            score[rows] = batch["score"]
            np.multiply(steps, np.float32(RADIUS_STEP_UM), out=radii_um[rows])
    return Cells(xy_um, kind_code, score, radii_um, spacing)
