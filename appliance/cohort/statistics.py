"""Survival and ranking statistics, quick enough to run inside folds and permutations."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from lifelines import CoxPHFitter
from lifelines.exceptions import ConvergenceError, ConvergenceWarning
from numpy.typing import NDArray
from scipy.stats import chi2, norm, rankdata
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

from appliance.domain.geometry import Mask
from appliance.domain.predictions import Interval
from appliance.features.statistics import Floats

Rows = NDArray[np.intp]

RESAMPLES = 500


@dataclass(frozen=True, eq=False)
class Survival:
    years: Floats
    died: Mask

    @classmethod
    def of(cls, facts: pd.DataFrame) -> "Survival":
        return cls(facts.os_years.to_numpy(float), facts.os_event.to_numpy(bool))

    def __getitem__(self, rows: NDArray[Any]) -> "Survival":
        return Survival(self.years[rows], self.died[rows])

    def concordance(self, risk: Floats) -> float:
        """Harrell's C. Whoever is censored on the day of a death has outlived it."""
        dead = self.years[self.died, None]
        dead_risk = risk[self.died, None]
        outlived = (self.years > dead) | ((self.years == dead) & ~self.died)
        agreement = ((dead_risk > risk) & outlived).sum() + (
            (dead_risk == risk) & outlived
        ).sum() / 2
        return float(agreement / outlived.sum()) if outlived.any() else 0.5

    def log_rank(self, high: Mask) -> tuple[float, float]:
        """The p-value, and the ratio of the groups' observed over expected deaths."""
        times, deaths = np.unique(self.years[self.died], return_counts=True)
        at_risk, high_at_risk = (
            len(y) - np.searchsorted(np.sort(y), times) for y in (self.years, self.years[high])
        )
        share = high_at_risk / at_risk
        observed = (self.died & high).sum()
        expected = deaths @ share
        variance = (
            deaths * share * (1 - share) * (at_risk - deaths) / np.maximum(at_risk - 1, 1)
        ).sum()
        if not variance:
            return 1.0, 1.0
        ratio = observed / expected * (deaths.sum() - expected) / max(deaths.sum() - observed, 0.5)
        return float(chi2.sf((observed - expected) ** 2 / variance, 1)), float(ratio)

    def curve(self) -> tuple[Floats, Floats]:
        """Kaplan and Meier's share alive from each time on, to the end of follow-up."""
        times, deaths = np.unique(self.years[self.died], return_counts=True)
        alive = np.cumprod(
            np.r_[1, 1 - deaths / (len(self.years) - np.searchsorted(np.sort(self.years), times))]
        )
        return np.r_[0, times, self.years.max(initial=0)], np.r_[alive, alive[-1]]

    def median_years(self, otherwise: float) -> float:
        times, alive = self.curve()
        return float(times[alive <= 0.5][0]) if alive[-1] <= 0.5 else otherwise

    def cox(self, covariates: pd.DataFrame) -> pd.DataFrame | None:
        """Hazard ratio, its limits and p for each covariate; None where the fit has no solution."""
        frame = covariates.astype(float).assign(years=self.years, died=self.died)
        try:
            # Its advice is for programmers, but a search that did not settle gives no figure.
            with warnings.catch_warnings(action="ignore"):
                warnings.filterwarnings("error", "Newton-Raphson", ConvergenceWarning)
                summary = CoxPHFitter().fit(frame, "years", "died").summary
        except (ConvergenceError, ConvergenceWarning):
            return None
        return summary[["exp(coef)", "exp(coef) lower 95%", "exp(coef) upper 95%", "p"]]

    def hazard_ratio(self, high: Mask) -> Interval | None:
        if not (self.died[high].any() and self.died[~high].any()):
            return None
        table = self.cox(pd.DataFrame({"high": high}))
        return (
            None
            if table is None or not np.isfinite(table.iloc[0]).all()
            else _rounded(*table.iloc[0, :3])
        )


def auc(positive: Mask, score: Floats) -> float:
    count = int(positive.sum())
    others = int((~positive).sum())
    if not (count and others):
        return 0.5
    return float((rankdata(score)[positive].sum() - count * (count + 1) / 2) / (count * others))


def mann_whitney(first: pd.DataFrame, second: pd.DataFrame) -> Floats:
    """Each column's asymptotic p. With gaps, scipy takes the thousands of columns one by one."""
    ranks = pd.concat([first, second]).rank()
    m = first.count()
    n = second.count()
    excess = (ranks.iloc[: len(first)].sum() - m * (m + n + 1) / 2).abs()
    z = (excess - 0.5) / np.sqrt(ranks.var() * m * n / (m + n))
    return np.minimum(2 * norm.sf(z.astype(float)), 1.0).astype(np.float64)


def bootstrap(statistic: Callable[[Rows], float], size: int, seed: int = 0) -> Interval:
    """Over patients."""
    random = np.random.default_rng(seed)
    draws = [statistic(random.integers(size, size=size)) for _ in range(RESAMPLES)]
    return _rounded(statistic(np.arange(size)), *np.percentile(draws, (2.5, 97.5)))


def c_index(survival: Survival, risk: Floats) -> Interval:
    return bootstrap(lambda rows: survival[rows].concordance(risk[rows]), len(risk))


def auc_interval(positive: Mask, score: Floats) -> Interval:
    return bootstrap(lambda rows: auc(positive[rows], score[rows]), len(score))


def folds(
    outcome: Mask, sites: NDArray[Any] | None, count: int, seed: int
) -> list[tuple[Rows, Rows]]:
    """With like shares of the outcome and, where sites are given, no site on both sides."""
    kind = StratifiedKFold if sites is None else StratifiedGroupKFold
    return list(kind(count, shuffle=True, random_state=seed).split(outcome, outcome, sites))


def _rounded(*values: float) -> Interval:
    return Interval(*(round(float(value), 3) for value in values))
