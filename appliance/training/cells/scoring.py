"""Detections against labels: F1 with a match radius, and the overlap of outlines."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from appliance.analysis.cells import decide_kinds
from appliance.analysis.tiling import GRAIN_PX
from appliance.domain.cells import RAY_DIRECTIONS, CellKind
from appliance.domain.geometry import Box, Spacing
from appliance.inference.network import Network
from appliance.slides.plain import ArrayLevel
from appliance.training.cells.labels import LabelledImage, Source
from appliance.training.tally import Tally

MATCH_PX = 6.0
"""3 µm, the radius behind the published figures."""
FEWEST_TO_SCORE = 20


@dataclass(frozen=True, eq=False)
class Detections:
    """The network's raw output on one image, on which many thresholds can be tried."""

    image: LabelledImage
    xy: NDArray[Any]
    score: NDArray[Any]
    chances: NDArray[Any]
    """From the head that shares the source's meaning of a lymphocyte."""
    radii: NDArray[Any]
    lymphocyte_chance: NDArray[Any]
    """From the head that the product uses, whatever the source."""

    @classmethod
    def of(cls, image: LabelledImage, network: Network) -> "Detections":
        contract = network.pack.manifest.input
        level = ArrayLevel(image.rgb, Spacing.square(contract.um_per_px))
        tile = Box(*level.bounds.reduced(GRAIN_PX).scaled(GRAIN_PX)).grown(contract.halo_px)
        found = network.run({"rgb": level.read(tile, 1)[None], "threshold": np.array(0.05, "f")})
        xy = found["xy"] + tile[:2]
        inside = ((xy >= 0) & (xy < level.bounds[2:])).all(axis=1)
        chances = found["inflammatory" if image.source.any_inflammatory else "kind"]
        columns = (xy - 0.5, found["score"], chances, found["radii"], found["kind"][:, 0])
        return cls(image, *(column[inside] for column in columns))

    def tally(self, thresholds: dict[str, float], kind: CellKind | None = None) -> Tally:
        found, labelled = self.score >= thresholds["centre"], self.image.xy
        if kind:
            name = "inflammatory" if self.image.source.any_inflammatory else "lymphocyte"
            found &= decide_kinds(self.chances, thresholds[name]) == kind.code
            labelled = labelled[self.image.kind_code == kind.code]
        near = csr_array(cdist(self.xy[found], labelled) <= MATCH_PX)
        matched = int((maximum_bipartite_matching(near) >= 0).sum())
        return Tally(matched, int(found.sum()), len(labelled))

    def overlaps(self, thresholds: dict[str, float]) -> list[float]:
        """Intersection over union for each outlined nucleus that was found."""
        found, instances = self.score >= thresholds["centre"], self.image.instances
        if instances is None or not found.any():
            return []
        outlines = self.xy[found, None] + self.radii[found, :, None] * RAY_DIRECTIONS
        distances, nearest = KDTree(self.xy[found]).query(self.image.xy)
        return [
            _overlap(np.argwhere(instances == row + 1)[:, ::-1], outlines[np.asarray(nearest)[row]])
            for row in np.flatnonzero(np.asarray(distances) <= MATCH_PX)
        ]


def total(
    detections: Iterable[Detections], thresholds: dict[str, float], kind: CellKind | None = None
) -> Tally:
    return sum((each.tally(thresholds, kind) for each in detections), Tally())


def score_cells(detections: Sequence[Detections], thresholds: dict[str, float]) -> dict[str, float]:
    """By source. One that is labelled only in part can show recall, and nothing else."""
    figures = {}
    for name in sorted({each.image.source_name for each in detections}):
        group = [each for each in detections if each.image.source_name == name]
        source = group[0].image.source
        for kind in (None, *CellKind):
            tally, what = total(group, thresholds, kind), class_name(source, kind)
            scores = {"F1": tally.f1, "precision": tally.precision, "recall": tally.recall}
            for score in ["recall"] if source.labelled_within_px else scores:
                if tally.labelled >= FEWEST_TO_SCORE and tally.found:
                    figures[f"{name} {what} {score}"] = round(scores[score], 4)
        if source.any_inflammatory and (called := _called_lymphocyte(group, thresholds)):
            figures[f"{name} inflammatory cells called lymphocyte"] = round(
                float(np.mean(called)), 4
            )
        if overlaps := [overlap for each in group for overlap in each.overlaps(thresholds)]:
            figures[f"{name} outline IoU"] = round(float(np.mean(overlaps)), 4)
    return figures


def class_name(source: Source, kind: CellKind | None) -> str:
    broad = source.any_inflammatory and kind == CellKind.LYMPHOCYTE
    return "inflammatory" if broad else kind or "nucleus"


def _called_lymphocyte(
    detections: Sequence[Detections], thresholds: dict[str, float]
) -> list[bool]:
    """For each nucleus found that the inflammatory head claims."""
    return [
        called
        for each in detections
        for called in each.lymphocyte_chance[
            (each.score >= thresholds["centre"])
            & (each.chances[:, 0] >= thresholds["inflammatory"])
        ]
        >= thresholds["lymphocyte"]
    ]


def _overlap(pixels: NDArray[Any], outline: NDArray[Any]) -> float:
    polygon = outline.astype(np.float32)
    shared = sum(cv2.pointPolygonTest(polygon, point, False) >= 0 for point in pixels.tolist())
    return float(shared / (len(pixels) + cv2.contourArea(polygon) - shared))
