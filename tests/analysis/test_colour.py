"""The lamp and the strength of the stain must not decide a result."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import appliance
from appliance.analysis.colour import USUAL_GLASS, Colour, colour_of, find_glass
from appliance.analysis.pipeline import Analyser
from appliance.domain.errors import Cause
from appliance.domain.geometry import Box, Spacing
from appliance.domain.slide import Clinical
from appliance.slides.opening import open_slide
from appliance.slides.plain import slide_of_array


def lit(rgb, glass):
    return (rgb * np.divide(glass, 250, dtype="f")).round().clip(0, 255).astype(np.uint8)


def stained(rgb, strength):
    table = 250 * (np.arange(256) / 250) ** strength
    return cv2.LUT(rgb, table.round().clip(0, 255).astype(np.uint8))


def padded(rgb):
    return np.pad(rgb, ((0, 1024), (0, 1024), (0, 0)), constant_values=255)


def analysed(rgb):
    slide = slide_of_array(rgb, Spacing.square(0.5))
    return Analyser(appliance.Settings()).analyse(slide, Clinical())


@pytest.fixture(scope="module")
def lung(data):
    with open_slide(data / "slides" / "lung-squamous-20x") as slide:
        return slide.view(0.5).read(Box(3648, 2816, 7296, 5760))


@pytest.fixture(scope="module")
def clean(lung):
    return analysed(lung)


@given(st.integers(170, 245), st.integers(-12, 6), st.integers(-20, 6), st.floats(0.5, 1.6))
def test_any_lamp_and_strength_are_corrected_to_the_same_pixels(
    small_rgb, green, red, blue, strength
):
    field = small_rgb[::2, ::2]
    changed = lit(stained(field, strength), (green + red, green, green + blue))
    one, other = (colour_of(rgb).corrected(rgb) for rgb in (field, changed))
    assert cv2.absdiff(one, other).mean() < 2


def test_white_padding_and_pale_stroma_are_not_taken_for_glass():
    rgb = np.full((200, 200, 3), (170, 150, 168), np.uint8)
    rgb[:20], rgb[120:] = (188, 184, 190), 255
    assert find_glass(rgb) == (188, 184, 190)
    assert find_glass(np.full((200, 200, 3), (240, 215, 232), np.uint8)) == USUAL_GLASS


def test_the_dyes_are_corrected_apart():
    nucleus = np.array([[[110, 70, 150]]], np.uint8)
    plain, pink = (Colour(eosin=eosin).absorbance(nucleus)[0, 0].astype(int) for eosin in (1, 1.5))
    assert abs(pink[0] - plain[0]) <= 2
    assert pink[1] < plain[1] - 6


@pytest.mark.parametrize(
    "change",
    [
        lambda rgb: lit(rgb, (223, 215, 213)),
        lambda rgb: lit(rgb, (228, 220, 200)),
        lambda rgb: padded(lit(rgb, (188, 184, 190))),
        lambda rgb: stained(rgb, 0.6),
        lambda rgb: stained(rgb, 1.5),
    ],
    ids=["dim", "yellow", "grey beside white", "faded", "thick"],
)
def test_a_biopsy_gives_the_same_report_in_another_colour(lung, clean, change):
    result = analysed(change(lung))
    before, after = clean.numbers(), result.numbers()
    assert after["lymphocyte_count"] == pytest.approx(before["lymphocyte_count"], rel=0.05)
    for name in ("tissue_area", "epithelium_area", "stromal_til_density"):
        assert after[name] == pytest.approx(before[name], rel=0.1), name
    assert result.measurements["immune_phenotype"] == clean.measurements["immune_phenotype"]


def test_a_section_too_faint_to_correct_is_held(lung):
    result = analysed(stained(lung, 0.22))
    assert result.quality.hold.cause == Cause.TOO_FAINT
    assert not result.numbers()
