"""The store's tables. Each change here needs a migration."""

from datetime import datetime
from typing import Any, ClassVar

from sqlalchemy import JSON, BigInteger, DateTime, Enum, Text
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from appliance.service.lifecycle import State


class Base(DeclarativeBase):
    type_annotation_map: ClassVar = {
        str: Text,
        datetime: DateTime,  # In UTC.
        State: Enum(State, native_enum=False, length=16),
        dict[str, Any]: JSON,
    }


class InboxFile(Base):
    """A file that intake has dealt with, so that a restart need not read it again."""

    __tablename__ = "inbox_files"

    path: Mapped[str] = mapped_column(primary_key=True)
    """Relative to the inbox and percent-encoded, since a file's name need not be valid text."""
    size: Mapped[int] = mapped_column(BigInteger)
    modified_ns: Mapped[int] = mapped_column(BigInteger)
    slide_id: Mapped[str | None] = mapped_column(index=True)
    level_width: Mapped[int] = mapped_column(default=0)
    content: Mapped[str] = mapped_column(default="")
    patient: Mapped[str] = mapped_column(default="")
    """Like `content`, a digest: equal for files that say the same."""


class SlideRecord(Base):
    __tablename__ = "slides"

    id: Mapped[str] = mapped_column(primary_key=True)
    state: Mapped[State] = mapped_column(index=True)
    generation: Mapped[int]
    """Counts the times that its files changed. Work on an older generation is discarded."""
    fingerprint: Mapped[str]
    attempts: Mapped[int] = mapped_column(default=0)
    cause: Mapped[str] = mapped_column(default="")
    message: Mapped[str] = mapped_column(default="")
    """The cause and remedy of its state, or how far the analysis is."""
    patient_id: Mapped[str]
    patient_name: Mapped[str]
    accession: Mapped[str]
    label: Mapped[str]
    """The container identifier, or the file's name where there is no header to give one."""
    received_at: Mapped[datetime] = mapped_column(index=True)
    queued_at: Mapped[datetime]
    report: Mapped[str | None]
    """The folder under `reports` that holds its current result."""
    headlines: Mapped[dict[str, Any]] = mapped_column(default=dict)


class Run(Base):
    """One finished attempt at a slide. Rows are only ever added; the metrics count them."""

    __tablename__ = "runs"

    id: Mapped[int] = mapped_column(primary_key=True)
    slide_id: Mapped[str]
    outcome: Mapped[State]
    cause: Mapped[str]
    seconds: Mapped[float]
    tissue_mm2: Mapped[float]
    provider: Mapped[str]
    finished_at: Mapped[datetime]
