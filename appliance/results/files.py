"""The files of one analysis, and reading the result back from them."""

import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image
from pydantic import ValidationError
from shapely.errors import ShapelyError

from appliance.domain.errors import DamagedResultError
from appliance.domain.geometry import Rgb
from appliance.domain.maps import Maps
from appliance.domain.regions import Aggregate, Region, RegionKind, Tls
from appliance.domain.result import Result
from appliance.results.geojson import read_regions
from appliance.results.parquet import read_cells
from appliance.results.summary import CaseSummary, Summary, TlsRow

SUMMARY = "result.json"
FHIR = "fhir.json"
CELLS = "cells.parquet"
REGIONS = "regions.geojson"
MAPS = "maps.npz"
OVERVIEW = "overview.jpg"
THUMBNAIL = "thumbnail.jpg"
PDF = "report.pdf"
DICOM = "dicom"
CLOSE_UPS = "close-ups"
SOURCE = "source.json"
OF_TLS = (RegionKind.TLS, RegionKind.GERMINAL_CENTRE)


Parsed = TypeVar("Parsed", Summary, CaseSummary)


@contextmanager
def _whole() -> Iterator[None]:
    """Turns each reader's own complaint about a missing or broken file into ours."""
    broken = (ValueError, LookupError, EOFError, zipfile.BadZipFile, zlib.error, ShapelyError)
    try:
        yield
    except (*broken, OSError) as error:
        if isinstance(error, OSError) and error.errno and not isinstance(error, FileNotFoundError):
            raise
        raise DamagedResultError(
            "A file of the stored result is missing or damaged; analyse the slide again."
        ) from error


def read_summary(folder: Path) -> Summary:
    return _parsed(Summary, folder)


def read_case_summary(folder: Path) -> CaseSummary:
    return _parsed(CaseSummary, folder)


def _parsed(kind: type[Parsed], folder: Path) -> Parsed:
    try:
        return kind.model_validate_json((folder / SUMMARY).read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValidationError) as error:
        raise DamagedResultError(f"{folder} holds no result that this version can read.") from error


@_whole()
def read_tls(folder: Path, summary: Summary) -> tuple[Tls, ...]:
    regions = read_regions(folder / REGIONS, summary.slide.spacing, OF_TLS)
    return tuple(_tls(row, [r for r, n in regions if n == row.number]) for row in summary.tls)


@_whole()
def read_maps(folder: Path) -> Maps:
    with np.load(folder / MAPS) as planes:
        return Maps(planes["tissue"], planes["artefact"], planes["compartment"])


@_whole()
def read_picture(path: Path) -> Rgb:
    with Image.open(path) as picture:
        return np.asarray(picture)


@_whole()
def read_result(folder: Path, kinds: Collection[RegionKind] = tuple(RegionKind)) -> Result:
    """With the regions of these kinds. A resection's compartments take a second to parse."""
    summary = read_summary(folder)
    spacing = summary.slide.spacing
    source = folder / SOURCE
    regions = read_regions(folder / REGIONS, spacing, set(kinds) - set(OF_TLS))
    return Result(
        slide=summary.slide,
        clinical=summary.clinical,
        analysed_at=summary.analysed_at,
        quality=summary.quality,
        models=summary.models,
        thresholds=summary.as_thresholds(),
        timings=summary.timings,
        measurements=summary.as_measurements(),
        tls=read_tls(folder, summary),
        regions=tuple(region for region, _ in regions),
        cells=read_cells(folder / CELLS, spacing),
        maps=read_maps(folder),
        overview=read_picture(folder / OVERVIEW),
        predictions=summary.predictions,
        close_ups={
            int(file.stem.removeprefix("tls-")): read_picture(file)
            for file in folder.glob(f"{CLOSE_UPS}/tls-*.jpg")
        },
        source=source.read_text("utf-8") if source.exists() else None,
        earlier=summary.earlier,
    )


def _tls(row: TlsRow, regions: list[Region]) -> Tls:
    (outline,) = (region.outline_um for region in regions if region.kind == RegionKind.TLS)
    centres = tuple(region.outline_um for region in regions if region.kind != RegionKind.TLS)
    return Tls(
        row.number,
        Aggregate(outline, centres, row.confidence, row.embedding),
        row.lymphocyte_count,
        row.lymphocytes_per_mm2,
        row.distance_to_tumour_um,
        row.location,
    )
