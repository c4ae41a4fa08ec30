import json
from dataclasses import replace

import numpy as np
import pytest
import shapely
from pyarrow import parquet

from appliance.analysis.measuring import Findings, measure
from appliance.domain.errors import Cause
from appliance.domain.result import Hold, Quality
from appliance.reports import folder
from appliance.reports.folder import read_result, write_result
from appliance.results.parquet import read_cells


@pytest.fixture(scope="module")
def written(synthetic_result, tmp_path_factory):
    path = tmp_path_factory.mktemp("result")
    write_result(synthetic_result, path)
    return path


def test_result_json_has_its_public_names(written):
    summary = json.loads((written / "result.json").read_text())
    assert {
        "schema_version",
        "status",
        "slide",
        "quality",
        "models",
        "timings",
        "predictions",
    } <= set(summary)
    assert summary["measurements"]["tissue_area"]["unit"] == "mm2"
    assert all(
        (m["value"] is None) == bool(m["absent_reason"]) for m in summary["measurements"].values()
    )
    assert {model["provider"] for model in summary["models"]} <= {
        "CPUExecutionProvider",
        "CUDAExecutionProvider",
    }


def test_outputs_are_in_pixels_of_the_finest_level(written, drawing):
    table = parquet.read_table(written / "cells.parquet")
    assert set(table["kind"].to_pylist()) == {"lymphocyte", "epithelial", "other"}
    assert np.mean(table["x_px"]) == pytest.approx(drawing.xy[:, 0].mean(), rel=0.02)
    features = json.loads((written / "regions.geojson").read_text())["features"]
    shapes = {
        f["properties"]["classification"]["name"]: shapely.geometry.shape(f["geometry"])
        for f in features
    }
    assert shapes["TLS"].centroid.distance(drawing.follicle.centroid) < 30
    assert all(shape.is_valid for shape in shapes.values())


def test_a_result_can_be_recomputed_from_its_folder_without_the_pixels(written, synthetic_result):
    stored = read_result(written)
    assert (stored.slide, stored.quality) == (synthetic_result.slide, synthetic_result.quality)
    assert np.array_equal(stored.cells.radii_um, synthetic_result.cells.radii_um)
    aggregates = [tls.aggregate for tls in stored.tls]
    again = measure(stored.cells, stored.maps, aggregates, [], stored.clinical, stored.thresholds)
    assert again.measurements == stored.measurements == synthetic_result.measurements


@pytest.mark.parametrize("count", [0, 100, 250])
def test_cells_survive_any_number_of_batches(synthetic_result, tmp_path, monkeypatch, count):
    monkeypatch.setattr("appliance.results.parquet.ROWS_AT_ONCE", 100)
    cells = synthetic_result.cells[::25][:count]
    folder.write_cells(cells, tmp_path / "cells")
    read = read_cells(tmp_path / "cells", cells.spacing)
    for name in ("xy_um", "kind_code", "score", "radii_um"):
        assert np.array_equal(getattr(read, name), getattr(cells, name))


def test_a_held_slide_leaves_no_earlier_report_beside_it(tmp_path, synthetic_result):
    write_result(synthetic_result, tmp_path)
    held = Quality(Hold(Cause.NOT_HE, "Not H&E."))
    write_result(
        replace(synthetic_result, quality=held, measurements=Findings.none("Held.").measurements),
        tmp_path,
    )
    assert not [*tmp_path.glob("fhir.json"), *tmp_path.glob("*.pdf"), *tmp_path.rglob("*.dcm")]
    assert read_result(tmp_path).status == "held"


def test_a_write_that_fails_leaves_the_earlier_result_whole(
    tmp_path, synthetic_result, monkeypatch
):
    write_result(synthetic_result, tmp_path)
    before = {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    def disk_full(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(folder, "transaction", disk_full)
    with pytest.raises(OSError, match="space"):
        write_result(replace(synthetic_result, cells=synthetic_result.cells[:5]), tmp_path)
    assert {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")} == before
