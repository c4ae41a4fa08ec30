"""`regions.geojson`: outlines in pixels of the finest level, as QuPath imports them."""

import json
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec
import shapely

from appliance.domain.geometry import Spacing
from appliance.domain.regions import Region, RegionKind
from appliance.domain.result import Result
from appliance.results.colours import COLOURS


class _Feature(msgspec.Struct):
    properties: dict[str, Any]
    geometry: msgspec.Raw
    """Left as text, since a resection's compartments take a second to parse."""


class _Collection(msgspec.Struct):
    features: list[_Feature]


def write_regions(result: Result, path: Path) -> None:
    path.write_text(_collection(_features(result)), "utf-8")


def as_geojson(regions: Iterable[Region], spacing: Spacing) -> str:
    return _collection(_feature(region, spacing) for region in regions)


def read_regions(
    path: Path, spacing: Spacing, kinds: Collection[RegionKind] = tuple(RegionKind)
) -> list[tuple[Region, int | None]]:
    """The regions of these kinds, each with the number of the TLS that it belongs to, if any."""
    regions = []
    for feature in msgspec.json.decode(path.read_bytes(), type=_Collection).features:
        properties = feature.properties
        if (kind := RegionKind(properties["classification"]["name"])) in kinds:
            outline = shapely.from_geojson(bytes(feature.geometry))
            number = properties.get("measurements", {}).get("TLS number")
            regions.append((Region(kind, shapely.transform(outline, spacing.to_um)), number))
    return regions


def _collection(features: Iterable[str]) -> str:
    return '{"type":"FeatureCollection","features":[\n' + ",\n".join(features) + "\n]}\n"


def _features(result: Result) -> Iterator[str]:
    spacing = result.slide.spacing
    for tls in result.tls:
        number = tls.number
        figures = {
            "TLS number": number,
            "Lymphocytes": tls.lymphocyte_count,
            "Lymphocytes per mm^2": tls.lymphocytes_per_mm2,
        } | ({"Confidence": tls.aggregate.confidence} if tls.aggregate.confidence else {})
        region = Region(RegionKind.TLS, tls.aggregate.outline_um)
        yield _feature(region, spacing, name=f"TLS {number}", measurements=figures)
        for centre in tls.aggregate.germinal_centres_um:
            region = Region(RegionKind.GERMINAL_CENTRE, centre)
            yield _feature(region, spacing, measurements={"TLS number": number})
    for region in result.regions:
        yield _feature(region, spacing)


def _feature(region: Region, spacing: Spacing, **more: Any) -> str:
    outline = shapely.transform(region.outline_um, lambda xy: spacing.to_pixels(xy).round(2))
    classification = {"name": region.kind, "color": COLOURS[region.kind]}
    properties = json.dumps({"objectType": "annotation", "classification": classification, **more})
    # GEOS writes the geometry, since Python takes seconds over a resection's million points.
    return (
        f'{{"type":"Feature","properties":{properties},"geometry":{shapely.to_geojson(outline)}}}'
    )
