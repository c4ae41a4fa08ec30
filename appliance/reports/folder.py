"""The files of one analysis, from which the whole result can be read back."""

import json
import tempfile
import zipfile
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image
from pydantic import ValidationError

from appliance.domain.edition import Edition
from appliance.domain.errors import InputError
from appliance.domain.geometry import Rgb
from appliance.domain.maps import Maps
from appliance.domain.regions import Aggregate, Region, RegionKind, Tls
from appliance.domain.result import Result, Status
from appliance.domain.settings import Settings
from appliance.reports.dicom import OBJECTS
from appliance.reports.durable import sync, sync_tree
from appliance.reports.fhir.bundle import presented_form, transaction
from appliance.reports.geojson import read_regions, write_regions
from appliance.reports.parquet import read_cells, write_cells
from appliance.reports.pdf.page import Page
from appliance.reports.picture import thumbnail
from appliance.reports.summary import Summary, TlsRow

SUMMARY, FHIR, CELLS, REGIONS = "result.json", "fhir.json", "cells.parquet", "regions.geojson"
MAPS, OVERVIEW, THUMBNAIL, PDF = "maps.npz", "overview.jpg", "thumbnail.jpg", "report.pdf"
DICOM, CLOSE_UPS, SOURCE = "dicom", "close-ups", "source.json"
OF_TLS = (RegionKind.TLS, RegionKind.GERMINAL_CENTRE)


def write_result(result: Result, folder: Path, settings: Settings | None = None) -> None:
    with _staged(folder) as staging, ThreadPoolExecutor(1) as aside:
        evidence = aside.submit(_write_evidence, result, staging)
        write_reports(result, staging, settings or Settings())
        evidence.result()
        # `result.json` goes first and comes last, so a folder that has one holds one whole result.
        for name in (SUMMARY, FHIR, PDF, SOURCE):
            (folder / name).unlink(missing_ok=True)
        for stale in (*folder.glob(f"{CLOSE_UPS}/tls-*.jpg"), *_our_objects(folder)):
            stale.unlink()


def rewrite_reports(result: Result, folder: Path, settings: Settings) -> None:
    """For a result whose cells, maps and outlines are those already in the folder."""
    with _staged(folder) as staging:
        write_reports(result, staging, settings)


def write_reports(
    result: Result,
    folder: Path,
    settings: Settings,
    edition: Edition = Edition(),
    previous: Path | None = None,
) -> None:
    """All that differs between editions. `previous` is the folder of the one before."""
    if result.status == Status.ANALYSED:
        page = Page(result, edition)
        released = page.render(edition.releases)
        (folder / FHIR).write_text(transaction(result, settings, edition, released), "utf-8")
        # The machine's own page stays here, for the pathologist who will tick its estimates.
        estimates = (each for each in result.predictions.values() if each.value is not None)
        is_whole = edition.number or all(map(edition.releases, estimates))
        (folder / PDF).write_bytes(released if is_whole else page.render(lambda _: True))
        if result.source:
            from appliance.reports.dicom.objects import write_objects  # Slow to import.

            write_objects(result, edition, folder / DICOM, previous and previous / DICOM)
    summary = Summary.of(result).as_released(edition) if edition.number else Summary.of(result)
    (folder / SUMMARY).write_text(summary.model_dump_json(indent=2) + "\n", "utf-8")


def released_copy(folder: Path, name: str) -> bytes | None:
    """Of a file of the machine's own that shows estimates, the same without the unreleased ones."""
    if name == SUMMARY:
        return read_summary(folder).as_released(Edition()).model_dump_json(indent=2).encode()
    return presented_form(json.loads((folder / FHIR).read_bytes())) if name == PDF else None


def read_summary(folder: Path) -> Summary:
    try:
        return Summary.model_validate_json((folder / SUMMARY).read_bytes())
    except (OSError, ValidationError) as error:
        raise InputError(f"{folder} holds no result that this version can read.") from error


def read_tls(folder: Path, summary: Summary) -> tuple[Tls, ...]:
    regions = read_regions(folder / REGIONS, summary.slide.spacing, OF_TLS)
    return tuple(_tls(row, [r for r, n in regions if n == row.number]) for row in summary.tls)


def read_maps(folder: Path) -> Maps:
    with np.load(folder / MAPS) as planes:
        return Maps(planes["tissue"], planes["artefact"], planes["compartment"])


def read_picture(path: Path) -> Rgb:
    with Image.open(path) as picture:
        return np.asarray(picture)


def read_result(folder: Path, kinds: Collection[RegionKind] = tuple(RegionKind)) -> Result:
    """With the regions of these kinds. A resection's compartments take a second to parse."""
    summary = read_summary(folder)
    spacing, source = summary.slide.spacing, folder / SOURCE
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


@contextmanager
def _staged(folder: Path) -> Iterator[Path]:
    """Files reach the folder only once all of them are written."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder) as name:
        yield (staging := Path(name))
        sync_tree(staging)
        files = [file for file in staging.rglob("*") if file.is_file()]
        for file in sorted(files, key=lambda file: file.name == SUMMARY):
            target = folder / file.relative_to(staging)
            target.parent.mkdir(exist_ok=True)
            file.replace(target)
    for each in (folder / DICOM, folder / CLOSE_UPS, folder):
        if each.exists():
            sync(each)


def _our_objects(folder: Path) -> list[Path]:
    """By name, since a user's own slide may lie in a folder that is also called `dicom`."""
    paths = (folder / DICOM / name for name in OBJECTS)
    return [path for path in paths if path.exists()]


def _write_evidence(result: Result, folder: Path) -> None:
    write_cells(result.cells, folder / CELLS)
    write_regions(result, folder / REGIONS)
    _write_maps(result.maps, folder / MAPS)
    Image.fromarray(result.overview).save(folder / OVERVIEW, quality=90)
    thumbnail(result).save(folder / THUMBNAIL)
    for number, rgb in result.close_ups.items():
        (folder / CLOSE_UPS).mkdir(exist_ok=True)
        Image.fromarray(rgb).save(folder / CLOSE_UPS / f"tls-{number}.jpg", quality=90)
    if result.source:
        (folder / SOURCE).write_text(result.source, "utf-8")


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
        row.number,
        Aggregate(outline, centres, row.confidence, row.embedding),
        row.lymphocyte_count,
        row.lymphocytes_per_mm2,
        row.distance_to_tumour_um,
        row.location,
    )
