"""Ordinary images, which hold one level and no trustworthy scale."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, UnidentifiedImageError

from appliance.domain.errors import Cause, SlideRefusedError
from appliance.domain.geometry import Box, Rgb, Spacing
from appliance.domain.slide import SlideInfo, opaque_id
from appliance.slides.refusals import damaged, no_scale, not_brightfield
from appliance.slides.slide import BLANK, Slide, blank, paste

FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "JPEG2000")


@dataclass(frozen=True, eq=False)
class ArrayLevel:
    rgb: Rgb
    spacing: Spacing
    cheap_reduction: int = 1

    @property
    def bounds(self) -> Box:
        return Box.of(self.rgb)

    def read(self, box: Box, reduction: int) -> Rgb:
        canvas = blank(box)
        paste(canvas, box, self.rgb, self.bounds)
        return canvas


def open_plain(path: Path, mpp: float | None) -> Slide:
    try:
        with Image.open(path, formats=FORMATS) as image:
            if Image.getmodebase(image.mode) == "L":
                raise not_brightfield()
            if mpp is None:
                raise no_scale()
            level = ArrayLevel(on_glass(image), Spacing.square(mpp))
            profile = image.info.get("icc_profile")
            kind = str(image.format)
    except UnidentifiedImageError as error:
        raise SlideRefusedError(
            Cause.NOT_A_SLIDE,
            "The file is not DICOM, a scanner's slide or an image",
            "send the slide as the scanner wrote it",
        ) from error
    except Image.DecompressionBombError as error:
        raise SlideRefusedError(
            Cause.TOO_LARGE,
            "The image is too large to read without tiles",
            "save it as DICOM or as a tiled TIFF",
        ) from error
    except (OSError, SyntaxError) as error:
        raise damaged("The image is truncated or damaged") from error
    info = SlideInfo(file_id(path), kind, *level.bounds[2:], level.spacing, "given")
    return Slide(info, [level], profile)


def slide_of_array(rgb: Rgb, spacing: Spacing) -> Slide:
    level = ArrayLevel(rgb, spacing)
    return Slide(SlideInfo(opaque_id(), "array", *level.bounds[2:], spacing, "given"), [level])


def on_glass(image: Image.Image) -> Rgb:
    """Transparent pixels become glass, where dropping the alpha would make them black."""
    if not image.has_transparency_data:
        return np.asarray(image.convert("RGB"))
    layer = image.convert("RGBA")
    canvas = Image.new("RGB", image.size, (BLANK,) * 3)
    canvas.paste(layer, mask=layer)
    return np.asarray(canvas)


def file_id(path: Path) -> str:
    """From the size and sixteen samples of the content, so that a copy is the same slide."""
    size = path.stat().st_size
    digest = hashlib.sha256()
    with path.open("rb") as file:
        for sample in range(16):
            file.seek(size * sample // 16)
            digest.update(file.read(1 << 18))
    return opaque_id(str(size), digest.hexdigest())
