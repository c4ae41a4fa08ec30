"""95% bootstrap intervals."""

from dataclasses import astuple

import numpy as np

from appliance.training.tally import Tally

RESAMPLES = 2000
FEWEST_UNITS = 8
"""Resampling fewer images or slides than this gives an interval that means nothing."""


def tally_interval(tallies, score):
    """Of a score such as `Tally.f1` over the summed tallies, which are resampled whole."""
    if len(tallies) < FEWEST_UNITS:
        return None
    counts = np.array([astuple(tally) for tally in tallies])
    draws = np.random.default_rng(0).integers(len(counts), size=(RESAMPLES, len(counts)))
    scores = [score(Tally(*total)) for total in counts[draws].sum(axis=1).tolist()]
    return np.nanpercentile(scores, (2.5, 97.5)).tolist()


def scored(name, tallies, scores):
    """The figures and the intervals of some scores, each named `name` and then its own name."""
    total = sum(tallies, Tally())
    return (
        {f"{name} {label}": score(total) for label, score in scores.items()},
        {f"{name} {label}": tally_interval(tallies, score) for label, score in scores.items()},
    )
