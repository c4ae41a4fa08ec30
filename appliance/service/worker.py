"""One slide after another, each under a lease that is renewed while the work goes on."""

import logging
import threading
import time
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path

from appliance.domain.errors import LymphLensError, TryLaterError
from appliance.service.analyst import Analyst
from appliance.service.database import now
from appliance.service.errors import DiskFullError
from appliance.service.intake.admission import files_of
from appliance.service.lifecycle import State
from appliance.service.monitoring.gpu import gpu_readings
from appliance.service.queue import Job, Outcome, Queue
from appliance.service.site import Site
from appliance.service.tables import WorkerRecord

IDLE_S = 0.25
HEARTBEAT_S = 10.0

log = logging.getLogger(__name__)


class _DismissedError(Exception):
    """The job is no longer ours to do."""


class Worker:
    def __init__(self, name: str, site: Site, analyst: Analyst, stopping: threading.Event) -> None:
        self._name, self._site, self._analyst, self._stopping = name, site, analyst, stopping
        self._queue = Queue(site.database, site.settings.lease_seconds)

    def step(self) -> float:
        if not self._site.layout.has_room:
            raise DiskFullError
        if (job := self._queue.claim()) is None:
            return IDLE_S
        started = time.monotonic()
        with self._site.layout.staged() as staged:
            try:
                outcome = self._attempt(job, staged)
            except _DismissedError:
                self._queue.release(job)
                return 0.0
            self._finish(job, outcome, time.monotonic() - started, staged)
        return 0.0

    def heartbeat(self) -> float:
        """Tells the dashboard and the metrics what runs where."""
        facts = {
            "device": self._site.settings.device,
            "models": [asdict(model) for model in self._analyst.models],
            "gpus": [asdict(reading) for reading in gpu_readings()],
        }
        with self._site.database.writing() as session:
            session.merge(WorkerRecord(name=self._name, seen_at=now(), facts=facts))
        return HEARTBEAT_S

    def _attempt(self, job: Job, out: Path) -> Outcome:
        if not (files := files_of(job.slide_id, self._site)):
            return Outcome(State.WAITING, "incomplete", "Its files are gone; send them again.")
        try:
            return self._analyst.analyse(files, job.clinical, out, partial(self._tick, job))
        except LymphLensError as error:
            if self._stopping.is_set() or not self._site.layout.has_room:
                raise _DismissedError from error
            return Outcome(State.FAILED, "error", str(error))

    def _tick(self, job: Job, progress: str) -> None:
        if self._stopping.is_set():
            raise _DismissedError
        with suppress(TryLaterError):  # While the database is away, nobody can take over either.
            if not self._queue.renew(job, progress):
                raise _DismissedError

    def _finish(self, job: Job, outcome: Outcome, seconds: float, staged: Path) -> None:
        """The result waits out a database outage, rather than be made again."""
        publish = partial(self._site.layout.publish, staged, job.name)
        while True:
            try:
                state = self._queue.finish(job, outcome, seconds, publish)
            except TryLaterError:
                if self._stopping.wait(1.0):
                    raise
            else:
                log.info("Slide %s is %s. %s", job.name, state or "taken over", outcome.message)
                return
