"""The store's tables. Each change here needs a migration."""

import hashlib
from dataclasses import replace
from datetime import datetime
from enum import Enum as AnyEnum
from typing import Any, ClassVar, TypeVar

from sqlalchemy import (
    JSON,
    BigInteger,
    ColumnElement,
    DateTime,
    Double,
    Enum,
    Index,
    Text,
    func,
    select,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, aliased, mapped_column, relationship

from appliance.domain.choices import SlideRole
from appliance.domain.corrections import Corrections
from appliance.domain.errors import InternalError
from appliance.domain.slide import PATIENT_FIELDS, Clinical, Identity, opaque_id
from appliance.domain.text import plain
from appliance.domain.version import ReportStatus
from appliance.service.errors import NotFoundError
from appliance.service.store.lifecycle import NEXT, Delivery, Destination, Match, State
from appliance.service.store.values import Citation, Instance, Order, Typed


class Base(DeclarativeBase):
    type_annotation_map: ClassVar = {
        str: Text,
        float: Double,
        datetime: DateTime,
        AnyEnum: Enum(AnyEnum, native_enum=False, length=16),
        dict[str, Any]: JSON,
        list[str]: JSON,
    }


LONGEST_FIELD = 256
UNKNOWN_BASIS = ""
"""The basis of a row that an earlier release wrote, until it is first worked out."""


def shown(text: str) -> str:
    """A header's text as the store keeps it for lists and searches."""
    return plain(text)[:LONGEST_FIELD]


class SlideFile(Base):
    """A file that intake has dealt with, so that a restart need not read it again."""

    __tablename__ = "inbox_files"

    path: Mapped[str] = mapped_column(primary_key=True)
    """Relative to the data folder and percent-encoded, since a name need not be valid text."""
    size: Mapped[int] = mapped_column(BigInteger)
    modified_ns: Mapped[int] = mapped_column(BigInteger)
    changed_ns: Mapped[int] = mapped_column(BigInteger, default=0)
    """When its content or its permissions last changed; 0 if that is not known."""
    slide_id: Mapped[str | None] = mapped_column(index=True)
    level_width: Mapped[int] = mapped_column(default=0)
    pixels: Mapped[str] = mapped_column(default="")
    header: Mapped[Identity] = mapped_column(Typed(Identity), default=Identity())


class PulledSeries(Base):
    """A series seen in the PACS."""

    __tablename__ = "pulled_series"

    series: Mapped[str] = mapped_column(primary_key=True)
    instances: Mapped[int]
    """How many it had when it was last fetched whole."""
    is_backlog: Mapped[bool]
    """It was there at first contact."""


class CaseRecord(Base):
    """One patient and one accession, with the clinical facts. Its patient id never changes."""

    __tablename__ = "cases"
    __table_args__ = (Index("ix_cases_attention", "needs_attention", "slide_count"),)

    id: Mapped[str] = mapped_column(primary_key=True)
    patient_id: Mapped[str] = mapped_column(index=True)
    accession: Mapped[str] = mapped_column(index=True)
    arrived_at: Mapped[datetime] = mapped_column(index=True)
    """When its latest slide did."""
    facts: Mapped[Clinical | None] = mapped_column(Typed(Clinical))
    """As a pathologist stated them, in place of all that the headers and the order say."""
    comment: Mapped[str] = mapped_column(default="")

    match: Mapped[Match] = mapped_column(default=Match.UNASKED)
    order: Mapped[Order] = mapped_column(Typed(Order), default=Order())
    look_up_at: Mapped[datetime | None] = mapped_column(index=True)

    # `cases.refresh` works out the rest.
    identity: Mapped[Identity] = mapped_column(Typed(Identity))
    clinical: Mapped[Clinical] = mapped_column(Typed(Clinical), default=Clinical())
    slide_count: Mapped[int] = mapped_column(default=0)
    basis: Mapped[str] = mapped_column(index=True, default=UNKNOWN_BASIS)
    """A digest of all that its report would rest on."""
    revision: Mapped[int] = mapped_column(default=0)
    """Counts the changes to its basis and its report. Whoever edits or signs must quote it."""
    status: Mapped[ReportStatus] = mapped_column(default=ReportStatus.PRELIMINARY)
    is_changed: Mapped[bool] = mapped_column(default=True)
    """Since its report's latest version was issued, or it has none."""
    problem: Mapped[str] = mapped_column(default="")
    to_review: Mapped[bool] = mapped_column(default=False)
    needs_attention: Mapped[bool] = mapped_column(default=False)

    @classmethod
    def get(cls, session: Session, case_id: str, lock: bool = False) -> "CaseRecord":
        return _found(session, cls, case_id, lock, "case")

    @property
    def patient_name(self) -> str:
        return shown(self.identity.display_name)

    @property
    def birth_date(self) -> str:
        return str(self.identity.birth_date or "")

    @property
    def report_id(self) -> str:
        return opaque_id("report", self.id)


class Analysis(Base):
    """The machine's result for a slide, with the pathologist's corrections beside it."""

    __tablename__ = "analyses"

    folder: Mapped[str] = mapped_column(primary_key=True)
    """Under `reports`."""
    slide_id: Mapped[str] = mapped_column(index=True)
    corrections: Mapped[Corrections] = mapped_column(Typed(Corrections), default=Corrections())
    measurements: Mapped[dict[str, Any]]
    """Their values as corrected, before the case's facts withhold any."""
    flags: Mapped[list[str]]


class Job(Base):
    """A slide's place in the queue, and the lease on analysing it."""

    __tablename__ = "jobs"

    slide_id: Mapped[str] = mapped_column(primary_key=True)
    urgent: Mapped[bool] = mapped_column(default=False)
    queued_at: Mapped[datetime]
    due_at: Mapped[datetime]
    """When it may be started; while it is analysed, when its worker's lease runs out."""
    claim: Mapped[str | None]
    """Names the one attempt that may finish it."""
    attempts: Mapped[int] = mapped_column(default=0)
    """Those that crashed or hung."""
    takeovers: Mapped[int] = mapped_column(default=0)
    tried: Mapped[str] = mapped_column(default="")
    """A digest of the files that its last attempt had."""


class SlideRecord(Base):
    """One scan of one glass. Other pixels or another patient make another slide."""

    __tablename__ = "slides"
    __table_args__ = (
        Index("ix_slides_worklist", "case_at", "case_id", "label"),
        Index("ix_slides_stage", "status", "to_review", "needs_attention", "state"),
    )

    id: Mapped[str] = mapped_column(primary_key=True)
    series: Mapped[str] = mapped_column(index=True)
    """A digest of the series UID that it claims. Several slides may claim one."""
    number: Mapped[int]
    """Its place in the order of arrival, which no change of the clock upsets."""
    received_at: Mapped[datetime] = mapped_column(index=True)
    instances: Mapped[dict[str, Instance]] = mapped_column(Typed(dict[str, Instance]))
    header: Mapped[Identity] = mapped_column(Typed(Identity))
    header_facts: Mapped[Clinical] = mapped_column(Typed(Clinical), default=Clinical())
    header_role: Mapped[SlideRole | None]
    label: Mapped[str]
    """The container identifier, or the file's name where there is no header to give one."""

    case_id: Mapped[str] = mapped_column(index=True)
    case_at: Mapped[datetime]
    """When its case's latest slide arrived, so that a case stays together in the worklist."""
    assigned: Mapped[Identity | None] = mapped_column(Typed(Identity))
    """Whose it is, as a person stated on the record."""
    chosen_role: Mapped[SlideRole | None]
    set_aside: Mapped[str] = mapped_column(default="")
    """The reason that a person gave, if it is."""

    state: Mapped[State] = mapped_column(index=True)
    generation: Mapped[int] = mapped_column(default=0)
    """Counts the times that it was queued anew. Work on an older generation is discarded."""
    cause: Mapped[str] = mapped_column(default="")
    message: Mapped[str] = mapped_column(default="")
    """The cause and remedy of its state, or how far the analysis is."""
    analysis_id: Mapped[str | None]
    """The folder of its current analysis."""

    # `cases.refresh` works out the rest.
    search: Mapped[str] = mapped_column(default="")
    """Its identifiers and the patient's name, case-folded."""
    role: Mapped[SlideRole | None]
    replaced_by: Mapped[str | None]
    """The later scan of the same glass."""
    not_counted: Mapped[str] = mapped_column(default="")
    """Why it does not count in its case, if it does not."""
    headlines: Mapped[dict[str, Any]] = mapped_column(default=dict)
    """The values of its measurements, as its report would give them."""
    basis: Mapped[str] = mapped_column(default=UNKNOWN_BASIS)
    revision: Mapped[int] = mapped_column(default=0)
    status: Mapped[ReportStatus] = mapped_column(default=ReportStatus.PRELIMINARY)
    """That of its own report if that is signed, else of its case's if that lists it."""
    is_changed: Mapped[bool] = mapped_column(default=True)
    problem: Mapped[str] = mapped_column(default="")
    """Why no report may rest on it, with the remedy."""
    to_review: Mapped[bool] = mapped_column(default=False)
    needs_attention: Mapped[bool] = mapped_column(default=False)

    case: Mapped[CaseRecord] = relationship(
        primaryjoin="foreign(SlideRecord.case_id) == CaseRecord.id", lazy="selectin"
    )
    analysis: Mapped[Analysis | None] = relationship(
        primaryjoin="foreign(SlideRecord.analysis_id) == Analysis.folder", lazy="selectin"
    )
    job: Mapped[Job] = relationship(
        primaryjoin="SlideRecord.id == foreign(Job.slide_id)",
        lazy="selectin",
        cascade="all, delete-orphan",
    )

    @classmethod
    def get(cls, session: Session, slide_id: str, lock: bool = False) -> "SlideRecord":
        return _found(session, cls, slide_id, lock, "slide")

    @property
    def identity(self) -> Identity:
        """From its header, unless a person has said whose it is."""
        if self.assigned is None:
            return self.header
        return replace(self.header, **{n: getattr(self.assigned, n) for n in PATIENT_FIELDS})

    @property
    def patient_id(self) -> str:
        return self.case.patient_id

    @property
    def accession(self) -> str:
        return self.case.accession

    @property
    def patient_name(self) -> str:
        return shown(self.identity.display_name)

    @property
    def match(self) -> Match:
        return self.case.match

    @property
    def urgent(self) -> bool:
        return self.job.urgent

    @property
    def flags(self) -> list[str]:
        return self.analysis.flags if self.analysis else []

    @property
    def corrections(self) -> Corrections:
        return self.analysis.corrections if self.analysis else Corrections()

    @property
    def clinical(self) -> Clinical:
        """Its case's facts. Earlier releases took them by slide, and those hold until restated."""
        return self.corrections.clinical or self.case.clinical

    @property
    def is_active(self) -> bool:
        """Whether it is neither set aside nor replaced by a rescan."""
        return not (self.set_aside or self.replaced_by)

    @property
    def finest(self) -> set[str]:
        """The digests of its finest level's pixels."""
        widest = max((each.width for each in self.instances.values()), default=0)
        return {i.pixels for i in self.instances.values() if i.width == widest and i.pixels}

    def move(self, state: State, cause: str = "", message: str = "") -> None:
        if state not in NEXT[self.state]:
            raise InternalError(f"A slide cannot go from {self.state} to {state}.")
        self.state = state
        self.cause = cause
        self.message = message
        self.job.claim = None


class Report(Base):
    """A line of versions, on a whole case or on one slide alone."""

    __tablename__ = "reports"

    id: Mapped[str] = mapped_column(primary_key=True)
    case_id: Mapped[str] = mapped_column(index=True)
    slide_id: Mapped[str | None] = mapped_column(index=True)
    status: Mapped[ReportStatus] = mapped_column(index=True)
    """Like the rest, that of its latest version."""
    basis: Mapped[str]
    slides: Mapped[list[str]]
    """The ids of those that it lists."""
    counted: Mapped[list[str]]


class Run(Base):
    """One finished attempt at a slide. Rows are only ever added."""

    __tablename__ = "runs"
    __table_args__ = (Index("ix_runs_scanner", "scanner", "finished_at"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    slide_id: Mapped[str]
    outcome: Mapped[State]
    cause: Mapped[str]
    seconds: Mapped[float]
    tissue_mm2: Mapped[float]
    provider: Mapped[str]
    finished_at: Mapped[datetime] = mapped_column(index=True)
    turnaround_s: Mapped[float | None]
    scanner: Mapped[str | None]
    haematoxylin: Mapped[float | None]
    eosin: Mapped[float | None]
    lymphocyte_density: Mapped[float | None]


class Version(Base):
    """A report as it was issued. The database refuses to change or delete one."""

    __tablename__ = "versions"

    report_id: Mapped[str] = mapped_column(primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    status: Mapped[ReportStatus]
    issued_at: Mapped[datetime]
    account: Mapped[str]
    signer: Mapped[str]
    reason: Mapped[str]
    ticked: Mapped[list[str]]
    corrections: Mapped[Corrections] = mapped_column(Typed(Corrections))
    """Those of its one slide; for a case, only the facts and the comment."""
    folder: Mapped[str]
    """Under `reports`. That of one slide lies in the folder of the analysis that it rests on."""
    digest: Mapped[str]
    """The SHA-256 of its `fhir.json`, which holds its PDF."""
    cited: Mapped[dict[str, Citation] | None] = mapped_column(Typed(dict[str, Citation]))
    """By the id of the slide. Like `objects`, None in a version of an earlier release."""
    objects: Mapped[dict[str, str] | None] = mapped_column(Typed(dict[str, str]))
    """The SHA-256 of each DICOM object, by its path in the folder."""

    @staticmethod
    def digest_of(content: bytes) -> str:
        return hashlib.sha256(content).hexdigest()

    @property
    def citations(self) -> dict[str, Citation]:
        """An earlier release's report is on one slide, whose id it has."""
        if self.cited is not None:
            return self.cited
        return {self.report_id: Citation(self.folder.partition("/")[0], self.corrections, True)}

    @classmethod
    def all_of(cls, session: Session, report_id: str) -> list["Version"]:
        return list(
            session.scalars(select(cls).filter_by(report_id=report_id).order_by(cls.number))
        )

    @classmethod
    def is_latest(cls) -> ColumnElement[bool]:
        other = aliased(cls)
        latest = select(func.max(other.number)).where(other.report_id == cls.report_id)
        return cls.number == latest.scalar_subquery()


class FhirResource(Base):
    """Which report holds a resource, for the read-only endpoint."""

    __tablename__ = "fhir_resources"

    id: Mapped[str] = mapped_column(primary_key=True)
    report_id: Mapped[str]


class OutboxEntry(Base):
    """One version on its way to one destination."""

    __tablename__ = "outbox"
    __table_args__ = (Index("ix_outbox_due", "state", "destination", "due_at"),)

    report_id: Mapped[str] = mapped_column(primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    destination: Mapped[Destination] = mapped_column(primary_key=True)
    state: Mapped[Delivery]
    created_at: Mapped[datetime]
    due_at: Mapped[datetime]
    attempts: Mapped[int] = mapped_column(default=0)
    message: Mapped[str] = mapped_column(default="")
    is_restored: Mapped[bool] = mapped_column(default=False)
    """It comes from a backup, so the peer may hold a later version that this store has lost."""

    report: Mapped[Report] = relationship(
        primaryjoin="foreign(OutboxEntry.report_id) == Report.id", lazy="selectin", viewonly=True
    )


class WorkerRecord(Base):
    """A worker's latest sign of life."""

    __tablename__ = "workers"

    name: Mapped[str] = mapped_column(primary_key=True)
    seen_at: Mapped[datetime]
    facts: Mapped[dict[str, Any]]


class CounterRecord(Base):
    """A counter that all processes share, added to in the transaction that it counts."""

    __tablename__ = "tallies"

    name: Mapped[str] = mapped_column(primary_key=True)
    labels: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[float]


class Account(Base):
    """A person or a machine that may sign in."""

    __tablename__ = "accounts"

    name: Mapped[str] = mapped_column(primary_key=True)
    full_name: Mapped[str]
    roles: Mapped[list[str]]
    password_hash: Mapped[str | None]
    """None for a machine, and for someone who signs in by OpenID Connect."""
    must_change: Mapped[bool] = mapped_column(default=False)
    disabled: Mapped[bool] = mapped_column(default=False)


class Token(Base):
    """A browser's session or a machine's token. Only its digest is kept."""

    __tablename__ = "tokens"

    digest: Mapped[str] = mapped_column(primary_key=True)
    account: Mapped[str] = mapped_column(index=True)
    is_session: Mapped[bool]
    used_at: Mapped[datetime]
    expires_at: Mapped[datetime]


class AuditEntry(Base):
    """One deed in the audit trail. The database refuses to change or delete one."""

    __tablename__ = "audit"

    number: Mapped[int] = mapped_column(BigInteger, primary_key=True, autoincrement=False)
    at: Mapped[datetime]
    account: Mapped[str]
    action: Mapped[str]
    slide_id: Mapped[str] = mapped_column(index=True)
    """Or the id of the case, for what was done to a whole case."""
    detail: Mapped[str]
    seal: Mapped[str]


Row = TypeVar("Row", CaseRecord, SlideRecord)


def _found(session: Session, table: type[Row], key: str, lock: bool, noun: str) -> Row:
    options: dict[str, Any] = {"with_for_update": True, "populate_existing": True} if lock else {}
    if "\0" in key or (row := session.get(table, key, **options)) is None:
        raise NotFoundError(f"There is no such {noun}.")
    return row
