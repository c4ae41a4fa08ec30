"""Artefacts leave the numerator and the denominator alike; an unfit slide is held."""

import cv2
import numpy as np
import pytest
from PIL import Image

import appliance
from appliance.analysis.pipeline import Analyser
from appliance.analysis.shapes import grown
from appliance.analysis.tiling import TilePool
from appliance.analysis.tissue import survey_slide
from appliance.domain.cells import CellKind
from appliance.domain.errors import Cause
from appliance.domain.geometry import Box, Spacing
from appliance.domain.maps import Artefact, area_mm2, values_at
from appliance.domain.regions import RegionKind
from appliance.domain.slide import Clinical
from appliance.slides.opening import open_slide
from appliance.slides.plain import slide_of_array

HALF = Spacing.square(0.5)


@pytest.fixture(scope="module")
def analyse():
    analyser = Analyser(appliance.Settings())
    return lambda rgb: analyser.analyse(slide_of_array(rgb, HALF), Clinical())


@pytest.fixture(scope="module")
def lung(data):
    """The tumour fragment of a real biopsy."""
    with open_slide(data / "slides" / "lung-squamous-20x") as slide:
        return slide.view(0.5).read(Box(3648, 2816, 7296, 5760))


@pytest.fixture(scope="module")
def clean(analyse, lung):
    return analyse(lung)


def stroke(rgb, width):
    return cv2.line(np.zeros(rgb.shape[:2], np.uint8), (2300, 500), (1500, 2200), 1, width) > 0


def blurred(sigma):
    return lambda rgb: (
        where := stroke(rgb, 600),
        np.where(where[..., None], cv2.GaussianBlur(rgb, (0, 0), sigma), rgb),
    )


def inked(colour, opacity=None):
    """A translucent ink multiplies the light; an opaque one replaces it."""

    def ink(rgb):
        where = stroke(rgb, 400)
        over = (
            rgb * np.divide(colour, 255)
            if opacity is None
            else rgb + opacity * np.subtract(colour, rgb, dtype=float)
        )
        return where, np.where(where[..., None], over.astype(np.uint8), rgb)

    return ink


def folded(rgb):
    where = stroke(rgb, 110) & (rgb[..., 1] < 215)
    layers = rgb * (np.roll(rgb, 90, axis=1) / 250.0) * (np.roll(rgb, -70, axis=0) / 250.0)
    return where, np.where(where[..., None], layers.clip(0, 255).astype(np.uint8), rgb)


def bubbled(rgb):
    rim = cv2.circle(np.ones(rgb.shape[:2], np.float32), (1900, 1300), 420, 0.25, 30)
    where = cv2.circle(np.zeros(rgb.shape[:2], np.uint8), (1900, 1300), 420, 1, cv2.FILLED) > 0
    return where, (rgb * rim[..., None]).astype(np.uint8)


@pytest.mark.parametrize(
    ("spoil", "kind"),
    [
        (blurred(3), Artefact.BLUR),
        (blurred(10), Artefact.BLUR),
        (inked((40, 70, 200)), Artefact.INK),
        (inked((60, 190, 110)), Artefact.INK),
        (inked((20, 40, 150), 0.7), Artefact.INK),
        (inked((15, 15, 15), 0.85), Artefact.INK),
        (inked((210, 30, 35), 0.8), Artefact.INK),
        (folded, Artefact.FOLD),
        (bubbled, Artefact.BUBBLE),
    ],
    ids=["soft", "blurred", "blue", "green", "opaque blue", "black", "red", "fold", "bubble"],
)
def test_a_spoilt_part_is_left_out_and_the_rest_is_unmoved(analyse, lung, clean, spoil, kind):
    where, rgb = spoil(lung)
    result, spoilt = analyse(rgb), where[8::16, 8::16]
    hidden = spoilt & clean.maps.tissue
    assert (result.maps.artefact[hidden] == kind).mean() > 0.8
    assert result.maps.usable[hidden].mean() < 0.1
    assert result.maps.usable[clean.maps.usable & ~grown(spoilt, 100)].mean() > 0.97
    assert RegionKind[kind.name] in {region.kind for region in result.regions}

    rest, lymphocytes = result.maps.usable, clean.cells.xy_um_of(CellKind.LYMPHOCYTE)
    before = values_at(rest, lymphocytes).sum() / area_mm2(rest)
    assert result.measurements["lymphocyte_density"].value == pytest.approx(before, rel=0.05)


