"""The tumour's compartments and the TLS, as a binary segmentation on the maps' grid."""

from copy import deepcopy

import highdicom as hd
import numpy as np
from pydicom import Dataset
from pydicom.sr.coding import Code

from appliance.analysis.shapes import filled
from appliance.domain.maps import MAP_UM
from appliance.domain.regions import RegionKind
from appliance.inference.manifests import Task
from appliance.reports.dicom import codes
from appliance.reports.dicom.source import SourceImage
from appliance.reports.picture import all_regions
from appliance.results.colours import COLOURS

TILE_PX = 1024


def segmentation(source: SourceImage) -> Dataset | None:
    result = source.result
    kinds: dict[RegionKind, tuple[Code, Code | hd.sr.CodedConcept, Task]] = {
        RegionKind.EPITHELIUM: (codes.ABNORMAL, codes.NEOPLASM, Task.COMPARTMENTS),
        RegionKind.STROMA: (codes.TISSUE, codes.CONNECTIVE_TISSUE, Task.COMPARTMENTS),
        RegionKind.NECROSIS: (codes.ABNORMAL, codes.NECROSIS, Task.COMPARTMENTS),
        RegionKind.TLS: (codes.ABNORMAL, codes.own("tls"), Task.TLS),
    }
    labels = np.zeros(result.maps.tissue.shape, np.uint8)
    segments: list[hd.seg.SegmentDescription] = []
    for kind, (category, code, task) in kinds.items():
        if outlines := [each.outline_um for each in all_regions(result) if each.kind == kind]:
            labels[filled(outlines, labels.shape)] = len(segments) + 1
            segments.append(
                hd.seg.SegmentDescription(
                    len(segments) + 1,
                    kind.value,
                    category,
                    code,
                    "SEMIAUTOMATIC" if source.version.corrections else "AUTOMATIC",
                    source.algorithm(task),
                    display_color=hd.color.CIELabColor.from_rgb(*COLOURS[kind]),
                )
            )
    if not labels.any():
        return None
    image = _tiled(source)
    origin = image.TotalPixelMatrixOriginSequence[0]
    orientation = image.ImageOrientationSlide
    # A position names the centre of the first pixel, and ours is larger than the image's.
    inwards_um = (MAP_UM - np.array([result.slide.spacing.x_um, result.slide.spacing.y_um])) / 2
    corner = (origin.XOffsetInSlideCoordinateSystem, origin.YOffsetInSlideCoordinateSystem, 0)
    centre = np.array(corner, float) + inwards_um / 1000 @ np.reshape(orientation, (2, 3))
    dataset = hd.seg.Segmentation(
        [image],
        labels[None],
        "BINARY",
        segments,
        pixel_measures=hd.PixelMeasuresSequence((MAP_UM / 1000,) * 2, slice_thickness=0.001),
        plane_positions=[hd.PlanePositionSequence("SLIDE", centre.tolist(), (1, 1))],
        tile_pixel_array=True,
        tile_size=(TILE_PX, TILE_PX),
        **source.instance("regions", 9004),
    )
    dataset.PatientOrientation = ""
    return dataset


def _tiled(source: SourceImage) -> Dataset:
    """The image at the scale that was used, and without the list of frames that was not kept."""
    image = deepcopy(source.image)
    image.DimensionOrganizationType = "TILED_FULL"
    image.PositionReferenceIndicator = "SLIDE_CORNER"
    spacing = source.result.slide.spacing
    groups = Dataset()
    mm = (spacing.y_um / 1000, spacing.x_um / 1000)
    groups.PixelMeasuresSequence = hd.PixelMeasuresSequence(mm, slice_thickness=0.001)
    image.SharedFunctionalGroupsSequence = [groups]
    return image
