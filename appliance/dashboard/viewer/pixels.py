"""The slide's own pixels, or its stored overview once the slide is gone."""

import simplejpeg

from appliance.domain.errors import InputError
from appliance.domain.geometry import Box, Spacing
from appliance.domain.maps import MAP_UM
from appliance.reports.folder import OVERVIEW, read_picture
from appliance.service.intake.admission import files_of
from appliance.service.review.evidence import Evidence
from appliance.service.site import Site
from appliance.slides.opening import open_slide
from appliance.slides.plain import ArrayLevel
from appliance.slides.slide import Slide, View

TILE_PX = 512
JPEG_QUALITY = 88


def tile_box(column: int, row: int) -> Box:
    return Box(column, row, column + 1, row + 1).scaled(TILE_PX)


def um_at(evidence: Evidence, zoom: int) -> float:
    """Zoom 0 is the finest level, and each step doubles the magnification."""
    return evidence.summary.slide.spacing.coarsest_um / 2.0**zoom


def opened(evidence: Evidence, slide_id: str, site: Site) -> Slide | None:
    """Only if the files are still those that were analysed."""
    paths = files_of(slide_id, site)

    def open_if_same() -> Slide | None:
        try:
            slide = open_slide(paths)
        except (InputError, OSError):
            return None
        return slide if slide.info == evidence.summary.slide else None

    return evidence.kept("slide", open_if_same, tuple(paths))


def jpeg(evidence: Evidence, slide: Slide | None, box: Box, um: float) -> bytes:
    if slide and um < MAP_UM:
        rgb = slide.for_display(slide.view(um).read(box))
    else:
        overview = evidence.kept("overview", lambda: read_picture(evidence.folder / OVERVIEW))
        rgb = View(ArrayLevel(overview, Spacing.square(MAP_UM)), um).read(box)
    return simplejpeg.encode_jpeg(rgb.copy(), JPEG_QUALITY, colorsubsampling="422", fastdct=True)
