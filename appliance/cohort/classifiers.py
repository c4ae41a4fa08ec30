"""Every selector by every classifier. Scaling, filtering and oversampling stay in the folds."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from imblearn.over_sampling import SVMSMOTE
from numpy.typing import NDArray
from scipy.special import expit
from scipy.stats import rankdata
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier
from sklearn.feature_selection import f_classif, mutual_info_classif
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from skrebate import SURF, MultiSURF, ReliefF, SURFstar
from xgboost import XGBClassifier

from appliance.cohort.scaling import Scaling
from appliance.cohort.statistics import auc, folds
from appliance.domain.errors import InputError
from appliance.domain.geometry import Mask
from appliance.features.statistics import Floats

Pair: TypeAlias = tuple[str, str]
"""A selector and a classifier."""

REDUNDANT = 0.9
SMOTE_NEIGHBOURS = 5


def _relief(kind: Any, **options: int) -> Callable[[Floats, Mask, int], Floats]:
    return lambda x, y, _: (
        kind(categorical_threshold=2, **options).fit(x, y.astype(int)).feature_importances_
    )


SELECTORS: Mapping[str, Callable[[Floats, Mask, int], Floats]] = {
    "anova": lambda x, y, _: f_classif(x, y)[0],
    "mutual-information": lambda x, y, seed: mutual_info_classif(x, y, random_state=seed),
    "relieff": _relief(ReliefF, n_neighbors=10),
    "surf": _relief(SURF),
    "surf-star": _relief(SURFstar),
    "multisurf": _relief(MultiSURF),
}
CLASSIFIERS: Mapping[str, Callable[[int], Any]] = {
    "adaboost": lambda seed: AdaBoostClassifier(random_state=seed),
    "decision-tree": lambda seed: DecisionTreeClassifier(min_samples_leaf=5, random_state=seed),
    "random-forest": lambda seed: RandomForestClassifier(random_state=seed),
    "lda": lambda _: LinearDiscriminantAnalysis(),
    "svm": lambda _: SVC(),
    "knn": lambda _: KNeighborsClassifier(),
    "xgboost": lambda seed: XGBClassifier(
        n_estimators=60, max_depth=3, n_jobs=1, random_state=seed
    ),
}


@dataclass(frozen=True)
class Grid:
    selectors: Sequence[str] = tuple(SELECTORS)
    classifiers: Sequence[str] = tuple(CLASSIFIERS)
    keep: int = 10
    """How many inputs a selector passes on."""
    seed: int = 0

    def __post_init__(self) -> None:
        for chosen, known in ((self.selectors, SELECTORS), (self.classifiers, CLASSIFIERS)):
            if unknown := set(chosen) - set(known):
                raise InputError(f"{min(unknown)} is not one of {', '.join(known)}.")


@dataclass(frozen=True, eq=False)
class Classifier:
    scaling: Scaling
    estimator: Any

    def margins(self, inputs: pd.DataFrame) -> Floats:
        """Higher for the positive class, on the estimator's own scale."""
        x = self.scaling.apply(inputs).astype(np.float32)
        if isinstance(self.estimator, LinearDiscriminantAnalysis | SVC):
            return self.estimator.decision_function(x).astype(np.float64)
        return self.estimator.predict_proba(x)[:, 1].astype(np.float64)


@dataclass(frozen=True, eq=False)
class ProbabilityModel:
    """Oversampling skews a classifier's probabilities, so a sigmoid is fitted to real patients."""

    classifier: Classifier
    slope: float
    intercept: float
    pair: Pair
    aucs: Mapping[Pair, float]

    @property
    def scaling(self) -> Scaling:
        return self.classifier.scaling

    def scores(self, inputs: pd.DataFrame) -> Floats:
        return expit(self.slope * self.classifier.margins(inputs) + self.intercept)


def fit_best(
    inputs: pd.DataFrame, positive: Mask, sites: NDArray[Any] | None, grid: Grid
) -> ProbabilityModel:
    """The pair with the best AUC in three folds of these patients, fitted on all of them."""
    pairs = list(itertools.product(grid.selectors, grid.classifiers))
    margins = {pair: np.zeros(len(inputs)) for pair in pairs}
    aucs = dict.fromkeys(pairs, 0.0)
    for train, test in (inner := folds(positive, sites, 3, grid.seed)):
        for pair, classifier in _fit_all(inputs.iloc[train], positive[train], grid):
            margins[pair][test] = classifier.margins(inputs.iloc[test])
            aucs[pair] += auc(positive[test], margins[pair][test]) / len(inner)
    best = max(aucs, key=aucs.__getitem__)
    ((_, classifier),) = _fit_all(
        inputs, positive, Grid([best[0]], [best[1]], grid.keep, grid.seed)
    )
    centre = margins[best].mean()
    spread = margins[best].std() or 1.0
    sigmoid = LogisticRegression().fit((margins[best][:, None] - centre) / spread, positive)
    slope = max(float(sigmoid.coef_[0, 0]), 0.01) / spread  # Never turn a useless model round.
    return ProbabilityModel(
        classifier, slope, float(sigmoid.intercept_[0]) - slope * centre, best, aucs
    )


def without_redundant(x: Floats) -> NDArray[np.intp]:
    """The columns left when each is dropped whose rank correlation with a kept one is too high."""
    ranks = rankdata(x, axis=0)
    ranks = (ranks - ranks.mean(axis=0)) / (ranks.std(axis=0) * np.sqrt(len(x)))
    alike = np.abs(ranks.T @ ranks) > REDUNDANT
    keep = np.ones(x.shape[1], bool)
    for column in range(len(keep)):
        keep[column + 1 :] &= ~(keep[column] & alike[column, column + 1 :])
    return np.flatnonzero(keep)


def _fit_all(inputs: pd.DataFrame, positive: Mask, grid: Grid) -> Iterator[tuple[Pair, Classifier]]:
    scaling = Scaling.of(inputs)
    if not scaling.names:
        raise InputError("No input is known for nine patients in ten and varies between them.")
    scaling = scaling.only(without_redundant(scaling.apply(inputs)))
    x = scaling.apply(inputs)
    for selector in grid.selectors:
        merit = np.nan_to_num(SELECTORS[selector](x, positive, grid.seed))
        kept = np.argsort(-merit, kind="stable")[: grid.keep]
        balanced = _balanced(x[:, kept].astype(np.float32), positive, grid.seed)
        for name in grid.classifiers:
            yield (
                (selector, name),
                Classifier(scaling.only(kept), CLASSIFIERS[name](grid.seed).fit(*balanced)),
            )


def _balanced(
    x: NDArray[np.float32], positive: Mask, seed: int
) -> tuple[NDArray[Any], NDArray[Any]]:
    y = positive.astype(int)
    rarer = min(positive.sum(), (~positive).sum())
    smote = SVMSMOTE(
        k_neighbors=min(SMOTE_NEIGHBOURS, rarer - 1),
        m_neighbors=min(10, len(y) - 1),
        random_state=seed,
    )
    try:
        return smote.fit_resample(x, y)
    except ValueError:  # It takes every rare patient for noise, and has none to interpolate from.
        return x, y
