"""A model pack: a folder with ONNX graphs, a manifest that vouches for them, and a card."""

import hashlib
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from appliance.domain.errors import InputError

MANIFEST = "manifest.json"

_PACKAGE = Path(__file__).parents[1]
SHIPPED = _PACKAGE / "models" if (_PACKAGE / "models").is_dir() else _PACKAGE.parent / "models"
"""Inside the package in a wheel, beside it in a checkout."""


class Task(StrEnum):
    CELLS = "cells"
    COMPARTMENTS = "compartments"
    TLS = "tls"


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Graph(_Frozen):
    file: Annotated[str, Field(pattern=r"^\w[\w.-]*\.onnx$")]
    sha256: str


class InputContract(_Frozen):
    um_per_px: float
    halo_px: int
    """The context that a tile needs on each side."""
    colour: Literal["as scanned"] = "as scanned"
    """No ICC profile is applied: the training images had none."""


class TrainingData(_Frozen):
    credit: str
    terms: str


class Manifest(_Frozen):
    format_version: Literal[1] = 1
    task: Task
    version: str
    graph: Graph
    cpu_graph: Graph | None = None
    """The same weights in 8-bit integers, which a CPU runs twice as fast."""
    input: InputContract
    thresholds: dict[str, float]
    training_data: list[TrainingData]
    recipe: dict[str, int]
    performance: dict[str, float]
    """On validation data."""


@dataclass(frozen=True)
class Pack:
    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, folder: Path) -> "Pack":
        try:
            return cls(folder, Manifest.model_validate_json((folder / MANIFEST).read_bytes()))
        except OSError as error:
            raise InputError(f"{folder} is not a model pack: it has no {MANIFEST}.") from error
        except ValidationError as error:
            first = error.errors()[0]
            field = ".".join(map(str, first["loc"]))
            raise InputError(
                f"The manifest in {folder} is wrong: {field} {first['msg']}."
            ) from error

    def verified(self, graph: Graph) -> bytes:
        """The bytes that were hashed are the bytes that get loaded."""
        path = self.folder / graph.file
        content = path.read_bytes() if path.is_file() else b""
        if hashlib.sha256(content).hexdigest() != graph.sha256:
            raise InputError(f"{path} does not match its manifest; install the pack again.")
        return content


def find_pack(task: Task, site_packs: Path | None = None) -> Pack:
    """The site's pack, in a folder named for the task, or else the shipped one."""
    own = site_packs / task if site_packs else None
    pack = Pack.open(own if own and own.exists() else SHIPPED / task)
    if pack.manifest.task != task:
        raise InputError(f"{pack.folder} holds a pack for {pack.manifest.task}, not for {task}.")
    return pack
