"""Cases, analyses, jobs and reports leave the table of slides for tables of their own.

What needs the result folders is left to `cases.upgrade`, which finds its rows by their empty basis.
"""

import uuid
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from alembic import op
from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Integer,
    MetaData,
    String,
    Table,
    Text,
    false,
    select,
    text,
)

revision = "0003"
down_revision = "0002"

NAMESPACE = uuid.UUID("6f1d3c0e-5b7a-4c52-9a44-0d8e7c1b2f63")
CHOICE = String(16)
MATCHES = ("UNASKED", "UNKNOWN", "MATCHED", "PENDING", "CONFLICT")
"""Of a case's slides, the one that stands last here speaks for it."""
KEPT = ("id", "received_at", "label", "case_at", "state", "generation", "cause", "message")
KEPT_FOR_NOW = ("search", "headlines", "revision", "status", "is_changed")
OF_JOB = ("urgent", "queued_at", "due_at", "claim", "attempts", "takeovers")


def upgrade() -> None:
    database = op.get_bind()
    old = Table("slides", MetaData(), autoload_with=database)
    slides = database.execute(select(old).order_by(old.c.received_at, old.c.id)).mappings().all()
    instances = _instances()
    op.drop_table("slides")
    tables = _create_tables()
    _change_tables()
    for name, rows in _split(slides, instances).items():
        op.bulk_insert(tables[name], rows)
    arrivals = "INSERT INTO tallies VALUES ('arrivals', '[]', :count)"
    database.execute(text(arrivals), {"count": len(slides)})


def _instances() -> dict[str, dict[str, Any]]:
    files = text("SELECT slide_id, content, level_width, size FROM inbox_files")
    instances: dict[str, dict[str, Any]] = defaultdict(dict)
    for slide_id, content, width, size in op.get_bind().execute(files):
        instances[slide_id][content] = {"pixels": None, "width": width, "size": size}
    return instances


def _split(slides: Sequence[Any], instances: Mapping[str, Any]) -> dict[str, list[dict[str, Any]]]:
    latest = text("SELECT report_id, reason FROM versions ORDER BY number")
    reasons = {key: reason for key, reason in op.get_bind().execute(latest)}  # noqa: C416
    rows: dict[str, list[dict[str, Any]]] = defaultdict(list)
    by_case = defaultdict(list)
    for number, slide in enumerate(slides, start=1):
        key = slide["id"]
        by_case[case_id := _case_id(slide)].append(slide)
        is_withdrawn = slide["status"] == "WITHDRAWN"
        rows["slides"].append(
            {name: slide[name] for name in (*KEPT, *KEPT_FOR_NOW)}
            | {
                "series": key,
                "number": number,
                "instances": instances.get(key, {}),
                "header": _identity(slide),
                "header_facts": {},
                "case_id": case_id,
                "set_aside": reasons.get(key, "Withdrawn") if is_withdrawn else "",
                "analysis_id": slide["report"],
            }
        )
        rows["jobs"].append({"slide_id": key} | {name: slide[name] for name in OF_JOB})
        if slide["report"]:
            rows["analyses"].append(
                {"folder": slide["report"], "slide_id": key, "measurements": slide["headlines"]}
                | {name: slide[name] for name in ("corrections", "flags")}
            )
        if key in reasons:
            rows["reports"].append(
                {"id": key, "case_id": case_id, "slide_id": key, "status": slide["status"]}
                | {"basis": "changed" if slide["is_changed"] else "", "slides": [key]}
                | {"counted": [key]}
            )
    rows["cases"] = [_case(key, own) for key, own in by_case.items()]
    return rows


def _case_id(slide: Mapping[str, Any]) -> str:
    """A slide that lacks the patient id or the accession is a case by itself."""
    if slide["patient_id"] and slide["accession"]:
        return slide["case_id"]
    return str(uuid.uuid5(NAMESPACE, f"case\0{slide['id']}\0{slide['patient_id']}"))


def _identity(slide: Mapping[str, Any]) -> dict[str, str]:
    names = ("patient_id", "patient_name", "birth_date", "accession")
    return {name: slide[name] for name in names if slide[name]}


