"""Each family on cases that can be worked out by hand, or that another library can check."""

import csv
import itertools

import cv2
import mahotas
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.sparse.csgraph import minimum_spanning_tree, shortest_path
from scipy.spatial import Voronoi
from scipy.spatial.distance import cdist, pdist
from scipy.stats import kurtosis, skew

from appliance.domain.cells import RAY_ANGLES, RAY_DIRECTIONS
from appliance.features.clusters import cluster_graph, run_lengths
from appliance.features.dentil import dentil
from appliance.features.families import typical_tiles
from appliance.features.neighbours import CellGraph
from appliance.features.orientation import orientation
from appliance.features.shape import PIXEL_UM, Shapes
from appliance.features.spatil import spatil
from appliance.features.statistics import over_tiles, summarise
from appliance.features.tessellation import global_graphs
from appliance.features.texture import DIRECTIONS, density_map, texture
from appliance.features.tile import Tile

AUTHORS_NAMES = {
    "lymphocyte_density": "#Lymp/TissueArea",
    "lymphocyte_cover": "LympTotalArea/TissueArea",
    "lymphocyte_share": "#Lymp/#TotalNuclei",
    "highly_grouped": "NumHighlyGroupedLymp",
    "lymphocytes_per_hull_area": "#Lymp/TotalConvHullArea",
    "hull_share": "LympConvHullArea/TotalConvHullArea",
    "hull_overlap": "IntersectedAreaConvHullLymp&NonLymp",
    **{
        f"{ours}_{statistic}": statistic.replace("mean", "avg").capitalize() + theirs
        for ours, theirs in (("grouping", "LympGroupingFactor"), ("grid_count", "DensityMatrixVal"))
        for statistic in ("max", "min", "mean", "std", "median", "mode")
    },
}


def has(features, **expected):
    assert {name: features[name] for name in expected} == pytest.approx(expected, abs=1e-9)


def square(x, y, side):
    return np.array([(0, 0), (side, 0), (0, side), (side, side)], float) + np.array([x, y])


def test_dentil_matches_its_authors_example(data):
    folder = data / "dentil_example"
    nuclei, (published,) = (
        list(csv.DictReader((folder / name).read_text().splitlines()))
        for name in ("nuclei_classification_results.csv", "tile_features.csv")
    )
    bright = (np.asarray(Image.open(folder / "image.png").convert("L")) > 220).view(np.uint8)
    tissue = cv2.morphologyEx(bright, cv2.MORPH_OPEN, np.ones((3, 3)), iterations=2) == 0
    xy = np.array([(n["x"], n["y"]) for n in nuclei], float)
    is_lymphocyte = np.array([n["nuclei_type"] == "immune" for n in nuclei])
    areas = np.array([n["nuclei_area"] for n in nuclei], float)
    found = dentil(Tile(xy, is_lymphocyte, 512, tissue.sum(), areas), reach=200)
    assert len(found) == 19
    for ours, theirs in AUTHORS_NAMES.items():
        tolerance = 1e-3 if "TissueArea" in theirs else 1e-9
        assert found[ours] == pytest.approx(float(published[theirs]), rel=tolerance), ours


def test_dentil_of_a_square_inside_a_square():
    xy = np.concatenate([square(41, 41, 10), square(10, 10, 80)])
    found = dentil(Tile(xy, np.arange(8) < 4, 100, 8000, np.full(8, 20.0)), reach=12)
    has(found, lymphocyte_density=4 / 8000, lymphocyte_cover=0.01, lymphocyte_share=0.5)
    has(found, grouping_mean=0.2, hull_share=100 / 6400, hull_overlap=100, grid_count_max=4)


def test_spatil_of_two_overlapping_squares_and_a_far_one():
    line = [(200, 200), (205, 200), (210, 200)]
    xy = np.concatenate([square(0, 0, 10), line, square(5, 5, 10), square(100, 100, 8)])
    found = spatil(Tile(xy, np.arange(15) < 7, 512, 1), radius=13.9)
    assert len(found) == 350
    has(found, lymphocyte_clusters=1, other_clusters=2, other_cluster_area_sum=164)
    has(found, lymphocyte_cluster_density_mean=0.04, overlap_area_sum=25, overlap_of_both_mean=0.25)
    has(
        found,
        other_share_of_5_around_lymphocyte_mean=1,
        lymphocyte_share_of_1_around_other_mean=0.5,
    )
    has(found, other_cluster_grouping_mean=1 / np.hypot(94, 94), group_overlap_area=0)


