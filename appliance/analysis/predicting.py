"""Estimates from a finished result. Outside its domain a predictor abstains, and says why."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from appliance.analysis.measuring import tls_level
from appliance.analysis.tiling import TilePool
from appliance.domain.choices import Histology
from appliance.domain.feature_options import Family
from appliance.domain.measurements import CATALOGUE, Measurement
from appliance.domain.predictions import ALWAYS_REPORTED, Driver, Endpoint, Prediction
from appliance.domain.result import ModelUsed, Result
from appliance.domain.slide import Clinical
from appliance.inference.manifests import PredictorManifest
from appliance.inference.predictor import Predictor
from appliance.inference.registry import Registry

DRIVERS_SHOWN = 5


class Predictors:
    def __init__(self, registry: Registry) -> None:
        self._loaded = {slot: Predictor.load(pack) for slot, pack in registry.predictors().items()}

    def applied(self, result: Result, clinical: Clinical, pool: TilePool) -> Result:
        """The result with all that depends on the clinical facts, which may come much later."""
        result = replace(result, clinical=clinical, models=image_models(result.models))
        predictions, models = {}, list(result.models)
        for endpoint in Endpoint:
            own = {h: predictor for (e, h), predictor in self._loaded.items() if e == endpoint}
            if predictor := own.get(clinical.histology) if clinical.histology else None:
                predictions[endpoint.value] = _predict(predictor, result, pool)
                models.append(predictor.used)
            elif own or endpoint in ALWAYS_REPORTED:
                predictions[endpoint.value] = Prediction(endpoint, None, _no_predictor(result, own))
        measurements = dict(result.measurements)
        if isinstance(density := measurements["tls_density"].value, float):
            measurements["tls_level"] = Measurement.of("tls_level", tls_level(density, clinical))
        return replace(
            result, measurements=measurements, predictions=predictions, models=tuple(models)
        )


def image_models(models: Iterable[ModelUsed]) -> tuple[ModelUsed, ...]:
    """All but the predictors. A stored result may name a task that this release no longer has."""
    return tuple(model for model in models if not model.task.startswith(tuple(Endpoint)))


def measured_with(models: Iterable[ModelUsed]) -> str:
    return " ".join(f"{model.task}@{model.version}" for model in image_models(models))


def _no_predictor(result: Result, others: Mapping[Histology, Predictor]) -> str:
    if result.quality.hold:
        return "The slide is held."
    if others and result.clinical.histology is None:
        return "The histology is not stated."
    return "No predictor is installed for this histology."


def _predict(predictor: Predictor, result: Result, pool: TilePool) -> Prediction:
    manifest = predictor.manifest

    def answer(value: float | None, reason: str | None = None) -> Prediction:
        return Prediction(
            manifest.task,
            value,
            reason,
            "%",
            manifest.predicts,
            manifest.evidence,
            manifest.validation,
        )

    if reason := _outside_domain(manifest, result):
        return answer(None, reason)
    values = _inputs(manifest, result, pool)
    if reason := _out_of_range(manifest, values):
        return answer(None, reason)
    row = np.array([values[each.name] for each in manifest.inputs])
    scores, groups = predictor.scores([row]), manifest.risk_groups
    drivers = [
        Driver(each.name, _label(each.name), float(f"{value:.5g}"), round(effect, 1))
        for each, value, effect in zip(
            manifest.inputs, row, predictor.effects(row).tolist(), strict=True
        )
    ]
    return replace(
        answer(round(float(predictor.percent(scores)[0]), 1)),
        risk_group=("high" if scores[0] > groups.threshold else "low") if groups else None,
        hazard_ratio=groups.hazard_ratio if groups else None,
        drivers=tuple(sorted(drivers, key=lambda driver: -abs(driver.effect))[:DRIVERS_SHOWN]),
    )


def _outside_domain(manifest: PredictorManifest, result: Result) -> str | None:
    clinical, domain = result.clinical, manifest.domain
    tumour = result.measurements["tumour_area"]
    if not manifest.validation.beats_chance:
        return f"The predictor was no better than chance: {manifest.validation}."
    if clinical.specimen is None:
        return "The specimen type is not stated."
    if clinical.specimen not in domain.specimens:
        return f"The predictor was not fitted on a {clinical.specimen}."
    if clinical.pretreated not in domain.pretreated:
        fitted_on = "untreated" if clinical.pretreated else "treated"
        return f"The predictor was fitted only on {fitted_on} tumours."
    if not isinstance(tumour.value, float):
        return tumour.absent_reason
    if tumour.value < domain.min_tumour_mm2:
        return f"The tumour measures {tumour}; the predictor needs {domain.min_tumour_mm2:g} mm²."
    if manifest.measured_with not in (None, measured_with(result.models)):
        return f"The predictor holds only for measurements by {manifest.measured_with}."
    return None


def _inputs(manifest: PredictorManifest, result: Result, pool: TilePool) -> dict[str, float]:
    values = result.numbers()
    if families := {
        Family(each.name.split(".")[0]) for each in manifest.inputs if each.name not in CATALOGUE
    }:
        # Loading the compiler takes a second, which a result without such a predictor is spared.
        from appliance.analysis.slide_features import slide_features

        values |= slide_features(result, families, manifest.feature_options, pool)
    return values


def _out_of_range(manifest: PredictorManifest, values: Mapping[str, float]) -> str | None:
    for each in manifest.inputs:
        if not math.isfinite(value := values.get(each.name, math.nan)):
            return f"{_label(each.name)} could not be measured."
        if not each.low <= value <= each.high:
            return (
                f"{_label(each.name)} is {value:,.4g}, outside the predictor's range of"
                f" {each.low:,.4g} to {each.high:,.4g}."
            )
    return None


def _label(name: str) -> str:
    return CATALOGUE[name].label if name in CATALOGUE else name
