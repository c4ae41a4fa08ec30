"""The durable queue, and what one job does."""

import logging
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from dbos import DBOS, DBOSPortableJSONSerializer, SetWorkflowID

from appliance.domain.errors import LymphLensError
from appliance.service.analyst import Analyst
from appliance.service.intake import files_of
from appliance.service.layout import Layout
from appliance.service.lifecycle import State
from appliance.service.store import Job, Outcome, Store

QUEUE = "slides"
ATTEMPTS = 3
WORKFLOW_VERSION = "1"
"""DBOS resumes only jobs of its own version, so this follows the workflow, not the release."""

log = logging.getLogger(__name__)


class Worker:
    def __init__(self, layout: Layout, store: Store, analyst: Analyst) -> None:
        self._layout, self._store, self._analyst = layout, store, analyst
        self._stopping, self._busy = threading.Event(), threading.Lock()

    def run(self, job: Job) -> None:
        """Safe to repeat: the store says if the job is still wanted, and counts its attempts."""
        with self._busy:
            while not self._stopping.is_set() and (attempt := self._store.start(job)):
                started, outcome = time.monotonic(), self._attempt(job, attempt)
                if outcome.state != State.FAILED:
                    self._finish(job, outcome, started)
                elif self._stopping.is_set():
                    self._store.interrupt(job)
                elif attempt >= ATTEMPTS:
                    self._finish(job, outcome, started)
                else:
                    log.warning("Slide %s is tried again. %s", job.name, outcome.message)

    def stop(self) -> None:
        self._stopping.set()
        self._analyst.close()
        with self._busy:
            pass

    def _attempt(self, job: Job, attempt: int) -> Outcome:
        if attempt > ATTEMPTS:
            return Outcome(State.FAILED, "error", "The service stopped each time that it tried.")
        if not (files := files_of(job.slide_id, self._layout.inbox, self._store)):
            return Outcome(
                State.WAITING, "incomplete", "Its files have left the inbox; copy them again."
            )
        out = self._layout.reports / job.name
        try:
            return self._analyst.analyse(files, out, partial(self._store.report_progress, job))
        except LymphLensError as error:
            return Outcome(State.FAILED, "error", str(error))

    def _finish(self, job: Job, outcome: Outcome, started: float) -> None:
        if self._store.finish(job, outcome, time.monotonic() - started):
            log.info("Slide %s is %s. %s", job.name, outcome.state, outcome.message)
        else:
            shutil.rmtree(self._layout.reports / job.name, ignore_errors=True)


@contextmanager
def running_queue(layout: Layout, store: Store, worker: Worker) -> Iterator[Callable[[Job], None]]:
    """Yields the function that enqueues a job; a job enqueued twice runs once."""
    DBOS(
        config={
            "name": "lymphlens",
            "system_database_url": layout.database("queue").render_as_string(),
            "application_version": WORKFLOW_VERSION,
            "serializer": DBOSPortableJSONSerializer(),
            "log_level": "WARNING",
        }
    )

    @DBOS.workflow(name="analyse", max_recovery_attempts=None)
    def analyse(slide_id: str, generation: int) -> None:
        worker.run(Job(slide_id, generation))

    def enqueue(job: Job) -> None:
        with SetWorkflowID(job.name):
            DBOS.enqueue_workflow(QUEUE, analyse, *job)

    try:
        DBOS.launch()
        DBOS.register_queue(QUEUE, worker_concurrency=1, polling_interval_sec=0.25)
        for job in store.unfinished():
            # The store decides: a job may have missed the queue, or have left it at a shutdown.
            known = DBOS.get_workflow_status(job.name)
            if known and known.status not in ("ENQUEUED", "PENDING"):
                DBOS.delete_workflow(job.name)
            enqueue(job)
        yield enqueue
    finally:
        worker.stop()
        DBOS.destroy(destroy_registry=True)
