"""No re-send, reused UID or mended header puts one patient's findings under another."""

import json
import shutil

import pytest
from pydicom import dcmread

from appliance.service.errors import ConflictError
from appliance.service.queries.worklist import Stage
from appliance.service.review import queue_actions
from appliance.service.store.files import files_of
from appliance.slides.opening import open_slide
from testkit.cases import A, B
from testkit.dicom_forms import save
from testkit.documents import resource
from testkit.lab import PATHOLOGIST, scan
from testkit.peers import SYSTEM, found, register


def settle(lab):
    """The slides in order of arrival, once all are analysed."""
    lab.wait()
    if lab.site.settings.looks_up:
        lab.look_up()
    lab.work()
    return sorted(lab.worklist.page(), key=lambda slide: slide.number)


def overwrite(lab, dataset):
    dataset.save_as(lab.inbox / "IM0", enforce_file_format=True)


def shade(lab, slide):
    return lab.shown(slide).quality.he_share


@pytest.fixture
def charts(open_lab, front):
    for patient in ("PA", "PB"):
        register(front.fhir, patient)
    return open_lab(fhir={"url": front.url}, patient_id_system=SYSTEM)


def test_a_second_export_for_another_patient_never_takes_the_result_with_it(charts, front):
    slide = charts.analysed(**A)
    save(charts.inbox / "second", scan(**B))
    _, other = settle(charts)
    for each in (slide, other, slide.case):
        with pytest.raises(ConflictError, match="another patient"):
            charts.sign(each)
    shutil.rmtree(charts.inbox / "second")
    queue_actions.retry(charts.site, slide.id, PATHOLOGIST)
    charts.sign(slide)
    charts.deliver()
    assert [r["subject"]["reference"] for r in front.reports()] == ["Patient/PA"]
    with pytest.raises(ConflictError, match="signed report of another patient"):
        charts.sign(other)


def test_the_same_uids_from_another_patient_overwrite_nothing(lab):
    lab.receive(scan(shade=200, **A))
    lab.wait()
    lab.receive(scan(shade=100, **B))
    slides = settle(lab)
    assert [(s.patient_id, shade(lab, s), s.problem) for s in slides] == [
        ("PA", 200, ""),
        ("PB", 100, ""),
    ]
    assert [dcmread(*files_of(s.id, lab.site)).PatientID for s in slides] == ["PA", "PB"]


def test_the_same_uids_with_other_pixels_are_a_new_slide(lab):
    first = lab.analysed(shade=200, **A)
    overwrite(lab, scan(shade=100, **A))
    assert not files_of(first.id, lab.site), "the viewer would show them under the old result"
    first, second = settle(lab)
    assert [shade(lab, each) for each in (first, second)] == [200, 100]
    assert (first.replaced_by, files_of(first.id, lab.site)) == (second.id, [])


@pytest.mark.parametrize("instance", ["same UID", "own UID"])
def test_two_glasses_in_one_series_are_two_slides(lab, instance):
    second = {"SOPInstanceUID": "1.2.9"} if instance == "own UID" else {}
    save(lab.inbox, scan(shade=200, ContainerIdentifier="A1"))
    save(lab.inbox, scan(shade=100, ContainerIdentifier="B1", **second))
    assert {(s.label, shade(lab, s)) for s in settle(lab)} == {("A1", 200), ("B1", 100)}


