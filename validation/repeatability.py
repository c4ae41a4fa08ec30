"""Analyse real slides again after changes that should change nothing.

Each changed copy is written as a DICOM slide, and so compressed once more than its original.
"""

import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np
import shapely
from PIL import Image
from pydicom import uid

import appliance
from appliance.domain.cells import CellKind
from appliance.domain.geometry import Box, Spacing
from appliance.domain.stain import OPTICAL_DENSITY, STAINS
from appliance.slides.opening import open_slide
from appliance.slides.plain import ArrayLevel
from appliance.slides.slide import BLANK, shrink
from appliance.slides.synthetic.writing import tiles_of
from appliance.training.tls.scoring import match
from testkit.containers import Tiles, write_dicom
from testkit.mosaic import jpeg, jpeg_2000
from validation.data import BUILD, DATA
from validation.targets import own_folder, report

SLIDES = (
    "lung-squamous-40x",
    "lung-squamous-20x",
    "lung-squamous-cores",
    "colon-follicle",
    "kidney-aggregates",
)
PER_CENT = {
    "lymphocyte_count": 5,
    "epithelium_area": 10,
    "til_density": 10,
    "stromal_til_density": 10,
    "intraepithelial_til_density": 10,
}
GLASS, PADDING_PX = 250, 1024
STAIN_SHIFT = 0.15
SHIFT_PX = (133, 71)
"""Odd, so that it is off the grids of JPEG, of the tiles and of every network."""
STRIP_PX = 1024
LARGEST_PX = 6e8
"""A larger slide is copied at half its magnification, to fit in memory."""
COPY = BUILD / "repeatability"


@dataclass(frozen=True)
class Scan:
    rgb: np.ndarray
    um: float
    back: np.ndarray
    """The affine map from its micrometres to the original's."""
    encode: Callable = jpeg
    syntax: str | None = None

    def analyse(self):
        shutil.rmtree(COPY, ignore_errors=True)
        COPY.mkdir(parents=True)
        levels = []
        for factor in (1, 4, 16):
            level = ArrayLevel(shrink(self.rgb, factor), Spacing.square(self.um * factor))
            frames = [self.encode(level.read(tile, 1)) for tile in tiles_of(level)]
            levels.append(Tiles(level.bounds, self.um * factor, frames))
        write_dicom(levels, COPY, self.syntax)
        return appliance.analyze(COPY, device="cpu")

    def moved(self, forward, size):
        """`forward` maps pixel indices, as OpenCV does."""
        rgb = cv2.warpAffine(self.rgb, forward, size, None, cv2.INTER_CUBIC, 0, (BLANK,) * 3)
        return replace(self, rgb=rgb, back=cv2.invertAffineTransform(forward) * (1, 1, self.um))


def turned(scan, degrees):
    height, width, _ = scan.rgb.shape
    forward = cv2.getRotationMatrix2D((0, 0), degrees, 1)
    corners = np.array([[0, 0], [width, 0], [0, height], [width, height]]) @ forward[:, :2].T
    forward[:, 2] = -corners.min(axis=0).round()
    return scan.moved(forward, np.ptp(corners, axis=0).round().astype(int).tolist())


def shifted(scan):
    size = np.add(scan.rgb.shape[1::-1], SHIFT_PX).tolist()
    return scan.moved(np.column_stack([np.eye(2), SHIFT_PX]), size)


def restained(scan, haematoxylin, eosin):
    """With each dye's absorbance raised or lowered by `STAIN_SHIFT`. Glass stays as it is."""
    amounts = 1 + STAIN_SHIFT * np.array([haematoxylin, eosin, 0])
    mixing = np.linalg.inv(STAINS) @ (amounts[:, None] * STAINS)
    rgb = np.empty_like(scan.rgb)
    for top in range(0, len(rgb), STRIP_PX):
        density = cv2.LUT(scan.rgb[top : top + STRIP_PX], OPTICAL_DENSITY)
        changed = cv2.exp(cv2.transform(density, -mixing.T))
        rgb[top : top + STRIP_PX] = cv2.convertScaleAbs(changed, alpha=255)
    return replace(scan, rgb=rgb)


def lit(scan, glass):
    """Under a lamp that gives bare glass this colour."""
    table = np.arange(256)[:, None, None] * np.divide(glass, GLASS)
    return replace(scan, rgb=cv2.LUT(scan.rgb, table.round().clip(0, 255).astype(np.uint8)))


def grey_beside_white(scan):
    """With pure white where nothing was scanned."""
    padding = ((0, PADDING_PX), (0, PADDING_PX), (0, 0))
    grey = lit(scan, (188, 184, 190)).rgb
    return replace(scan, rgb=np.pad(grey, padding, constant_values=BLANK))


def stained(scan, strength):
    """With every absorbance multiplied, as by fading or by a thicker section."""
    table = GLASS * (np.arange(256) / GLASS) ** strength
    return replace(scan, rgb=cv2.LUT(scan.rgb, table.round().clip(0, 255).astype(np.uint8)))


