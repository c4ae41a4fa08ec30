"""Rescale a reference predictor to a site's slides. It needs no outcomes."""

from pathlib import Path

from appliance.cohort.evaluation import in_domain
from appliance.cohort.packing import card, described
from appliance.cohort.patients import Cohort
from appliance.domain.errors import InputError
from appliance.domain.predictions import Evidence
from appliance.inference.manifests import PredictorManifest
from appliance.inference.packs import Pack, write_graph, write_pack

FEWEST_PATIENTS = 50


def calibrate(
    pack: Pack[PredictorManifest], cohort: Cohort, out: Path, version: str
) -> Pack[PredictorManifest]:
    """Each input keeps its rank: the site's median comes to mean the cohort's median."""
    manifest = pack.manifest
    if manifest.evidence == Evidence.SITE:
        raise InputError(
            "That pack was fitted on this site's own slides, and needs no calibration."
        )
    if not cohort.measured_with:
        raise InputError("Calibration needs a table that `lymphlens features` wrote.")
    cohort = in_domain(cohort, manifest)
    cohort = cohort.only(cohort.facts[["histology", "specimen"]].notna().all(axis=1), "unstated")
    if len(cohort) < FEWEST_PATIENTS:
        raise InputError(
            f"Calibration needs slides of {FEWEST_PATIENTS} patients whose stated histology and"
            f" specimen type are in the pack's domain, and the table has {len(cohort)}."
        )
    inputs = []
    for entry in manifest.inputs:
        own = described(cohort.inputs[entry.name])
        inputs.append(
            own.model_copy(update={"quantiles": entry.quantiles, "site_quantiles": own.quantiles})
        )
    changes = {
        "version": version,
        "evidence": Evidence.CALIBRATED,
        "inputs": inputs,
        "measured_with": cohort.measured_with,
    }
    calibrated = manifest.model_copy(update=changes)
    folder = out / manifest.name
    write_graph(folder / manifest.graph.file, pack.verified(manifest.graph))
    return write_pack(folder, calibrated, card(calibrated))
