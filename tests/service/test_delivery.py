"""The outbox and the look-up, against Medplum's server."""

import time
from contextlib import closing
from email.utils import formatdate
from functools import partial
from urllib.parse import parse_qs

import pytest
from joserfc import jwk, jwt
from sqlalchemy import update

from appliance.reports.fhir.codes import SNOMED
from appliance.service.database import now
from appliance.service.delivery.outbox import Courier
from appliance.service.delivery.to_fhir import send_to_fhir
from appliance.service.errors import ConflictError, UnavailableError
from appliance.service.fhir_client import FhirClient
from appliance.service.lifecycle import Destination, Match
from appliance.service.matching import Clerk
from appliance.service.review import steering
from appliance.service.tables import Parcel
from appliance.service.worklist import Stage
from tests.lab import PATHOLOGIST
from tests.peers import Front, certificate, found, medplum


@pytest.fixture
def front(fhir):
    with Front(fhir) as front:
        yield front


def deliver(lab, impatient=True):
    """Everything that is due; returns the pause that the courier then takes."""
    if impatient:
        with lab.site.database.writing() as session:
            session.execute(update(Parcel).values(due_at=now()))
    with closing(FhirClient(lab.site.settings.fhir)) as client:
        send = partial(send_to_fhir, client, lab.site.layout.reports)
        while not (pause := Courier(lab.site, Destination.FHIR, send).step()):
            pass
    return pause


def look_up(lab):
    with closing(FhirClient(lab.site.settings.fhir)) as client:
        while not Clerk(lab.site, client).step():
            pass


def states(lab, slide):
    return [parcel.state for parcel in lab.worklist.parcels([slide.id])]


def test_only_signed_versions_go_each_once_and_in_order_through_any_outage(open_lab, front):
    lab = open_lab(fhir={"url": front.url, "look_up": False})
    slide, _ = lab.analysed(), lab.analysed("UNSIGNED")
    lab.sign(slide)
    lab.edit(slide, action="reject", number=1)
    lab.sign(slide, "Not a TLS")
    for trouble in ((503, {}, {}), (401, {}, {}), (200, {}, "<html>"), "drop"):
        front.intercept = lambda request, t=trouble: t if request.command == "POST" else None
        deliver(lab)
        assert states(lab, slide) == ["pending", "pending"]
    front.intercept = lambda request: None
    deliver(lab)
    assert [report["status"] for report in front.reports()] == ["final", "amended"]
    (count,) = found(front.fhir, "Observation", code="tls-count")
    assert (count["valueQuantity"]["value"], "contained" in count) == (0, False)
    lab.withdraw(slide)
    deliver(lab)
    kept = (*found(front.fhir, "DiagnosticReport"), *found(front.fhir, "Observation"))
    assert {each["status"] for each in kept} == {"entered-in-error"}
    assert not found(front.fhir, "Patient")


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_obeyed(open_lab, front, as_date):
    lab = open_lab(fhir={"url": front.url, "look_up": False})
    lab.sign(slide := lab.analysed())
    header = formatdate(time.time() + 600, usegmt=True) if as_date else "600"
    front.intercept = lambda request: (429, {"Retry-After": header}, {})
    assert deliver(lab) == pytest.approx(600, abs=30)
    front.intercept = lambda request: None
    deliver(lab, impatient=False)
    assert states(lab, slide) == ["pending"]


def test_a_rejection_shows_the_servers_reason_and_stays_out_of_the_log(open_lab, front, caplog):
    lab = open_lab(fhir={"url": front.url, "look_up": False})
    lab.sign(slide := lab.analysed())
    outcome = {"resourceType": "OperationOutcome", "issue": [{"diagnostics": "No patient Secret1"}]}
    front.intercept = lambda request: (422, {}, outcome)
    deliver(lab)
    (delivery,) = lab.client("viewer").get(f"/api/slides/{slide.id}").json()["deliveries"]
    assert (delivery["state"], "No patient Secret1" in delivery["message"]) == ("rejected", True)
    assert ("rejected" in caplog.text, "Secret" in caplog.text) == (True, False)
    assert lab.worklist.counts()[Stage.NEEDS_ATTENTION] == 1
    front.intercept = lambda request: None
    steering.retry(lab.site, slide.id, PATHOLOGIST)
    deliver(lab)
    assert states(lab, slide) == ["delivered"]


def test_a_file_that_was_altered_after_signing_is_not_sent(open_lab, front):
    lab = open_lab(fhir={"url": front.url, "look_up": False})
    file = lab.site.layout.reports / lab.sign(slide := lab.analysed()).folder / "fhir.json"
    file.write_text(file.read_text().replace("TLS: 1", "TLS: 2"))
    deliver(lab)
    assert (states(lab, slide), front.reports()) == (["rejected"], [])


def test_preliminary_reports_go_when_asked_for_and_the_signature_follows(open_lab, front):
    lab = open_lab(fhir={"url": front.url, "look_up": False}, send_preliminary=True)
    slide = lab.analysed()
    for _ in range(2):
        lab.service.signing.issue_preliminaries()
    lab.sign(slide)
    deliver(lab)
    assert [report["status"] for report in front.reports()] == ["preliminary", "final"]


