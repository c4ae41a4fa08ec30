"""Nuclei against labels: F1 with a match radius, and the overlap of outlines."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from appliance.analysis.context import Classes, decide_kinds, read_tissue
from appliance.analysis.tiling import TilePool, everywhere
from appliance.domain.cells import RADIUS_STEP_UM, RAY_DIRECTIONS, TIL_KINDS, CellKind
from appliance.domain.geometry import Mask, Spacing
from appliance.inference.network import Network
from appliance.slides.plain import slide_of_array
from appliance.training.cells.classes import CELL_CLASSES, INFLAMMATORY_OUTPUTS, NucleusLabel
from appliance.training.cells.labels import UM_PER_PX, LabelledImage, Nuclei
from appliance.training.cells.sources import Source
from appliance.training.tally import Tally

MATCH_PX = 6.0
"""3 µm, the radius behind the published figures."""
FEWEST_TO_SCORE = 20
FAINTEST_SCORE = 0.05


class Target(StrEnum):
    """The groups of nuclei that are scored. The public sets count plasma cells as lymphocytes."""

    NUCLEUS = "nucleus"
    TIL = "lymphocyte"
    EPITHELIAL = "epithelial"
    OTHER = "other"


LABELS = {
    Target.NUCLEUS: list(NucleusLabel),
    Target.TIL: [
        NucleusLabel.LYMPHOCYTE,
        NucleusLabel.PLASMA_CELL,
        NucleusLabel.TIL,
        NucleusLabel.INFLAMMATORY,
    ],
    Target.EPITHELIAL: [NucleusLabel.EPITHELIAL],
    Target.OTHER: [
        NucleusLabel.OTHER,
        NucleusLabel.GRANULOCYTE,
        NucleusLabel.MACROPHAGE,
        NucleusLabel.STROMAL,
    ],
}
KINDS = {
    Target.NUCLEUS: tuple(CellKind),
    Target.TIL: TIL_KINDS,
    Target.EPITHELIAL: (CellKind.EPITHELIAL,),
    Target.OTHER: (CellKind.OTHER,),
}


def read_image(image: LabelledImage, network: Network) -> Classes:
    """Every faint nucleus and the tissue classes, as `detect_cells` would find them."""
    manifest = network.pack.manifest.model_copy(update={"thresholds": {"centre": FAINTEST_SCORE}})
    eager = replace(network, pack=replace(network.pack, manifest=manifest))
    slide = slide_of_array(image.scanned, Spacing.square(UM_PER_PX))
    return read_tissue(slide, everywhere(slide), image.colour, eager, TilePool())


@dataclass(frozen=True, eq=False)
class Found:
    """The nuclei found in one image, on which many thresholds can be tried."""

    image: LabelledImage
    classes: Sequence[str]
    xy: NDArray[Any]
    score: NDArray[Any]
    chances: NDArray[Any]
    radii: NDArray[Any]

    @classmethod
    def of(cls, image: LabelledImage, network: Network) -> "Found":
        rows, classes = read_image(image, network).rows, network.pack.manifest.classes
        xy, radii = rows["xy_um"] / UM_PER_PX - 0.5, rows["steps"] * (RADIUS_STEP_UM / UM_PER_PX)
        return cls(image, classes, xy, rows["score"], rows["chances"].astype(np.float32), radii)

    @property
    def nuclei(self) -> Nuclei:
        return self.image.nuclei or Nuclei()

    def kinds(self, thresholds: dict[str, float]) -> NDArray[np.uint8]:
        """By the source's meaning: where that is any inflammatory cell, each counts as a TIL."""
        if not self.image.source.any_inflammatory or len(self.classes) != len(CELL_CLASSES):
            return decide_kinds(self.chances, self.classes, thresholds["lymphocyte"])
        classes = [
            CellKind.LYMPHOCYTE if output in INFLAMMATORY_OUTPUTS else name
            for output, name in enumerate(self.classes)
        ]
        return decide_kinds(self.chances, classes, thresholds["inflammatory"])

    def tally(self, thresholds: dict[str, float], target: Target = Target.NUCLEUS) -> Tally:
        found: Mask = self.score >= thresholds["centre"]
        if target != Target.NUCLEUS:
            found &= np.isin(self.kinds(thresholds), [kind.code for kind in KINDS[target]])
        labelled = self.nuclei.xy[np.isin(self.nuclei.label, LABELS[target])]
        near = csr_array(cdist(self.xy[found], labelled) <= MATCH_PX)
        matched = int((maximum_bipartite_matching(near) >= 0).sum())
        return Tally(matched, int(found.sum()), len(labelled))

    def overlaps(self, thresholds: dict[str, float]) -> list[float]:
        """Intersection over union for each outlined nucleus that was found."""
        found, instances = self.score >= thresholds["centre"], self.nuclei.instances
        if instances is None or not found.any():
            return []
        outlines = self.xy[found, None] + self.radii[found, :, None] * RAY_DIRECTIONS
        distances, nearest = KDTree(self.xy[found]).query(self.nuclei.xy)
        return [
            _overlap(np.argwhere(instances == row + 1)[:, ::-1], outlines[np.asarray(nearest)[row]])
            for row in np.flatnonzero(np.asarray(distances) <= MATCH_PX)
        ]


def total(
    found: Iterable[Found], thresholds: dict[str, float], target: Target = Target.NUCLEUS
) -> Tally:
    return sum((each.tally(thresholds, target) for each in found), Tally())


def score_cells(found: Sequence[Found], thresholds: dict[str, float]) -> dict[str, float]:
    """By source. One that is labelled only in part can show recall, and nothing else."""
    figures = {}
    for name in sorted({each.image.source_name for each in found}):
        group = [each for each in found if each.image.source_name == name]
        source = group[0].image.source
        for target in Target:
            tally, what = total(group, thresholds, target), target_name(source, target)
            scores = {"F1": tally.f1, "precision": tally.precision, "recall": tally.recall}
            for score in scores if source.is_complete else ["recall"]:
                if tally.labelled >= FEWEST_TO_SCORE and tally.found:
                    figures[f"{name} {what} {score}"] = round(scores[score], 4)
        if overlaps := [overlap for each in group for overlap in each.overlaps(thresholds)]:
            figures[f"{name} outline IoU"] = round(float(np.mean(overlaps)), 4)
    return figures


def target_name(source: Source, target: Target) -> str:
    return "inflammatory" if source.any_inflammatory and target == Target.TIL else target


def _overlap(pixels: NDArray[Any], outline: NDArray[Any]) -> float:
    polygon = outline.astype(np.float32)
    shared = sum(cv2.pointPolygonTest(polygon, point, False) >= 0 for point in pixels.tolist())
    return float(shared / (len(pixels) + cv2.contourArea(polygon) - shared))
