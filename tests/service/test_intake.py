"""Intake on a clock that the test holds. Files settle in 3 seconds."""

import errno
import os
import shutil
import time

import pytest
from pydicom import Dataset
from pydicom.uid import ExplicitVRLittleEndian

from appliance.service.errors import ConflictError
from appliance.service.intake import inbox, parts
from appliance.service.review import queue_actions
from appliance.service.runtime.housekeeping import tidy
from appliance.service.store.files import files_of
from appliance.service.store.lifecycle import State
from testkit.dicom_forms import changed, concatenation, frames_of, level, save
from testkit.lab import PATHOLOGIST, scan, svs


@pytest.fixture
def rgb(small_rgb):
    return small_rgb[:600, :600]


def test_a_slide_waits_while_any_of_its_files_grows(lab, rgb, tmp_path):
    content = (save(tmp_path / "source", level(rgb)) / "IM0").read_bytes()
    save(lab.inbox, level(rgb, factor=4))
    for end in (2000, 3000, 4000, len(content)):
        (lab.inbox / "slow").write_bytes(content[:end])
        assert not lab.wait(2)
    (slide,) = lab.wait()
    assert len(files_of(slide.id, lab.site)) == 2


def test_slides_are_told_apart_by_their_headers_not_their_folders(lab, rgb):
    save(lab.inbox / "a" / "deep", level(rgb, name="ONE"), level(rgb, name="TWO"))
    save(lab.inbox / "b", level(rgb, factor=4, name="ONE"))
    assert sorted(len(files_of(slide.id, lab.site)) for slide in lab.wait()) == [1, 2]


def test_a_part_that_comes_an_hour_late_and_after_a_restart_reopens_the_slide(lab, rgb):
    first, last = concatenation(level(rgb), 2)
    save(lab.inbox / "scan", first)
    lab.wait()
    lab.restart()
    lab.now += 3600
    lab.wait()
    save(lab.inbox / "scan", last)
    assert [slide.generation for slide in lab.wait()] == [2]


def test_a_second_copy_a_late_coarse_level_or_a_restart_makes_no_second_report(lab, rgb):
    save(lab.inbox / "first", level(rgb))
    lab.wait()
    lab.work()
    shutil.copytree(lab.inbox / "first", lab.inbox / "again")
    lab.wait()
    shutil.rmtree(lab.inbox / "first")
    shutil.rmtree(lab.inbox / "again")
    save(lab.inbox / "late", level(rgb, factor=4))
    lab.wait()
    lab.restart()
    assert [(slide.state, slide.generation) for slide in lab.wait()] == [(State.ANALYSED, 1)]


def test_a_late_file_of_another_patient_is_never_joined_and_holds_the_report(lab, rgb):
    slide = lab.analysed()
    save(lab.inbox, changed(level(rgb, factor=8), PatientID="ANOTHER"))
    (other,) = (each for each in lab.wait() if each.id != slide.id)
    lab.work()
    assert (len(files_of(slide.id, lab.site)), lab.fresh(other).state) == (1, State.REFUSED)
    with pytest.raises(ConflictError, match="another patient"):
        lab.sign(slide)
    lab.change(other, "set_aside", "Mislabelled")
    assert lab.sign(slide).status == "final"


def test_a_rescan_is_a_new_slide_of_the_same_case(lab, rgb):
    rescan = changed(level(rgb), SeriesInstanceUID="1.2.3", SOPInstanceUID="1.2.4")
    save(lab.inbox, level(rgb), rescan)
    first, second = lab.wait()
    assert first.case_id == second.case_id


def test_two_patients_with_one_accession_are_two_cases(lab):
    one, two = (lab.arrive(name, AccessionNumber="SAME") for name in ("ONE", "TWO"))
    assert one.case_id != two.case_id


def test_notes_and_temporary_files_are_passed_over_and_a_broken_slide_is_not(lab, rgb):
    save(lab.inbox / ".hidden", level(rgb))
    shutil.copy(lab.inbox / ".hidden" / "IM0", lab.inbox / "slide.dcm.part")
    (lab.inbox / "scan.xml").write_text("<scan/>")
    (lab.inbox / os.fsdecode(b"broken\xff.dcm")).write_text("not DICOM")
    (slide,) = lab.wait()
    assert len(files_of(slide.id, lab.site)) == 1


@pytest.mark.parametrize("recent_files", [0, 1000])
def test_a_copy_that_stalled_and_then_finished_in_place_leaves_one_slide(
    open_lab, rgb, tmp_path, monkeypatch, recent_files
):
    monkeypatch.setattr(inbox, "RECENT_FILES", recent_files)
    lab, content = open_lab(), (save(tmp_path / "source", level(rgb)) / "IM0").read_bytes()
    (lab.inbox / "stalled.dcm").write_bytes(content[:400])
    assert [slide.patient_id for slide in lab.wait(20)] == [""]
    (lab.inbox / "stalled.dcm").write_bytes(content)
    assert [slide.patient_id for slide in lab.wait(20)] == ["SYNTHETIC-TEST"]


def test_a_file_is_found_on_a_share_that_never_changes_its_folders_time(lab, rgb):
    lab.wait()
    before = lab.inbox.stat().st_mtime_ns
    save(lab.inbox, level(rgb))
    os.utime(lab.inbox, ns=(before, before))
    assert len(lab.wait(20)) == 1


def specimen(stain):
    code, step, description = Dataset(), Dataset(), Dataset()
    code.CodeMeaning, step.ConceptCodeSequence = stain, [code]
    description.SpecimenPreparationStepContentItemSequence = [step]
    return [description]


