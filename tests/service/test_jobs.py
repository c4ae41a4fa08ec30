"""A crash or a hang costs one slide at most."""

import multiprocessing
import os
import signal
from contextlib import closing

import pytest

from appliance import Settings
from appliance.domain.errors import TryLaterError
from appliance.service.analyst import Analyst
from appliance.service.intake import Intake
from appliance.service.jobs import ATTEMPTS, Worker
from appliance.service.lifecycle import State
from appliance.service.store import Outcome
from tests.dicom_forms import level, save


@pytest.mark.parametrize(
    ("sent", "message"), [(signal.SIGKILL, "crashed"), (signal.SIGSTOP, "deadline")]
)
def test_the_next_slide_is_analysed_after_a_crash_or_a_hang(small_rgb, tmp_path, sent, message):
    files = list(save(tmp_path / "slide", level(small_rgb)).iterdir())
    others = set(multiprocessing.active_children())
    with closing(Analyst(Settings(deadline_seconds=8))) as analyst:
        (child,) = set(multiprocessing.active_children()) - others
        with pytest.raises(TryLaterError, match=message):
            analyst.analyse(files, tmp_path / "first", lambda _: os.kill(child.pid, sent))
        assert not (tmp_path / "first").exists()
        assert analyst.analyse(files, tmp_path / "next", print).state == State.ANALYSED


class Failing:
    def __init__(self, failures):
        self.failures, self.calls = failures, 0

    def analyse(self, *_):
        self.calls += 1
        if self.calls <= self.failures:
            raise TryLaterError("The analysis crashed.")
        return Outcome(State.ANALYSED)


@pytest.mark.parametrize(
    ("failures", "state"), [(ATTEMPTS - 1, State.ANALYSED), (99, State.FAILED)]
)
def test_a_failing_slide_is_retried_and_then_set_aside(layout, store, small_rgb, failures, state):
    save(layout.inbox, level(small_rgb))
    analyst = Failing(failures)
    Intake(layout.inbox, store, Worker(layout, store, analyst).run, 0).step(0)
    (slide,) = store.worklist()
    assert (slide.state, analyst.calls) == (state, ATTEMPTS)
