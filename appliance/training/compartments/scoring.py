"""Compartments against labels: Dice over labelled pixels, and benign patches called tumour."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from appliance.analysis.tiling import GRAIN_PX
from appliance.domain.maps import Compartment
from appliance.inference.network import Network
from appliance.training.compartments.labels import OUTPUT_STRIDE, TissueImage
from appliance.training.tally import Tally

SCORED = (Compartment.EPITHELIUM, Compartment.STROMA)
TUMOUR_PATCH_SHARE = 0.1
"""A patch is called tumour when this much of it is called tumour epithelium."""


def score_compartments(images: Sequence[TissueImage], network: Network) -> dict[str, float]:
    tallies = dict.fromkeys(SCORED, Tally())
    called: dict[str, list[bool]] = {}
    for image in images:
        if image.patch_label:
            share = (_classes(image, network) == Compartment.EPITHELIUM).mean()
            called.setdefault(image.patch_label, []).append(bool(share >= TUMOUR_PATCH_SHARE))
        else:
            for kind, tally in pixel_tallies(image, network).items():
                tallies[kind] += tally
    figures = {f"{kind.name.lower()} Dice": t.f1 for kind, t in tallies.items() if t.labelled}
    figures |= {f"{label} patches called tumour": float(np.mean(c)) for label, c in called.items()}
    return {name: round(value, 3) for name, value in figures.items()}


def pixel_tallies(image: TissueImage, network: Network) -> dict[Compartment, Tally]:
    found, tallies = _classes(image, network), {}
    for kind in SCORED:
        ours, theirs = (found == kind) & (image.allowed > 0), image.allowed == 1 << kind
        tallies[kind] = Tally(*(int(mask.sum()) for mask in (ours & theirs, ours, theirs)))
    return tallies


def _classes(image: TissueImage, network: Network) -> NDArray[np.uint8]:
    """The map as the product makes it, enlarged to the labels. A mirror stands in for context."""
    halo, (height, width, _) = network.pack.manifest.input.halo_px, image.rgb.shape
    padding = ((halo, halo + -height % GRAIN_PX), (halo, halo + -width % GRAIN_PX), (0, 0))
    chances = network.run({"rgb": np.pad(image.rgb, padding, "symmetric")[None]})["chances"][0]
    classes = chances.argmax(axis=2).astype(np.uint8)
    enlarged = classes.repeat(OUTPUT_STRIDE, axis=0).repeat(OUTPUT_STRIDE, axis=1)
    inside, size = enlarged[halo : halo + height, halo : halo + width], image.allowed.shape[::-1]
    return np.asarray(cv2.resize(inside, size, interpolation=cv2.INTER_NEAREST_EXACT), np.uint8)
