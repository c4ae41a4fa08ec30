"""How well the machine's own results agree with a laboratory's pathologists."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from typing import TypeAlias
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from appliance.domain.errors import InputError
from appliance.domain.measurements import CATALOGUE, Unit
from appliance.domain.predictions import Interval
from appliance.results.files import SUMMARY, read_summary
from appliance.results.summary import Summary
from appliance.tables.reading import Table, key, read_table
from appliance.tables.values import numbers

Pairs: TypeAlias = NDArray[np.float64]
"""A row per slide, and two readings of it."""

SCORED = [name for name, each in CATALOGUE.items() if each.unit is not Unit.CATEGORY]
LEAST_SLIDES = 10
RESAMPLES = 2000


@dataclass(frozen=True)
class Agreement:
    measurement: str
    between: str
    slides: int
    unmeasured: int
    """Slides that only the second of the two has a value for."""
    icc: Interval | None = None
    bias: Interval | None = None
    """The first minus the second, with Bland and Altman's 95% limits of agreement."""

    def __str__(self) -> str:
        counted = f"{self.slides} slides" + f", {self.unmeasured} unmeasured" * bool(
            self.unmeasured
        )
        if self.bias is None:
            return f"{counted}: at least {LEAST_SLIDES} are needed"
        limits = f"{self.bias.low:+.3g} to {self.bias.high:+.3g}"
        return f"{counted}; ICC {self.icc or 'undefined'}; bias {self.bias.value:+.3g} ({limits})"


def agreements(readings: Path, folders: Sequence[Path]) -> Iterator[Agreement]:
    """The machine against the readers' mean, and then each pair of readers, as the yardstick."""
    table = read_table(readings, _is_header, "a column slide, and one such as tls_count")
    slides = table.column("slide")
    results = _results(folders)
    readers = table.column("reader") if table.find("reader") else ["reader"] * len(slides)
    rows: dict[tuple[str, str], int] = {}
    for row, (slide, reader) in enumerate(zip(slides, readers, strict=True)):
        if slide.casefold() not in results:
            table.reject("slide", row, "is the label or folder of no result")
        if rows.setdefault((key(normalize("NFKC", reader)), slide.casefold()), row) != row:
            table.reject("slide", row, "is scored twice by one `reader`")
    for name in filter(table.find, SCORED):
        values = _scores(table, name)
        scores = defaultdict[str, dict[str, float]](dict)
        for (reader, slide), row in sorted(rows.items()):
            scores[reader] |= {} if np.isnan(values[row]) else {slide: values[row]}
        means = {
            slide: float(np.mean([own[slide] for own in scores.values() if slide in own]))
            for slide in sorted({slide for own in scores.values() for slide in own})
        }
        machine = {slide: results[slide].measurements[name].value for slide in means}
        measured = {slide: float(value) for slide, value in machine.items() if value is not None}
        yield _compared(name, "machine and readers", measured, means)
        for one, other in combinations(scores, 2):
            yield _compared(name, f"{one} and {other}", scores[one], scores[other])


def icc(pairs: Pairs) -> NDArray[np.float64]:
    """Shrout and Fleiss's ICC(2,1), for absolute agreement, over the last two axes."""
    count = pairs.shape[-2]
    sums = pairs.sum(-1)
    differences = pairs[..., 0] - pairs[..., 1]
    slides = sums.var(-1, ddof=1) / 2
    error = differences.var(-1, ddof=1) / 2
    readers = count * differences.mean(-1) ** 2 / 2
    with np.errstate(invalid="ignore", divide="ignore"):
        return (slides - error) / (slides + error + 2 * (readers - error) / count)


def _scores(table: Table, name: str) -> NDArray[np.float64]:
    """A percentage may carry its sign."""
    if CATALOGUE[name].unit is Unit.PERCENT:
        bare = [[text.removesuffix("%").strip()] for text in table.column(name)]
        table = replace(table, headings=[name], rows=bare)
    return numbers(table, name)


def _is_header(headings: set[str]) -> bool:
    return "slide" in headings and any(key(name) in headings for name in SCORED)


def _results(folders: Sequence[Path]) -> dict[str, Summary]:
    """By the slide's label and by its folder's name; of two scans, the later."""
    files = [f for folder in folders for f in (*folder.glob(SUMMARY), *folder.glob(f"*/{SUMMARY}"))]
    if not files:
        raise InputError("Those folders hold no result.")
    found = sorted(
        ((read_summary(f.parent), f.parent) for f in files), key=lambda r: r[0].analysed_at
    )
    return {
        name.casefold(): summary
        for summary, folder in found
        for name in filter(None, (folder.name, summary.slide.identity.container_id))
    }


def _compared(
    name: str, between: str, first: Mapping[str, float], second: Mapping[str, float]
) -> Agreement:
    pairs = np.array([(first[slide], value) for slide, value in second.items() if slide in first])
    unmeasured = len(second) - len(pairs)
    if len(pairs) < LEAST_SLIDES:
        return Agreement(name, between, len(pairs), unmeasured)
    resampled = pairs[np.random.default_rng(0).integers(0, len(pairs), (RESAMPLES, len(pairs)))]
    own = float(icc(pairs))
    differences = pairs[:, 0] - pairs[:, 1]
    mean = float(differences.mean())
    spread = 1.96 * float(differences.std(ddof=1))
    return Agreement(
        name,
        between,
        len(pairs),
        unmeasured,
        Interval(own, *np.nanpercentile(icc(resampled), (2.5, 97.5))) if np.isfinite(own) else None,
        Interval(mean, mean - spread, mean + spread),
    )
