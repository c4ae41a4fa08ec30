"""Whom and what a report is about. The hospital's Patient is pointed at, never written."""

import re

from appliance.domain.settings import Settings
from appliance.domain.slide import Identity
from appliance.domain.text import plain
from appliance.reports.fhir.codes import DICOM, HL7, SNOMED, Json, concept


def patient(identity: Identity, settings: Settings, matched: str | None) -> Json:
    """Without a match it is a logical reference, which the receiving server resolves."""
    reference: Json = {
        "reference": matched,
        "type": "Patient",
        "display": plain(identity.display_name) or "Name not given",
    }
    if value := plain(identity.patient_id):
        issuer = plain(identity.patient_id_issuer)
        reference["identifier"] = {
            "system": settings.patient_id_system,
            "value": value,
            "assigner": {"display": issuer} if issuer else None,
        }
    return reference


def practitioner(name: str) -> Json:
    return {"type": "Practitioner", "display": plain(name)}


def specimen(identity: Identity, settings: Settings) -> Json:
    resource: Json = {
        "resourceType": "Specimen",
        "type": concept(SNOMED, "430856003", "Tissue section"),
    }
    if accession := plain(identity.accession):
        resource["accessionIdentifier"] = {
            "type": concept(f"{HL7}v2-0203", "ACSN", "Accession ID"),
            "system": settings.accession_system,
            "value": accession,
        }
    if container := plain(identity.container_id):
        slide = concept(SNOMED, "433466003", "Microscope slide")
        resource["container"] = [{"identifier": [{"value": container}], "type": slide}]
    return resource


def imaging_study(identity: Identity, specimen_reference: Json) -> Json | None:
    """Only a DICOM slide has one, and only well-formed UIDs can name it."""
    if not all(
        re.fullmatch(r"[0-2](\.(0|[1-9][0-9]*))+", uid) and len(uid) <= 64
        for uid in (identity.study_uid, identity.series_uid)
    ):
        return None
    modality = {"system": DICOM, "code": "SM", "display": "Slide Microscopy"}
    return {
        "resourceType": "ImagingStudy",
        "identifier": [{"system": "urn:dicom:uid", "value": f"urn:oid:{identity.study_uid}"}],
        "status": "available",
        "modality": [modality],
        "started": identity.study_date and identity.study_date.isoformat(),
        "series": [
            {"uid": identity.series_uid, "modality": modality, "specimen": [specimen_reference]}
        ],
    }
