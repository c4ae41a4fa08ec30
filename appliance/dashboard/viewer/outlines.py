"""What the viewer's script draws itself, in micrometres."""

from dataclasses import asdict
from typing import Any

import shapely

from appliance.analysis.revising import all_aggregates, standing
from appliance.analysis.shapes import filled, outlines
from appliance.analysis.tils import HOT_SPOT_UM, hot_spots
from appliance.domain.corrections import Corrections
from appliance.domain.regions import RegionKind
from appliance.service.review.analyses import StoredAnalysis


def drawn(stored: StoredAnalysis, corrections: Corrections) -> dict[str, Any]:
    """It reads no cell, so it comes at once."""
    found = [each.aggregate for each in stored.tls]
    counted = standing(found, corrections)
    return {
        "tls": [
            {
                "number": number,
                "outline": _rings(each.outline_um),
                "centres": [_rings(centre) for centre in each.germinal_centres_um],
                "mm2": each.outline_um.area / 1e6,
                "confidence": each.confidence,
                "mature": each.germinal_centre_count > 0,
                "rejected": number in corrections.rejected,
                "counted": number in counted,
            }
            for number, each in all_aggregates(found, corrections).items()
        ],
        "tumour": corrections.tumour,
        "left_out": corrections.left_out,
    }


def measured(stored: StoredAnalysis, corrections: Corrections) -> dict[str, Any]:
    result, findings = stored.revised(corrections)
    assert findings.lymphocytes
    if tumour := findings.tumour:
        scored = tumour.epithelium | tumour.stroma
    else:
        lymphoid = [*result.outlines(RegionKind.LYMPH_NODE), *(t.outline_um for t in result.tls)]
        scored = result.maps.usable & ~filled(lymphoid, result.maps.usable.shape)
    return {
        "bed": [_rings(each) for each in result.outlines(RegionKind.TUMOUR)],
        "margin": [_rings(each) for each in (outlines(tumour.margin) if tumour else ())],
        "nodes": [_rings(each) for each in result.outlines(RegionKind.LYMPH_NODE)],
        "hot_spots": [asdict(spot) for spot in hot_spots(findings.lymphocytes.counts, scored)],
        "hot_spot_um": HOT_SPOT_UM,
    }


def _rings(outline: shapely.Geometry) -> list[list[list[float]]]:
    rings = shapely.get_rings(shapely.get_parts(outline))
    return [shapely.get_coordinates(ring).round(1).tolist() for ring in rings]
