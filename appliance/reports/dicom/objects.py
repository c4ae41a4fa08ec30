"""Which objects an edition has, and their files."""

import warnings
from collections.abc import Sequence
from pathlib import Path

from pydicom import Dataset, config, dcmread

from appliance.domain.edition import Edition
from appliance.domain.result import Result
from appliance.reports.dicom import CELLS, REGIONS, REPORT, TLS
from appliance.reports.dicom.annotations import cell_annotations, tls_annotations
from appliance.reports.dicom.segmentation import segmentation
from appliance.reports.dicom.source import UTF8, Source
from appliance.reports.dicom.structured import rejection_note, structured_report

WITHDRAWAL = "withdrawal.dcm"


def write_objects(
    result: Result, edition: Edition, folder: Path, previous: Path | None = None
) -> None:
    """The cells are the same in every edition, so only the machine's own has them."""
    source = Source(result, edition)
    _accept_any_header()
    if not source.can_be_cited:
        return
    earlier = [dcmread(previous / REPORT)] if previous and (previous / REPORT).exists() else []
    # One at a time, since a resection's objects take hundreds of megabytes to encode.
    _save(structured_report(source, earlier), folder / REPORT)
    _save(None if edition.number else cell_annotations(source), folder / CELLS)
    _save(tls_annotations(source), folder / TLS)
    _save(segmentation(source), folder / REGIONS)


def write_withdrawal(files: Sequence[Path], edition: Edition, folder: Path) -> None:
    if files:
        _accept_any_header()
        objects = [dcmread(file, stop_before_pixels=True) for file in files]
        _save(rejection_note(objects, edition.reason, edition.number), folder / WITHDRAWAL)


def _save(dataset: Dataset | None, path: Path) -> None:
    if dataset is not None:
        path.parent.mkdir(exist_ok=True)
        dataset.SpecificCharacterSet = UTF8
        dataset.save_as(path, enforce_file_format=True)


def _accept_any_header() -> None:
    """Identity is copied as the scanner wrote it. A complaint about it would quote the patient."""
    config.settings.reading_validation_mode = config.IGNORE
    config.settings.writing_validation_mode = config.IGNORE
    warnings.filterwarnings("ignore", module="highdicom|pydicom")
