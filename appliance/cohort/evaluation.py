"""A finished pack, or one measurement, against outcomes that played no part in making it."""

import numpy as np
import pandas as pd

from appliance.cohort.patients import Cohort
from appliance.cohort.plots import roc
from appliance.cohort.report import Report
from appliance.cohort.sections import clinical_context, compare_groups
from appliance.cohort.statistics import Survival, auc_interval, c_index
from appliance.domain.errors import InputError
from appliance.domain.predictions import Endpoint
from appliance.inference.manifests import PredictorManifest
from appliance.inference.predictor import Predictor

PREDICTS = {
    Endpoint.PDL1: "whether this site's PD-L1 immunostain would read 50% or more",
    Endpoint.PFS: "whether the patient stays free of progression for over 12 months",
}


def binary_outcome(cohort: Cohort, endpoint: Endpoint) -> tuple[Cohort, pd.Series]:
    if endpoint == Endpoint.PFS:
        return cohort.progression_free()
    cohort = cohort.having("pdl1_high")
    return cohort, cohort.facts.pdl1_high == 1


def in_domain(cohort: Cohort, manifest: PredictorManifest) -> Cohort:
    """Without patients whose stated facts put them outside the predictor's domain."""
    domain = manifest.domain
    for fact, allowed in (
        ("histology", domain.histologies),
        ("specimen", domain.specimens),
        ("pretreated", domain.pretreated),
    ):
        stated = cohort.facts[fact]
        cohort = cohort.only(
            stated.isna() | stated.isin(allowed) | (not allowed), f"{fact} outside the domain"
        )
    if "tumour_area" in cohort.inputs:
        cohort = cohort.only(
            cohort.inputs.tumour_area >= domain.min_tumour_mm2, "too little tumour"
        )
    names = [each.name for each in manifest.inputs]
    return cohort.only(cohort.inputs[names].notna().all(axis=1), "an input is missing")


def scored(cohort: Cohort, predictor: Predictor) -> tuple[Cohort, pd.Series]:
    """The patients on whom the appliance would not abstain for their inputs, and their scores."""
    manifest = predictor.manifest
    if manifest.measured_with and (manifest.measured_with, manifest.feature_options) != (
        cohort.measured_with,
        cohort.options,
    ):
        raise InputError(
            f"The pack holds only for features by {manifest.measured_with}, with its own options."
        )
    cohort = in_domain(cohort, manifest)
    for each in manifest.inputs:
        cohort = cohort.only(
            cohort.inputs[each.name].between(each.low, each.high), "an input is out of range"
        )
    if not len(cohort):
        raise InputError("No patient lies within the predictor's domain.")
    rows = cohort.inputs[[each.name for each in manifest.inputs]]
    return cohort, pd.Series(predictor.scores(rows), rows.index)


def evaluate_pack(
    cohort: Cohort, predictor: Predictor, min_days: float, max_years: float
) -> Report:
    manifest = predictor.manifest
    report = Report(f"Evaluation of {manifest.name}@{manifest.version}")
    if manifest.risk_groups:
        cohort, scores = scored(cohort.followed(min_days, max_years), predictor)
        survival = Survival.of(cohort.facts)
        risk = scores.to_numpy()
        report.find(f"C-index {c_index(survival, risk)} in {len(cohort)} patients.")
        compare_groups(
            report, survival, risk > manifest.risk_groups.threshold, ("Low risk", "High risk")
        )
        report.account_for(cohort)
        clinical_context(report, cohort, "risk score", risk)
    else:
        cohort, outcome = binary_outcome(cohort, manifest.task)
        cohort, scores = scored(cohort, predictor)
        positive = outcome[scores.index].to_numpy(bool)
        if positive.all() or not positive.any():
            raise InputError("All patients have the same outcome, so there is no AUC.")
        interval = auc_interval(positive, scores.to_numpy())
        report.find(f"AUC {interval} in {len(cohort)} patients, for {PREDICTS[manifest.task]}.")
        report.plot(roc(positive, scores.to_numpy()))
        report.account_for(cohort)
    return report


def evaluate_marker(
    cohort: Cohort, name: str, cut: float | None, min_days: float, max_years: float
) -> Report:
    """Split at `cut`, or else at the median."""
    cohort = cohort.followed(min_days, max_years)
    cohort = cohort.only(cohort.inputs[name].notna(), f"no {name}")
    if not len(cohort):
        raise InputError(f"No patient has both a follow-up and a value of {name}.")
    values = cohort.inputs[name].to_numpy()
    survival = Survival.of(cohort.facts)
    cut = float(np.median(values)) if cut is None else cut
    report = Report(f"Survival by {name}")
    compare_groups(report, survival, values > cut, (f"Up to {cut:g}", f"Above {cut:g}"))
    report.find(f"C-index {c_index(survival, -values)}, taking a higher value for a lower risk.")
    report.account_for(cohort)
    clinical_context(report, cohort, name, values)
    return report