def test_routing_rules_choose_the_slides_and_a_person_can_overrule_them(open_lab):
    routing = {
        "analyse": [{"body part examined": "lung*"}, {"AccessionNumber": "L-*", "PatientSex": "F"}],
        "skip": {"CodeMeaning": "*PD-L1*"},
    }
    lab = open_lab(routing=routing)
    headers = [
        {"BodyPartExamined": "LUNG"},
        {"AccessionNumber": "L-1", "PatientSex": "F"},
        {"AccessionNumber": "L-2"},
        {"BodyPartExamined": "LUNG", "SpecimenDescriptionSequence": specimen("anti-PD-L1 22C3")},
    ]
    slides = [lab.arrive(str(number), **header) for number, header in enumerate(headers)]
    assert [slide.state for slide in slides] == ["queued", "queued", "skipped", "skipped"]
    queue_actions.retry(lab.site, slides[2].id, PATHOLOGIST)
    assert lab.fresh(slides[2]).state == State.QUEUED


def test_retention_removes_only_our_own_old_copies(open_lab, rgb):
    lab = open_lab(keep_slides_days=1e-9)
    in_inbox, reception = lab.analysed("SCANNED"), lab.service.reception

    def receive(name):
        level(rgb, name=name).save_as(file := lab.site.layout.root / name, enforce_file_format=True)
        (spool := reception.spool()).write(file.read_bytes())
        reception.keep(spool, "sender")
        before = lab.worklist.page()
        assert len(lab.wait()) == len(before)
        reception.left("sender")
        return next(slide for slide in lab.wait() if slide.id not in {each.id for each in before})

    old = receive("OLD")
    lab.work()
    queued = receive("QUEUED")
    for folder in lab.site.layout.received.iterdir():
        os.utime(folder, (time.time() - 60,) * 2)
    tidy(lab.site)
    assert [len(files_of(slide.id, lab.site)) for slide in (in_inbox, old, queued)] == [1, 0, 1]
    assert lab.sign(old).status == "final"


def uncompressed(rgb):
    dataset = level(rgb, encode=lambda tile: tile.tobytes())
    dataset.PixelData = b"".join(frames_of(dataset))
    dataset.PhotometricInterpretation = "RGB"
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    return dataset


@pytest.mark.parametrize("form", [uncompressed, level, "svs"])
def test_a_preallocated_copy_waits_and_is_analysed_once_it_is_whole(lab, rgb, tmp_path, form):
    """Its size never changes, and nor does the time that the copy preserves."""
    source = (
        svs(tmp_path / "scan.svs") if form == "svs" else save(tmp_path / "s", form(rgb)) / "IM0"
    )
    content = source.read_bytes()
    file = lab.inbox / source.name
    states = []
    for length in (len(content) // 3, len(content)):
        file.write_bytes(content[:length].ljust(len(content), b"\0"))
        os.utime(file, ns=(10**18, 10**18))
        lab.wait()
        lab.work()
        states += [slide.state for slide in lab.worklist.page()]
    assert states == [State.WAITING, State.ANALYSED]


def test_a_slide_goes_on_when_its_share_returns(lab, tmp_path):
    slide = lab.arrive()
    lab.inbox.rename(tmp_path / "away")
    lab.work()
    assert lab.fresh(slide).state == State.WAITING
    assert sorted(each.cause for each in lab.wait()) == ["incomplete", "unreadable"]
    (tmp_path / "away").rename(lab.inbox)
    lab.wait()
    lab.work()
    assert [each.state for each in lab.wait()] == [State.ANALYSED]


def test_a_file_that_changes_during_its_analysis_gives_no_result(lab):
    slide = lab.arrive(shade=200)
    analyse = lab.analysis.analyse

    def overwritten(task, tick):
        scan(shade=100).save_as(task.files[0], enforce_file_format=True)
        return analyse(task, tick)

    lab.analysis.analyse = overwritten
    lab.work()
    assert (lab.fresh(slide).state, lab.fresh(slide).analysis) == (State.WAITING, None)


def denied(*_):
    raise PermissionError(errno.EACCES, "Permission denied")


def test_an_unreadable_file_is_shown_and_gets_its_patient_once_it_can_be_read(lab, monkeypatch):
    save(lab.inbox, scan())
    with monkeypatch.context() as patch:
        patch.setattr(parts, "is_dicom", denied)
        (entry,) = lab.wait(20)
        lab.work()
    assert ("Permission denied" in entry.message, entry.needs_attention) == (True, True)
    assert [slide.patient_id for slide in lab.wait(20)] == ["SYNTHETIC-TEST"]


def test_an_unreadable_or_linked_folder_is_shown_for_as_long_as_it_is(lab, tmp_path, monkeypatch):
    closed = save(lab.inbox / "closed", scan())
    (lab.inbox / "linked").symlink_to(save(tmp_path / "elsewhere", scan("OTHER")))
    scandir = os.scandir
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", lambda p: denied() if p == str(closed) else scandir(p))
        shown = {entry.label: entry.message for entry in lab.wait() if entry.needs_attention}
    assert ("cannot be read" in shown["closed"], "link" in shown["linked"]) == (True, True)
    (lab.inbox / "linked").unlink()
    assert [slide.patient_id for slide in lab.wait()] == ["SYNTHETIC-TEST"]


def test_a_queued_slide_whose_file_name_is_used_again_stays_and_says_so(lab):
    first = lab.arrive("FIRST")
    scan("SECOND").save_as(lab.inbox / "IM0", enforce_file_format=True)
    lab.wait()
    lab.work()
    assert sorted(slide.state for slide in lab.wait()) == [State.ANALYSED, State.WAITING]
    assert "send them again" in lab.fresh(first).message
    save(lab.inbox, scan("FIRST"))
    lab.wait()
    lab.work()
    assert lab.fresh(first).state == State.ANALYSED
