"""A model pack: a folder with ONNX graphs, a manifest that vouches for them, and a card."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import BaseModel, ValidationError

from appliance.domain.errors import InputError
from appliance.domain.predictions import Endpoint
from appliance.inference.manifests import AnyManifest, Graph, Manifest, PredictorManifest, Task

MANIFEST, CARD = "manifest.json", "README.md"

Kind = TypeVar("Kind", bound=AnyManifest, covariant=True)


class _Named(BaseModel):
    task: Task | Endpoint


@dataclass(frozen=True)
class Pack(Generic[Kind]):
    folder: Path
    manifest: Kind

    @property
    def id(self) -> str:
        return f"{self.manifest.name}@{self.manifest.version}"

    def verified(self, graph: Graph) -> bytes:
        """The bytes that were hashed are the bytes that get loaded."""
        path = self.folder / graph.file
        content = path.read_bytes() if path.is_file() else b""
        if hashlib.sha256(content).hexdigest() != graph.sha256:
            raise InputError(f"{path} does not match its manifest; install the pack again.")
        return content


def open_pack(folder: Path) -> Pack[AnyManifest]:
    try:
        content = (folder / MANIFEST).read_bytes()
        is_network = isinstance(_Named.model_validate_json(content).task, Task)
        return Pack(
            folder, (Manifest if is_network else PredictorManifest).model_validate_json(content)
        )
    except OSError as error:
        raise InputError(f"{folder} is not a model pack: it has no {MANIFEST}.") from error
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"]))
        problem = f"{field} {first['msg']}" if field else first["msg"].removeprefix("Value error, ")
        raise InputError(f"The manifest in {folder} is wrong: {problem}.") from error


def write_graph(path: Path, content: bytes) -> Graph:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return Graph(file=path.name, sha256=hashlib.sha256(content).hexdigest())


def write_pack(folder: Path, manifest: Kind, description: str) -> Pack[Kind]:  # type: ignore[misc]
    """The manifest and the card, beside graphs that are already there."""
    (folder / MANIFEST).write_text(manifest.model_dump_json(indent=1) + "\n", encoding="utf-8")
    card = [
        f"# Model card: {manifest.name} {manifest.version}\n",
        description,
        "## Training data\n",
        "The weights inherit the strictest of these terms.\n",
        "| source | terms |\n| --- | --- |",
        *(f"| {data.credit} | {data.terms} |" for data in manifest.training_data),
        f"\n`{MANIFEST}` holds the hashes, the inputs, the thresholds and the validation.\n",
    ]
    (folder / CARD).write_text("\n".join(card), encoding="utf-8")
    return Pack(folder, manifest)
