from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from appliance.analysis.slide_features import feature_names, slide_features
from appliance.analysis.tiling import TilePool
from appliance.domain.cells import RAYS
from appliance.domain.feature_options import Family, FeatureOptions
from appliance.features.families import tile_features
from appliance.features.texture import texture
from appliance.features.tile import Tile

SIDE = 200
TILED = [family for family in Family if family != Family.HARALICK]


def described(xy, is_lymphocyte, radii):
    tile = Tile(xy, is_lymphocyte, SIDE, SIDE**2, radii.sum(axis=1), radii)
    return {
        f"{f}.{name}": v
        for f in TILED
        for name, v in tile_features(tile, f, FeatureOptions()).items()
    }


def cells(seed, count=500):
    random = np.random.default_rng(seed)
    return (
        random.uniform(0, SIDE, (count, 2)),
        random.random(count) < 0.45,
        random.uniform(2, 4, (count, RAYS)),
    )


def assert_same(one, other, but=()):
    names = [name for name in one if not any(word in name for word in but)]
    assert {n: other[n] for n in names} == pytest.approx(
        {n: one[n] for n in names}, rel=1e-6, abs=1e-9, nan_ok=True
    )


@settings(max_examples=5)
@given(st.integers(0, 1000))
def test_the_order_of_the_cells_changes_nothing(seed):
    original, order = cells(seed), np.random.default_rng(seed).permutation(500)
    assert_same(described(*original), described(*(column[order] for column in original)))


@settings(max_examples=5)
@given(st.integers(0, 1000))
def test_turning_the_tile_changes_only_orientation_bins_and_mirroring_also_the_seventh_moment(seed):
    xy, kinds, radii = cells(seed)
    original = described(xy, kinds, radii)
    assert_same(original, described(SIDE - xy, kinds, np.roll(radii, RAYS // 2, axis=1)))
    quarter = described(np.c_[SIDE - xy[:, 1], xy[:, 0]], kinds, np.roll(radii, RAYS // 4, axis=1))
    assert_same(original, quarter, but=["orientation"])
    mirrored = described(
        np.c_[xy[:, 0], SIDE - xy[:, 1]], kinds, np.roll(radii[:, ::-1], 1, axis=1)
    )
    assert_same(original, mirrored, but=["orientation", "hu_7"])


def test_turning_a_density_map_swaps_its_directions():
    levels = np.random.default_rng(0).poisson(8, (20, 20))
    one, turned = texture(levels), texture(np.rot90(levels))
    assert (turned["contrast_down"], turned["entropy_diagonal"]) == pytest.approx(
        (one["contrast_across"], one["entropy_antidiagonal"])
    )


@pytest.mark.filterwarnings("error")
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3), st.booleans()), max_size=9))
def test_few_doubled_or_aligned_cells_give_every_feature_and_no_infinity(rows):
    table = np.array(rows, float).reshape(-1, 3)
    found = described(table[:, :2] * 5, table[:, 2] > 0, np.full((len(rows), RAYS), 3.0))
    assert len(found) == 19 + 350 + 3 * 240
    assert not np.isinf(list(found.values())).any()


def test_a_slide_has_the_papers_numbers_of_features(synthetic_result):
    found = slide_features(synthetic_result, list(Family), FeatureOptions(), TilePool(2))
    assert list(found) == feature_names()
    assert list(Counter(name.split(".")[0] for name in found).values()) == [
        76,
        1400,
        960,
        960,
        960,
        260,
    ]
    density = synthetic_result.measurements["til_density"].value
    assert found["dentil.lymphocyte_density.mean"] * 1e6 == pytest.approx(density, rel=0.5)
