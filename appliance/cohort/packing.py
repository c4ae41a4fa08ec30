"""A predictor's pack: its graph, the domain that it was fitted on, and its card."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from appliance.cohort.classifiers import ProbabilityModel
from appliance.cohort.freezing import freeze
from appliance.cohort.patients import Cohort
from appliance.cohort.survival import RiskModel
from appliance.domain.choices import Histology, SpecimenType
from appliance.domain.predictions import Endpoint, Evidence, Validation
from appliance.inference.manifests import (
    Domain,
    PredictorInput,
    PredictorManifest,
    RiskGroups,
    TrainingData,
)
from appliance.inference.packs import Pack, write_graph, write_pack

GRAPH = "predictor.onnx"
FEWEST_OF_A_KIND = 10
"""A histology, specimen type or treatment with fewer patients stays outside the domain."""
RANGE_MARGIN = 0.1
"""An input may lie this share of its range beyond what was seen."""
OWN_DATA = TrainingData(credit="the site's own patients", terms="the site's own")


@dataclass(frozen=True)
class Destination:
    """Each pack gets a folder of its own under `folder`."""

    folder: Path
    version: str
    training_data: tuple[TrainingData, ...] = (OWN_DATA,)


def pack_predictor(
    model: RiskModel | ProbabilityModel,
    cohort: Cohort,
    what: tuple[Endpoint, str],
    validation: Validation,
    destination: Destination,
    risk_groups: RiskGroups | None = None,
) -> Pack[PredictorManifest]:
    domain = _domain(cohort)
    (endpoint, predicts) = what
    folder = destination.folder / "-".join([endpoint, *domain.histologies])
    manifest = PredictorManifest(
        task=endpoint,
        version=destination.version,
        graph=write_graph(folder / GRAPH, freeze(model, cohort.inputs)),
        training_data=list(destination.training_data),
        predicts=predicts,
        evidence=Evidence.SITE if cohort.measured_with else Evidence.REFERENCE,
        domain=domain,
        inputs=[described(cohort.inputs[name]) for name in model.scaling.names],
        feature_options=cohort.options,
        measured_with=cohort.measured_with,
        validation=validation,
        risk_groups=risk_groups,
    )
    return write_pack(folder, manifest, card(manifest))


def described(values: pd.Series) -> PredictorInput:
    low, high = values.min(), values.max()
    margin = RANGE_MARGIN * (high - low)
    # A count or a density at zero is a different thing from a small one, unless zero was seen.
    lowest = max(low - margin, low / 2) if low >= 0 else low - margin
    return PredictorInput(
        name=values.name, low=lowest, high=high + margin, quantiles=quantiles(values)
    )


def quantiles(values: pd.Series | np.ndarray) -> list[float]:
    return [float(f"{each:.7g}") for each in np.nanpercentile(values, range(0, 101, 2))]


def card(manifest: PredictorManifest) -> str:
    domain = manifest.domain
    groups = manifest.risk_groups
    treatment = " or ".join("treated" if each else "untreated" for each in domain.pretreated)
    lines = [
        f"Estimates {manifest.predicts}. It is not a cleared medical device.\n",
        f"- **Evidence:** `{manifest.evidence}`. {manifest.evidence.meaning}",
        f"- **Domain:** {' or '.join(domain.histologies) or 'no stated histology'},"
        f" {' or '.join(domain.specimens) or 'no stated specimen'}, {treatment},"
        f" at least {domain.min_tumour_mm2:g} mm² of tumour.",
        f"- **Validation:** {manifest.validation}.",
        *([f"- **High against low risk:** hazard ratio {groups.hazard_ratio}."] if groups else []),
        *(
            []
            if manifest.validation.beats_chance
            else ["- **It is no better than chance, so it always abstains.**"]
        ),
        "\n| input | accepted range |\n| --- | --- |",
        *(f"| `{each.name}` | {each.low:.4g} to {each.high:.4g} |" for each in manifest.inputs),
    ]
    return "\n".join(lines) + "\n"


def _domain(cohort: Cohort) -> Domain:
    def common(values: pd.Series, kinds: list) -> list:  # type: ignore[type-arg]
        return [kind for kind in kinds if (values == kind).sum() >= FEWEST_OF_A_KIND]

    facts = cohort.facts
    tumour = cohort.inputs.get("tumour_area", pd.Series(dtype=float)).dropna()
    return Domain(
        histologies=common(facts.histology, list(Histology)),
        specimens=common(facts.specimen, list(SpecimenType)),
        pretreated=common(facts.pretreated == 1, [False, True]),
        min_tumour_mm2=float(f"{tumour.min():.3g}") if len(tumour) else 0.0,
    )
