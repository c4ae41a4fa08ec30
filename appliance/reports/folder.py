"""The files of one analysis, from which the whole result can be read back."""

import os
import tempfile
import zipfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image
from pydantic import ValidationError

from appliance.domain.errors import InputError
from appliance.domain.maps import Maps
from appliance.domain.measurements import Measurement
from appliance.domain.regions import Aggregate, Region, RegionKind, Tls
from appliance.domain.result import Result, Status
from appliance.domain.settings import Settings
from appliance.reports.fhir.bundle import transaction
from appliance.reports.geojson import read_regions, write_regions
from appliance.reports.parquet import read_cells, write_cells
from appliance.reports.summary import Summary, TlsRow

SUMMARY, FHIR, CELLS, REGIONS = "result.json", "fhir.json", "cells.parquet", "regions.geojson"
MAPS, OVERVIEW = "maps.npz", "overview.jpg"


def write_result(result: Result, folder: Path, settings: Settings | None = None) -> None:
    with _staged(folder) as staging, ThreadPoolExecutor(1) as aside:
        cells = aside.submit(write_cells, result.cells, staging / CELLS)  # As slow as all the rest.
        write_regions(result, staging / REGIONS)
        _write_maps(result.maps, staging / MAPS)
        Image.fromarray(result.overview).save(staging / OVERVIEW, quality=90)
        _write_reports(result, staging, settings or Settings())
        cells.result()
        # `result.json` goes first and comes last, so a folder that has one holds one whole result.
        for name in (SUMMARY, FHIR):
            (folder / name).unlink(missing_ok=True)


def rewrite_reports(result: Result, folder: Path, settings: Settings) -> None:
    """For a result whose cells, maps and outlines are those already in the folder."""
    with _staged(folder) as staging:
        _write_reports(result, staging, settings)


def read_summary(folder: Path) -> Summary:
    try:
        return Summary.model_validate_json((folder / SUMMARY).read_bytes())
    except (OSError, ValidationError) as error:
        raise InputError(f"{folder} holds no result that this version can read.") from error


def read_result(folder: Path) -> Result:
    summary = read_summary(folder)
    regions = read_regions(folder / REGIONS, summary.slide.spacing)
    with np.load(folder / MAPS) as planes, Image.open(folder / OVERVIEW) as overview:
        return Result(
            slide=summary.slide,
            clinical=summary.clinical,
            analysed_at=summary.analysed_at,
            quality=summary.quality,
            models=summary.models,
            thresholds=summary.thresholds,
            timings=summary.timings,
            measurements={
                name: Measurement(name, each.value, each.absent_reason)
                for name, each in summary.measurements.items()
            },
            tls=tuple(_tls(row, [r for r, n in regions if n == row.number]) for row in summary.tls),
            regions=tuple(region for region, number in regions if number is None),
            cells=read_cells(folder / CELLS, summary.slide.spacing),
            maps=Maps(planes["tissue"], planes["artefact"], planes["compartment"]),
            overview=np.asarray(overview),
            predictions=summary.predictions,
        )


@contextmanager
def _staged(folder: Path) -> Iterator[Path]:
    """Files reach the folder only once all of them are written."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder) as staging:
        yield Path(staging)
        for file in sorted(Path(staging).iterdir(), key=lambda file: file.name == SUMMARY):
            _sync(file)
            file.replace(folder / file.name)
    _sync(folder)


def _write_reports(result: Result, folder: Path, settings: Settings) -> None:
    if result.status == Status.ANALYSED:
        (folder / FHIR).write_text(transaction(result, settings), "utf-8")
    (folder / SUMMARY).write_text(Summary.of(result).model_dump_json(indent=2) + "\n", "utf-8")


def _write_maps(maps: Maps, path: Path) -> None:
    """As `numpy.savez_compressed` would, but at the quickest level of compression."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name in ("tissue", "artefact", "compartment"):
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, getattr(maps, name))


def _tls(row: TlsRow, regions: list[Region]) -> Tls:
    (outline,) = (region.outline_um for region in regions if region.kind == RegionKind.TLS)
    centres = tuple(region.outline_um for region in regions if region.kind != RegionKind.TLS)
    return Tls(
        Aggregate(outline, centres, row.confidence, row.embedding),
        row.lymphocyte_count,
        row.lymphocytes_per_mm2,
        row.distance_to_tumour_um,
        row.location,
    )


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
