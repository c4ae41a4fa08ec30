"""Looking a slide up on the FHIR server. It only ever reads, and it never guesses."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import select, update

from appliance.domain.choices import SpecimenType
from appliance.domain.edition import ReportStatus
from appliance.domain.settings import Settings
from appliance.domain.slide import Clinical
from appliance.reports.fhir.codes import SNOMED, Json
from appliance.service.database import now
from appliance.service.errors import RejectedError, UnavailableError
from appliance.service.fhir_client import FhirClient, search_token
from appliance.service.lifecycle import Match, State
from appliance.service.orders import Order
from appliance.service.site import Site
from appliance.service.tables import SlideRecord
from appliance.slides.dicom.clinical import BIOPSY, EXCISION, HISTOLOGIES, LUNG

IDLE_S = 0.25
FIRST_RECHECK, LAST_RECHECK = timedelta(minutes=5), timedelta(days=14)
"""An order or a diagnosis may be entered after the scan, so an unsigned slide is asked again."""
AFTER_FAILURE = timedelta(seconds=5)
VOID = ("entered-in-error", "revoked")
UNSURE = {"refuted", "entered-in-error", "differential", "unconfirmed"}
REMEDY = "correct the record or the slide's header, and try again"


class _ConflictError(Exception):
    pass


def align_with_settings(site: Site) -> None:
    """Looking up may have been turned on or off since the last start."""
    slides = update(SlideRecord).where(SlideRecord.state != State.SKIPPED)
    if site.settings.fhir.looks_up:
        unasked = slides.filter_by(match=Match.UNASKED, status=ReportStatus.PRELIMINARY)
        change = unasked.values(match=Match.PENDING, look_up_at=now())
    else:
        held = slides.where(SlideRecord.match.in_((Match.PENDING, Match.CONFLICT)))
        change = held.values(match=Match.UNASKED, look_up_at=None)
    with site.database.writing() as session:
        session.execute(change)


@dataclass(frozen=True)
class Clerk:
    site: Site
    fhir: FhirClient

    def step(self) -> float:
        due = select(SlideRecord).where(SlideRecord.look_up_at <= now())
        with self.site.database.reading() as session:
            slide = session.scalar(due.order_by(SlideRecord.look_up_at.desc()).limit(1))
        if slide is None:
            return IDLE_S
        try:
            self._record(slide, look_up(slide, self.fhir, self.site.settings))
        except UnavailableError:
            with self.site.database.writing() as session:  # It may fail for this slide alone.
                own = update(SlideRecord).filter_by(id=slide.id)
                session.execute(own.values(look_up_at=now() + AFTER_FAILURE))
            raise
        return 0.0

    def _record(self, asked: SlideRecord, order: Order) -> None:
        with self.site.database.writing() as session:
            slide = session.get(SlideRecord, asked.id, with_for_update=True)
            if slide is None or slide.look_up_at != asked.look_up_at:
                return
            known = Match.MATCHED if order.patient or order.request else Match.UNKNOWN
            slide.match = Match.CONFLICT if order.problem else known
            if order != Order.of(slide):
                slide.order = order.model_dump(mode="json")
                slide.revise()
            if slide.state == State.QUEUED:
                slide.urgent, slide.due_at = slide.urgent or order.urgent, now()
            age = now() - slide.received_at
            is_open = slide.status == ReportStatus.PRELIMINARY and age < LAST_RECHECK
            slide.look_up_at = now() + max(age, FIRST_RECHECK) if is_open else None


def look_up(slide: SlideRecord, fhir: FhirClient, settings: Settings) -> Order:
    try:
        return _order(slide, fhir, settings)
    except _ConflictError as conflict:
        return Order(problem=f"{conflict}; {REMEDY}.")
    except RejectedError as rejection:
        return Order(problem=f"{rejection}; allow the search, or turn off `fhir.look_up`.")
    except (AttributeError, KeyError, TypeError):
        return Order(problem="The FHIR server's records of this case are not FHIR R4; tell IT.")


def _order(slide: SlideRecord, fhir: FhirClient, settings: Settings) -> Order:
    patients = _identified(fhir, "Patient", settings.patient_id_system, slide.patient_id)
    patients = [each for each in patients if each.get("active", True)]
    if len(patients) > 1:
        raise _ConflictError(f"{len(patients)} patients on the FHIR server have this patient id")
    patient = _reference(patients[0]) if patients else None
    born = patients[0].get("birthDate", "") if patients else ""
    if slide.birth_date and not slide.birth_date.startswith(born):
        raise _ConflictError("The patient with this id has another date of birth")

    system, accession = settings.accession_system, slide.accession
    requests = _identified(fhir, "ServiceRequest", system, accession)
    specimens: list[Json] = []
    with suppress(RejectedError):  # Many servers have no specimens, and some no conditions.
        specimens = _identified(fhir, "Specimen", system, accession, "accession")
    if not all(_is_about(each, patient, slide) for each in (*requests, *specimens)):
        raise _ConflictError("On the FHIR server, this accession belongs to another patient")
    if len(requests) > 1:
        raise _ConflictError(f"{len(requests)} orders on the FHIR server have this accession")

    diagnoses = [code for request in requests for code in request.get("reasonCode", [])]
    if patient and not _snomed(diagnoses) & HISTOLOGIES.keys():
        codes = ",".join(f"{SNOMED}|{code}" for code in HISTOLOGIES)
        with suppress(RejectedError):
            conditions = fhir.search("Condition", subject=patient, code=codes)
            diagnoses = [c.get("code", {}) for c in conditions if _stands(c, patient, slide)]
    histologies = {HISTOLOGIES[code] for code in _snomed(diagnoses) & HISTOLOGIES.keys()}
    return Order(
        patient=patient,
        request=_reference(requests[0]) if requests else None,
        # Someone may have had both kinds; the pathologist then says which this is.
        clinical=Clinical(histologies.pop() if len(histologies) == 1 else None, _kind(specimens)),
        urgent=any(each.get("priority", "routine") != "routine" for each in requests),
    )


def _identified(
    fhir: FhirClient, kind: str, system: str | None, value: str, parameter: str = "identifier"
) -> list[Json]:
    """Each match is checked, since a server may ignore a parameter that it does not know."""
    found = fhir.search(kind, **{parameter: search_token(system, value)}) if value else []
    return [
        each
        for each in found
        if each.get("status") not in VOID
        and any(
            name.get("value") == value and system in (None, name.get("system"))
            for name in (*each.get("identifier", []), each.get("accessionIdentifier", {}))
        )
        and not _is_ours(each)
    ]


def _is_ours(resource: Json) -> bool:
    own = f"urn:uuid:{resource.get('id')}"
    return any(name.get("value") == own for name in resource.get("identifier", []))


def _is_about(resource: Json, patient: str | None, slide: SlideRecord) -> bool:
    subject = resource.get("subject", {})
    if reference := subject.get("reference"):
        return f"/{reference.partition('/_history')[0]}".endswith(f"/{patient}")
    return subject.get("identifier", {}).get("value", slide.patient_id) == slide.patient_id


def _stands(condition: Json, patient: str, slide: SlideRecord) -> bool:
    status = {c.get("code") for c in condition.get("verificationStatus", {}).get("coding", [])}
    return not status & UNSURE and _is_about(condition, patient, slide)


def _kind(specimens: Iterable[Json]) -> SpecimenType | None:
    """An excision from anywhere but the lung may be a metastasis."""
    kinds: set[SpecimenType | None] = set()
    for collection in (each.get("collection", {}) for each in specimens):
        method, site = (_snomed([collection.get(name, {})]) for name in ("method", "bodySite"))
        if BIOPSY in method:
            kinds.add(SpecimenType.BIOPSY)
        elif EXCISION in method:
            kinds.add(SpecimenType.RESECTION if LUNG in site else None)
    return kinds.pop() if len(kinds) == 1 else None


def _snomed(concepts: Iterable[Json]) -> set[str]:
    codings = (coding for concept in concepts for coding in concept.get("coding", []))
    return {coding.get("code") for coding in codings if coding.get("system") == SNOMED}


def _reference(resource: Json) -> str:
    return f"{resource['resourceType']}/{resource.get('id')}"
