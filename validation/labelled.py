"""The model-labelled points, nuclei and fields in `validation/labels`."""

import csv
from collections import defaultdict

import numpy as np

from validation.data import LABELS

HELD_OUT_LUNG = "slides/lung-squamous-cores"
"""The one test slide that the shipped cell pack may train on, once it has been scored."""


def by_slide(table):
    """The rows of a table, under their slide's name."""
    rows = defaultdict(list)
    for row in csv.DictReader((LABELS / f"{table}.csv").read_text("utf-8").splitlines()):
        rows[row["slide"]].append(row)
    return rows


def positions_um(rows, slide):
    pixels = np.reshape([(float(row["x"]), float(row["y"])) for row in rows], (-1, 2))
    return slide.info.spacing.to_um(pixels)
