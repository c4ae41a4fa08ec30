"""TLS against outlines: by object, as HookNet-TLS scores them, and by pixel."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import shapely

from appliance.analysis.shapes import filled
from appliance.analysis.tiling import TilePool, pooled
from appliance.analysis.tls.confidence import GRID_UM, Confidence, predict
from appliance.analysis.tls.objects import find_aggregates, find_nodes
from appliance.domain.maps import MAP_UM
from appliance.domain.regions import Aggregate, RegionKind
from appliance.domain.thresholds import Thresholds
from appliance.inference.network import Network
from appliance.training.tally import Tally
from appliance.training.tls.examples import Example

SENSITIVITIES = (0.95, 0.98, 0.99)


@dataclass(frozen=True, eq=False)
class Scored:
    example: Example
    confidence: Confidence
    cut_offs: Mapping[str, float]

    @classmethod
    def of(cls, example: Example, network: Network) -> "Scored":
        return cls(
            example, predict(example.planes, network, TilePool()), network.pack.manifest.thresholds
        )

    @property
    def nodes(self) -> list[shapely.Polygon]:
        return find_nodes(self.confidence, self.cut_offs)

    def tallies(self, thresholds: Thresholds) -> tuple[Tally, Tally]:
        """Of TLS and of the germinal centres in them."""
        example, nodes, cut_offs = self.example, self.nodes, self.cut_offs
        found = find_aggregates(self.confidence, cut_offs, nodes, example.lymphocytes, thresholds)
        kinds = (RegionKind.TLS, RegionKind.GERMINAL_CENTRE, RegionKind.IGNORE)
        return match_tls(found, *map(example.drawn, kinds))


def match_tls(
    found: Sequence[Aggregate],
    tls: Sequence[shapely.Geometry],
    centres: Sequence[shapely.Geometry],
    ignored: Sequence[shapely.Geometry],
) -> tuple[Tally, Tally]:
    """The tallies of TLS, and of the germinal centres that lie in one."""
    found_centres = [centre for each in found for centre in each.germinal_centres_um]
    return (
        match([each.outline_um for each in found], tls, ignored),
        match(found_centres, [centre for centre in centres if _covered(centre, tls)], ignored),
    )


def match(
    found: Sequence[shapely.Geometry],
    labelled: Sequence[shapely.Geometry],
    ignored: Sequence[shapely.Geometry] = (),
) -> Tally:
    """A label is matched by a detection that covers half of it, and a detection matches only once.

    An unmatched detection that lies mostly in ignored tissue is not counted.
    """
    unmatched = list(found)
    for label in labelled:
        if covering := [shape for shape in unmatched if _covered(label, [shape])]:
            unmatched.remove(covering[0])
    matched = len(found) - len(unmatched)
    return Tally(matched, matched + sum(not _covered(s, ignored) for s in unmatched), len(labelled))


def pixel_figures(scored: Sequence[Scored]) -> dict[str, float]:
    """AUROC and specificities of the confidence outside nodes, over tissue that is not ignored."""
    counts = np.zeros((2, 256))
    for each in scored:
        example, lymphoid = each.example, each.confidence.lymphoid
        chances = lymphoid * ~filled(each.nodes, lymphoid.shape, GRID_UM)
        is_tls = example.mask(RegionKind.TLS)
        is_tissue = pooled(example.lymphocytes.usable, round(GRID_UM / MAP_UM))
        judged = is_tissue & (is_tls | ~example.mask(RegionKind.IGNORE))
        counts += [np.bincount(chances[judged & side], minlength=256) for side in (~is_tls, is_tls)]
    if not counts.sum(axis=1).all():
        return {}
    false, true = (
        np.pad(counts[:, ::-1].cumsum(axis=1), ((0, 0), (1, 0))) / counts.sum(axis=1)[:, None]
    )
    return {"pixel AUROC": float(np.trapezoid(true, false))} | {
        f"specificity at {level:.0%} sensitivity": float(1 - false[np.argmax(true >= level)])
        for level in SENSITIVITIES
    }


def score_tls(scored: Sequence[Scored], thresholds: Thresholds) -> dict[str, float]:
    if not scored:
        return {}
    both = zip(*(each.tallies(thresholds) for each in scored), strict=True)
    result: dict[str, float] = {}
    for name, tallies in zip(("TLS", "germinal centre"), both, strict=True):
        tally = sum(tallies, Tally())
        result |= {f"{name} {count}": value for count, value in vars(tally).items()}
        result |= {f"{name} F1": tally.f1} if tally.found + tally.labelled else {}
    return {name: round(value, 3) for name, value in (result | pixel_figures(scored)).items()}


def _covered(shape: shapely.Geometry, by: Sequence[shapely.Geometry]) -> bool:
    return sum(shape.intersection(other).area for other in by) >= shape.area / 2
