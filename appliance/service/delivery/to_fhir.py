"""A version to the FHIR server."""

import json
from datetime import UTC, datetime
from pathlib import Path

from appliance.domain.edition import ReportStatus
from appliance.reports.fhir.bundle import report_entry
from appliance.reports.fhir.codes import Json
from appliance.reports.folder import FHIR
from appliance.service.errors import RejectedError
from appliance.service.fhir_client import FhirClient
from appliance.service.tables import Version


def send_to_fhir(fhir: FhirClient, reports: Path, version: Version, may_have_arrived: bool) -> None:
    """Sending twice would add no resource, but the server might tell the ward twice."""
    file = reports / version.folder / FHIR
    bundle = file.read_bytes() if file.exists() else b""
    if Version.digest_of(bundle) != version.digest:
        raise RejectedError("Its file is not the one that was signed; restore it from a backup.")
    if not (may_have_arrived and _has_arrived(fhir, json.loads(bundle))):
        fhir.transact(bundle)


def _has_arrived(fhir: FhirClient, bundle: Json) -> bool:
    entry = report_entry(bundle)
    ours, theirs = entry["resource"], fhir.read(entry["request"]["url"]) or {}
    if (held := _issued(theirs)) is None or (issued := _issued(ours)) is None:
        return False
    # After a restore the server may hold a later version, which must not be overwritten.
    is_later = held > issued and theirs.get("status") != ReportStatus.PRELIMINARY
    return is_later or (held == issued and theirs.get("status") == ours["status"])


def _issued(report: Json) -> datetime | None:
    try:
        return datetime.fromisoformat(report.get("issued", "")).astimezone(UTC)
    except ValueError:
        return None