def test_a_clean_section_loses_nothing(clean):
    assert (
        clean.measurements["artefact_area"].value < 0.01 * clean.measurements["tissue_area"].value
    )


@pytest.mark.parametrize("name", ["pancreas-3", "pancreas-4", "colon-carcinoma-1", "node-cortex"])
@pytest.mark.parametrize("darker", [1.0, 1.7])
def test_dark_aggregates_and_glands_in_pale_tissue_are_no_artefacts(analyse, data, name, darker):
    rgb = np.asarray(Image.open(data / "fields" / f"{name}.jpg"))
    lost = analyse(
        (250 * (rgb / 250.0) ** darker).clip(0, 255).astype(np.uint8)
    ).quality.artefact_mm2
    assert sum(lost.values()) < 0.01


def test_a_large_pen_mark_on_the_glass_does_not_hold_a_small_biopsy(analyse, small_rgb):
    marked = np.full((2600, 3000, 3), (244, 243, 246), np.uint8)
    marked[752:1852, 752:2252] = small_rgb
    cv2.circle(marked, (1500, 1300), 1150, (30, 50, 150), 260)
    areas = [analyse(rgb).measurements["tissue_area"].value for rgb in (small_rgb, marked)]
    assert areas[1] == pytest.approx(areas[0], rel=0.02)


def as_if_ycbcr(rgb):
    return cv2.cvtColor(np.ascontiguousarray(rgb[..., [0, 2, 1]]), cv2.COLOR_YCrCb2RGB)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda rgb: np.full_like(rgb, 244), Cause.TOO_LITTLE_TISSUE),
        (lambda rgb: cv2.GaussianBlur(rgb, (0, 0), 5), Cause.TOO_LITTLE_TISSUE),
        (lambda rgb: rgb[..., [1, 0, 2]].copy(), Cause.NOT_HE),
        (lambda rgb: cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb)[..., [0, 2, 1]].copy(), Cause.NOT_HE),
        (as_if_ycbcr, Cause.NOT_HE),
    ],
    ids=["glass", "out of focus", "green", "YCbCr read as RGB", "RGB read as YCbCr"],
)
def test_an_unfit_slide_is_held_with_no_number(analyse, small_rgb, change, cause):
    result = analyse(change(small_rgb))
    assert (result.status, result.quality.hold.cause) == ("held", cause)
    assert {each.value for each in result.measurements.values()} == {None}


@pytest.mark.parametrize(
    ("name", "mpp"), [("lung-squamous-40x", 0.526), ("lung-squamous-20x", 0.263)]
)
def test_a_wrong_spacing_is_betrayed_by_the_nuclei(data, name, mpp):
    result = appliance.analyze(data / "slides" / name, mpp=mpp)
    assert result.quality.hold.cause == Cause.UNBELIEVABLE_SCALE


def test_pale_tissue_and_thin_walls_are_tissue_and_padding_and_smears_are_not():
    rgb = np.full((1600, 1600, 3), 242, np.uint8)
    rgb[160:480, 160:800] = (236, 222, 232)
    for x in range(165, 1200, 200):
        rgb[640:1380, x : x + 8] = (215, 160, 200)  # 4 µm thick, and astride the map's pixels.
    rgb[160:480, 960:1280], rgb[1400:] = 215, 0
    tissue = survey_slide(slide_of_array(rgb, HALF), TilePool()).tissue
    assert tissue[10:30, 10:50].all()
    assert tissue[40:75, 10].all()
    assert not tissue[42:73, 13:21].any()
    assert not tissue[10:30, 60:80].any()
    assert not tissue[87:].any()
