"""A version to the FHIR server."""

import hashlib
import json
from datetime import datetime
from pathlib import Path

from appliance.reports.fhir.codes import Json
from appliance.reports.folder import FHIR
from appliance.service.errors import RejectedError
from appliance.service.fhir_client import FhirClient
from appliance.service.tables import Version


def send_to_fhir(fhir: FhirClient, reports: Path, version: Version, may_have_arrived: bool) -> None:
    """Sending twice would add no resource, but the server might tell the ward twice."""
    file = reports / version.folder / FHIR
    bundle = file.read_bytes() if file.exists() else b""
    if hashlib.sha256(bundle).hexdigest() != version.digest:
        raise RejectedError("Its file is not the one that was signed; restore it from a backup.")
    if not (may_have_arrived and _has_arrived(fhir, json.loads(bundle))):
        fhir.transact(bundle)


def _has_arrived(fhir: FhirClient, bundle: Json) -> bool:
    entry = next(e for e in bundle["entry"] if e["resource"]["resourceType"] == "DiagnosticReport")
    ours, theirs = entry["resource"], fhir.read(entry["request"]["url"]) or {}
    return theirs.get("status") == ours["status"] and _issued(theirs) == _issued(ours)


def _issued(report: Json) -> datetime | None:
    try:
        return datetime.fromisoformat(report.get("issued", ""))
    except ValueError:
        return None
