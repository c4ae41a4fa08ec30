"""The store's tables. Each change here needs a migration."""

import hashlib
from datetime import datetime
from enum import Enum as AnyEnum
from typing import Any, ClassVar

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
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, aliased, mapped_column

from appliance.domain.edition import ReportStatus
from appliance.domain.errors import InternalError
from appliance.service.errors import NotFoundError
from appliance.service.lifecycle import NEXT, Delivery, Destination, Match, State


class Base(DeclarativeBase):
    type_annotation_map: ClassVar = {
        str: Text,
        float: Double,
        datetime: DateTime,
        AnyEnum: Enum(AnyEnum, native_enum=False, length=16),
        dict[str, Any]: JSON,
        list[str]: JSON,
    }


class SlideFile(Base):
    """A file that intake has dealt with, so that a restart need not read it again."""

    __tablename__ = "inbox_files"

    path: Mapped[str] = mapped_column(primary_key=True)
    """Relative to the data folder and percent-encoded, since a name need not be valid text."""
    size: Mapped[int] = mapped_column(BigInteger)
    modified_ns: Mapped[int] = mapped_column(BigInteger)
    slide_id: Mapped[str | None] = mapped_column(index=True)
    level_width: Mapped[int] = mapped_column(default=0)
    content: Mapped[str] = mapped_column(default="")
    patient: Mapped[str] = mapped_column(default="")
    """Like `content`, a digest: equal for files that say the same."""


class PulledSeries(Base):
    """A series seen in the PACS."""

    __tablename__ = "pulled_series"

    slide_id: Mapped[str] = mapped_column(primary_key=True)
    instances: Mapped[int]
    """How many it had when it was last fetched whole."""
    is_backlog: Mapped[bool]
    """It was there at first contact."""


class SlideRecord(Base):
    __tablename__ = "slides"
    __table_args__ = (
        Index("ix_slides_worklist", "case_at", "case_id", "label"),
        Index("ix_slides_stage", "state", "status", "match", "is_changed"),
    )

    id: Mapped[str] = mapped_column(primary_key=True)
    fingerprint: Mapped[str]
    received_at: Mapped[datetime] = mapped_column(index=True)

    patient_id: Mapped[str]
    patient_name: Mapped[str]
    birth_date: Mapped[str] = mapped_column(default="")
    accession: Mapped[str] = mapped_column(index=True)
    label: Mapped[str]
    """The container identifier, or the file's name where there is no header to give one."""
    search: Mapped[str] = mapped_column(default="")
    """The identifiers above, case-folded."""
    case_id: Mapped[str] = mapped_column(index=True, default="")
    case_at: Mapped[datetime]
    """When its case's latest slide arrived, so that a case stays together in the worklist."""

    state: Mapped[State] = mapped_column(index=True)
    generation: Mapped[int]
    """Counts the times that it was queued anew. Work on an older generation is discarded."""
    cause: Mapped[str] = mapped_column(default="")
    message: Mapped[str] = mapped_column(default="")
    """The cause and remedy of its state, or how far the analysis is."""
    urgent: Mapped[bool] = mapped_column(default=False)
    queued_at: Mapped[datetime]
    due_at: Mapped[datetime]
    """When it may be started; while it is analysed, when its worker's lease runs out."""
    claim: Mapped[str | None]
    """Names the one attempt that may finish it."""
    attempts: Mapped[int] = mapped_column(default=0)
    """Those that crashed or hung."""
    takeovers: Mapped[int] = mapped_column(default=0)

    report: Mapped[str | None]
    """The folder under `reports` that holds its current analysis."""
    headlines: Mapped[dict[str, Any]] = mapped_column(default=dict)
    """Its measurements, as corrected."""
    flags: Mapped[list[str]] = mapped_column(default=list)

    match: Mapped[Match] = mapped_column(default=Match.UNASKED)
    order: Mapped[dict[str, Any]] = mapped_column(default=dict)
    look_up_at: Mapped[datetime | None] = mapped_column(index=True)

    corrections: Mapped[dict[str, Any]] = mapped_column(default=dict)
    revision: Mapped[int] = mapped_column(default=0)
    """Counts every change to what its report would say. Whoever edits or signs must quote it."""
    status: Mapped[ReportStatus] = mapped_column(default=ReportStatus.PRELIMINARY)
    is_changed: Mapped[bool] = mapped_column(default=True)
    """Since its latest version was issued, or it has none."""

    @classmethod
    def get(cls, session: Session, slide_id: str, lock: bool = False) -> "SlideRecord":
        slide = (
            None if "\0" in slide_id else session.get(cls, slide_id, with_for_update=lock or None)
        )
        if slide is None:
            raise NotFoundError("There is no such slide.")
        return slide

    def move(self, state: State, cause: str = "", message: str = "") -> None:
        if state not in NEXT[self.state]:
            raise InternalError(f"A slide cannot go from {self.state} to {state}.")
        self.state, self.cause, self.message, self.claim = state, cause, message, None

    def revise(self) -> None:
        self.revision, self.is_changed = self.revision + 1, True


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

    slide_id: Mapped[str] = mapped_column(primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    status: Mapped[ReportStatus]
    issued_at: Mapped[datetime]
    account: Mapped[str]
    signer: Mapped[str]
    reason: Mapped[str]
    ticked: Mapped[list[str]]
    corrections: Mapped[dict[str, Any]]
    folder: Mapped[str]
    """Under `reports`, inside the folder of the analysis that it rests on."""
    digest: Mapped[str]
    """The SHA-256 of its `fhir.json`, which holds its PDF."""

    @staticmethod
    def digest_of(bundle: bytes) -> str:
        return hashlib.sha256(bundle).hexdigest()

    def is_of_current_analysis(self, slide: SlideRecord) -> bool:
        return self.folder.startswith(f"{slide.report}/")

    @classmethod
    def is_latest(cls) -> ColumnElement[bool]:
        other = aliased(cls)
        latest = select(func.max(other.number)).where(other.slide_id == cls.slide_id)
        return cls.number == latest.scalar_subquery()


class FhirResource(Base):
    """Which slide's latest bundle holds a resource, for the read-only endpoint."""

    __tablename__ = "fhir_resources"

    id: Mapped[str] = mapped_column(primary_key=True)
    slide_id: Mapped[str]


class Parcel(Base):
    """The outbox: one version on its way to one destination."""

    __tablename__ = "outbox"
    __table_args__ = (Index("ix_outbox_due", "state", "destination", "due_at"),)

    slide_id: Mapped[str] = mapped_column(primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    destination: Mapped[Destination] = mapped_column(primary_key=True)
    state: Mapped[Delivery]
    created_at: Mapped[datetime]
    due_at: Mapped[datetime]
    attempts: Mapped[int] = mapped_column(default=0)
    message: Mapped[str] = mapped_column(default="")


class WorkerRecord(Base):
    __tablename__ = "workers"

    name: Mapped[str] = mapped_column(primary_key=True)
    seen_at: Mapped[datetime]
    facts: Mapped[dict[str, Any]]


class Tally(Base):
    """A counter that all processes share, added to in the transaction that it counts."""

    __tablename__ = "tallies"

    name: Mapped[str] = mapped_column(primary_key=True)
    labels: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[float]


class Account(Base):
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
    """The database refuses to change or delete one."""

    __tablename__ = "audit"

    number: Mapped[int] = mapped_column(BigInteger, primary_key=True, autoincrement=False)
    at: Mapped[datetime]
    account: Mapped[str]
    action: Mapped[str]
    slide_id: Mapped[str] = mapped_column(index=True)
    detail: Mapped[str]
    seal: Mapped[str]