@pytest.mark.parametrize("key", [jwk.RSAKey.generate_key(2048), jwk.ECKey.generate_key("P-384")])
def test_smart_backend_services_under_a_private_authority(open_lab, fhir, tmp_path, key):
    (tmp_path / "smart.pem").write_bytes(key.as_pem(private=True))
    assertions, tls = [], certificate(tmp_path)

    def guard(request):
        if request.path == "/token":
            (assertion,) = parse_qs(request.body.decode())["client_assertion"]
            assertions.append(jwt.decode(assertion, key, ["RS384", "ES384"]))
            return 200, {}, {"access_token": "granted", "expires_in": 300}
        return None if request.headers["Authorization"] == "Bearer granted" else (401, {}, {})

    with Front(fhir, guard, tls) as front:
        smart = {
            "client_id": "us",
            "private_key": tmp_path / "smart.pem",
            "token_url": f"{front.url}/token",
        }
        lab = open_lab(fhir={"url": front.url, "look_up": False, **smart})
        lab.sign(slide := lab.analysed())
        deliver(lab)
        assert "CERTIFICATE_VERIFY_FAILED" in lab.worklist.parcels([slide.id])[0].message
        deliver(lab := open_lab(fhir={"url": front.url, "ca": tls["certificate"], **smart}))
    (assertion,) = assertions
    assert states(lab, slide) == ["delivered"]
    assert [assertion.claims[name] for name in ("iss", "sub", "aud")] == [
        "us",
        "us",
        smart["token_url"],
    ]
    assert assertion.claims["exp"] <= time.time() + 300


def coded(code):
    return {"coding": [{"system": SNOMED, "code": code}]}


def patient(key, **more):
    return {
        "resourceType": "Patient",
        "id": key,
        "identifier": [{"system": "urn:mrn", "value": key[:2]}],
    } | more


def order(key, of, **more):
    fields = {"status": "active", "intent": "order", "subject": {"reference": f"Patient/{of}"}}
    return (
        {"resourceType": "ServiceRequest", "id": key, "identifier": [{"value": key[:2]}]}
        | fields
        | more
    )


def condition(key, of, code):
    return {
        "resourceType": "Condition",
        "id": key,
        "subject": {"reference": f"Patient/{of}"},
        "code": coded(code),
    }


@pytest.fixture(scope="module")
def hospital():
    specimen = {
        "resourceType": "Specimen",
        "id": "s",
        "accessionIdentifier": {"value": "A1"},
        "subject": {"reference": "Patient/P1"},
        "collection": {"method": coded("65801008"), "bodySite": coded("39607008")},
    }
    records = [
        *(patient("P1", birthDate="1950-02-03"), order("A1", "P1", priority="stat"), specimen),
        *(condition("c1", "P1", "254634000"), patient("P2a"), patient("P2b"), patient("P3")),
        *(order("A2a", "P3"), order("A2b", "P3"), condition("c2", "P3", "254634000")),
        condition("c3", "P3", "254626006"),
    ]
    with medplum() as fhir, Front(fhir) as front:
        for record in records:
            assert fhir.put(f"/{record['resourceType']}/{record['id']}", json=record).is_success
        yield front


def test_a_match_brings_the_patient_the_order_and_the_histology(open_lab, hospital):
    lab = open_lab(fhir={"url": hospital.url}, patient_id_system="urn:mrn")
    slide = lab.arrive(PatientID="P1", AccessionNumber="A1", PatientBirthDate="19500203")
    look_up(lab)
    lab.work()
    clinical = lab.service.drafts.shown(slide := lab.fresh(slide)).clinical
    assert (slide.urgent, clinical.histology, clinical.specimen) == (True, "lusc", "resection")
    lab.sign(slide)
    deliver(lab)
    (report,) = found(hospital.fhir, "DiagnosticReport", subject="Patient/P1")
    assert report["basedOn"] == [{"reference": "ServiceRequest/A1"}]
    assert not any("P1" in path or "A1" in path for _, path, _ in hospital.passed)


@pytest.mark.parametrize(
    ("header", "match", "cause"),
    [
        ({"PatientID": "P2"}, Match.CONFLICT, "2 patients"),
        ({"PatientID": "P1", "PatientBirthDate": "19600101"}, Match.CONFLICT, "date of birth"),
        ({"PatientID": "P3", "AccessionNumber": "A1"}, Match.CONFLICT, "another patient"),
        ({"PatientID": "P9", "AccessionNumber": "A1"}, Match.CONFLICT, "another patient"),
        ({"PatientID": "P3", "AccessionNumber": "A2"}, Match.CONFLICT, "2 orders"),
        ({"PatientID": "P9,P1"}, Match.UNKNOWN, None),
        ({"PatientID": "P3"}, Match.MATCHED, None),
    ],
)
def test_an_ambiguous_or_conflicting_match_holds_the_report(
    open_lab, hospital, header, match, cause
):
    lab = open_lab(fhir={"url": hospital.url})
    slide = lab.arrive(**header)
    look_up(lab)
    lab.work()
    assert lab.fresh(slide).match == match
    assert lab.service.drafts.shown(lab.fresh(slide)).clinical.histology is None
    if cause:
        with pytest.raises(ConflictError, match=cause):
            lab.sign(slide)
    else:
        assert lab.sign(slide).status == "final"


def test_nothing_is_signed_before_the_server_has_answered(open_lab, front, monkeypatch):
    monkeypatch.setattr("appliance.service.intake.admission.LOOK_UP_HEAD_START", now() - now())
    lab, front.intercept = open_lab(fhir={"url": front.url}), lambda request: (503, {}, {})
    slide = lab.analysed()
    with pytest.raises(UnavailableError):
        look_up(lab)
    with pytest.raises(ConflictError, match="not yet answered"):
        lab.sign(slide)