def _case(key: str, slides: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    asked = max(reversed(slides), key=lambda slide: MATCHES.index(slide["match"]))
    # A slide that was queued again had no analysis to keep these beside.
    loose = [slide["corrections"] for slide in slides if not slide["report"]]
    return {
        "id": key,
        "arrived_at": max(slide["case_at"] for slide in slides),
        "identity": _identity(slides[-1]),
        "clinical": {},
        "facts": next((each["clinical"] for each in loose if "clinical" in each), None),
        "comment": " ".join(each["comment"] for each in loose if "comment" in each),
    } | {name: asked[name] for name in ("patient_id", "accession", "match", "order", "look_up_at")}


def _needed(name: str, kind: Any = Text, default: Any = None, **more: Any) -> Column[Any]:
    return Column(name, kind, nullable=False, server_default=default, **more)


def _worked_out() -> list[Column[Any]]:
    return [
        _needed("revision", Integer, "0"),
        _needed("status", CHOICE, "PRELIMINARY"),
        _needed("problem", Text, ""),
        *(_needed(name, Boolean, false()) for name in ("is_changed", "to_review")),
        _needed("needs_attention", Boolean, false()),
    ]


def _create_tables() -> dict[str, Table]:
    optional = JSON(none_as_null=True)
    columns: dict[str, list[Column[Any]]] = {
        "cases": [
            Column("id", Text, primary_key=True),
            *(_needed(name, index=True) for name in ("patient_id", "accession")),
            _needed("arrived_at", DateTime, index=True),
            Column("facts", optional),
            _needed("comment"),
            _needed("match", CHOICE),
            Column("look_up_at", DateTime, index=True),
            *(_needed(name, JSON) for name in ("order", "identity", "clinical")),
            _needed("slide_count", Integer, "0"),
            _needed("basis", Text, "", index=True),
            *_worked_out(),
        ],
        "slides": [
            Column("id", Text, primary_key=True),
            *(_needed(name, index=True) for name in ("series", "case_id")),
            *(_needed(name, Integer) for name in ("number", "generation")),
            _needed("received_at", DateTime, index=True),
            _needed("case_at", DateTime),
            *(_needed(name, JSON) for name in ("instances", "header", "header_facts", "headlines")),
            *(Column(name, CHOICE) for name in ("header_role", "chosen_role", "role")),
            *map(_needed, ("label", "set_aside", "cause", "message", "search")),
            Column("assigned", optional),
            _needed("state", CHOICE, index=True),
            *(Column(name, Text) for name in ("analysis_id", "replaced_by")),
            *(_needed(name, Text, "") for name in ("not_counted", "basis")),
            *_worked_out(),
        ],
        "analyses": [
            Column("folder", Text, primary_key=True),
            _needed("slide_id", index=True),
            *(_needed(name, JSON) for name in ("corrections", "measurements", "flags")),
        ],
        "jobs": [
            Column("slide_id", Text, primary_key=True),
            _needed("urgent", Boolean),
            *(_needed(name, DateTime) for name in ("queued_at", "due_at")),
            Column("claim", Text),
            *(_needed(name, Integer) for name in ("attempts", "takeovers")),
            _needed("tried", Text, ""),
        ],
        "reports": [
            Column("id", Text, primary_key=True),
            _needed("case_id", index=True),
            Column("slide_id", Text, index=True),
            _needed("status", CHOICE, index=True),
            _needed("basis"),
            *(_needed(name, JSON) for name in ("slides", "counted")),
        ],
    }
    tables = {name: op.create_table(name, *own) for name, own in columns.items()}
    op.create_index("ix_cases_attention", "cases", ["needs_attention", "slide_count"])
    op.create_index("ix_slides_worklist", "slides", ["case_at", "case_id", "label"])
    op.create_index(
        "ix_slides_stage", "slides", ["status", "to_review", "needs_attention", "state"]
    )
    return tables


def _change_tables() -> None:
    """In place, since copying `versions` would lose the triggers that guard it."""
    for table in ("versions", "outbox", "fhir_resources"):
        op.execute(f"ALTER TABLE {table} RENAME COLUMN slide_id TO report_id")
    op.execute("ALTER TABLE pulled_series RENAME COLUMN slide_id TO series")
    for name in ("cited", "objects"):
        op.add_column("versions", Column(name, JSON))
    op.add_column("outbox", _needed("is_restored", Boolean, false()))
    for name in ("content", "patient"):
        op.execute(f"ALTER TABLE inbox_files DROP COLUMN {name}")
    op.add_column("inbox_files", _needed("changed_ns", BigInteger, "0"))
    op.add_column("inbox_files", _needed("pixels", Text, ""))
    op.add_column("inbox_files", _needed("header", JSON, "{}"))
