"""Score the shipped cell and compartment packs on the test splits, against their targets."""

import sys
from operator import attrgetter

import cv2
import numpy as np
from PIL import Image

from appliance.analysis.cells import decide_kinds
from appliance.domain.cells import CellKind
from appliance.domain.choices import Device
from appliance.domain.maps import Compartment
from appliance.inference.network import Network
from appliance.inference.packs import open_pack
from appliance.inference.registry import SHIPPED
from appliance.training.cells.labels import load_images
from appliance.training.cells.scoring import FEWEST_TO_SCORE, Detections, class_name, score_cells
from appliance.training.compartments.labels import load_folder
from appliance.training.compartments.scoring import pixel_tallies, score_compartments
from validation.data import DATA
from validation.intervals import scored
from validation.targets import own_folder, report

AT_LEAST = {
    "brca_m2c lymphocyte F1": 0.66,
    "brca_m2c epithelial F1": 0.80,
    "brca_m2c nucleus F1": 0.86,
    "consep inflammatory F1": 0.74,
    "epithelium Dice": 0.80,
    "stroma Dice": 0.75,
}
AT_MOST = {"benign patches called tumour": 0.05}
RECALL = {"recall": attrgetter("recall")}
SCORES = {
    "F1": attrgetter("f1"),
    "precision": attrgetter("precision"),
    **RECALL,
    "found over labelled": lambda tally: tally.found / max(tally.labelled, 1),
}
COLOURS = ((0, 230, 0), (230, 0, 0), (0, 120, 255), (255, 255, 0))
"""Of each kind of cell, and last of a label without one."""


def shipped(task):
    return Network.load(open_pack(SHIPPED / task), Device.CPU)


def cells():
    """By source, with those whose images are all of lung named so."""
    network = shipped("cells")
    thresholds = network.pack.manifest.thresholds
    found = [Detections.of(image, network) for image in load_images([DATA / "nuclei"], ["test"])]
    for name in sorted({each.image.source_name for each in found}):
        group = [each for each in found if each.image.source_name == name]
        source, organs = group[0].image.source, {each.image.organ for each in group}
        title = f"{name} (lung)" if organs == {"lung"} else name
        for kind in (None, *CellKind):
            tallies = [each.tally(thresholds, kind) for each in group]
            if sum(tally.labelled for tally in tallies) >= FEWEST_TO_SCORE:
                scores = RECALL if source.labelled_within_px else SCORES
                yield scored(f"{title} {class_name(source, kind)}", tallies, scores)
        draw(group[0], thresholds).save(own_folder() / f"{name}-labelled-and-found.jpg")
    rest = score_cells(found, thresholds).items()
    yield {name: value for name, value in rest if name.endswith(("IoU", "called lymphocyte"))}, {}


def draw(detections, thresholds):
    """The labels on the left, and what was found on the right."""
    image, kept = detections.image, detections.score >= thresholds["centre"]
    name = "inflammatory" if image.source.any_inflammatory else "lymphocyte"
    kinds, panels = decide_kinds(detections.chances, thresholds[name]), []
    for xy, codes in ((image.xy, image.kind_code), (detections.xy[kept], kinds[kept])):
        panels.append(image.rgb.copy())
        for point, code in zip(np.rint(xy).astype(int).tolist(), codes.tolist(), strict=True):
            cv2.circle(panels[-1], point, 2, COLOURS[code], cv2.FILLED)
    return Image.fromarray(np.hstack(panels))


def compartments():
    network = shipped("compartments")
    tallies = [pixel_tallies(image, network) for image in load_folder(DATA / "regions", ["test"])]
    for kind in (Compartment.EPITHELIUM, Compartment.STROMA):
        yield scored(kind.name.lower(), [each[kind] for each in tallies], {"Dice": SCORES["F1"]})
    yield score_compartments(list(load_folder(DATA / "patches", ["test"])), network), {}


def main():
    figures, intervals = {}, {}
    for own_figures, own_intervals in (*cells(), *compartments()):
        figures |= own_figures
        intervals |= own_intervals
    sys.exit(report(figures, AT_LEAST, AT_MOST, intervals))


if __name__ == "__main__":
    main()
