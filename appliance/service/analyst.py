"""Analysis in a long-lived child process, so that a crash or a hang costs one slide."""

import multiprocessing
import shutil
import signal
import time
import traceback
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from pathlib import Path

from appliance.analysis.pipeline import Analyser, current_analyser
from appliance.domain.errors import LymphLensError, SlideRefusedError, TryLaterError
from appliance.domain.measurements import HEADLINES
from appliance.domain.settings import Settings
from appliance.domain.slide import Clinical
from appliance.reports.folder import write_result
from appliance.service.lifecycle import State, after_refusal
from appliance.service.store import Outcome
from appliance.slides.opening import open_slide

PROGRESS_EVERY_S = 1.0
START_DEADLINE_S = 300.0


class Analyst:
    """For one caller at a time; `close` may come from any thread."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._closed = settings, False
        self._start()

    def analyse(self, files: Sequence[Path], out: Path, progress: Callable[[str], None]) -> Outcome:
        """Raises `TryLaterError` when the slide itself may not be at fault."""
        if not self._process.is_alive() and not self._closed:
            self._start()
        deadline = time.monotonic() + self._settings.deadline_seconds
        try:
            self._pipe.send((files, out))
            while isinstance(answer := self._receive(deadline), str):
                progress(answer)
        except BaseException as error:
            self._kill()  # Or its late answer would be taken for the next slide's.
            shutil.rmtree(out, ignore_errors=True)
            if isinstance(error, EOFError | ConnectionError):
                raise TryLaterError("The analysis crashed.") from error
            raise
        assert isinstance(answer, Outcome)
        return answer

    def close(self) -> None:
        self._closed = True
        self._kill()

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")  # Neither CUDA nor threads survive a fork.
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_work, args=(theirs, self._settings), daemon=True)
        self._process.start()
        theirs.close()
        try:
            self._receive(time.monotonic() + START_DEADLINE_S)
        except EOFError as error:
            raise TryLaterError("The analysis process could not start.") from error

    def _receive(self, deadline: float) -> object:
        if (left := deadline - time.monotonic()) <= 0 or not self._pipe.poll(left):
            raise TryLaterError("The analysis ran past its deadline.")
        answer = self._pipe.recv()
        if isinstance(answer, LymphLensError):
            raise answer
        return answer

    def _kill(self) -> None:
        self._process.kill()
        self._process.join()


def _work(pipe: Connection, settings: Settings) -> None:
    """The child. It ends with its parent, when the pipe closes."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        current_analyser(settings)  # So that a bad pack or device stops the service at its start.
    except LymphLensError as error:
        pipe.send(error)
        return
    pipe.send(None)
    while True:
        try:
            files, out = pipe.recv()
            pipe.send(_outcome(current_analyser(settings), files, out, pipe))
        except (EOFError, ConnectionError):
            return
        except Exception as error:  # noqa: BLE001 - its text may quote a path, so only its place leaves
            place = traceback.extract_tb(error.__traceback__)[-1]
            what = error.strerror if isinstance(error, OSError) else None
            where = f"{Path(place.filename).name}, line {place.lineno}"
            pipe.send(
                TryLaterError(f"The analysis failed: {what or type(error).__name__} ({where}).")
            )


def _outcome(analyser: Analyser, files: Sequence[Path], out: Path, pipe: Connection) -> Outcome:
    told = 0.0

    def progress(stage: str, done: int, total: int) -> None:
        nonlocal told
        if time.monotonic() - told > PROGRESS_EVERY_S:
            told = time.monotonic()
            pipe.send(f"{stage}: {done / total:.0%}")

    try:
        with open_slide(files) as slide:
            result = analyser.analyse(slide, Clinical(), progress)
    except SlideRefusedError as refusal:
        return Outcome(after_refusal(refusal.cause), refusal.cause, str(refusal))
    write_result(result, out, analyser.settings)
    if hold := result.quality.hold:
        return Outcome(State.HELD, hold.cause, hold.message)
    return Outcome(
        State.ANALYSED,
        tissue_mm2=float(result.measurements["tissue_area"].value or 0),
        provider=result.models[0].provider,
        headlines={name: result.measurements[name].value for name in HEADLINES},
    )
