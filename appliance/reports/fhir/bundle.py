"""The transaction. Each resource is put at a stable id, so a retry adds nothing.

A conditional PUT would do as much, but Medplum allows only eight entries beside one.
"""

import json
from base64 import b64decode, b64encode
from dataclasses import dataclass, field

from fhir.resources.R4B.bundle import Bundle
from pydantic_core import to_json

import appliance
from appliance.analysis.predicting import image_models
from appliance.domain.edition import Edition
from appliance.domain.measurements import HEADLINES
from appliance.domain.result import DISCLAIMER, ModelUsed, Result
from appliance.domain.settings import Settings
from appliance.domain.slide import opaque_id
from appliance.domain.text import plain
from appliance.reports.fhir import observations, subject
from appliance.reports.fhir.codes import HL7, LOINC, SNOMED, URI, Json, concept
from appliance.reports.fhir.predictions import of_prediction

BY_AI = {
    "system": f"{HL7}v3-ObservationValue",
    "code": "AIAST",
    "display": "Artificial Intelligence asserted",
}
TEST_DATA = {"system": f"{HL7}v3-ActReason", "code": "HTEST", "display": "test health data"}


@dataclass
class _Entries:
    entries: list[Json] = field(default_factory=list)

    def put(self, resource: Json, *name: str) -> Json:
        """Add a resource under an id derived from `name`, and return a reference to it."""
        kind, key = resource["resourceType"], opaque_id(resource["resourceType"], *name)
        urn = f"urn:uuid:{key}"
        resource, request = resource | {"id": key}, {"method": "PUT", "url": f"{kind}/{key}"}
        if kind != "Provenance":  # The only one that has no identifiers.
            resource["identifier"] = [
                {"system": URI, "value": urn},
                *resource.get("identifier", []),
            ]
        self.entries.append({"fullUrl": urn, "resource": resource, "request": request})
        return {"reference": urn}


def transaction(
    result: Result, settings: Settings, edition: Edition = Edition(), pdf: bytes | None = None
) -> str:
    slide, identity, entries = result.slide.id, result.slide.identity, _Entries()
    about = {"subject": subject.patient(identity, settings, edition.patient)}
    specimen = entries.put(subject.specimen(identity, settings) | about, slide)
    study = subject.imaging_study(identity, specimen)
    studies = [entries.put(study | about, slide)] if study else None
    models = [entries.put(_device(m), m.sha256, m.version) for m in image_models(result.models)]
    shared = about | {
        "meta": {"security": [BY_AI, TEST_DATA] if result.slide.synthetic else [BY_AI]},
        "status": edition.status.value,
        "basedOn": [{"reference": edition.request}] if edition.request else None,
        "effectiveDateTime": result.analysed_at.isoformat(),
        "issued": (edition.issued_at or result.analysed_at).isoformat(),
    }
    observation = shared | {
        "resourceType": "Observation",
        "category": [concept(f"{HL7}observation-category", "laboratory", "Laboratory")],
        "method": concept(SNOMED, "104210008", "Hematoxylin and eosin stain method"),
        "specimen": specimen,
        "device": models[0],
        "derivedFrom": studies,
    }
    findings = {
        name: observations.of_measurement(each) for name, each in result.measurements.items()
    }
    findings["tls_count"] |= observations.members(result.tls, edition.status.value)
    for name, each in result.predictions.items():
        if edition.releases(each):
            model = next(m for m in result.models if m.task.startswith(f"{name}-"))
            models.append(entries.put(_device(model), model.sha256, model.version))
            findings[name] = of_prediction(each) | {"device": models[-1]}
    results = [entries.put(observation | own, slide, name) for name, own in findings.items()]
    report = shared | {
        "resourceType": "DiagnosticReport",
        "category": [concept(f"{HL7}v2-0074", "SP", "Surgical Pathology")],
        "code": concept(LOINC, "11526-1", "Pathology study"),
        "specimen": [specimen],
        "imagingStudy": studies,
        "result": results,
        "resultsInterpreter": [subject.practitioner(edition.signer)] if edition.signer else None,
        "conclusion": _conclusion(result, edition),
        "presentedForm": [{"contentType": "application/pdf", "data": b64encode(pdf)}]
        if pdf
        else None,
    }
    targets = [entries.put(report, slide), *results]
    entries.put(_provenance(result, edition, targets, models), slide)
    bundle = Bundle.model_validate({"type": "transaction", "entry": entries.entries})
    return as_text(json.loads(bundle.model_dump_json()))


def report_entry(bundle: Json) -> Json:
    return next(e for e in bundle["entry"] if e["resource"]["resourceType"] == "DiagnosticReport")


def presented_form(bundle: Json) -> bytes:
    return b64decode(report_entry(bundle)["resource"]["presentedForm"][0]["data"])


def as_text(bundle: Json) -> str:
    return to_json(bundle, indent=1).decode() + "\n"


def _device(model: ModelUsed) -> Json:
    return {
        "resourceType": "Device",
        "identifier": [{"type": {"text": "SHA-256 of the weights"}, "value": model.sha256}],
        "deviceName": [{"name": f"LymphLens {model.task}", "type": "model-name"}],
        "type": {"text": "Artificial intelligence model"},
        "version": [{"value": model.version}],
    }


def _provenance(result: Result, edition: Edition, targets: list[Json], models: list[Json]) -> Json:
    author = concept(f"{HL7}provenance-participant-type", "author", "Author")
    agents = [{"type": author, "who": model} for model in models]
    if edition.signer:
        verifier = concept(f"{HL7}provenance-participant-type", "verifier", "Verifier")
        agents.append({"type": verifier, "who": subject.practitioner(edition.signer)})
    providers = ", ".join(sorted({model.provider for model in result.models}))
    return {
        "resourceType": "Provenance",
        "target": targets,
        "recorded": (edition.issued_at or result.analysed_at).isoformat(),
        "reason": [{"coding": [BY_AI]}],
        "activity": {"text": f"Analysis by LymphLens {appliance.__version__} on {providers}"},
        "agent": agents,
    }


def _conclusion(result: Result, edition: Edition) -> str:
    headlines = [result.measurements[name] for name in HEADLINES]
    sentences = [f"{each.definition.label}: {each}." for each in headlines]
    reasons = dict.fromkeys(each.absent_reason for each in headlines if each.absent_reason)
    warning = ["Synthetic slide: no patient."] if result.slide.synthetic else []
    return plain(" ".join([*warning, *sentences, *reasons, *edition.remarks, DISCLAIMER]))
