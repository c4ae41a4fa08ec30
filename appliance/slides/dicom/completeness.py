"""Whether every part of a level has arrived."""

from collections import defaultdict
from collections.abc import Sequence

import cv2
import numpy as np

from appliance.domain.geometry import Mask
from appliance.slides.dicom.header import Header, text
from appliance.slides.dicom.level import DicomLevel
from appliance.slides.dicom.positions import grid_size, is_tiled_full
from appliance.slides.refusals import incomplete

TOLERATED_GAP_UM2 = 10_000
"""Scanners skip specks of debris on purpose; a lost tile of tissue is larger than this."""


def check_parts(headers: Sequence[Header]) -> None:
    """Refuse a level whose own headers show that a file is missing."""
    images: dict[str, list[Header]] = defaultdict(list)
    for header in headers:
        images[text(header.dataset, "ConcatenationUID") or header.instance_uid].append(header)
    for parts in images.values():
        numbers = {int(part.dataset.get("InConcatenationNumber") or 1) for part in parts}
        expected = max(*numbers, _stated_parts(parts[0]) or 1)
        if len(numbers) < expected:
            first = next(number for number in range(1, expected + 1) if number not in numbers)
            raise incomplete(f"The slide is incomplete: part {first} of a level is missing")
        columns, rows = grid_size(parts[0])
        needed = columns * rows * int(parts[0].dataset.get("TotalPixelMatrixFocalPlanes") or 1)
        present = sum(part.frame_count for part in parts)
        if is_tiled_full(parts[0]) and present < needed:
            raise incomplete(
                f"The slide is incomplete: {needed - present} of a level's {needed} tiles"
                " are missing"
            )


def may_lack_last_part(level: DicomLevel) -> bool:
    """Orthanc states no number of parts, so a lost last one looks just like sparse glass."""
    return not level.is_full and any(
        "ConcatenationUID" in file.header.dataset and not _stated_parts(file.header)
        for file in level.files
    )


def check_tissue_is_covered(level: DicomLevel, tissue: Mask, um: float) -> None:
    if level.is_full:
        return
    # A coarse level smears the tissue's edge into tiles that truly hold only glass.
    covered = cv2.dilate(level.coverage(tissue.shape, um).view(np.uint8), np.ones((3, 3), np.uint8))
    lost_um2 = np.count_nonzero(tissue & (covered == 0)) * um**2
    if lost_um2 > TOLERATED_GAP_UM2:
        raise incomplete(
            f"The slide is incomplete: the tiles for {lost_um2 / 1e6:.2f} mm² of tissue are missing"
        )


def _stated_parts(header: Header) -> int:
    return int(header.dataset.get("InConcatenationTotalNumber") or 0)
