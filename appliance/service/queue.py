"""The queue is the table of slides: a worker leases a row, and only that lease can finish it."""

import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from appliance.domain.slide import Clinical
from appliance.service import tallies
from appliance.service.database import Database, now
from appliance.service.lifecycle import State
from appliance.service.orders import Order
from appliance.service.tables import Run, SlideRecord

ATTEMPTS = 3
TAKEOVERS = 10
"""A worker's death is seldom its slide's fault, but a slide that takes the machine down must go."""
TURNAROUND_BUCKETS_S = (10, 30, 60, 120, 300, 600, 1800, 3600, 14400, float("inf"))


@dataclass(frozen=True)
class Job:
    slide_id: str
    generation: int
    claim: str
    clinical: Clinical

    @property
    def name(self) -> str:
        """Also that of its folder."""
        return f"{self.slide_id}-{self.generation}"


@dataclass(frozen=True)
class Outcome:
    state: State
    cause: str = ""
    message: str = ""
    provider: str = ""
    scanner: str | None = None
    measurements: Mapping[str, Any] = field(default_factory=dict)
    flags: tuple[str, ...] = ()
    stain: Mapping[str, float] = field(default_factory=dict)
    timings: Mapping[str, float] = field(default_factory=dict)

    @property
    def has_report(self) -> bool:
        return self.state in (State.ANALYSED, State.HELD)


def requeue(slide: SlideRecord) -> None:
    """As its next generation. Corrections of the earlier findings no longer apply."""
    slide.move(State.QUEUED)
    slide.generation, slide.attempts, slide.takeovers = slide.generation + 1, 0, 0
    slide.queued_at = slide.due_at = now()
    slide.report, slide.headlines, slide.flags = None, {}, []
    slide.corrections = {k: v for k, v in slide.corrections.items() if k in ("clinical", "comment")}
    slide.revise()


class Queue:
    def __init__(self, database: Database, lease_seconds: float) -> None:
        self._database, self._lease = database, timedelta(seconds=lease_seconds)

    def claim(self) -> Job | None:
        """Urgent slides first, then the longest waiting."""
        due = select(SlideRecord).filter_by(state=State.QUEUED).where(SlideRecord.due_at <= now())
        with self._database.reading() as session:
            if not session.scalar(due.exists().select()):
                return None
        first = due.order_by(SlideRecord.urgent.desc(), SlideRecord.queued_at).limit(1)
        with self._database.writing() as session:
            if (slide := session.scalar(first.with_for_update(skip_locked=True))) is None:
                return None
            slide.move(State.ANALYSING)
            slide.claim, slide.due_at = (claim := uuid.uuid4().hex), now() + self._lease
            return Job(slide.id, slide.generation, claim, Order.of(slide).clinical)

    def renew(self, job: Job, progress: str) -> bool:
        """False once the slide has been taken over, or queued again with other files."""
        own = update(SlideRecord).filter_by(id=job.slide_id, claim=job.claim)
        renewal = own.values(due_at=now() + self._lease, message=progress)
        with self._database.writing() as session:
            return session.scalar(renewal.returning(SlideRecord.id)) is not None

    def release(self, job: Job) -> None:
        """A shutdown or a full disk is not the slide's fault, so it costs no attempt."""
        with self._database.writing() as session:
            if slide := _claimed(session, job):
                slide.move(State.QUEUED)
                slide.due_at = now()

    def finish(
        self, job: Job, outcome: Outcome, seconds: float, publish: Callable[[], None]
    ) -> State | None:
        """The state that it is in now, or None if the lease was lost and nothing was done."""
        with self._database.writing() as session:
            if (slide := _claimed(session, job)) is None:
                return None
            slide.attempts += outcome.state == State.FAILED
            if outcome.state == State.FAILED and slide.attempts < ATTEMPTS:
                slide.move(State.QUEUED, message=f"{outcome.message} It will be tried again.")
                slide.due_at = now()
                return slide.state
            _conclude(session, slide, outcome, seconds)
            if outcome.has_report:
                slide.report = job.name
                publish()
            return slide.state

    def take_over(self, everything: bool = False) -> list[str]:
        """Queue the slides whose workers have fallen silent, and say which."""
        lost = select(SlideRecord).filter_by(state=State.ANALYSING)
        lost = lost if everything else lost.where(SlideRecord.due_at < now())
        with self._database.writing() as session:
            slides = session.scalars(lost.with_for_update(skip_locked=True)).all()
            for slide in slides:
                slide.takeovers, slide.due_at = slide.takeovers + 1, now()
                if slide.takeovers <= TAKEOVERS:
                    slide.move(State.QUEUED)
                else:
                    message = "Its worker stopped each time that it tried; check the memory limit."
                    _conclude(session, slide, Outcome(State.FAILED, "error", message), 0.0)
            return [slide.id for slide in slides]


def _claimed(session: Session, job: Job) -> SlideRecord | None:
    query = select(SlideRecord).filter_by(id=job.slide_id, claim=job.claim)
    return session.scalar(query.with_for_update())


def _conclude(session: Session, slide: SlideRecord, outcome: Outcome, seconds: float) -> None:
    slide.move(outcome.state, outcome.cause, outcome.message)
    slide.headlines, slide.flags = dict(outcome.measurements), list(outcome.flags)
    slide.revise()
    tissue_mm2 = outcome.measurements.get("tissue_area") or 0.0
    turnaround_s = (now() - slide.queued_at).total_seconds()
    session.add(
        Run(
            slide_id=slide.id,
            outcome=outcome.state,
            cause=outcome.cause,
            seconds=seconds,
            tissue_mm2=tissue_mm2,
            provider=outcome.provider,
            finished_at=now(),
            turnaround_s=turnaround_s,
            scanner=outcome.scanner,
            lymphocyte_density=outcome.measurements.get("lymphocyte_density"),
            **outcome.stain,
        )
    )
    # For analysed slides the first counter is the same one, so the rest cannot deadlock.
    tallies.add(session, "slides", outcome.state, outcome.cause)
    if outcome.state == State.ANALYSED:
        tallies.add(session, "analysis_seconds", outcome.provider, amount=seconds)
        tallies.add(session, "tissue_mm2", outcome.provider, amount=tissue_mm2)
        tallies.add(session, "turnaround_seconds", amount=turnaround_s)
        bucket = next(bound for bound in TURNAROUND_BUCKETS_S if turnaround_s <= bound)
        tallies.add(session, "turnarounds", str(bucket))
        for stage, spent in outcome.timings.items():
            tallies.add(session, "stage_seconds", stage, amount=spent)
