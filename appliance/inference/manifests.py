"""What a model pack says about itself."""

from enum import StrEnum
from typing import Annotated, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, Field

from appliance.domain.choices import Histology, SpecimenType
from appliance.domain.feature_options import FeatureOptions
from appliance.domain.predictions import Endpoint, Evidence, Interval, Validation

VERSION_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,59}$"


class Task(StrEnum):
    CELLS = "cells"
    COMPARTMENTS = "compartments"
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
    format_version: Literal[1] = 1
    version: Annotated[str, Field(pattern=VERSION_PATTERN)]
    graph: Graph
    training_data: list[TrainingData]


class InputContract(_Frozen):
    um_per_px: float
    halo_px: int
    """The context that a tile needs on each side."""
    colour: Literal["as scanned"] = "as scanned"
    """No ICC profile is applied: the training images had none."""


class Manifest(_Manifest):
    """Of an image network."""

    task: Task
    cpu_graph: Graph | None = None
    """The same weights in 8-bit integers, which a CPU runs twice as fast."""
    input: InputContract
    thresholds: dict[str, float]
    recipe: dict[str, int]
    performance: dict[str, float]
    """On validation data."""

    @property
    def name(self) -> str:
        return self.task.value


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
