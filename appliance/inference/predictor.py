"""A predictor's graph, with what its manifest adds: calibration, percentiles and drivers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from appliance.domain.result import ModelUsed
from appliance.inference.manifests import PredictorInput, PredictorManifest
from appliance.inference.network import CPU, open_session
from appliance.inference.packs import Pack

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Predictor:
    manifest: PredictorManifest
    session: Any

    @classmethod
    def load(cls, pack: Pack[PredictorManifest]) -> "Predictor":
        return cls(pack.manifest, open_session(pack.verified(pack.manifest.graph), CPU))

    @property
    def used(self) -> ModelUsed:
        manifest = self.manifest
        return ModelUsed(manifest.name, manifest.version, manifest.graph.sha256, CPU)

    def scores(self, rows: ArrayLike) -> Floats:
        """Of rows of inputs as this site measures them."""
        columns = zip(self.manifest.inputs, np.asarray(rows, np.float64).T, strict=True)
        x = np.column_stack([_calibrated(each, column) for each, column in columns])
        return np.ravel(self.session.run(["score"], {"x": x})[0])

    def percent(self, scores: Floats) -> Floats:
        """A percentile of risk, or a probability."""
        groups = self.manifest.risk_groups
        return 100 * (rank_among(scores, groups.score_quantiles) if groups else scores)

    def effects(self, row: Floats) -> Floats:
        """For each input, how far the estimate lies above what it would be with a typical value."""
        typical = [
            np.median(each.site_quantiles or each.quantiles) for each in self.manifest.inputs
        ]
        swapped = np.where(np.eye(len(row), dtype=bool), typical, row)
        own, *others = self.percent(self.scores(np.vstack([row, swapped])))
        return own - np.array(others)


def rank_among(values: Floats, quantiles: list[float]) -> Floats:
    """From 0 to 1. A value that many share, such as no TLS at all, takes their middle rank."""
    distinct, level = np.unique(quantiles, return_inverse=True)
    ranks = np.bincount(level, np.linspace(0, 1, len(quantiles))) / np.bincount(level)
    return np.interp(values, distinct, ranks)


def _calibrated(entry: PredictorInput, values: Floats) -> Floats:
    if entry.site_quantiles is None:
        return values
    steps = np.linspace(0, 1, len(entry.quantiles))
    return np.interp(rank_among(values, entry.site_quantiles), steps, entry.quantiles)
