import cv2
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from appliance.analysis.shapes import closed, filled, outlines, without_holes
from appliance.domain.maps import MAP_UM


@given(st.integers(0, 1000), st.integers(3, 60))
def test_outlines_of_any_mask_are_valid_together(seed, grain):
    mask = cv2.resize(np.random.default_rng(seed).random((grain, grain)), (90, 70)) > 0.5
    assert shapely.MultiPolygon(outlines(mask)).is_valid


@given(st.integers(0, 1000))
def test_an_outline_fills_back_to_its_mask(seed):
    mask = cv2.resize(np.random.default_rng(seed).random((5, 5)), (160, 120)) > 0.5
    assert (filled(outlines(mask), mask.shape) != mask).mean() < 0.03


def test_an_outline_keeps_its_place_and_its_hole():
    mask = np.zeros((100, 200), bool)
    mask[20:80, 100:180], mask[40:60, 120:140] = True, False
    (outline,) = outlines(mask)
    assert outline.bounds == pytest.approx(np.multiply((100, 20, 180, 80), MAP_UM), abs=MAP_UM / 2)
    assert outline.area == pytest.approx(mask.sum() * MAP_UM**2, rel=0.03)


def test_the_maps_edge_encloses_nothing():
    mask = np.zeros((40, 40), bool)
    mask[3:37, 3:37] = True
    assert (without_holes(mask, 1e9) == mask).all()
    assert (closed(mask, 80) == mask).all()


@given(st.lists(st.tuples(st.floats(-50, 250), st.floats(-50, 250)), min_size=3, max_size=12))
def test_filling_agrees_with_geos_away_from_the_very_edge(points):
    shape = shapely.make_valid(shapely.Polygon(points), method="structure", keep_collapsed=False)
    y, x = (np.mgrid[:20, :25] + 0.5) * 8
    mask = filled([shape] if shape.area else [], (20, 25))
    assert mask[shapely.contains_xy(shape.buffer(-0.3), x, y)].all()
    assert not mask[~shapely.contains_xy(shape.buffer(0.3), x, y)].any()
