"""The overview of a slide with its findings drawn on it."""

from collections.abc import Collection, Iterator
from enum import StrEnum

import cv2
import numpy as np
import shapely
from PIL import Image, ImageDraw, ImageFont

from appliance.analysis.shapes import local_mean
from appliance.analysis.tls.objects import Lymphocytes
from appliance.domain.geometry import Rgb
from appliance.domain.maps import MAP_UM
from appliance.domain.regions import Region, RegionKind
from appliance.domain.result import Result
from appliance.reports.colours import ARTEFACTS, COLOURS

HOTTEST_PER_MM2 = 8000
"""The same on every slide, so that a colour always means one density."""
HEAT_WINDOW_UM = 100.0
FRAME_UM = 300.0
FILL_OPACITY = 0.55


class Layer(StrEnum):
    HEAT = "Lymphocyte heat map"
    COMPARTMENTS = "Compartments"
    PHENOTYPE = "Phenotype"
    OUTLINES = "Tumour, TLS and nodes"
    LEFT_OUT = "Left out"


FILLED = {
    Layer.COMPARTMENTS: (RegionKind.EPITHELIUM, RegionKind.STROMA, RegionKind.NECROSIS),
    Layer.PHENOTYPE: (RegionKind.INFLAMED, RegionKind.EXCLUDED, RegionKind.DESERT),
    Layer.LEFT_OUT: ARTEFACTS,
}
OUTLINED = (
    RegionKind.MARGIN,
    RegionKind.TUMOUR,
    RegionKind.LYMPH_NODE,
    RegionKind.TLS,
    RegionKind.GERMINAL_CENTRE,
)


def heat_colours() -> Rgb:
    """256 colours, from no lymphocytes to the hottest."""
    bgr = cv2.applyColorMap(np.arange(256, dtype=np.uint8)[None], cv2.COLORMAP_VIRIDIS)
    return np.asarray(bgr[0, :, ::-1], np.uint8)


def draw_overview(result: Result, layers: Collection[Layer], longest_px: int = 1400) -> Image.Image:
    """Cropped to the tissue, with a scale bar."""
    left, top, width, height = _frame(result)
    window, zoom = np.s_[top : top + height, left : left + width], longest_px / max(width, height)
    rgb = result.overview[window]
    if Layer.HEAT in layers:
        rgb = _with_heat(result, window)
    size = (max(round(width * zoom), 1), max(round(height * zoom), 1))
    canvas = cv2.resize(rgb, size, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC)

    def placed(outline: shapely.Geometry) -> shapely.Geometry:
        return shapely.transform(outline, lambda xy: (xy / MAP_UM - (left, top)) * zoom)

    def rings(region: Region) -> list[cv2.typing.MatLike]:
        parts = shapely.get_rings(shapely.get_parts(placed(region.outline_um)))
        return [shapely.get_coordinates(ring).astype(np.int32) for ring in parts]

    regions, painted = list(all_regions(result)), canvas.copy()
    for region in regions:
        if any(region.kind in FILLED.get(layer, ()) for layer in layers):
            cv2.fillPoly(painted, rings(region), COLOURS[region.kind])
    canvas = cv2.addWeighted(painted, FILL_OPACITY, canvas, 1 - FILL_OPACITY, 0)
    for kind in OUTLINED if Layer.OUTLINES in layers else ():
        for region in (region for region in regions if region.kind == kind):
            for colour, thickness in _pens(kind):
                cv2.polylines(canvas, rings(region), True, colour, thickness, cv2.LINE_AA)
    picture = Image.fromarray(canvas)
    for number, tls in enumerate(result.tls if Layer.OUTLINES in layers else (), start=1):
        _, top_px, right_px, _ = placed(tls.aggregate.outline_um).bounds
        _label(picture, (right_px, top_px), str(number))
    _scale_bar(picture, MAP_UM / zoom)
    return picture


def all_regions(result: Result) -> Iterator[Region]:
    yield from result.regions
    for tls in result.tls:
        yield Region(RegionKind.TLS, tls.aggregate.outline_um)
        for centre in tls.aggregate.germinal_centres_um:
            yield Region(RegionKind.GERMINAL_CENTRE, centre)


def _pens(kind: RegionKind) -> list[tuple[tuple[int, int, int], int]]:
    """A casing keeps a line clear on any overlay. A germinal centre is as yellow as the heat."""
    if kind == RegionKind.MARGIN:
        return [(COLOURS[kind], 1)]
    casing = (0, 0, 0) if kind == RegionKind.GERMINAL_CENTRE else (255, 255, 255)
    return [(casing, 5), (COLOURS[kind], 2)]


def _frame(result: Result) -> tuple[int, int, int, int]:
    tissue, margin = result.maps.tissue, round(FRAME_UM / MAP_UM)
    x, y, width, height = cv2.boundingRect((tissue | ~tissue.any()).view(np.uint8))
    left, top = max(x - margin, 0), max(y - margin, 0)
    right, bottom = np.minimum((x + width + margin, y + height + margin), tissue.shape[::-1])
    return left, top, int(right) - left, int(bottom) - top


def _with_heat(result: Result, window: tuple[slice, slice]) -> Rgb:
    usable = result.maps.usable[window]
    counts = Lymphocytes.of(result.cells, result.maps).counts[window]
    cell_share, tissue_share = (
        local_mean(local_mean(plane, HEAT_WINDOW_UM / 2), HEAT_WINDOW_UM)[usable]
        for plane in (counts, usable)
    )
    heat = np.minimum(cell_share / tissue_share * (1e6 / MAP_UM**2) / HOTTEST_PER_MM2, 1)
    rgb = result.overview[window].copy()
    rgb[usable] = 0.3 * rgb[usable] + 0.7 * heat_colours()[(heat * 255).astype(np.uint8)]
    return rgb


def _label(picture: Image.Image, xy: tuple[float, float], text: str, anchor: str = "mm") -> None:
    font = ImageFont.load_default(22)
    ImageDraw.Draw(picture).text(
        xy, text, "black", font, anchor, stroke_width=3, stroke_fill="white"
    )


def _scale_bar(picture: Image.Image, um_per_px: float) -> None:
    lengths_mm = (0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10)
    mm = min(lengths_mm, key=lambda mm: abs(1000 * mm / um_per_px - max(picture.size) / 8))
    left, bottom = 20, picture.height - 18
    bar = (left, bottom - 8, left + 1000 * mm / um_per_px, bottom)
    ImageDraw.Draw(picture).rectangle(bar, "black", "white", 2)
    _label(picture, (left, bottom - 14), f"{mm:g} mm", "ls")
