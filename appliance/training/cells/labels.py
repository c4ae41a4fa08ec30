"""Folders of images with labelled nuclei, and what each public source's labels mean."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import BaseModel, BeforeValidator, Field

from appliance.domain.cells import RAY_DIRECTIONS, RAYS, CellKind
from appliance.domain.errors import InputError
from appliance.domain.geometry import Rgb
from appliance.tables.rows import Lower, Number, Split, read_rows

UNKNOWN_KIND = -1
UNLABELLED = "unlabelled"
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff")
VALIDATION_SHARE = 0.12
LONGEST_RADIUS_PX = 40


@dataclass(frozen=True)
class Source:
    """How far a source is trusted. The defaults describe a site's own, complete labels."""

    share: float = 0.4
    """Its weight when crops are drawn."""
    labelled_within_px: int | None = None
    """For partial labels: further than this from a label, a pixel may be an unmarked nucleus."""
    any_inflammatory: bool = False
    """Whether its `lymphocyte` also covers plasma cells and granulocytes."""
    credit: str = "the site's own labels"
    terms: str = "the site's own"


SOURCES = {
    "brca_m2c": Source(0.42, None, False, "BRCA-M2C, Abousamra 2021", "BSD-3-Clause"),
    "consep": Source(0.19, None, True, "CoNSeP, Graham 2019", "research use (unconfirmed)"),
    "crchisto": Source(0.14, 10, True, "CRCHistoPhenotypes, Sirinukunwattana 2016", "research use"),
    "monusac": Source(0.09, 7, False, "MoNuSAC, Verma 2021", "CC BY-NC-SA 4.0"),
    "monuseg": Source(0.09, None, False, "MoNuSeg, Kumar 2017", "CC BY-NC-SA 4.0 (unconfirmed)"),
    "atlas": Source(0.06, None, False, "Pathology Atlas, Balci; model-labelled fields", "MIT"),
    "atlas_lung": Source(
        0.045, None, False, "Pathology Atlas, Balci; model-labelled fields", "MIT"
    ),
    UNLABELLED: Source(0.25, 1),
    "lc25000": Source(0.025, None, False, "LC25000, Borkowski 2019", "research use (unconfirmed)"),
}


class _IndexRow(BaseModel):
    image: str
    source: Lower = "site"
    split: Split = "train"
    organ: Lower = ""
    group: str = ""
    mostly: Annotated[CellKind, BeforeValidator(str.lower)] | None = None


class _NucleusRow(BaseModel):
    x: Number
    y: Number
    kind: Annotated[CellKind | Literal["unknown"], BeforeValidator(str.lower)] = Field(
        "unknown", alias="class"
    )


@dataclass(frozen=True, eq=False)
class LabelledImage:
    rgb: Rgb
    xy: NDArray[np.float64]
    """Pixel indices, so the first pixel's centre is (0, 0)."""
    kind_code: NDArray[np.int64]
    instances: NDArray[np.uint16] | None
    """Where outlines were drawn, the pixels of the n-th nucleus hold n."""
    mostly: CellKind | None
    """For a field without points: the kind of nearly all its nuclei."""
    source_name: str
    split: Split
    organ: str
    taught: NDArray[np.uint8] | None = None
    """A teacher's chances on the centre map's grid, out of 255: of a centre, then each head's."""

    @property
    def source(self) -> Source:
        return SOURCES.get(self.source_name, Source())

    def radii(self, rows: NDArray[np.intp], linear: NDArray[np.float64]) -> NDArray[np.float64]:
        """Outlines of some nuclei as they look after the map `linear`; NaN where none was drawn."""
        if self.instances is None:
            return np.full((len(rows), RAYS), np.nan)
        steps = np.arange(0.5, LONGEST_RADIUS_PX)
        rays = RAY_DIRECTIONS @ np.linalg.inv(linear).T
        x, y = (
            np.rint(self.xy[rows, axis, None, None] + rays[:, axis, None] * steps).astype(np.intp)
            for axis in (0, 1)
        )
        height, width = self.instances.shape
        on_image = (x >= 0) & (x < width) & (y >= 0) & (y < height)
        label = self.instances[y.clip(0, height - 1), x.clip(0, width - 1)]
        radii = (on_image & (label == rows[:, None, None] + 1)).argmin(axis=2).astype(np.float64)
        return np.where(radii > 0, radii, np.nan)


def load_images(
    folders: Sequence[Path], splits: Sequence[Split], sources: Sequence[str] = ()
) -> list[LabelledImage]:
    """The images of some splits. Files of the other splits are never opened."""
    rows = [(folder, row) for folder in folders for row in _index(folder)]
    known = sorted({row.source for _, row in rows})
    if unknown := set(sources) - set(known):
        raise InputError(f"No source is named {min(unknown)}; the index has {', '.join(known)}.")
    return [
        _load(folder, row)
        for folder, row in rows
        if row.split in splits and row.source in (sources or known)
    ]


def load_unlabelled(folder: Path) -> list[LabelledImage]:
    """Every image in the folder, as one with no nucleus marked and no pixel known to be empty."""
    paths = sorted(path for path in folder.iterdir() if path.suffix.lower() in IMAGE_SUFFIXES)
    if not paths:
        raise InputError(f"{folder} holds no image.")
    xy, kinds = np.empty((0, 2)), np.empty(0, int)
    return [
        LabelledImage(_rgb(path), xy, kinds, None, None, UNLABELLED, "train", "") for path in paths
    ]


def _rgb(path: Path) -> Rgb:
    return np.asarray(Image.open(path).convert("RGB"))


def _index(folder: Path) -> Iterator[_IndexRow]:
    """The rows, with some whole patients of each source moved from training to validation."""
    rows = read_rows(folder / "index.csv", _IndexRow)
    held_out = {row.group or row.image for row in rows if row.split == "val"}
    for source in {row.source for row in rows}:
        groups = {
            row.group or row.image
            for row in rows
            if row.source == source and row.split == "train" and not row.mostly
        }
        ordered = sorted(groups, key=lambda group: (zlib.crc32(group.encode()), group))
        held_out.update(ordered[: max(round(VALIDATION_SHARE * len(groups)), len(groups) > 1)])
    for row in rows:
        moved = row.split == "train" and (row.group or row.image) in held_out
        yield row.model_copy(update={"split": "val"}) if moved else row


def _load(folder: Path, row: _IndexRow) -> LabelledImage:
    path = folder / row.image
    if not path.is_file():
        raise InputError(f"index.csv lists {row.image}, which is not in the folder.")
    nuclei = [] if row.mostly else read_rows(path.with_suffix(".csv"), _NucleusRow)
    outlines = path.with_suffix(".png")
    return LabelledImage(
        rgb=_rgb(path),
        xy=np.array([(nucleus.x, nucleus.y) for nucleus in nuclei]).reshape(-1, 2),
        kind_code=np.array(
            [n.kind.code if isinstance(n.kind, CellKind) else UNKNOWN_KIND for n in nuclei], int
        ),
        instances=np.asarray(Image.open(outlines))
        if outlines != path and outlines.exists()
        else None,
        mostly=row.mostly,
        source_name=row.source,
        split=row.split,
        organ=row.organ,
    )