def test_a_header_corrected_after_signing_leaves_nothing_of_one_patient_with_the_other(
    charts, front
):
    slide = charts.analysed(**A)
    signed = charts.sign(slide.case)
    charts.deliver()
    overwrite(charts, scan(**B))
    slide, corrected = settle(charts)
    viewer = charts.client("viewer")
    assert (corrected.status, slide.needs_attention) == ("preliminary", True)
    assert "entry" not in viewer.get("/fhir/DiagnosticReport?specimen.accession=SB").json()
    with pytest.raises(ConflictError, match="withdraw that report"):
        charts.sign(corrected.case)

    withdrawn = charts.withdraw(slide.case)
    charts.sign(corrected.case)
    charts.deliver()
    for kind in ("DiagnosticReport", "Observation", "Specimen"):
        of_a = found(front.fhir, kind, subject="Patient/PA")
        assert {each["status"] for each in of_a} == {"entered-in-error"}
    note = dcmread(charts.site.layout.reports / withdrawn.folder / "dicom" / "withdrawal.dcm")
    named = {e.value for e in note.iterall() if e.keyword == "ReferencedSOPInstanceUID"}
    assert (note.PatientID, len(named)) == ("PA", len(signed.objects))
    (entry,) = viewer.get("/fhir/DiagnosticReport?specimen.accession=SB").json()["entry"]
    assert entry["resource"]["subject"]["reference"] == "Patient/PB"


def test_a_withdrawn_slide_report_takes_back_its_specimen_and_study(charts, front):
    charts.sign(slide := charts.analysed(**A))
    charts.withdraw(slide)
    charts.deliver()
    held = [*found(front.fhir, "Specimen"), *found(front.fhir, "ImagingStudy")]
    assert [each["status"] for each in held] == ["entered-in-error"] * 2


@pytest.mark.parametrize("way", ["in place", "beside it", "network"])
@pytest.mark.parametrize(
    ("first", "mend"),
    [
        (A, {"PatientName": "Alpha^Anne"}),
        (A, {"ContainerIdentifier": "B7"}),
        (A, {"AccessionNumber": "S2"}),
        (A | {"PatientID": ""}, {"PatientName": "Beta^Bob", "AccessionNumber": "SB"}),
        (A | {"PatientID": ""}, {"PatientID": "PA"}),
    ],
)
def test_a_mended_header_shows_and_keeps_the_analysis_and_its_corrections(lab, first, mend, way):
    slide = lab.analysed(**first)
    lab.edit(slide, action="reject", number=1)
    lab.edit(slide, action="clinical", histology="luad")
    mended = scan(**first | mend)
    send = {"in place": overwrite, "beside it": lambda lab, d: save(lab.inbox / "again", d)}
    send.get(way, type(lab).receive)(lab, mended)
    (now,) = settle(lab)
    assert (now.analysis_id, now.corrections.rejected) == (slide.analysis_id, {1})
    assert now.clinical.histology == "luad"
    with open_slide(files_of(now.id, lab.site)) as opened:
        assert opened.info.identity.container_id == now.label
    expected = [mended.PatientID, mended.AccessionNumber, mended.ContainerIdentifier]
    assert [now.patient_id, now.accession, now.label] == expected
    assert now.patient_name == str(mended.PatientName).replace("^", ", ")

    (lab.inbox / "IM0").chmod(0o600)  # The first export is read again, and undoes nothing.
    assert settle(lab)[0].header == now.header
    if now.patient_id:
        folder = lab.site.layout.reports / lab.sign(now.case).folder
        subject = resource(json.loads((folder / "fhir.json").read_text()), "Specimen")["subject"]
        names = {dcmread(file).PatientName for file in folder.rglob("*.dcm")}
        assert (subject["display"], names) == (now.patient_name, {mended.PatientName})


def test_a_signed_case_whose_only_slide_has_moved_stays_in_sight_until_it_is_withdrawn(lab):
    lab.sign(case := lab.analysed(**A).case)
    overwrite(lab, scan(**A | {"AccessionNumber": "S2"}))
    assert [slide.status for slide in settle(lab)] == ["preliminary"]
    assert [each.id for each in lab.worklist.emptied()] == [case.id]
    lab.withdraw(case)
    assert not lab.worklist.cases(stage=Stage.NEEDS_ATTENTION)


def test_one_id_from_two_issuers_is_two_patients(lab):
    one, two = (lab.analysed(name, **A, IssuerOfPatientID=name) for name in ("NORTH", "SOUTH"))
    assert one.case_id != two.case_id
