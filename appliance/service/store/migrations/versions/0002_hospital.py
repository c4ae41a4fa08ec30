"""Leases, orders, review, versions, the outbox, accounts, the audit trail and shared counters."""

import json
import uuid
from pathlib import Path
from typing import Any

from alembic import op
from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Double,
    Integer,
    String,
    Text,
    false,
    text,
    true,
)

revision = "0002"
down_revision = "0001"

NAMESPACE = uuid.UUID("6f1d3c0e-5b7a-4c52-9a44-0d8e7c1b2f63")
CHOICE = String(16)


def upgrade() -> None:
    _extend_slides()
    _extend_runs()
    _create_tables()
    op.execute("UPDATE inbox_files SET path = '/' || path")  # Or an `inbox` in it could collide.
    op.execute("UPDATE inbox_files SET path = 'inbox' || path")
    _fill_cases()
    _copy_from_results()
    _count_earlier_runs()
    for table in ("versions", "audit"):
        _append_only(table)


def _key(name: str, kind: Any = Text) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def _needed(name: str, kind: Any = Text, **more: Any) -> Column[Any]:
    return Column(name, kind, nullable=False, **more)


def _extend_slides() -> None:
    epoch = "1970-01-01 00:00:00.000000"
    for column in (
        _needed("birth_date", server_default=""),
        _needed("search", server_default=""),
        _needed("case_id", server_default=""),
        _needed("case_at", DateTime, server_default=epoch),
        _needed("urgent", Boolean, server_default=false()),
        _needed("due_at", DateTime, server_default=epoch),
        Column("claim", Text),
        _needed("takeovers", Integer, server_default="0"),
        _needed("flags", JSON, server_default="[]"),
        _needed("match", CHOICE, server_default="UNASKED"),
        _needed("order", JSON, server_default="{}"),
        Column("look_up_at", DateTime),
        _needed("corrections", JSON, server_default="{}"),
        _needed("revision", Integer, server_default="0"),
        _needed("status", CHOICE, server_default="PRELIMINARY"),
        _needed("is_changed", Boolean, server_default=true()),
    ):
        op.add_column("slides", column)
    for name in ("accession", "case_id", "look_up_at"):
        op.create_index(f"ix_slides_{name}", "slides", [name])
    op.create_index("ix_slides_worklist", "slides", ["case_at", "case_id", "label"])
    op.create_index("ix_slides_stage", "slides", ["state", "status", "match", "is_changed"])


def _extend_runs() -> None:
    op.add_column("runs", Column("scanner", Text))
    for name in ("turnaround_s", "haematoxylin", "eosin", "lymphocyte_density"):
        op.add_column("runs", Column(name, Double))
    op.create_index("ix_runs_finished_at", "runs", ["finished_at"])
    op.create_index("ix_runs_scanner", "runs", ["scanner", "finished_at"])


def _create_tables() -> None:
    tables = {
        "pulled_series": [
            _key("slide_id"),
            _needed("instances", Integer),
            _needed("is_backlog", Boolean),
        ],
        "versions": [
            _key("slide_id"),
            _key("number", Integer),
            _needed("status", CHOICE),
            _needed("issued_at", DateTime),
            *map(_needed, ("account", "signer", "reason", "folder", "digest")),
            _needed("ticked", JSON),
            _needed("corrections", JSON),
        ],
        "fhir_resources": [_key("id"), _needed("slide_id")],
        "outbox": [
            _key("slide_id"),
            _key("number", Integer),
            _key("destination", CHOICE),
            _needed("state", CHOICE),
            _needed("created_at", DateTime),
            _needed("due_at", DateTime),
            _needed("attempts", Integer),
            _needed("message"),
        ],
        "workers": [_key("name"), _needed("seen_at", DateTime), _needed("facts", JSON)],
        "tallies": [_key("name"), _key("labels"), _needed("value", Double)],
        "accounts": [
            _key("name"),
            _needed("full_name"),
            _needed("roles", JSON),
            Column("password_hash", Text),
            _needed("must_change", Boolean),
            _needed("disabled", Boolean),
        ],
        "tokens": [
            _key("digest"),
            _needed("account", index=True),
            _needed("is_session", Boolean),
            _needed("used_at", DateTime),
            _needed("expires_at", DateTime),
        ],
        "audit": [
            _key("number", BigInteger),
            _needed("at", DateTime),
            *map(_needed, ("account", "action", "detail", "seal")),
            _needed("slide_id", index=True),
        ],
    }
    for name, columns in tables.items():
        op.create_table(name, *columns)
    op.create_index("ix_outbox_due", "outbox", ["state", "destination", "due_at"])


def _fill_cases() -> None:
    database = op.get_bind()
    query = text("SELECT id, accession, patient_id, patient_name, label FROM slides")
    changes = [
        {
            "id": key,
            "case": str(uuid.uuid5(NAMESPACE, f"{accession}\0{patient}")) if accession else key,
            "search": " ".join((accession, patient, name, label)).casefold(),
        }
        for key, accession, patient, name, label in database.execute(query)
    ]
    if changes:
        statement = "UPDATE slides SET case_id = :case, search = :search WHERE id = :id"
        database.execute(text(statement), changes)
    op.execute(
        "UPDATE slides SET attempts = 0, case_at ="
        " (SELECT max(received_at) FROM slides AS s WHERE s.case_id = slides.case_id)"
    )


def _copy_from_results() -> None:
    """Revision 0001, which ran on SQLite alone, kept five measurements and no date of birth."""
    database = op.get_bind()
    analysed = text("SELECT id, report FROM slides WHERE state = 'ANALYSED'")
    change = text("UPDATE slides SET headlines = :values, birth_date = :born WHERE id = :id")
    for key, report in database.execute(analysed).all():
        file = (
            Path(str(database.engine.url.database)).parents[1] / "reports" / report / "result.json"
        )
        if file.exists():
            result = json.loads(file.read_bytes())
            values = {name: each["value"] for name, each in result["measurements"].items()}
            born = result["slide"]["identity"]["birth_date"] or ""
            database.execute(change, {"id": key, "values": json.dumps(values), "born": born})


def _count_earlier_runs() -> None:
    database = op.get_bind()
    outcomes = "SELECT lower(outcome), cause, count(*) FROM runs GROUP BY outcome, cause"
    work = "SELECT provider, sum({}) FROM runs WHERE outcome = 'ANALYSED' GROUP BY provider"
    queries = {
        "slides": outcomes,
        "analysis_seconds": work.format("seconds"),
        "tissue_mm2": work.format("tissue_mm2"),
    }
    for name, query in queries.items():
        for *labels, value in database.execute(text(query)).all():
            row = {"name": name, "labels": json.dumps(labels), "value": value}
            database.execute(text("INSERT INTO tallies VALUES (:name, :labels, :value)"), row)


def _append_only(table: str) -> None:
    if op.get_bind().dialect.name == "sqlite":
        for event in ("update", "delete"):
            op.execute(
                f"CREATE TRIGGER {table}_no_{event} BEFORE {event} ON {table}"
                f" BEGIN SELECT RAISE(ABORT, '{table} is append-only'); END"
            )
    else:
        op.execute(
            f"CREATE FUNCTION {table}_refuse() RETURNS trigger LANGUAGE plpgsql"
            f" AS $$ BEGIN RAISE EXCEPTION '{table} is append-only'; END $$"
        )
        op.execute(
            f"CREATE TRIGGER {table}_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON {table}"
            f" EXECUTE FUNCTION {table}_refuse()"
        )