def test_the_graphs_of_a_regular_grid():
    found = global_graphs(np.array(list(itertools.product(range(5, 50, 10), repeat=2)), float), 50)
    assert len(found) == 51
    has(found, voronoi_area_mean=100, voronoi_perimeter_mean=40, voronoi_total_area=900)
    has(found, delaunay_area_mean=50, delaunay_side_min_over_max=0.5**0.5, tree_edge_mean=10)
    has(found, tree_edge_disorder=0, within_7500nm_mean=0, within_12500nm_mean=80 / 25)
    has(found, nearest_3_mean=30 + 4 * (200**0.5 - 10) / 25)


@given(st.integers(0, 1000))
def test_voronoi_cells_and_the_tree_agree_with_scipy(seed):
    xy = np.random.default_rng(seed).uniform(0, 100, (60, 2))
    diagram = Voronoi(xy)
    cells = [diagram.vertices[region] for region in diagram.regions if region and -1 not in region]
    cells = [corners for corners in cells if ((corners >= 0) & (corners <= 100)).all()]
    has(
        global_graphs(xy, 100),
        voronoi_area_std=np.std(
            [shapely.MultiPoint(corners).convex_hull.area for corners in cells]
        ),
        voronoi_chord_mean=np.concatenate([pdist(corners) for corners in cells]).mean(),
        tree_edge_mean=minimum_spanning_tree(cdist(xy, xy)).data.mean(),
    )


def test_the_cluster_graph_of_a_chain_a_triangle_and_a_loner():
    triangle = [(100, 0), (106, 0), (103, 4)]
    found = cluster_graph(np.array([(0, 0), (7, 0), (14, 0), *triangle, (200, 0)], float), 8)
    assert len(found) == 26
    has(found, cluster_edges=5, cluster_mean_degree=10 / 7, cluster_diameter=14, cluster_radius=5)
    has(found, cluster_eccentricity=(14 + 7 + 14 + 6 + 6 + 5) / 7, cluster_path_length=44 / 6)
    has(found, cluster_clustering=3 / 7, cluster_clustering_of_joined=0.5, cluster_components=2)
    has(found, cluster_isolated=1, cluster_ends=2, cluster_central=1, cluster_largest_share=3 / 7)


@given(st.integers(0, 1000))
def test_shortest_paths_agree_with_scipy(seed):
    xy = np.random.default_rng(seed).uniform(0, 50, (70, 2))
    paths = shortest_path(CellGraph.of(xy, 8).adjacency)
    finite = np.where(np.isfinite(paths), paths, 0)
    has(
        cluster_graph(xy, 8),
        cluster_eccentricity=finite.max(axis=1).mean(),
        cluster_path_length=finite[finite > 0].mean(),
    )


def test_runs_through_chains_and_stars():
    def four(cells):
        return np.concatenate([np.add(cells, (100.0 * n, 0)) for n in range(4)])

    chains = run_lengths(four([(0, 0), (9, 0), (18, 0)]), 9.7)
    assert len(chains) == 24
    has(chains, run_long_emphasis_mean=9, run_short_emphasis_mean=1 / 9, run_share_mean=1 / 3)
    stars = run_lengths(four([(0, 0), (9, 0), (-9, 0), (0, 9)]), 9.7)
    has(stars, run_long_emphasis_mean=9, run_nonuniformity_mean=3, run_share_mean=3 / 4)


def ellipse(a, b, degrees=0):
    angles = RAY_ANGLES - np.radians(degrees)
    return (a * b / np.hypot(b * np.cos(angles), a * np.sin(angles)))[None]


