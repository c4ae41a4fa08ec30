"""The codes that a report uses: others' where they exist, and the project's own for the rest."""

from typing import Any, TypeAlias

import appliance
from appliance.domain.measurements import CATALOGUE, CATEGORY_LABELS
from appliance.domain.predictions import LABELS, Endpoint, Evidence
from appliance.domain.regions import Location
from appliance.domain.slide import opaque_id

Json: TypeAlias = dict[str, Any]

OWN = f"urn:uuid:{opaque_id('CodeSystem')}"
LOINC = "http://loinc.org"
SNOMED = "http://snomed.info/sct"
UCUM = "http://unitsofmeasure.org"
DICOM = "http://dicom.nema.org/resources/ontology/DCM"
HL7 = "http://terminology.hl7.org/CodeSystem/"
URI = "urn:ietf:rfc:3986"


def predicted_code(endpoint: Endpoint) -> str:
    return f"predicted-{endpoint.replace('_', '-')}"


OWN_CONCEPTS: dict[str, tuple[str, str]] = {
    **{each.code: (each.label, each.meaning) for each in CATALOGUE.values()},
    **{
        code: (label, "A value of a categorical measurement.")
        for code, label in CATEGORY_LABELS.items()
    },
    **{
        predicted_code(endpoint): (
            label,
            "An estimate from H&E, and no test result. Its note says of what.",
        )
        for endpoint, label in LABELS.items()
    },
    "evidence": ("Evidence", "What an estimate rests on."),
    **{f"evidence-{each}": (each.capitalize(), each.meaning) for each in Evidence},
    "risk-group": ("Risk group", "The side of the fitted threshold on which the risk lies."),
    "high-risk": ("High risk", "Above the fitted threshold."),
    "low-risk": ("Low risk", "At or below the fitted threshold."),
    "hazard-ratio": ("Hazard ratio", "Of the high-risk group against the low-risk one."),
    "tls": ("Tertiary lymphoid structure", "One TLS; its value is its maturity."),
    "germinal-centre": ("Germinal centre", "The pale centre of a mature TLS."),
    "with-germinal-centre": ("With germinal centre", "A mature TLS."),
    "without-germinal-centre": ("Without germinal centre", "A TLS in which none was found."),
    "tls-area": ("Area", "The area within the TLS's outline."),
    "tls-lymphocyte-count": ("Lymphocytes", "The lymphocytes within the TLS's outline."),
    "tls-lymphocyte-density": ("Lymphocyte density", "Over the TLS, without its germinal centres."),
    "tls-confidence": ("Confidence", "The network's mean confidence over the TLS, from 0 to 1."),
    "tls-distance": ("Distance to tumour", "From the TLS's outline to the tumour bed."),
    "tls-location": ("Location", "Whether the TLS is in, beside or away from the tumour."),
    **{place.replace(" ", "-"): (place.capitalize(), "A location of a TLS.") for place in Location},
}


def concept(system: str, code: str, display: str) -> Json:
    return {"coding": [{"system": system, "code": code, "display": display}], "text": display}


def own_concept(code: str) -> Json:
    code = code.replace(" ", "-")
    return concept(OWN, code, OWN_CONCEPTS[code][0])


def code_system() -> Json:
    return {
        "resourceType": "CodeSystem",
        "url": OWN,
        "version": appliance.__version__,
        "name": "LymphLens",
        "title": "LymphLens measurements",
        "status": "active",
        "description": "Findings on H&E slides for which no standard code was found.",
        "caseSensitive": True,
        "content": "complete",
        "concept": [
            {"code": str(code), "display": display, "definition": meaning}
            for code, (display, meaning) in OWN_CONCEPTS.items()
        ],
    }
