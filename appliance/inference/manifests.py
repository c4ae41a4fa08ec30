"""What a model pack says about itself."""

from enum import StrEnum
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, model_validator

from appliance.domain.cells import CellKind
from appliance.domain.choices import Histology, SpecimenType
from appliance.domain.feature_options import FeatureOptions
from appliance.domain.maps import Compartment
from appliance.domain.predictions import Endpoint, Evidence, Interval, Validation

VERSION_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,59}$"


class Task(StrEnum):
    """What an image network finds."""

    CELLS = "cells"
    COMPARTMENTS = "compartments"
    """The cell pack does this too, unless a site has activated a pack of format 1 for it."""
    TLS = "tls"


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Graph(_Frozen):
    file: Annotated[str, Field(pattern=r"^\w[\w.-]*\.onnx$")]
    sha256: str


class TrainingData(_Frozen):
    credit: str
    terms: str


class _Manifest(_Frozen):
    format_version: Literal[1, 2] = 1
    version: Annotated[str, Field(pattern=VERSION_PATTERN)]
    graph: Graph
    training_data: list[TrainingData]


RGB = ["red", "green", "blue"]
TLS_PLANES = [*CellKind, "nuclear_area", "tissue"]
"""What a TLS pack may ask for: the count of each kind of cell, their summed area, the tissue."""
ZONES = ["tls", "germinal_centre", "lymph_node"]
COMPARTMENTS = [compartment.name.lower() for compartment in Compartment]

_FORMAT_1_CELLS = ["lymphocyte", "epithelial", "other"]
_FORMAT_1: dict[str, tuple[list[str], list[str]]] = {
    Task.CELLS: (RGB, _FORMAT_1_CELLS),
    Task.COMPARTMENTS: (RGB, COMPARTMENTS),
    Task.TLS: ([*_FORMAT_1_CELLS, "nuclear_area", "tissue"], ZONES),
}
"""The input planes and the classes that a pack of format 1 has without declaring them."""


class InputContract(_Frozen):
    """What a network must be given."""

    um_per_px: float
    halo_px: int
    """The context that a tile needs on each side."""
    planes: list[str]
    """The input's channels, in order."""
    colour: Literal["as scanned", "corrected"] = "as scanned"
    """Corrected is for the slide's glass and stain. No ICC profile is applied either way."""


class Context(_Frozen):
    """A cell pack's second graph, which reads the first one's evidence on the maps' grid."""

    graph: Graph
    halo_px: int
    evidence_channels: int
    tissue_classes: list[str]
    """Empty in a pack that was trained without tissue labels."""


class Manifest(_Manifest):
    """Of an image network."""

    task: Task
    cpu_graph: Graph | None = None
    """In format 1, an 8-bit copy for the CPU. Now both devices run one graph, and so agree."""
    context: Context | None = None
    input: InputContract
    classes: list[str]
    """What each output is reported as. Several may be reported as one."""
    thresholds: dict[str, float]
    recipe: dict[str, int]
    performance: dict[str, float]
    """On validation data."""

    @property
    def name(self) -> str:
        return self.task.value

    @property
    def graphs(self) -> list[Graph]:
        graphs = (self.graph, self.cpu_graph, self.context and self.context.graph)
        return [graph for graph in graphs if graph]

    @property
    def finds_tissue(self) -> bool:
        return self.task == Task.COMPARTMENTS or bool(self.context and self.context.tissue_classes)

    @model_validator(mode="before")
    @classmethod
    def _declare_format_1(cls, stated: Any) -> Any:
        if stated.get("format_version", 1) != 1 or not isinstance(stated.get("input"), dict):
            return stated
        planes, classes = _FORMAT_1[stated["task"]]
        return {"classes": classes, **stated, "input": {"planes": planes, **stated["input"]}}

    @model_validator(mode="after")
    def _check_declarations(self) -> Self:
        planes, classes = self.input.planes, self.classes
        if self.task == Task.TLS:
            _require(set(planes) <= set(TLS_PLANES), "input planes", TLS_PLANES)
            _require(classes == ZONES, "classes", ZONES)
            return self
        _require(planes == RGB, "input planes", RGB)
        if self.task == Task.CELLS:
            _require(
                set(_FORMAT_1_CELLS) <= set(classes) <= set(CellKind), "classes", list(CellKind)
            )
        else:
            _require(classes == COMPARTMENTS, "classes", COMPARTMENTS)
        if self.context:
            _require(
                self.context.tissue_classes in ([], COMPARTMENTS), "tissue classes", COMPARTMENTS
            )
        return self


def _require(holds: bool, what: str, known: list[str]) -> None:
    if not holds:
        raise ValueError(f"its {what} are not those that this release knows: {', '.join(known)}")


class Domain(_Frozen):
    """The cases that a predictor was fitted on. It abstains on any other."""

    histologies: list[Histology]
    specimens: list[SpecimenType]
    pretreated: list[bool]
    min_tumour_mm2: float


class PredictorInput(_Frozen):
    name: str
    low: float
    high: float
    quantiles: list[float]
    """In the cohort that was fitted, evenly spaced from the least to the greatest."""
    site_quantiles: list[float] | None = None
    """Where calibrated: a value is moved from its place among these to that place in the cohort."""


class RiskGroups(_Frozen):
    threshold: float
    hazard_ratio: Interval
    score_quantiles: list[float]
    curves: dict[str, list[tuple[float, float]]]
    """For each group, its cross-validated share still alive by years."""


class PredictorManifest(_Manifest):
    """Its graph takes rows of `inputs` as `x`, and gives `score`: a log hazard or a probability."""

    task: Endpoint
    predicts: str
    evidence: Evidence
    domain: Domain
    inputs: list[PredictorInput]
    feature_options: FeatureOptions = FeatureOptions()
    measured_with: str | None = None
    """The image packs behind the site's inputs. With other ones the fit does not hold."""
    validation: Validation
    risk_groups: RiskGroups | None = None

    @property
    def name(self) -> str:
        return "-".join([self.task, *self.domain.histologies])


AnyManifest: TypeAlias = Manifest | PredictorManifest
