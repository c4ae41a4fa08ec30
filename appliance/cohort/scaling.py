"""Inputs brought to between 0 and 1, by what the training patients alone show."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from appliance.domain.measurements import CATALOGUE, Unit
from appliance.features.statistics import Floats

LEAST_KNOWN = 0.9
"""An input that more patients lack would make the predictor abstain too often."""


@dataclass(frozen=True, eq=False)
class Scaling:
    """Indexed by input. Densities are logged first: they span three orders of magnitude."""

    table: pd.DataFrame

    @classmethod
    def of(cls, inputs: pd.DataFrame) -> "Scaling":
        """Inputs that are constant or often missing are dropped."""
        logged = np.array([_is_density(name) for name in inputs.columns], bool)
        values = _logged(inputs.to_numpy(float), logged)
        useful = np.isfinite(values).mean(axis=0) >= LEAST_KNOWN
        values = values[:, useful]
        low, high = np.nanmin(values, axis=0), np.nanmax(values, axis=0)
        columns = {
            "logged": logged[useful],
            "low": low,
            "span": high - low,
            "median": np.nanmedian(values, axis=0),
        }
        table = pd.DataFrame(columns, index=inputs.columns[useful])
        return cls(table[table.span > 1e-9 * np.maximum(abs(low), abs(high))])

    @property
    def names(self) -> list[str]:
        return list(self.table.index)

    def only(self, columns: np.ndarray) -> "Scaling":
        return Scaling(self.table.iloc[columns])

    def apply(self, inputs: pd.DataFrame) -> Floats:
        """A missing value takes the training median."""
        values = _logged(inputs[self.names].to_numpy(float), self.table.logged.to_numpy())
        values = np.where(np.isfinite(values), values, self.table["median"].to_numpy())
        return (values - self.table.low.to_numpy()) / self.table.span.to_numpy()


def _is_density(name: str) -> bool:
    return name in CATALOGUE and CATALOGUE[name].unit in (Unit.PER_MM2, Unit.PER_CM2)


def _logged(values: Floats, logged: np.ndarray) -> Floats:
    return np.log1p(values, out=values.copy(), where=logged)
