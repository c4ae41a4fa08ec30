"""The sentences that the PDF and the dashboard share."""

from appliance.domain import pooling
from appliance.domain.case import CaseResult
from appliance.domain.choices import Histology
from appliance.domain.predictions import Prediction
from appliance.domain.result import Quality
from appliance.domain.slide import Clinical, SlideInfo

HISTOLOGIES = {
    Histology.LUAD: "Adenocarcinoma",
    Histology.LUSC: "Squamous carcinoma",
    Histology.NSCLC: "Non-small-cell, NOS",
    Histology.OTHER: "Other histology",
}
SYNTHETIC = "This is a synthetic slide. It shows that the appliance works, not how well."


def clinical_line(clinical: Clinical) -> str:
    histology = HISTOLOGIES[clinical.histology] if clinical.histology else "Histology not stated"
    parts = [histology, clinical.specimen or "specimen type not stated"]
    parts += [f"site: {clinical.site}"] if clinical.site else []
    return ", ".join([*parts, "treated before sampling"] if clinical.pretreated else parts)


def slides_line(case: CaseResult) -> str:
    return f"Slides counted: {len(case.counted)} of {len(case.slides)}. {pooling.RULE}"


def estimate_lines(prediction: Prediction) -> list[str]:
    """What it is an estimate of and what it rests on, or why there is none."""
    if prediction.absent_reason or not prediction.evidence:
        return [prediction.absent_reason or ""]
    ratio = prediction.hazard_ratio
    return [
        f"It estimates {prediction.predicts}.",
        *([f"Hazard ratio of high against low risk: {ratio}."] if ratio else []),
        f"Evidence: {prediction.evidence}. {prediction.evidence.meaning}",
        f"{prediction.validation}.",
    ]


def quality_rows(quality: Quality, slide: SlideInfo) -> dict[str, str]:
    lost = [f"{kind} {mm2:.2f} mm²" for kind, mm2 in quality.artefact_mm2.items() if mm2 >= 0.005]
    rows = {"Scan": f"{slide.spacing.x_um:.3f} µm per pixel, {slide.scanner or slide.format}"}
    if slide.focal_planes > 1:
        rows["Focal plane"] = f"{slide.focal_plane} of {slide.focal_planes}"
    if quality.he_share is not None:
        rows["Tissue with H&E colours"] = f"{quality.he_share:.0%}"
    if quality.nucleus_diameter_um is not None:
        rows["Median nucleus"] = f"{quality.nucleus_diameter_um:.1f} µm wide"
    return rows | {"Artefacts left out": ", ".join(lost) or "none"}
