"""A table with one row per TLS and one column per feature that the network saw in it."""

import csv
from collections.abc import Sequence
from pathlib import Path

from appliance.analysis.tls.confidence import FEATURES
from appliance.domain.errors import InputError
from appliance.inference.manifests import Task
from appliance.results.summary import Summary


def write_embeddings(summaries: Sequence[Summary], path: Path) -> int:
    """Returns the number of rows."""
    if len({m.sha256 for each in summaries for m in each.models if m.task == Task.TLS}) > 1:
        raise InputError(
            "The results come from different TLS packs, whose embeddings do not compare."
        )
    rows = [
        (summary.slide.id, tls.number, tls.area_um2, tls.maturity, *tls.embedding)
        for summary in summaries
        for tls in summary.tls
    ]
    with path.open("w", newline="", encoding="utf-8") as file:
        header = ("slide_id", "tls", "area_um2", "maturity", *(f"e{n}" for n in range(FEATURES)))
        csv.writer(file).writerows([header, *rows])
    return len(rows)
