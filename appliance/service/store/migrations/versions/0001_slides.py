"""Slides, their files in the inbox, and the runs on them."""

from alembic import op
from sqlalchemy import JSON, BigInteger, Column, DateTime, Double, Integer, String, Text

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "inbox_files",
        Column("path", Text, primary_key=True),
        Column("size", BigInteger, nullable=False),
        Column("modified_ns", BigInteger, nullable=False),
        Column("slide_id", Text, index=True),
        Column("level_width", Integer, nullable=False),
        Column("content", Text, nullable=False),
        Column("patient", Text, nullable=False),
    )
    op.create_table(
        "slides",
        Column("id", Text, primary_key=True),
        Column("state", String(16), nullable=False, index=True),
        Column("generation", Integer, nullable=False),
        Column("fingerprint", Text, nullable=False),
        Column("attempts", Integer, nullable=False),
        Column("cause", Text, nullable=False),
        Column("message", Text, nullable=False),
        Column("patient_id", Text, nullable=False),
        Column("patient_name", Text, nullable=False),
        Column("accession", Text, nullable=False),
        Column("label", Text, nullable=False),
        Column("received_at", DateTime, nullable=False, index=True),
        Column("queued_at", DateTime, nullable=False),
        Column("report", Text),
        Column("headlines", JSON, nullable=False),
    )
    op.create_table(
        "runs",
        Column("id", Integer, primary_key=True),
        Column("slide_id", Text, nullable=False),
        Column("outcome", String(16), nullable=False),
        Column("cause", Text, nullable=False),
        Column("seconds", Double, nullable=False),
        Column("tissue_mm2", Double, nullable=False),
        Column("provider", Text, nullable=False),
        Column("finished_at", DateTime, nullable=False),
    )
