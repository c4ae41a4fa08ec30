"""What is particular to each Observation: its code and its value."""

from collections.abc import Mapping, Sequence

from appliance.domain.case import CaseResult
from appliance.domain.measurements import Measurement, Unit
from appliance.domain.regions import Tls
from appliance.reports.fhir.codes import HL7, UCUM, Json, concept, own_concept


def of_measurement(measurement: Measurement) -> Json:
    code = {"code": own_concept(measurement.definition.code)}
    value = measurement.value
    if value is None:
        reason = concept(f"{HL7}data-absent-reason", "not-performed", "Not Performed")
        return code | {"dataAbsentReason": reason | {"text": measurement.absent_reason}}
    if isinstance(value, str):
        return code | {"valueCodeableConcept": own_concept(value)}
    return code | quantity(value, measurement.unit)


def members(
    by_slide: Mapping[str, Sequence[Tls]], status: str, case: CaseResult | None = None
) -> Json:
    """Each TLS, contained in their count so that none outlives an amendment that drops it."""
    labels = {slide.id: slide.label for slide in case.slides} if case else {}
    contained = [
        {
            "resourceType": "Observation",
            "id": "-".join(filter(None, ("tls", slide_id, str(tls.number)))),
            "status": status,
            "note": [{"text": f"TLS {tls.number} of slide {labels[slide_id]}."}] if case else None,
        }
        | _of_tls(tls)
        for slide_id, all_tls in by_slide.items()
        for tls in all_tls
    ]
    references = [{"reference": f"#{each['id']}"} for each in contained]
    return {"contained": contained, "hasMember": references} if contained else {}


def _of_tls(tls: Tls) -> Json:
    parts = {
        "tls-area": quantity(round(tls.area_um2 / 1e6, 5), Unit.MM2),
        "tls-lymphocyte-count": quantity(tls.lymphocyte_count, Unit.COUNT),
        "tls-lymphocyte-density": quantity(tls.lymphocytes_per_mm2, Unit.PER_MM2),
    }
    if tls.aggregate.confidence is not None:
        parts["tls-confidence"] = quantity(tls.aggregate.confidence, Unit.COUNT)
    if tls.location and tls.distance_to_tumour_um is not None:
        parts["tls-distance"] = quantity(tls.distance_to_tumour_um, Unit.UM)
        parts["tls-location"] = {"valueCodeableConcept": own_concept(tls.location)}
    return {
        "code": own_concept("tls"),
        "valueCodeableConcept": own_concept(tls.maturity),
        "component": [{"code": own_concept(code), **value} for code, value in parts.items()],
    }


def quantity(value: float, unit: Unit) -> Json:
    return {
        "valueQuantity": {
            "value": value,
            "unit": unit.symbol or None,
            "system": UCUM,
            "code": unit.value,
        }
    }
