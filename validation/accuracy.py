"""Score the shipped cell pack on the public test splits, which people labelled."""

import csv
import sys
from operator import attrgetter

import cv2
import numpy as np
from PIL import Image
from scipy.stats import spearmanr

from appliance.analysis.colour import colour_of
from appliance.analysis.context import read_tissue
from appliance.analysis.tiling import TilePool, everywhere
from appliance.analysis.tils import stromal_percentage
from appliance.domain.cells import TIL_KINDS
from appliance.domain.choices import Device
from appliance.domain.geometry import Spacing
from appliance.domain.maps import Compartment, count_map
from appliance.inference.network import Network
from appliance.inference.packs import open_pack
from appliance.inference.registry import SHIPPED
from appliance.slides.plain import slide_of_array
from appliance.training.cells.labels import load_images
from appliance.training.cells.scoring import (
    FEWEST_TO_SCORE,
    LABELS,
    Found,
    Target,
    score_cells,
    target_name,
)
from appliance.training.cells.tissue_scoring import pixel_tallies, score_tissue
from validation.data import DATA
from validation.intervals import scored
from validation.targets import own_folder, report

AT_LEAST = {
    "brca_m2c lymphocyte F1": 0.69,
    "brca_m2c epithelial F1": 0.82,
    "brca_m2c nucleus F1": 0.85,
    "consep inflammatory F1": 0.73,
    "epithelium Dice": 0.82,
    "stroma Dice": 0.82,
}
AT_MOST = {"benign patches called tumour": 0.05}
STIL_FIELD_UM = 500
RECALL = {"recall": attrgetter("recall")}
SCORES = {
    "F1": attrgetter("f1"),
    "precision": attrgetter("precision"),
    **RECALL,
    "found over labelled": lambda tally: tally.found / max(tally.labelled, 1),
}
COLOURS = ((0, 230, 0), (230, 0, 0), (0, 120, 255), (0, 230, 0))
"""Of each kind of cell. Both kinds of TIL are green, since the labels do not part them."""


def cells(network):
    """By source, with those whose images are all of lung named so."""
    thresholds = network.pack.manifest.thresholds
    found = [Found.of(image, network) for image in load_images([DATA / "nuclei"], ["test"])]
    for name in sorted({each.image.source_name for each in found}):
        group = [each for each in found if each.image.source_name == name]
        source, organs = group[0].image.source, {each.image.organ for each in group}
        title = f"{name} (lung)" if organs == {"lung"} else name
        for target in Target:
            tallies = [each.tally(thresholds, target) for each in group]
            if sum(tally.labelled for tally in tallies) >= FEWEST_TO_SCORE:
                scores = SCORES if source.is_complete else RECALL
                yield scored(f"{title} {target_name(source, target)}", tallies, scores)
        draw(group[0], thresholds).save(own_folder() / f"{name}-labelled-and-found.jpg")
    yield {n: value for n, value in score_cells(found, thresholds).items() if "IoU" in n}, {}


def draw(found, thresholds):
    """The labels on the left, and what was found on the right."""
    kept, panels = found.score >= thresholds["centre"], []
    groups = [np.isin(found.nuclei.label, LABELS[t]) for t in (Target.TIL, Target.EPITHELIAL)]
    for xy, codes in (
        (found.nuclei.xy, np.select(groups, (0, 1), 2)),
        (found.xy[kept], found.kinds(thresholds)[kept]),
    ):
        panels.append(found.image.scanned.copy())
        for point, code in zip(np.rint(xy).astype(int).tolist(), codes.tolist(), strict=True):
            cv2.circle(panels[-1], point, 2, COLOURS[code], cv2.FILLED)
    return Image.fromarray(np.hstack(panels))


def compartments(network):
    tallies = [pixel_tallies(i, network) for i in load_images([DATA / "regions"], ["test"])]
    for kind in (Compartment.EPITHELIUM, Compartment.STROMA):
        yield scored(kind.name.lower(), [each[kind] for each in tallies], {"Dice": SCORES["F1"]})
    yield score_tissue(load_images([DATA / "patches"], ["test"]), network), {}


def stromal_tils(network):
    """The rank correlation with six experts' scores of breast fields, which are very coarse."""
    rows = list(csv.DictReader((DATA / "stil" / "scores.csv").read_text("utf-8").splitlines()))
    rows = [row for row in rows if row["mean_stil"]]  # The experts could score no other.
    ours = [stromal_til_percentage(DATA / "stil" / row["image"], network) for row in rows]
    experts = [float(row["mean_stil"]) for row in rows]
    figures = {"stromal TILs, Spearman with the experts' mean": spearmanr(ours, experts).statistic}
    return figures, {}


def stromal_til_percentage(path, network):
    rgb = np.asarray(Image.open(path).convert("RGB"))
    slide = slide_of_array(rgb, Spacing.square(STIL_FIELD_UM / rgb.shape[1]))
    classes = read_tissue(slide, everywhere(slide), colour_of(rgb), network, TilePool())
    tils = classes.cells(network.pack.manifest, slide.info.spacing).xy_um_of(*TIL_KINDS)
    stroma = np.isin(classes.compartment, (Compartment.STROMA, Compartment.NON_TUMOUR))
    return stromal_percentage(count_map(stroma.shape, tils), stroma)


def main():
    network = Network.load(open_pack(SHIPPED / "cells"), Device.CPU)
    figures, intervals = {}, {}
    for own_figures, own_intervals in (
        *cells(network),
        *compartments(network),
        stromal_tils(network),
    ):
        figures |= own_figures
        intervals |= own_intervals
    sys.exit(report(figures, AT_LEAST, AT_MOST, intervals))


if __name__ == "__main__":
    main()
