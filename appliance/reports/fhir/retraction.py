"""Taking back what an earlier version said. A server keeps whatever it is not told to change."""

from appliance.domain.edition import Edition
from appliance.domain.result import DISCLAIMER
from appliance.domain.text import plain
from appliance.reports.fhir.codes import Json

IN_ERROR = "entered-in-error"
FINDINGS = ("DiagnosticReport", "Observation")
KEPT = ("resourceType", "id", "meta", "identifier", "category", "code", "subject")


def superseding(bundle: Json, earlier: Json) -> Json:
    """With each finding that only the earlier bundle has, such as an estimate, retracted."""
    present = {entry["fullUrl"] for entry in bundle["entry"]}
    dropped = [e for e in earlier["entry"] if e["fullUrl"] not in present and _is_finding(e)]
    return bundle | {"entry": [*bundle["entry"], *map(_retracted, dropped)]}


def withdrawal(earlier: Json, edition: Edition) -> Json:
    """The same report and observations, without their values."""
    assert edition.issued_at
    entries = [_retracted(entry) for entry in earlier["entry"] if _is_finding(entry)]
    for entry in entries:
        if (resource := entry["resource"])["resourceType"] == "DiagnosticReport":
            words = [f"Withdrawn by {edition.signer}.", *edition.remarks, DISCLAIMER]
            resource["conclusion"] = plain(" ".join(words))
            resource["issued"] = edition.issued_at.isoformat()
    return earlier | {"entry": entries}


def _is_finding(entry: Json) -> bool:
    return entry["resource"]["resourceType"] in FINDINGS


def _retracted(entry: Json) -> Json:
    kept = {name: value for name, value in entry["resource"].items() if name in KEPT}
    return entry | {"resource": kept | {"status": IN_ERROR}}
