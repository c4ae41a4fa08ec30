"""26 measures of the cell graph's clusters, and 24 of the runs of cells through them."""

import numpy as np
from scipy.sparse import csr_array

from appliance.features.neighbours import CellGraph
from appliance.features.paths import Indices, run_counts, shortest_paths
from appliance.features.statistics import Features, Floats, prefixed, ratio, summarise

RUN_MEASURES = ("short_emphasis", "long_emphasis", "nonuniformity", "share")
RUN_STATISTICS = ("mean", "median", "std", "range", "kurtosis", "skewness")
FEWEST_GROUPS = 4


def cluster_graph(xy: Floats, radius: float) -> Features:
    graph = CellGraph.of(xy, radius)
    n = len(xy)
    longest, most, total, paths = shortest_paths(*_edges(graph), graph.adjacency.data).T
    degree = np.diff(graph.adjacency.indptr)
    sizes = graph.component_sizes
    joined = degree > 0
    least = longest[joined].min() if joined.any() else 0.0
    central = int((joined & np.isclose(longest, least)).sum())
    links = csr_array((np.ones(graph.adjacency.nnz), *_edges(graph)[::-1]), (n, n))
    triangles = (links @ links * links).sum(axis=1) / 2
    clustering = triangles / np.maximum(degree * (degree - 1) / 2, 1)
    features = {
        "cells": n,
        "edges": len(graph.pairs),
        "mean_degree": ratio(degree.sum(), n),
        "eccentricity": ratio(longest.sum(), n),
        "diameter": longest.max(initial=0),
        "radius": least,
        "eccentricity_90": ratio(most.sum(), n),
        "diameter_90": most.max(initial=0),
        "radius_90": most[joined].min() if joined.any() else 0.0,
        "path_length": ratio(total.sum(), paths.sum()),
        "clustering": ratio(clustering.sum(), n),
        "clustering_with_self": ratio(
            ((degree + triangles) / np.maximum(degree * (degree + 1) / 2, 1)).sum(), n
        ),
        "clustering_of_joined": ratio(clustering.sum(), joined.sum()),
        "components": (sizes > 1).sum(),
        "largest_share": ratio(sizes.max(initial=0), n),
        "component_size": ratio(sizes[graph.component[joined]].sum(), joined.sum()),
        "isolated": n - joined.sum(),
        "isolated_share": ratio(n - joined.sum(), n),
        "ends": (degree == 1).sum(),
        "end_share": ratio((degree == 1).sum(), n),
        "central": central,
        "central_share": ratio(central, n),
        **summarise("edge", graph.lengths, ("mean", "std", "skewness", "kurtosis")),
    }
    return prefixed("cluster_", {name: float(value) for name, value in features.items()})


def run_lengths(xy: Floats, radius: float) -> Features:
    graph = CellGraph.of(xy, radius)
    starts, targets = _edges(graph)
    order = np.argsort(graph.component)
    ends = graph.component_sizes.cumsum()
    # Most groups are mere pairs: one run through two cells.
    rows = [(1 / 4, 4.0, 1.0, 1 / 2)] * int((graph.component_sizes == 2).sum())
    for group in np.flatnonzero(graph.component_sizes > 2):
        size = graph.component_sizes[group]
        runs = run_counts(starts, targets, order[ends[group] - size : ends[group]])
        total = runs.sum()
        squares = np.arange(1, size + 1) ** 2
        rows.append(
            (
                runs @ (1 / squares) / total,
                runs @ squares / total,
                runs @ runs / total,
                total / size,
            )
        )
    table = np.reshape(rows if len(rows) >= FEWEST_GROUPS else [], (-1, len(RUN_MEASURES)))
    features: Features = {}
    for name, values in zip(RUN_MEASURES, table.T, strict=True):
        features |= summarise(f"run_{name}", values, RUN_STATISTICS)
    return features


def _edges(graph: CellGraph) -> tuple[Indices, Indices]:
    return graph.adjacency.indptr.astype(np.int64), graph.adjacency.indices.astype(np.int64)
