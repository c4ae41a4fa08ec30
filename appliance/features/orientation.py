"""39 measures of how the long axes of neighbouring nuclei agree."""

import numpy as np

from appliance.features.cooccurrence import haralick
from appliance.features.neighbours import CellGraph
from appliance.features.statistics import Features, Floats

BINS = 18
HALVED = {"sum_mean": 2, "sum_variance": 4}
"""The paper describes the mean of two bins, not their sum."""


def orientation(xy: Floats, degrees: Floats, radius: float) -> Features:
    """Each connected group enters 1 for each pair of bins that occur in it, and weighs by size."""
    graph = CellGraph.of(xy, radius)
    sizes = graph.component_sizes
    occurs = np.zeros((len(sizes), BINS), bool)
    occurs[graph.component, (degrees * BINS / 180).astype(int) % BINS] = True
    varied = occurs.sum(axis=1) > 1
    # Many groups have the same bins, and so the same table.
    _, first, pattern = np.unique(occurs[varied] @ (1 << np.arange(BINS)), True, True)
    distinct = occurs[varied][first]
    tables = np.triu(distinct[:, :, None] & distinct[:, None, :])
    measures = haralick(tables / tables.sum(axis=(1, 2), keepdims=True))
    del measures["variance"]
    features: Features = {}
    for name, whole in measures.items():
        values = whole[pattern] / HALVED.get(name, 1)
        weights = sizes[varied] / max(sizes[varied].sum(), 1)
        mean = weights @ values
        features[f"orientation_{name}_mean"] = float(mean)
        features[f"orientation_{name}_std"] = float(np.sqrt(weights @ (values - mean) ** 2))
        features[f"orientation_{name}_range"] = float(np.ptp(values)) if len(values) else 0.0
    return features
