"""The model-labelled points, nuclei and fields in `validation/labels`."""

import csv
from collections import defaultdict
from pathlib import Path

import numpy as np

from appliance.training.annotations import AnnotatedSlide
from validation.atlas import open_public
from validation.data import LABELS

HELD_OUT_LUNG = "slides/lung-squamous-cores"
"""The one test slide that the shipped cell pack may train on, once it has been scored."""
CUT_FROM = {
    "slides/lymph-node": "insidious-lymph-node-metastasis",
    "slides/lymph-node-carbon": "anthracosis",
}
"""The samples that are parts of the atlas's slides."""


def by_slide(table):
    """The rows of a table, under their slide's name."""
    rows = defaultdict(list)
    for row in csv.DictReader((LABELS / f"{table}.csv").read_text("utf-8").splitlines()):
        rows[row["slide"]].append(row)
    return rows


def positions_um(rows, slide):
    pixels = np.reshape([(float(row["x"]), float(row["y"])) for row in rows], (-1, 2))
    return slide.info.spacing.to_um(pixels)


class PublicSlide(AnnotatedSlide):
    """An outlined slide whose path is its name among the public ones."""

    def open(self):
        return open_public(self.path.as_posix())


def outlined_slides(test):
    """The slides on which TLS are outlined: those of the test set, or the others."""
    tested, slides = set(by_slide("test-points")), []
    for file in sorted((LABELS / "tls").glob("*.geojson")):
        name = file.stem.replace("+", "/")
        if (name in tested) == test:
            group = CUT_FROM.get(name, name if name.startswith("slides/") else name.split("/")[0])
            slides.append(PublicSlide(Path(name), file, group, None))
    return slides
