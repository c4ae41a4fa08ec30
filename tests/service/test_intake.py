"""Intake on a clock that the test holds. Files settle in 3 seconds."""

import os
import shutil

import pytest

from appliance.service.intake import Intake, files_of
from appliance.service.lifecycle import State
from appliance.service.store import Outcome
from tests.dicom_forms import changed, concatenation, level, save


class Bench:
    def __init__(self, layout, store):
        self.inbox, self.store, self.jobs, self.now = layout.inbox, store, [], 0
        self.restart()

    def restart(self):
        self.intake = Intake(self.inbox, self.store, self.jobs.append, 3)

    def wait(self, seconds=4):
        for _ in range(seconds):
            self.now += 1
            self.intake.step(self.now)

    def finish(self, state):
        self.store.start(self.jobs[-1])
        self.store.finish(self.jobs[-1], Outcome(state), 1.0)


@pytest.fixture
def bench(layout, store):
    return Bench(layout, store)


@pytest.fixture
def rgb(small_rgb):
    return small_rgb[:600, :600]


def test_a_slide_waits_while_any_of_its_files_grows(bench, rgb, tmp_path):
    content = (save(tmp_path / "source", level(rgb)) / "IM0").read_bytes()
    save(bench.inbox, level(rgb, factor=4))
    for end in (2000, 3000, 4000, len(content)):
        (bench.inbox / "slow").write_bytes(content[:end])
        bench.wait(2)
        assert not bench.jobs
    bench.wait()
    (job,) = bench.jobs
    assert len(files_of(job.slide_id, bench.inbox, bench.store)) == 2


def test_slides_are_told_apart_by_their_headers_not_their_folders(bench, rgb):
    save(bench.inbox / "a" / "deep", level(rgb, name="ONE"), level(rgb, name="TWO"))
    save(bench.inbox / "b", level(rgb, factor=4, name="ONE"))
    bench.wait()
    assert sorted(len(files_of(job.slide_id, bench.inbox, bench.store)) for job in bench.jobs) == [
        1,
        2,
    ]


def test_a_late_part_reopens_the_slide(bench, rgb):
    first, last = concatenation(level(rgb), 2)
    save(bench.inbox, first)
    bench.wait()
    bench.finish(State.WAITING)
    save(bench.inbox, last)
    bench.wait()
    assert [job.generation for job in bench.jobs] == [1, 2]


def test_a_second_copy_a_late_coarse_level_or_a_restart_makes_no_second_report(bench, rgb):
    save(bench.inbox / "first", level(rgb))
    bench.wait()
    bench.finish(State.ANALYSED)
    shutil.copytree(bench.inbox / "first", bench.inbox / "again")
    save(bench.inbox / "first", level(rgb, factor=4))
    bench.wait()
    bench.restart()
    bench.wait()
    assert len(bench.jobs) == 1


def test_a_late_coarse_level_changes_nothing_after_the_scanner_cleared_its_files(bench, rgb):
    save(bench.inbox / "first", level(rgb))
    bench.wait()
    bench.finish(State.ANALYSED)
    shutil.rmtree(bench.inbox / "first")
    save(bench.inbox / "late", level(rgb, factor=4))
    bench.wait()
    assert bench.store.slide(bench.jobs[0].slide_id).state == State.ANALYSED


def test_a_late_file_of_another_patient_withdraws_the_result(bench, rgb):
    save(bench.inbox, level(rgb))
    bench.wait()
    bench.finish(State.ANALYSED)
    save(bench.inbox, changed(level(rgb, factor=4), PatientID="ANOTHER"))
    bench.wait()
    assert bench.store.slide(bench.jobs[0].slide_id).report is None


def test_a_rescan_is_a_new_slide(bench, rgb):
    save(
        bench.inbox,
        level(rgb),
        changed(level(rgb), SeriesInstanceUID="1.2.3", SOPInstanceUID="1.2.4"),
    )
    bench.wait()
    assert len({job.slide_id for job in bench.jobs}) == 2


def test_notes_and_temporary_files_are_passed_over_and_a_broken_slide_is_not(bench, rgb):
    save(bench.inbox / ".hidden", level(rgb))
    shutil.copy(bench.inbox / ".hidden" / "IM0", bench.inbox / "slide.dcm.part")
    (bench.inbox / "scan.xml").write_text("<scan/>")
    (bench.inbox / os.fsdecode(b"broken\xff.dcm")).write_text("not DICOM")
    bench.wait()
    (job,) = bench.jobs
    assert len(files_of(job.slide_id, bench.inbox, bench.store)) == 1


def test_a_file_that_was_broken_and_is_now_whole_leaves_one_slide(bench, rgb, tmp_path):
    content = (save(tmp_path / "source", level(rgb)) / "IM0").read_bytes()
    (bench.inbox / "stalled.dcm").write_bytes(content[:400])
    bench.wait()
    bench.finish(State.WAITING)
    (bench.inbox / "stalled.dcm").write_bytes(content)
    bench.wait()
    assert [slide.patient_id for slide in bench.store.worklist()] == ["SYNTHETIC-TEST"]
