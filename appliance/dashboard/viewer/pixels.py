"""The slide's own pixels, or its stored overview once the slide is gone."""

import simplejpeg

from appliance.domain.errors import InputError
from appliance.domain.geometry import Box, Spacing
from appliance.domain.maps import MAP_UM
from appliance.results.files import OVERVIEW, read_picture
from appliance.service.review.analyses import StoredAnalysis
from appliance.service.store.files import digest_of, files_of
from appliance.service.store.site import Site
from appliance.slides.opening import open_slide
from appliance.slides.plain import ArrayLevel
from appliance.slides.slide import Slide, View

TILE_PX = 512
JPEG_QUALITY = 88


def tile_box(column: int, row: int) -> Box:
    return Box(column, row, column + 1, row + 1).scaled(TILE_PX)


def um_at(stored: StoredAnalysis, zoom: int) -> float:
    """Zoom 0 is the finest level, and each step doubles the magnification."""
    return stored.summary.slide.spacing.coarsest_um / 2.0**zoom


def opened(stored: StoredAnalysis, slide_id: str, site: Site) -> Slide | None:
    """Only if the files are still those that were analysed."""
    paths = files_of(slide_id, site)

    def open_if_same() -> Slide | None:
        try:
            slide = open_slide(paths)
        except (InputError, OSError):
            return None
        return slide if slide.info.has_same_grid(stored.summary.slide) else None

    return stored.kept("slide", open_if_same, digest_of(paths))


def jpeg(stored: StoredAnalysis, slide: Slide | None, box: Box, um: float) -> bytes:
    if slide and um < MAP_UM:
        rgb = slide.for_display(slide.view(um).read(box))
    else:
        overview = stored.kept("overview", lambda: read_picture(stored.folder / OVERVIEW))
        rgb = View(ArrayLevel(overview, Spacing.square(MAP_UM)), um).read(box)
    return simplejpeg.encode_jpeg(rgb.copy(), JPEG_QUALITY, colorsubsampling="422", fastdct=True)
