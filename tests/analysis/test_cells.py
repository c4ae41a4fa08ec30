"""On drawn tissue these show that cells are carried through whole, not that they are right."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree

import appliance
from appliance.analysis.cells import CPU_TILE_PX
from appliance.analysis.colour import colour_of
from appliance.analysis.context import decide_kinds, read_tissue
from appliance.analysis.tiling import GRAIN_PX, TilePool, plan_batches
from appliance.domain.cells import CellKind
from appliance.domain.choices import Device
from appliance.domain.errors import InputError
from appliance.domain.geometry import Spacing
from appliance.inference.network import Network
from appliance.inference.packs import open_pack
from appliance.inference.registry import SHIPPED
from appliance.slides.plain import slide_of_array
from testkit.devices import as_on_gpu


@pytest.fixture(scope="module")
def network():
    return Network.load(open_pack(SHIPPED / "cells"), Device.CPU)


@pytest.fixture(scope="module")
def batching():
    return as_on_gpu(open_pack(SHIPPED / "cells"))


@pytest.fixture(scope="module")
def crowded(drawing):
    return drawing.rgb[1024:2048, 2400:3424]


def classes_of(rgb, network):
    everywhere = np.ones(np.floor_divide(rgb.shape[:2], GRAIN_PX), bool)
    slide = slide_of_array(rgb, Spacing.square(0.5))
    return read_tissue(slide, everywhere, colour_of(rgb), network, TilePool(2))


def cells_of(rgb, network):
    return classes_of(rgb, network).cells(network.pack.manifest, Spacing.square(0.5))


def unmatched(xy, others, within=4):
    return int((KDTree(others).query(xy)[0] > within).sum())


@given(st.integers(0, 1000), st.integers(1, 200), st.integers(1, 200), st.booleans())
def test_tiles_cover_all_tissue_exactly_once(network, batching, seed, width, height, gpu):
    tissue = cv2.resize(np.random.default_rng(seed).random((7, 7)), (width, height)) > 0.6
    covered = np.zeros((300, 300), int)
    for batch in plan_batches(tissue, batching if gpu else network, CPU_TILE_PX):
        assert len({(tile.width, tile.height) for tile in batch}) == 1
        for tile in batch:
            covered[tile.reduced(GRAIN_PX).slices] += 1
    assert covered.max() <= 1
    assert covered[:height, :width][tissue].all()


def test_a_slanting_biopsy_is_tiled_tightly(network):
    tissue = cv2.line(np.zeros((800, 800), np.uint8), (50, 60), (750, 700), 1, 60) > 0
    pixels = sum(tile.grown(32).area for (tile,) in plan_batches(tissue, network, CPU_TILE_PX))
    assert pixels < 1.6 * tissue.sum() * GRAIN_PX**2


def test_no_cell_is_lost_or_doubled_at_a_seam(crowded, network, monkeypatch):
    whole = cells_of(crowded, network)
    monkeypatch.setattr("appliance.analysis.cells.CPU_TILE_PX", 128)
    tiled = cells_of(crowded, network)
    assert len(whole) > 1500
    assert not KDTree(tiled.xy).query_pairs(3.5)
    # A tile's context is finite, so a peak right at the threshold may fall to either side of it,
    # and a large nucleus's flat peak may move within it.
    assert unmatched(whole.xy[whole.score > 0.45], tiled.xy, within=5) == 0
    assert unmatched(tiled.xy[tiled.score > 0.45], whole.xy, within=5) == 0


def test_the_context_network_leaves_no_seam(drawing, network, monkeypatch):
    rgb = drawing.rgb[640:2240, 640:2240]
    whole = classes_of(rgb, network)
    monkeypatch.setattr("appliance.analysis.context.TILE_PX", 24)
    tiled = classes_of(rgb, network)
    assert len(np.unique(whole.compartment)) > 1
    assert (whole.compartment != tiled.compartment).mean() < 0.001
    np.testing.assert_allclose(whole.rows["chances"], tiled.rows["chances"], atol=0.02)


@pytest.mark.parametrize(
    ("chances", "kind"),
    [
        ((0.3, 0.4, 0.05, 0.25, 0), CellKind.LYMPHOCYTE),
        ((0.25, 0.4, 0.05, 0.3, 0), CellKind.PLASMA_CELL),
        ((0.45, 0.3, 0.25, 0, 0), CellKind.EPITHELIAL),
        ((0.1, 0.4, 0.25, 0, 0.25), CellKind.OTHER),
    ],
)
def test_doubt_between_the_kinds_of_til_does_not_lose_a_til(chances, kind):
    classes = ["lymphocyte", "epithelial", "other", "plasma_cell", "other"]
    assert decide_kinds(np.array([chances], np.float16), classes, 0.5).tolist() == [kind.code]


def test_the_gpus_arithmetic_and_tiles_give_the_cpus_cells(crowded, network, batching):
    one, other = cells_of(crowded, network), cells_of(crowded, batching)
    assert unmatched(one.xy, other.xy) + unmatched(other.xy, one.xy) < 0.003 * len(one)
    assert np.bincount(other.kind_code)[0] == pytest.approx(
        np.bincount(one.kind_code)[0], rel=0.003
    )


@pytest.mark.parametrize("mpp", [0.25, 0.5, 0.6])
def test_cells_come_back_in_the_pixels_of_the_image_given(drawing, mpp):
    scale, corner = 0.5 / mpp, np.array([1900, 1100])
    rgb = cv2.resize(
        drawing.rgb[1100:1900, 1900:3000], None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC
    )
    cells = appliance.detect_cells(rgb, mpp)
    distance, nearest = KDTree(drawing.xy).query(cells.xy / scale + corner)
    assert len(cells) > 600
    assert np.median(distance) < 1.2
    assert (cells.kind == drawing.kind[nearest]).mean() > 0.7


def test_glass_has_no_cells():
    cells = appliance.detect_cells(np.full((70, 90, 3), 245, np.uint8), 0.5)
    assert (cells.xy.shape, cells.kind.shape) == ((0, 2), (0,))


@pytest.mark.parametrize(
    "image", [np.zeros((9, 9), np.uint8), np.zeros((9, 9, 3)), np.zeros((0, 9, 3), np.uint8)]
)
def test_an_image_of_the_wrong_kind_is_named(image):
    with pytest.raises(InputError, match="uint8"):
        appliance.detect_cells(image, 0.5)