def test_the_shape_of_a_round_nucleus():
    shapes = Shapes.of(ellipse(4, 4))
    found, side = {name: values[0] for name, values in shapes.measures.items()}, np.sin(np.pi / 16)
    assert len(shapes.summary(np.ones(1, bool))) == 100
    has(
        found,
        area_ratio=8 * np.sin(np.pi / 8) / np.pi,
        distance_ratio=1,
        distance_std=0,
        smoothness=0,
    )
    has(
        found,
        long_short_ratio=np.cos(np.pi / 16),
        perimeter_ratio=64 * np.tan(np.pi / 16),
        hu_2=0,
        fourier_1=0,
    )
    has(found, hu_1=(4 / PIXEL_UM) / (32 * side))
    assert found["fractal_dimension"] == pytest.approx(1, abs=0.05)


def test_hu_moments_agree_with_opencv_on_the_drawn_outline():
    radii = ellipse(12, 8, 30) * (1 + 0.1 * np.cos(3 * RAY_ANGLES))
    corners = (radii[0, :, None] * RAY_DIRECTIONS / PIXEL_UM + 80) * 16
    line = cv2.polylines(
        np.zeros((2560, 2560), np.uint8), [corners.round().astype(np.int32)], True, 255, 16
    )
    drawn = cv2.resize(line, (160, 160), interpolation=cv2.INTER_AREA) / 255
    expected = cv2.HuMoments(
        cv2.moments(drawn * (shapely.LinearRing(corners / 16).length / drawn.sum()))
    )
    measures = Shapes.of(radii).measures
    assert [measures[f"hu_{n}"][0] for n in (1, 2, 3)] == pytest.approx(
        expected.ravel()[:3], rel=0.15
    )


@pytest.mark.parametrize("degrees", [5, 45, 100, 170])
def test_the_long_axis(degrees):
    assert Shapes.of(ellipse(6, 4, degrees)).orientation_degrees[0] == pytest.approx(degrees, abs=1)


def test_orientation_of_one_pair_three_bins_apart():
    """Its table has a third each at (0, 0), (0, 3) and (3, 3). The aligned pair is skipped."""
    found = orientation(
        np.array([(0, 0), (5, 0), (50, 0), (55, 0)], float), np.array([5, 35, 91, 92]), 6.25
    )
    assert len(found) == 39
    has(
        found,
        orientation_contrast_mean=3,
        orientation_difference_mean_mean=1,
        orientation_energy_mean=1 / 3,
    )
    has(
        found,
        orientation_entropy_mean=np.log(3),
        orientation_sum_mean_mean=1.5,
        orientation_correlation_mean=0.5,
    )
    has(found, orientation_inverse_difference_mean=0.7, orientation_contrast_range=0)


@given(st.integers(0, 1000), st.integers(2, 25))
def test_haralick_agrees_with_mahotas(seed, mean):
    levels = np.random.default_rng(seed).poisson(mean * np.linspace(0.2, 1.5, 20), (20, 20))
    found = np.reshape(list(texture(levels).values()), (13, len(DIRECTIONS))).T
    assert found == pytest.approx(
        mahotas.features.haralick(levels, use_x_minus_y_variance=True), abs=1e-6
    )


def test_the_texture_of_stripes():
    xy = np.array([(x, y) for x in range(25, 1000, 100) for y in range(25, 1000, 50)], float)
    has(
        texture(density_map(xy)),
        contrast_across=1,
        contrast_down=0,
        correlation_across=-1,
        entropy_down=1,
    )


@given(st.lists(st.integers(-50, 50), min_size=2, max_size=12, unique=True))
def test_moments_agree_with_scipy_and_missing_tiles_are_skipped(values):
    expected = {
        "skewness": skew(values),
        "kurtosis": kurtosis(values, fisher=False),
        "median": np.median(values),
    }
    has(summarise("v", values), **{f"v_{name}": value for name, value in expected.items()})
    tiles = [{"v": value} for value in (*values, np.nan)]
    has(
        over_tiles(["v"], tiles, list(expected)),
        **{f"v.{name}": value for name, value in expected.items()},
    )


def test_the_typical_tiles_are_not_the_odd_ones():
    random = np.random.default_rng(0)
    table = random.normal(0, np.where(np.arange(50) < 30, 0.1, 5)[:, None], (50, 8))
    chosen = typical_tiles([dict(enumerate(row)) for row in table])
    assert len(chosen) == 10
    assert max(chosen) < 30
