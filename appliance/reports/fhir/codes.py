"""The codes that a report uses: others' where they exist, and the project's own for the rest."""

from typing import Any, TypeAlias

import appliance
from appliance.domain.measurements import CATALOGUE, CATEGORY_LABELS
from appliance.domain.regions import Location
from appliance.domain.slide import opaque_id

Json: TypeAlias = dict[str, Any]

OWN = f"urn:uuid:{opaque_id('CodeSystem')}"
LOINC, SNOMED, UCUM = "http://loinc.org", "http://snomed.info/sct", "http://unitsofmeasure.org"
DICOM = "http://dicom.nema.org/resources/ontology/DCM"
HL7 = "http://terminology.hl7.org/CodeSystem/"
URI = "urn:ietf:rfc:3986"

OWN_CONCEPTS: dict[str, tuple[str, str]] = {
    **{each.code: (each.label, each.meaning) for each in CATALOGUE.values()},
    **{
        code: (label, "A value of a categorical measurement.")
        for code, label in CATEGORY_LABELS.items()
    },
    "tls": ("Tertiary lymphoid structure", "One TLS; its value is its maturity."),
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
