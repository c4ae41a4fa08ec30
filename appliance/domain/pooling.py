"""The one rule by which several slides give one value, for a case and in the workbench."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from appliance.domain.measurements import CATALOGUE, Phenotype, Unit
from appliance.domain.thresholds import Thresholds

RULE = (
    "Areas and counts are added. Densities and shares are averaged by the area that they were"
    " measured over. TLS and germinal centre densities are those of the highest slide."
)
HIGHEST = ("tls_density", "germinal_centre_density", "tls_per_cm2", "gc_per_cm2")
"""As van Rijthoven (2024) scored a patient. The last two are that paper's own columns."""
WEIGHTS = {
    "lymphocyte_density": "tissue_area",
    "plasma_cell_density": "tissue_area",
    "intraepithelial_til_density": "epithelium_area",
    "stromal_til_density": "stroma_area",
    "stromal_til_percentage": "stroma_area",
    "tls_mean_area": "tls_count",
}
"""What a mean is weighted by, where that is not the tumour's area."""


def pooled(name: str, slides: Sequence[Mapping[str, Any]]) -> float | None:
    """A number over the slides that have it. They weigh alike if any of them lacks its weight."""
    having = [slide for slide in slides if _is_number(slide.get(name))]
    values = [slide[name] for slide in having]
    if len(values) < 2 or name in HIGHEST:
        return max(values, default=None)
    if name in CATALOGUE and CATALOGUE[name].unit in (Unit.MM2, Unit.COUNT) and name not in WEIGHTS:
        return math.fsum(values)
    weights: list[Any] = [slide.get(WEIGHTS.get(name, "tumour_area")) for slide in having]
    if not all(_is_number(weight) and weight > 0 for weight in weights):
        weights = [1] * len(values)
    return math.fsum(v * w for v, w in zip(values, weights, strict=True)) / math.fsum(weights)


def pooled_phenotype(
    slides: Sequence[Mapping[str, Any]], thresholds: Thresholds
) -> Phenotype | None:
    """Inflamed if the pooled share of inflamed tiles is, else what most of the tumour's area is.

    An inflamed slide is rich in TILs, so it then weighs with the excluded ones.
    """
    typed = [slide for slide in slides if slide.get("immune_phenotype") in tuple(Phenotype)]
    if len({slide["immune_phenotype"] for slide in typed}) < 2:
        return Phenotype(typed[0]["immune_phenotype"]) if typed else None
    if (pooled("inflamed_tile_percentage", typed) or 0) >= 100 * thresholds.phenotype_tile_share:
        return Phenotype.INFLAMED
    desert = sum(s["tumour_area"] for s in typed if s["immune_phenotype"] == Phenotype.DESERT)
    is_desert = desert > sum(slide["tumour_area"] for slide in typed) / 2
    return Phenotype.DESERT if is_desert else Phenotype.EXCLUDED


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not math.isnan(value)
