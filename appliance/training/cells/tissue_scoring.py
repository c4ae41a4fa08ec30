"""Compartments against labels: Dice over labelled pixels, and benign patches called tumour."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from appliance.analysis.compartments import classify_tissue
from appliance.analysis.tiling import GRAIN_PX, TilePool, everywhere
from appliance.domain.geometry import Spacing
from appliance.domain.maps import Compartment
from appliance.inference.network import Network
from appliance.slides.plain import slide_of_array
from appliance.training.cells.classes import TissueLabel
from appliance.training.cells.labels import UM_PER_PX, LabelledImage
from appliance.training.cells.scoring import read_image
from appliance.training.tally import Tally

SCORED = {Compartment.EPITHELIUM: TissueLabel.TUMOUR, Compartment.STROMA: TissueLabel.STROMA}
TUMOUR_PATCH_SHARE = 0.1
"""A patch is called tumour when this much of it is called tumour epithelium."""


def score_tissue(images: Sequence[LabelledImage], network: Network) -> dict[str, float]:
    """Of the images with a mask or a label of their own; nothing if the pack finds no tissue."""
    if not network.pack.manifest.finds_tissue:
        return {}
    tallies, called = dict.fromkeys(SCORED, Tally()), defaultdict[str, list[bool]](list)
    for image in images:
        if image.patch_label:
            share = (_compartments(image, network) == Compartment.EPITHELIUM).mean()
            called[image.patch_label].append(bool(share >= TUMOUR_PATCH_SHARE))
        elif image.tissue is not None and image.nuclei is None:
            for kind, tally in pixel_tallies(image, network).items():
                tallies[kind] += tally
    figures = {f"{kind.name.lower()} Dice": t.f1 for kind, t in tallies.items() if t.labelled}
    figures |= {f"{label} patches called tumour": float(np.mean(c)) for label, c in called.items()}
    return {name: round(value, 3) for name, value in figures.items()}


def pixel_tallies(image: LabelledImage, network: Network) -> dict[Compartment, Tally]:
    assert image.tissue is not None
    found, tallies = _compartments(image, network), {}
    for kind, label in SCORED.items():
        ours, theirs = (found == kind) & (image.tissue > 0), image.tissue == label
        tallies[kind] = Tally(*(int(mask.sum()) for mask in (ours & theirs, ours, theirs)))
    return tallies


def _compartments(image: LabelledImage, network: Network) -> NDArray[np.uint8]:
    """The map as the product makes it, enlarged to the labels."""
    if network.context:
        classes = read_image(image, network).compartment
    else:
        slide = slide_of_array(image.scanned, Spacing.square(UM_PER_PX))
        classes = classify_tissue(slide, everywhere(slide), network, TilePool())
    height, width, _ = image.scanned.shape
    return classes.repeat(GRAIN_PX, axis=0).repeat(GRAIN_PX, axis=1)[:height, :width]
