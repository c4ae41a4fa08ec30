"""Whether a slide can be scored at all. No number is better than a wrong one."""

from dataclasses import replace

import numpy as np

from appliance.analysis.artefacts import find_ink
from appliance.analysis.colour import Colour, has_he_colour
from appliance.analysis.tissue import Survey
from appliance.domain.cells import Cells
from appliance.domain.errors import Cause
from appliance.domain.maps import Artefact, Maps, area_mm2, values_at
from appliance.domain.result import Hold, Quality
from appliance.domain.thresholds import Thresholds

OPAQUE_INK = 0.7
"""A pen mark this dense is set aside before the stain is judged; a counterstain is fainter."""
FEWEST_NUCLEI = 100
"""Fewer say nothing about the scale."""
FIELD_MM2, FIELD_LEEWAY = 0.8, 1.3
"""A single field may hold one kind of cell alone, so its nuclei may be further from typical."""


def judge_stain(survey: Survey, thresholds: Thresholds) -> Quality:
    """What can be decided from the overview, before any time is spent on cells."""
    if (area := area_mm2(survey.tissue)) < thresholds.min_tissue_mm2 or not area:
        return Quality(_too_little(f"The slide has only {area:.2f} mm² of stained tissue"))
    # Until the stain is known to be H&E its strength means nothing, so only the glass is corrected.
    colour = survey.colour
    plain = replace(survey, absorbance=Colour(colour.glass).absorbance(survey.rgb))
    judged = survey.tissue & ~find_ink(plain, OPAQUE_INK)
    coloured = np.count_nonzero(has_he_colour(plain.absorbance) & judged)
    share = round(int(coloured) / max(int(np.count_nonzero(judged)), 1), 3)
    quality = Quality(he_share=share, stain_strength=round(colour.haematoxylin, 2))
    if share < thresholds.min_he_share:
        return replace(quality, hold=_not_he(share))
    if colour.haematoxylin < thresholds.min_stain_strength:
        message = (
            f"The nuclei have only {colour.haematoxylin:.0%} of the usual haematoxylin, too faint"
            " to correct; stain the section again, or scan a fresh one."
        )
        return replace(quality, hold=Hold(Cause.TOO_FAINT, message))
    return quality


def _not_he(share: float) -> Hold:
    message = (
        f"The slide is not H&E: only {share:.0%} of its tissue has the colours of that stain;"
        " send the H&E section, or check how the scan's colours were exported."
    )
    return Hold(Cause.NOT_HE, message)


def judge_detail(quality: Quality, maps: Maps, cells: Cells, thresholds: Thresholds) -> Quality:
    lost = {
        kind.name.lower(): round(area_mm2(maps.tissue & (maps.artefact == kind)), 4)
        for kind in Artefact
        if kind != Artefact.NONE
    }
    quality = replace(quality, artefact_mm2=lost)
    usable = area_mm2(maps.usable)
    # Ink on bare glass is coloured like tissue, but hides none.
    spoilt = sum(area for kind, area in lost.items() if kind != "ink")
    if usable < max(thresholds.min_tissue_mm2, thresholds.min_usable_share * (usable + spoilt)):
        worst = max(lost, key=lost.__getitem__)
        problem = f"Only {usable:.2f} mm² of the tissue is usable, mostly because of {worst}"
        return replace(quality, hold=_too_little(problem))
    areas = cells.area_um2[values_at(maps.usable, cells.xy_um)]
    if len(areas) < FEWEST_NUCLEI:
        problem = f"The tissue shows only {len(areas)} nuclei, too few to confirm its scale"
        return replace(quality, hold=_too_little(problem))
    small, median = 2 * np.sqrt(np.percentile(areas, (25, 50)) / np.pi)
    quality = replace(quality, nucleus_diameter_um=round(float(median), 2))
    leeway = FIELD_LEEWAY if usable < FIELD_MM2 else 1
    if median * leeway < thresholds.min_nucleus_um or small > thresholds.max_nucleus_um * leeway:
        message = (
            f"The nuclei are about {median:.1f} µm wide, which is not believable for the stated"
            " pixel spacing; check the spacing, and give the true one with --mpp."
        )
        return replace(quality, hold=Hold(Cause.UNBELIEVABLE_SCALE, message))
    return quality


def _too_little(problem: str) -> Hold:
    return Hold(Cause.TOO_LITTLE_TISSUE, f"{problem}; check the glass and scan it again.")
