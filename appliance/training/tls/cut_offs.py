"""The probability and size at which objects are cut from the network's maps."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter

from appliance.analysis.shapes import outlines, without_specks
from appliance.analysis.tls.confidence import GRID_UM, Confidence, Zone
from appliance.analysis.tls.objects import candidates
from appliance.training.tally import Tally
from appliance.training.tls.examples import Plane
from appliance.training.tls.scoring import match
from appliance.training.tls.simulation import IGNORED

Answered: TypeAlias = Sequence[tuple[NDArray[np.uint8], Confidence]]
"""Scenes or slides, each with what the network made of it."""

FIXED = {"lymph_node": 0.5, "tls_core": 0.85, "germinal_centre_core": 0.5}
"""Simulated structures are plain, and real tissue is full of near misses, so a search would set
the cores too low. On held-out slides, cores of 0.8 and 0.9 did equally well for TLS."""
CHANCES = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
SIZES_UM2 = (2000.0, 4000.0, 6000.0)
"""None is above the published least area of a TLS, which the search must not overrule."""
UNSEARCHED = (0.5, SIZES_UM2[0])
"""For a zone of which the sets show no example."""


def search_cut_offs(sets: Sequence[Answered]) -> dict[str, float]:
    """For TLS and germinal centres, those with the best mean score of the sets."""
    cut_offs = dict(FIXED)
    for zone in (Zone.TLS, Zone.GERMINAL_CENTRE):
        scores = np.mean([_scores(zone, each) for each in sets], axis=0)
        # The middle of a plateau is safer than its highest point, which may be at its edge.
        smooth = uniform_filter(scores, 3, mode="nearest")
        chance, size = np.unravel_index(np.argmax(smooth), smooth.shape)
        cut_offs |= _named(
            zone, *((CHANCES[chance], SIZES_UM2[size]) if scores.any() else UNSEARCHED)
        )
    return cut_offs


def _named(zone: Zone, chance: float, size_um2: float) -> dict[str, float]:
    return {zone.name.lower(): chance, f"{zone.name.lower()}_um2": size_um2}


def _scores(zone: Zone, answered: Answered) -> NDArray[np.float64]:
    """By chance and size, the F1 of objects plus that of pixels, which keeps outlines tight."""
    objects, pixels = (
        defaultdict[tuple[float, float], Tally](Tally),
        defaultdict[float, Tally](Tally),
    )
    for stack, confidence in answered:
        # The analysis discards what lies in a node, and a speck is what a scene's edge cut off.
        judged = (stack[..., len(Plane) + Zone.LYMPH_NODE] | stack[..., IGNORED]) == 0
        drawn = without_specks((stack[..., len(Plane) + zone] > 0) & judged, SIZES_UM2[0], GRID_UM)
        labels, ignored = outlines(drawn, GRID_UM), outlines(~judged, GRID_UM)
        for chance in CHANCES:
            likely = judged & (confidence.of(zone) >= 255 * chance)
            pixels[chance] += Tally(*(int(mask.sum()) for mask in (likely & drawn, likely, drawn)))
            shapes = candidates(confidence, zone, FIXED | _named(zone, chance, SIZES_UM2[0]))
            for size in SIZES_UM2:
                large = [shape for shape in shapes if shape.area >= size]
                objects[chance, size] += match(large, labels, ignored)
    return np.nan_to_num([[objects[c, s].f1 + pixels[c].f1 for s in SIZES_UM2] for c in CHANCES])
