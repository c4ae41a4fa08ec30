"""A crash or a hang costs one slide at most."""

import multiprocessing
import os
import signal
from contextlib import closing
from dataclasses import replace

import pytest

from appliance import Settings
from appliance.domain.errors import TryLaterError
from appliance.domain.slide import Clinical
from appliance.results.files import read_summary
from appliance.service.errors import DiskFullError
from appliance.service.jobs.process import AnalysisProcess, Task
from appliance.service.jobs.queue import ATTEMPTS
from appliance.service.store.lifecycle import State
from testkit.dicom_forms import level, save


@pytest.mark.parametrize(
    ("sent", "message"), [(signal.SIGKILL, "crashed"), (signal.SIGSTOP, "deadline")]
)
def test_the_next_slide_is_analysed_after_a_crash_or_a_hang(small_rgb, tmp_path, sent, message):
    files = list(save(tmp_path / "slide", level(small_rgb)).iterdir())
    others = set(multiprocessing.active_children())
    with closing(AnalysisProcess(Settings(deadline_seconds=10))) as analysis:
        (child,) = set(multiprocessing.active_children()) - others
        first = Task("first", files, Clinical(), tmp_path / "first")
        with pytest.raises(TryLaterError, match=message):
            analysis.analyse(first, lambda _: os.kill(child.pid, sent))
        following = Task("next", files, Clinical(), tmp_path / "next")
        assert analysis.analyse(following, print).state == State.ANALYSED
    assert read_summary(following.out).slide.id == "next"


@pytest.mark.parametrize(
    ("failures", "state"), [(ATTEMPTS - 1, State.ANALYSED), (ATTEMPTS, State.FAILED)]
)
def test_a_failing_slide_is_retried_then_set_aside_and_the_queue_goes_on(lab, failures, state):
    bad, good, analyse, calls = lab.arrive("BAD"), lab.arrive("GOOD"), lab.analysis.analyse, []

    def failing(*arguments):
        calls.append(outcome := analyse(*arguments))
        if len(calls) <= failures:
            raise TryLaterError("The analysis crashed.")
        return outcome

    lab.analysis.analyse = failing
    lab.work()
    assert (lab.fresh(bad).state, lab.fresh(good).state) == (state, State.ANALYSED)
    assert len(list(lab.site.layout.reports.iterdir())) == 1 + (state == State.ANALYSED)
    assert not list(lab.site.layout.staging.iterdir())


def test_a_full_disk_pauses_the_queue_and_costs_no_attempt(lab):
    slide, site = lab.arrive(), lab.site
    lab.site = replace(site, layout=replace(site.layout, reserve_gb=1e9))
    with pytest.raises(DiskFullError):
        lab.work()
    assert (lab.fresh(slide).state, lab.fresh(slide).job.attempts) == (State.QUEUED, 0)
