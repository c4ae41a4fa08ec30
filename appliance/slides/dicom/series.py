"""From the files of one series to a slide."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import astuple, dataclass

import numpy as np
from pydicom.uid import UID

from appliance.domain.errors import Cause, SlideRefusedError
from appliance.domain.geometry import Box, Mask, Spacing
from appliance.domain.maps import MAP_UM
from appliance.domain.slide import PATIENT_FIELDS, Identity, SlideInfo, opaque_id
from appliance.slides.dicom.clinical import stated_clinical
from appliance.slides.dicom.codecs import Decoder
from appliance.slides.dicom.completeness import (
    check_parts,
    check_tissue_is_covered,
    may_lack_last_part,
)
from appliance.slides.dicom.frames import FrameFile, index_frames
from appliance.slides.dicom.header import Header, nested, parsing, text
from appliance.slides.dicom.level import DicomLevel
from appliance.slides.dicom.positions import per_frame_values
from appliance.slides.limits import check_scale, check_size
from appliance.slides.refusals import incomplete, no_scale
from appliance.slides.slide import ENLARGEMENT, Slide

SYNTHETIC_SCANNER = "LymphLens synthetic slide"
COVERAGE_UM = 64.0
WITNESS_UM = MAP_UM * ENLARGEMENT
"""The coarsest level on which tissue is looked for."""


@dataclass(frozen=True)
class DicomSlide(Slide):
    levels: Sequence[DicomLevel]

    def check_covers(self, tissue: Mask, um: float) -> None:
        for level in self.levels:
            check_tissue_is_covered(level, tissue, um)


def open_series(headers: Sequence[Header], mpp: float | None = None) -> DicomSlide:
    with ExitStack() as resources, parsing():
        volumes = _volumes(headers)
        series = [h for h in headers if h.identity.series_uid == volumes[0].identity.series_uid]
        identity = _agreed_identity(series)
        _check_one_glass(volumes)
        levels = _levels(volumes, mpp, resources)
        finest = levels[0]
        dataset = levels[0].files[0].header.dataset
        scanner = f"{text(dataset, 'Manufacturer')} {text(dataset, 'ManufacturerModelName')}"
        info = SlideInfo(
            id=opaque_id(identity.series_uid or volumes[0].instance_uid, identity.patient_id),
            format="DICOM",
            width_px=finest.bounds.width,
            height_px=finest.bounds.height,
            spacing=finest.spacing,
            spacing_source="header" if mpp is None else "given",
            identity=identity,
            scanner=scanner.strip(),
            focal_plane=finest.focal_planes // 2 + 1,
            focal_planes=finest.focal_planes,
            synthetic=scanner == SYNTHETIC_SCANNER,
        )
        profile = nested(dataset, "OpticalPathSequence", "ICCProfile")
        clinical = stated_clinical(dataset)
        return DicomSlide(info, levels, profile, resources.pop_all(), clinical)


def _volumes(headers: Sequence[Header]) -> list[Header]:
    """The images of tissue, each once; of two copies, the longer, since one may be cut short."""
    by_length = sorted(headers, key=lambda header: header.path.stat().st_size)
    volumes = list({h.instance_uid or str(h.path): h for h in by_length if h.is_volume}.values())
    if not any(header.is_slide for header in headers):
        dataset = headers[0].dataset
        kind = UID(dataset.get("SOPClassUID") or dataset.file_meta.MediaStorageSOPClassUID)
        name = kind.name.removesuffix(" Storage") if kind.keyword else "unknown"
        raise SlideRefusedError(
            Cause.NOT_A_SLIDE,
            f"The DICOM object is of the kind {name}, not a whole-slide image",
            "send the scan of an H&E section",
        )
    if not volumes:
        raise incomplete("The slide has only a label or overview picture, and no image of tissue")
    if (count := len({header.identity.series_uid for header in volumes})) > 1:
        raise SlideRefusedError(
            Cause.SEVERAL_SLIDES,
            f"The folder holds {count} slides",
            "name one file of the slide that you mean",
        )
    return volumes


def _agreed_identity(series: Sequence[Header]) -> Identity:
    """A file may omit what another states, but no two may contradict each other."""
    stated = [
        set(filter(None, v)) for v in zip(*(astuple(h.identity) for h in series), strict=True)
    ]
    agreed = dict(zip(Identity.__dataclass_fields__, stated, strict=True))
    for name in PATIENT_FIELDS:
        if len(agreed[name]) > 1:
            raise SlideRefusedError(
                Cause.IDENTITY_CONFLICT,
                f"The slide's files disagree on the {name.replace('_', ' ')}",
                "find out whose slide it is, and export it again",
            )
    return Identity(**{name: min(values) for name, values in agreed.items() if values})


def _check_one_glass(volumes: Sequence[Header]) -> None:
    if len({header.identity.container_id for header in volumes} - {""}) > 1:
        raise SlideRefusedError(
            Cause.SEVERAL_SLIDES,
            "The series holds scans of more than one glass",
            "export each scan as a series of its own",
        )


def _levels(volumes: Sequence[Header], mpp: float | None, resources: ExitStack) -> list[DicomLevel]:
    by_size: dict[Box, list[FrameFile]] = defaultdict(list)
    for header in sorted(volumes, key=lambda h: (-h.bounds.width, h.instance_uid)):
        Decoder.of(header)  # Say "fluorescence" before anything less to the point.
        file = resources.enter_context(header.path.open("rb", buffering=0))
        by_size[header.bounds].append(index_frames(header, file))
    finest, *coarser = by_size.values()
    for files in by_size.values():
        check_parts([file.header for file in files])
    _check_one_scan(finest)

    stated = _spacing(finest[0])
    spacing = stated if mpp is None else Spacing.square(mpp)
    if spacing is None:
        raise no_scale()
    check_scale(spacing)
    check_size(finest[0].header.bounds, spacing)
    levels = [DicomLevel(finest, spacing)]
    for files in coarser:
        if stated and (own := _spacing(files[0])):
            scaled = np.multiply(astuple(own), astuple(spacing)) / astuple(stated)
            level = DicomLevel(files, Spacing(*scaled.tolist()))
            levels += [level] if _stands_for(level, levels[0]) else []
    return _with_witness(levels) if may_lack_last_part(levels[0]) else levels


def _with_witness(levels: Sequence[DicomLevel]) -> list[DicomLevel]:
    """Only a coarser level with every tile can show whether tissue is missing from the finest."""
    full = [level for level in levels[1:] if level.is_full]
    if not any(level.spacing.coarsest_um <= WITNESS_UM for level in full):
        raise incomplete("The slide looks incomplete: the last part of its finest level is missing")
    return [levels[0], *full]


def _spacing(file: FrameFile) -> Spacing | None:
    if file.header.spacing:
        return file.header.spacing
    per_frame = set(per_frame_values(file, 0x0028, 0x0030, b"DS"))
    if len(per_frame) != 1:
        return None
    between_rows, between_columns = per_frame.pop().strip(b" \0").split(b"\\")
    return Spacing(1000 * float(between_columns), 1000 * float(between_rows))


def _check_one_scan(files: Sequence[FrameFile]) -> None:
    """Two scans of the glass in one series would otherwise be shuffled together tile by tile."""
    whole = [file.header.dataset for file in files if "ConcatenationUID" not in file.header.dataset]
    if len({text(dataset, "PyramidUID") for dataset in whole} - {""}) > 1:
        raise SlideRefusedError(
            Cause.SEVERAL_SLIDES,
            "The series holds more than one scan",
            "export each scan as a series of its own",
        )


def _stands_for(level: DicomLevel, finest: DicomLevel) -> bool:
    """Whether a coarser level can be trusted to show all that the finest does, in its place."""
    size_um, own_um = (each.spacing.to_um(each.bounds[2:]) for each in (finest, level))
    # Either may be padded to whole tiles. Any larger difference means that a spacing is wrong.
    shortest = size_um * 0.99 - finest.spacing.to_um(finest.tile[2:]) - level.spacing.coarsest_um
    longest = size_um * 1.01 + level.spacing.to_um(level.tile[2:])
    if (own_um < shortest).any() or (own_um > longest).any():
        return False
    if level.spacing.coarsest_um <= finest.spacing.coarsest_um:
        return False
    if level.is_full:
        return True
    shape = tuple(int(length // COVERAGE_UM) for length in np.minimum(size_um, own_um)[::-1])
    return not (finest.coverage(shape, COVERAGE_UM) & ~level.coverage(shape, COVERAGE_UM)).any()
