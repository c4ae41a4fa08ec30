"""Images of tissue, with the classes that each pixel may belong to."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import BaseModel

from appliance.analysis.shapes import filled
from appliance.domain.errors import InputError
from appliance.domain.geometry import Mask, Rgb
from appliance.domain.maps import MAP_UM, Compartment
from appliance.domain.regions import RegionKind
from appliance.inference.manifests import TrainingData
from appliance.tables.rows import Lower, Number, Split, read_rows
from appliance.training.annotations import AnnotatedSlide

UM_PER_PX = 2.0
OUTPUT_STRIDE = round(MAP_UM / UM_PER_PX)
VALIDATION_ONE_IN = 6

NON_TUMOUR, EPITHELIUM, STROMA, NECROSIS = (1 << compartment for compartment in Compartment)
"""Labels are sets of classes, held as bits: much tissue is only known not to be tumour."""

MASK_VALUES = np.array([0, EPITHELIUM, STROMA, NON_TUMOUR, NECROSIS], np.uint8)
PATCH_LABELS = {"benign": NON_TUMOUR, "squamous": EPITHELIUM, "adenocarcinoma": EPITHELIUM | STROMA}
REGION_LABELS = {
    RegionKind.NON_TUMOUR: NON_TUMOUR | STROMA,
    RegionKind.LYMPH_NODE: NON_TUMOUR | STROMA,
    RegionKind.TLS: NON_TUMOUR | STROMA,
    RegionKind.STROMA: STROMA,
    RegionKind.NECROSIS: NECROSIS,
    RegionKind.EPITHELIUM: EPITHELIUM,
}
"""Later ones are painted over earlier ones."""

PUBLIC = {
    "wsss4luad": (
        1.0,
        TrainingData(credit="WSSS4LUAD, Han 2022", terms="research use (unconfirmed)"),
    ),
    "lc25000": (
        0.65,
        TrainingData(credit="LC25000, Borkowski 2019", terms="research use (unconfirmed)"),
    ),
}
"""µm per pixel and credit. LC25000 states no scale; this one makes its red cells 7 µm wide."""


class _Row(BaseModel):
    image: str
    source: Lower = "site"
    split: Split = "train"
    label: Lower = ""
    mpp: Number | None = None


@dataclass(frozen=True, eq=False)
class TissueImage:
    rgb: Rgb
    allowed: NDArray[np.uint8]
    """At the size it was drawn, which may be finer than `rgb`; 0 where nothing is known."""
    source: str
    split: Split
    patch_label: str = ""


def load_folder(folder: Path, splits: Sequence[Split]) -> Iterator[TissueImage]:
    """Images with a mask beside them, or with one label for the whole patch."""
    for row in read_rows(folder / "index.csv", _Row):
        held_out = row.split == "train" and zlib.crc32(row.image.encode()) % VALIDATION_ONE_IN == 0
        if (split := "val" if held_out else row.split) in splits:
            yield _load(folder, row, split)


def load_annotated(annotated: AnnotatedSlide) -> TissueImage:
    with annotated.open() as slide:
        view, regions = slide.view(UM_PER_PX), annotated.regions(slide.info.spacing)
        rgb = view.read(view.bounds)
    allowed = np.zeros(rgb.shape[:2], np.uint8)
    for kind, classes in REGION_LABELS.items():
        drawn = [region.outline_um for region in regions if region.kind == kind]
        allowed[filled(drawn, rgb.shape, UM_PER_PX)] = classes
    return TissueImage(rgb, allowed * _stained(rgb), "outlines", "train")


def _load(folder: Path, row: _Row, split: Split) -> TissueImage:
    path = folder / row.image
    mpp = row.mpp or (PUBLIC[row.source][0] if row.source in PUBLIC else None)
    if mpp is None:
        raise InputError(f"index.csv gives no mpp for {row.image}.")
    if row.label not in ("", *PATCH_LABELS):
        raise InputError(f"The label of {row.image} is not one of {', '.join(PATCH_LABELS)}.")
    try:
        original = np.asarray(Image.open(path).convert("RGB"))
        mask = None if row.label else MASK_VALUES[np.asarray(Image.open(path.with_suffix(".png")))]
    except (OSError, IndexError) as error:
        raise InputError(f"{row.image} or its mask cannot be used: {error}.") from error
    scale = mpp / UM_PER_PX
    rgb = np.asarray(cv2.resize(original, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA))
    allowed = np.full(rgb.shape[:2], PATCH_LABELS[row.label], np.uint8) if mask is None else mask
    return TissueImage(rgb.astype(np.uint8), allowed, row.source, split, row.label)


def _stained(rgb: Rgb) -> Mask:
    stained: Mask = rgb[..., 1] < 225
    return stained