CHANGES = {
    "turned 90°": partial(turned, degrees=90),
    "turned 30°": partial(turned, degrees=30),
    "shifted": shifted,
    "JPEG quality 50": partial(replace, encode=partial(jpeg, quality=50, colorsubsampling="420")),
    "bluer": partial(restained, haematoxylin=1, eosin=-1),
    "pinker": partial(restained, haematoxylin=-1, eosin=1),
    "paler": partial(restained, haematoxylin=-1, eosin=-1),
    "darker": partial(restained, haematoxylin=1, eosin=1),
    "dim glass": partial(lit, glass=(223, 215, 213)),
    "yellow glass": partial(lit, glass=(228, 220, 200)),
    "grey glass beside white": grey_beside_white,
    "faded": partial(stained, strength=0.6),
    "thick": partial(stained, strength=1.5),
}
CHANGES_AT_40X = {
    "at 20x": lambda scan: replace(scan, rgb=shrink(scan.rgb, 2), um=2 * scan.um),
    "JPEG 2000": partial(replace, encode=jpeg_2000, syntax=uid.JPEG2000),
}


def tls_outlines(result, back):
    return [
        shapely.transform(each.aggregate.outline_um, lambda xy: xy @ back[:, :2].T + back[:, 2])
        for each in result.tls
    ]


def differences(original, again, back):
    """Per cent of each measurement that the original has, and what only one result has."""
    before, after = original.numbers(), again.numbers()
    figures = {
        f"{name}, % off": 100 * (after.get(name, np.nan) / before[name] - 1)
        for name in PER_CENT
        if name in before
    }
    tls = match(tls_outlines(again, back), tls_outlines(original, np.eye(2, 3)))
    centres, phenotypes = (
        [each.measurements[name].value for each in (original, again)]
        for name in ("germinal_centre_count", "immune_phenotype")
    )
    return figures | {
        "TLS lost or gained": tls.found + tls.labelled - 2 * tls.matched,
        "germinal centres lost or gained": abs(centres[0] - centres[1]),
        "phenotype changed": phenotypes[0] != phenotypes[1],
    }


def close_up(scan, result, centre_um):
    """The lymphocytes around a place of the original, for the eye."""
    centre = cv2.invertAffineTransform(scan.back) @ (*centre_um, 1)
    left, top = ((centre - 100) / scan.um).round().astype(int).tolist()
    side = round(200 / scan.um)
    crop = ArrayLevel(scan.rgb, result.slide.spacing).read(
        Box(left, top, left + side, top + side), 1
    )
    picture = cv2.resize(crop, (400, 400), interpolation=cv2.INTER_AREA)
    xy = (result.cells.xy_um_of(CellKind.LYMPHOCYTE) - centre + 100) * 2
    for point in xy[(np.abs(xy - 200) < 200).all(axis=1)].round().astype(int).tolist():
        cv2.circle(picture, point, 2, (0, 230, 0), cv2.FILLED)
    return picture


def study(name):
    original = appliance.analyze(DATA / "slides" / name, device="cpu")
    with open_slide(DATA / "slides" / name) as slide:
        finest = slide.levels[0]
        factor = 2 if finest.bounds.area > LARGEST_PX else 1
        rgb = finest.read(finest.bounds.reduced(factor), factor)
        scan = Scan(rgb, factor * finest.spacing.x_um, np.eye(2, 3))
    lymphocytes = original.cells.xy_um_of(CellKind.LYMPHOCYTE)
    centre_um = lymphocytes[len(lymphocytes) // 2]
    figures = {f"{name}: lymphocytes": len(lymphocytes), f"{name}: TLS": len(original.tls)}
    pictures = [close_up(scan, original, centre_um)]
    for change, apply in (CHANGES | (CHANGES_AT_40X if scan.um < 0.3 else {})).items():
        changed = apply(scan)
        again = changed.analyse()
        for figure, value in differences(original, again, changed.back).items():
            figures[f"{name}, {change}: {figure}"] = value
        pictures.append(close_up(changed, again, centre_um))
    sheet = np.vstack([np.hstack(pictures[row : row + 7]) for row in (0, 7)])
    Image.fromarray(sheet).save(own_folder() / f"{name}-original-and-changed.jpg")
    return figures


def main():
    figures = {}
    for name in sys.argv[1:] or SLIDES:
        figures |= study(name)
    limits = {f"{name}, % off": limit for name, limit in PER_CENT.items()}
    at_most = {}
    for figure, limit in (limits | {"TLS lost or gained": 0, "phenotype changed": 0}).items():
        if values := [value for name, value in figures.items() if name.endswith(f": {figure}")]:
            figures[f"worst {figure}"] = np.max(np.abs(values))
            at_most[f"worst {figure}"] = limit
    sys.exit(report(figures, None, at_most))


if __name__ == "__main__":
    main()
