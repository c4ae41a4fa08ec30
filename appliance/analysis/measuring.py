"""Every measurement and outline, from the cells and the maps alone: no pixel is read."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import mean
from typing import TypeAlias

import numpy as np
import shapely
from numpy.typing import NDArray

from appliance.analysis.shapes import filled, outlines
from appliance.analysis.tils import PhenotypeMap, density, stromal_percentage
from appliance.analysis.tls.objects import Lymphocytes
from appliance.analysis.tumour import Tumour, derive_tumour
from appliance.domain.cells import TIL_KINDS, CellKind, Cells
from appliance.domain.choices import Histology, SpecimenType
from appliance.domain.geometry import UM2_PER_MM2, Mask
from appliance.domain.maps import Artefact, Compartment, Maps, area_mm2, count_map, values_at
from appliance.domain.measurements import CATALOGUE, Absent, Measurement, TlsLevel
from appliance.domain.regions import Aggregate, Location, Region, RegionKind, Tls
from appliance.domain.slide import Clinical
from appliance.domain.thresholds import Thresholds

Values: TypeAlias = dict[str, float | str | Absent]

SQUAMOUS_MEDIAN_TLS_PER_CM2 = 6.78
"""Of untreated resections in TCGA (van Rijthoven 2024). None is published for adenocarcinoma."""
NODE_SHARE = 0.5
"""A slide with more of its tissue in lymph nodes is a slide of a lymph node."""
IN_NODE = Absent("The tissue is a lymph node, whose own lymphocytes cannot be told from TILs.")
NO_TUMOUR = Absent("No tumour was found.")
NO_PLASMA_CLASS = Absent("The cell pack in use does not tell plasma cells from lymphocytes.")
UNDIVIDED = Absent("Epithelium could not be told from stroma in the area that was drawn.")


@dataclass(frozen=True)
class Findings:
    measurements: Mapping[str, Measurement]
    tls: tuple[Tls, ...] = ()
    regions: tuple[Region, ...] = ()
    tumour: Tumour | None = None
    lymphocytes: Lymphocytes | None = None

    @classmethod
    def none(cls, reason: str, regions: tuple[Region, ...] = ()) -> "Findings":
        return cls({name: Measurement.of(name, Absent(reason)) for name in CATALOGUE}, (), regions)


def measure(
    cells: Cells,
    maps: Maps,
    aggregates: Sequence[Aggregate],
    nodes: Sequence[shapely.Polygon],
    clinical: Clinical,
    thresholds: Thresholds,
    *,
    drawn_tumour: Sequence[shapely.Geometry] = (),
    outlined: bool = True,
) -> Findings:
    """Unless `outlined`, the regions lack those that are slow to trace: all but the bed."""
    lymphocytes = Lymphocytes.of(cells, maps)
    in_node = filled(nodes, maps.tissue.shape)
    is_node = area_mm2(in_node & maps.usable) > NODE_SHARE * area_mm2(maps.usable)
    lymphoid = in_node | filled([each.outline_um for each in aggregates], in_node.shape)
    drawn = filled(drawn_tumour, in_node.shape) if drawn_tumour else None
    tumour = None if is_node else derive_tumour(maps, lymphoid, thresholds, drawn)

    regions = list(artefact_regions(maps) if outlined else ())
    regions += [Region(RegionKind.LYMPH_NODE, node) for node in nodes]
    values = _tissue_values(cells, maps, lymphocytes, in_node)
    if tumour:
        tils = count_map(in_node.shape, cells.xy_um_of(*TIL_KINDS))
        phenotypes = PhenotypeMap.of(tils, tumour, thresholds)
        values |= _til_values(tils, tumour, phenotypes, thresholds)
        values["tumour_cell_percentage"] = _tumour_cell_percentage(cells, maps, tumour)
        masks = tumour_masks(tumour) if outlined else {RegionKind.TUMOUR: tumour.bed}
        regions += [*_regions(masks), *(phenotypes.tiles if tumour.is_divided else ())]
    bed = next((each.outline_um for each in regions if each.kind == RegionKind.TUMOUR), None)
    tls = tuple(
        _measured(number, each, lymphocytes, bed, thresholds)
        for number, each in enumerate(aggregates, start=1)
    )
    values |= _tls_values(tls, area_mm2(maps.usable & ~in_node), is_node, clinical)
    otherwise = IN_NODE if is_node else NO_TUMOUR
    measurements = {name: Measurement.of(name, values.get(name, otherwise)) for name in CATALOGUE}
    return Findings(measurements, tls, tuple(regions), tumour, lymphocytes)


def artefact_regions(maps: Maps) -> tuple[Region, ...]:
    kinds = [kind for kind in Artefact if kind != Artefact.NONE]
    return tuple(_regions({RegionKind[kind.name]: maps.artefact == kind for kind in kinds}))


def _tissue_values(cells: Cells, maps: Maps, lymphocytes: Lymphocytes, in_node: Mask) -> Values:
    count, area = int(lymphocytes.counts.sum()), area_mm2(maps.usable)
    plasma_cells = values_at(maps.usable, cells.xy_um_of(CellKind.PLASMA_CELL))
    return {
        "tissue_area": area,
        "artefact_area": area_mm2(maps.tissue) - area,
        "cell_count": int(np.count_nonzero(values_at(maps.usable, cells.xy_um))),
        "lymphocyte_count": count,
        "lymphocyte_density": count / area,
        "plasma_cell_density": int(np.count_nonzero(plasma_cells)) / area,
        "necrosis_area": area_mm2(maps.usable & (maps.compartment == Compartment.NECROSIS)),
        "lymph_node_area": area_mm2(maps.usable & in_node),
    }


def _tumour_cell_percentage(cells: Cells, maps: Maps, tumour: Tumour) -> float | Absent:
    """Of the nuclei that scraping the bed for sequencing would take, those of TLS included."""
    if not tumour.is_divided:
        return UNDIVIDED
    nuclei = np.count_nonzero(values_at(tumour.bed & maps.usable & ~tumour.necrosis, cells.xy_um))
    malignant = np.count_nonzero(values_at(tumour.epithelium, cells.xy_um_of(CellKind.EPITHELIAL)))
    return 100 * int(malignant) / int(nuclei) if nuclei else Absent("The tumour shows no nuclei.")


def _til_values(
    counts: NDArray[np.uint8], tumour: Tumour, phenotypes: PhenotypeMap, thresholds: Thresholds
) -> Values:
    both = tumour.epithelium | tumour.stroma
    stromal = density(counts, tumour.stroma, "tumour stroma", thresholds)
    values: Values = {
        "tumour_area": area_mm2(both),
        "epithelium_area": area_mm2(tumour.epithelium),
        "stroma_area": area_mm2(tumour.stroma),
        "epithelium_percentage": 100 * area_mm2(tumour.epithelium) / area_mm2(both),
        "til_density": density(counts, both, "tumour", thresholds),
        "intraepithelial_til_density": density(
            counts, tumour.epithelium, "tumour epithelium", thresholds
        ),
        "stromal_til_density": stromal,
        "margin_til_density": density(
            counts, tumour.margin, "border between tumour and host tissue", thresholds
        ),
        "stromal_til_percentage": (
            stromal if isinstance(stromal, Absent) else stromal_percentage(counts, tumour.stroma)
        ),
    }
    if not tumour.is_divided:
        whole = {
            name: values[name] for name in ("tumour_area", "til_density", "margin_til_density")
        }
        undivided = (*values, "inflamed_tile_percentage", "immune_phenotype")
        return dict.fromkeys(undivided, UNDIVIDED) | whole
    if not phenotypes.tiles:
        reason = Absent("No 1 mm² tile holds enough tumour.")
        return values | dict.fromkeys(("inflamed_tile_percentage", "immune_phenotype"), reason)
    return values | {
        "inflamed_tile_percentage": 100 * phenotypes.share(RegionKind.INFLAMED),
        "immune_phenotype": phenotypes.phenotype(thresholds),
    }


def _tls_values(tls: Sequence[Tls], tissue_mm2: float, is_node: bool, clinical: Clinical) -> Values:
    centres = sum(each.aggregate.germinal_centre_count for each in tls)
    sizes = [each.area_um2 / UM2_PER_MM2 for each in tls]
    values: Values = {
        "tls_count": len(tls),
        "germinal_centre_count": centres,
        "tls_mean_area": mean(sizes) if sizes else Absent("No TLS was found."),
    }
    if is_node:
        reason = Absent("The tissue is a lymph node, in which a TLS density has no meaning.")
        return values | dict.fromkeys(
            ("tls_density", "germinal_centre_density", "tls_level"), reason
        )
    per_cm2 = 100 * len(tls) / tissue_mm2
    return values | {
        "tls_density": per_cm2,
        "germinal_centre_density": 100 * centres / tissue_mm2,
        "tls_level": tls_level(per_cm2, clinical),
    }


def tls_level(per_cm2: float, clinical: Clinical) -> TlsLevel | Absent:
    if clinical != Clinical(Histology.LUSC, SpecimenType.RESECTION, pretreated=False):
        return Absent(
            "The published median holds only for untreated resections of squamous carcinoma."
        )
    return TlsLevel.HIGH if per_cm2 > SQUAMOUS_MEDIAN_TLS_PER_CM2 else TlsLevel.LOW


def _measured(
    number: int,
    aggregate: Aggregate,
    lymphocytes: Lymphocytes,
    bed: shapely.Geometry | None,
    thresholds: Thresholds,
) -> Tls:
    count, per_um2 = lymphocytes.within(aggregate)
    outline, per_mm2 = aggregate.outline_um, round(per_um2 * UM2_PER_MM2)
    if bed is None:
        return Tls(number, aggregate, count, per_mm2, None, None)
    distance = round(outline.distance(bed))
    if not distance and outline.intersection(bed).area >= outline.area / 2:
        return Tls(number, aggregate, count, per_mm2, distance, Location.IN_TUMOUR)
    near = distance <= thresholds.beside_tumour_um
    location = Location.BESIDE_TUMOUR if near else Location.AWAY_FROM_TUMOUR
    return Tls(number, aggregate, count, per_mm2, distance, location)


def tumour_masks(tumour: Tumour) -> dict[RegionKind, Mask]:
    divided = {RegionKind.EPITHELIUM: tumour.epithelium, RegionKind.STROMA: tumour.stroma}
    return {
        RegionKind.TUMOUR: tumour.bed,
        **(divided if tumour.is_divided else {}),
        RegionKind.NECROSIS: tumour.necrosis,
        RegionKind.MARGIN: tumour.margin,
    }


def _regions(masks: Mapping[RegionKind, Mask]) -> Iterator[Region]:
    for kind, mask in masks.items():
        if parts := outlines(mask):
            yield Region(kind, shapely.MultiPolygon(parts))
