"""`regions.geojson`: outlines in pixels of the finest level, as QuPath imports them."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import shapely

from appliance.domain.geometry import Spacing
from appliance.domain.regions import Region, RegionKind
from appliance.domain.result import Result
from appliance.reports.colours import COLOURS


def write_regions(result: Result, path: Path) -> None:
    features = ",\n".join(_features(result))
    path.write_text(f'{{"type":"FeatureCollection","features":[\n{features}\n]}}\n', "utf-8")


def read_regions(path: Path, spacing: Spacing) -> list[tuple[Region, int | None]]:
    """Each with the number of the TLS that it belongs to, if any."""
    return [
        (
            Region(
                RegionKind(feature["properties"]["classification"]["name"]),
                shapely.transform(shapely.geometry.shape(feature["geometry"]), spacing.to_um),
            ),
            feature["properties"].get("measurements", {}).get("TLS number"),
        )
        for feature in json.loads(path.read_bytes())["features"]
    ]


def _features(result: Result) -> Iterator[str]:
    spacing = result.slide.spacing
    for number, tls in enumerate(result.tls, start=1):
        figures = {
            "TLS number": number,
            "Lymphocytes": tls.lymphocyte_count,
            "Lymphocytes per mm^2": tls.lymphocytes_per_mm2,
            "Confidence": tls.aggregate.confidence,
        }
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
