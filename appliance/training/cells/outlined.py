"""Training fields cut from a slide whose tissue was outlined in QuPath."""

from collections.abc import Iterator

import numpy as np

from appliance.analysis.shapes import filled
from appliance.analysis.tiling import GRAIN_PX, TilePool
from appliance.analysis.tissue import survey_slide
from appliance.domain.geometry import Box
from appliance.domain.regions import RegionKind
from appliance.training.annotations import AnnotatedSlide
from appliance.training.cells.classes import TissueLabel
from appliance.training.cells.labels import UM_PER_PX, LabelledImage

FIELD_PX = 768
MOST_FIELDS_PER_LABEL = 60
"""About 9 mm² of each class from a slide. More adds little, and every field is held in memory."""
REGION_LABELS = {
    RegionKind.NON_TUMOUR: TissueLabel.BENIGN,
    RegionKind.LYMPH_NODE: TissueLabel.BENIGN,
    RegionKind.TLS: TissueLabel.BENIGN,
    RegionKind.STROMA: TissueLabel.STROMA,
    RegionKind.NECROSIS: TissueLabel.NECROSIS,
    RegionKind.EPITHELIUM: TissueLabel.TUMOUR,
}
"""Later ones are painted over earlier ones."""


def outlined_fields(annotated: AnnotatedSlide) -> Iterator[LabelledImage]:
    with annotated.open() as slide:
        survey, view = survey_slide(slide, TilePool()), slide.view(UM_PER_PX)
        regions, labels = (
            annotated.regions(slide.info.spacing),
            np.zeros(survey.tissue.shape, np.uint8),
        )
        for kind, label in REGION_LABELS.items():
            drawn = [region.outline_um for region in regions if region.kind == kind]
            labels[filled(drawn, labels.shape) & survey.tissue] = label
        squares, chosen = Box.of(labels).split(FIELD_PX // GRAIN_PX), set[Box]()
        for label in set(REGION_LABELS.values()):
            holding = [square for square in squares if (labels[square.slices] == label).any()]
            chosen.update(holding[:: len(holding) // MOST_FIELDS_PER_LABEL + 1])
        for square in sorted(chosen):
            tissue = labels[square.slices].repeat(GRAIN_PX, axis=0).repeat(GRAIN_PX, axis=1)
            rgb = view.read(square.scaled(GRAIN_PX))
            yield LabelledImage(rgb, survey.colour, "outlines", tissue=tissue)
