"""Counts of found, labelled and matched things, and the scores that follow from them."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Tally:
    matched: int = 0
    found: int = 0
    labelled: int = 0

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.matched + other.matched, self.found + other.found, self.labelled + other.labelled
        )

    @property
    def precision(self) -> float:
        return self.matched / self.found if self.found else math.nan

    @property
    def recall(self) -> float:
        return self.matched / self.labelled if self.labelled else math.nan

    @property
    def f1(self) -> float:
        """Over pixels, this is the Dice coefficient."""
        both = self.found + self.labelled
        return 2 * self.matched / both if both else math.nan
