"""The durable record of every slide. A change of state that the life cycle lacks does nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from alembic import command
from alembic.config import Config
from sqlalchemy import URL, create_engine, delete, exists, func, or_, select, update
from sqlalchemy.orm import Session, sessionmaker

from appliance.domain.slide import Identity
from appliance.service.lifecycle import State, sources
from appliance.service.tables import InboxFile, Run, SlideRecord


class Job(NamedTuple):
    slide_id: str
    generation: int

    @property
    def name(self) -> str:
        return f"{self.slide_id}-{self.generation}"


@dataclass(frozen=True)
class Arrival:
    slide_id: str
    fingerprint: str
    """Equal for two sets of files that would give the same result."""
    identity: Identity
    label: str


@dataclass(frozen=True)
class Outcome:
    state: State
    cause: str = ""
    message: str = ""
    tissue_mm2: float = 0.0
    provider: str = ""
    headlines: Mapping[str, Any] = field(default_factory=dict)

    @property
    def has_report(self) -> bool:
        return self.state in (State.ANALYSED, State.HELD)


def now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)


class Store:
    def __init__(self, url: URL) -> None:
        # Errors would otherwise quote their parameters, and those name patients.
        self.engine = create_engine(url, hide_parameters=True, connect_args={"timeout": 30})
        self.session = sessionmaker(self.engine, expire_on_commit=False)
        with self.engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode=WAL")
            connection.exec_driver_sql("BEGIN")  # SQLite's driver would commit each table alone.
            config = Config(attributes={"connection": connection})
            scripts = Path(__file__).with_name("migrations")
            config.set_main_option("script_location", str(scripts).replace("%", "%%"))
            command.upgrade(config, "head")
            connection.commit()

    def known_files(self) -> list[tuple[str, int, int]]:
        with self.session() as session:
            columns = select(InboxFile.path, InboxFile.size, InboxFile.modified_ns)
            return [(path, size, modified) for path, size, modified in session.execute(columns)]

    def files_of(self, slide_id: str) -> list[InboxFile]:
        with self.session() as session:
            return list(session.scalars(select(InboxFile).filter_by(slide_id=slide_id)))

    def receive(self, files: Sequence[InboxFile], arrival: Arrival | None) -> Job | None:
        """Record the files and, unless their slide already has this very result, queue it."""
        with self.session.begin() as session:
            for file in files:
                _record(session, file)
            if arrival is None:
                return None
            slide = session.get(SlideRecord, arrival.slide_id)
            if slide is None:
                slide = SlideRecord(id=arrival.slide_id, generation=0, received_at=now())
            elif slide.report and slide.fingerprint == arrival.fingerprint:
                return None
            slide.state, slide.queued_at, slide.attempts = State.QUEUED, now(), 0
            slide.generation, slide.fingerprint = slide.generation + 1, arrival.fingerprint
            slide.cause, slide.message, slide.report, slide.headlines = "", "", None, {}
            identity, slide.label = arrival.identity, arrival.label
            slide.patient_id, slide.accession = identity.patient_id, identity.accession
            slide.patient_name = identity.display_name
            session.add(slide)
            return Job(slide.id, slide.generation)

    def start(self, job: Job) -> int | None:
        """The number of this attempt, or None if the job is done or superseded."""
        with self.session.begin() as session:
            slide = _move(session, job, State.ANALYSING, attempts=SlideRecord.attempts + 1)
            return slide.attempts if slide else None

    def interrupt(self, job: Job) -> None:
        """A shutdown is not the slide's fault, so it costs no attempt."""
        with self.session.begin() as session:
            _move(session, job, State.QUEUED, attempts=SlideRecord.attempts - 1, message="")

    def report_progress(self, job: Job, message: str) -> None:
        with self.session.begin() as session:
            _move(session, job, State.ANALYSING, message=message)

    def finish(self, job: Job, outcome: Outcome, seconds: float) -> bool:
        """False if the job was superseded meanwhile."""
        with self.session.begin() as session:
            slide = _move(
                session,
                job,
                outcome.state,
                cause=outcome.cause,
                message=outcome.message,
                headlines=dict(outcome.headlines),
                report=job.name if outcome.has_report else None,
            )
            if slide:
                session.add(
                    Run(
                        slide_id=slide.id,
                        outcome=outcome.state,
                        cause=outcome.cause,
                        seconds=seconds,
                        tissue_mm2=outcome.tissue_mm2,
                        provider=outcome.provider,
                        finished_at=now(),
                    )
                )
            return slide is not None

    def unfinished(self) -> list[Job]:
        query = select(SlideRecord).where(SlideRecord.state.in_((State.QUEUED, State.ANALYSING)))
        with self.session() as session:
            slides = session.scalars(query.order_by(SlideRecord.queued_at))
            return [Job(slide.id, slide.generation) for slide in slides]

    def slide(self, slide_id: str) -> SlideRecord | None:
        with self.session() as session:
            return session.get(SlideRecord, slide_id)

    def worklist(self, search: str = "", limit: int = 50, offset: int = 0) -> list[SlideRecord]:
        """Newest first."""
        query = select(SlideRecord).order_by(SlideRecord.received_at.desc(), SlideRecord.id)
        columns = (
            SlideRecord.accession,
            SlideRecord.patient_id,
            SlideRecord.patient_name,
            SlideRecord.label,
        )
        for word in search.split():
            query = query.where(or_(*(c.icontains(word, autoescape=True) for c in columns)))
        with self.session() as session:
            return list(session.scalars(query.limit(limit).offset(offset)))

    def counts(self) -> dict[State, int]:
        with self.session() as session:
            rows = session.execute(
                select(SlideRecord.state, func.count()).group_by(SlideRecord.state)
            )
            return dict.fromkeys(State, 0) | {row[0]: row[1] for row in rows}


def _record(session: Session, file: InboxFile) -> None:
    """A file whose copy stalled was taken for a broken slide of its own; that entry now goes."""
    earlier = session.scalar(select(InboxFile.slide_id).filter_by(path=file.path))
    session.merge(file)
    if earlier and not session.scalar(select(exists().where(InboxFile.slide_id == earlier))):
        session.execute(delete(SlideRecord).filter_by(id=earlier, report=None))


def _move(session: Session, job: Job, state: State, **changes: Any) -> SlideRecord | None:
    """One conditional update, so that no other thread can come between the check and the change."""
    current = update(SlideRecord).filter_by(id=job.slide_id, generation=job.generation)
    statement = current.where(SlideRecord.state.in_(sources(state))).values(state=state, **changes)
    return session.scalars(statement.returning(SlideRecord)).one_or_none()
