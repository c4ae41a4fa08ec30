"""One zip file with the store as it was at one moment, and every file that it then named."""

import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError
from sqlalchemy import delete, func, select, text, update
from sqlalchemy.orm import Session

import appliance
from appliance.domain.errors import InputError
from appliance.domain.settings import Settings
from appliance.reports.durable import sync, sync_tree
from appliance.service.access.audit import KEY_FILE
from appliance.service.database import Database, database_url, sqlite_url
from appliance.service.lifecycle import Delivery, State
from appliance.service.site import Site, layout_of
from appliance.service.tables import AuditEntry, Base, Parcel, SlideRecord, Token, Version

MANIFEST, STORE, MODELS = "manifest.json", "store.sqlite", "models"
DONE_WITH = (State.ANALYSED, State.HELD, State.REFUSED, State.SKIPPED)
ROWS_AT_ONCE = 2000


class Manifest(BaseModel):
    format: Literal[1] = 1
    software: str = f"LymphLens {appliance.__version__}"
    slides: int
    versions: int
    audit_entries: int

    def __str__(self) -> str:
        return (
            f"{self.slides:,} slides, {self.versions:,} report versions and"
            f" {self.audit_entries:,} audit entries"
        )


def back_up(site: Site, out: Path, with_slides: bool) -> Manifest:
    """The store goes first. What it names is never changed again, so it can follow at leisure."""
    if out.exists():
        raise InputError(f"{out} exists; a backup never replaces a file.")
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=out.parent) as scratch:
        store, partial = Path(scratch) / STORE, Path(scratch) / "backup.zip"
        with Database(sqlite_url(store)) as copy:
            with site.database.snapshot() as source, copy.migrate().writing() as target:
                _copy_rows(source, target)
            with copy.reading() as session:
                manifest, files = _counted(session), dict(_files(site, session, with_slides))
        partial.touch(0o600)
        with zipfile.ZipFile(partial, "w", strict_timestamps=False) as archive:
            archive.writestr(MANIFEST, manifest.model_dump_json(indent=2))
            for name, path in {STORE: store, **files}.items():
                if path.exists() or not name.startswith("received/"):  # Retention may be at work.
                    archive.write(path, name)
        sync(partial)
        partial.rename(out)
    sync(out.parent)
    return manifest


def restore(settings: Settings, file: Path) -> Manifest:
    """Into either kind of database. Nothing is in place until every file has proved whole."""
    (layout := layout_of(settings)).create()
    with layout.locked(), Database(database_url(settings)) as database:
        with database.migrate().reading() as session:
            present = _counted(session)
        if present.slides or present.audit_entries or any(layout.reports.iterdir()):
            raise InputError("Restore into an empty data folder and an empty database.")
        with layout.staged() as staged:
            manifest = _unpack(file, staged)
            sync_tree(staged)
            if (staged / MODELS).exists():
                shutil.copytree(staged / MODELS, settings.models, dirs_exist_ok=True)
            with Database(sqlite_url(staged / STORE)) as copy, database.writing() as target:
                with copy.migrate().reading() as source:
                    _copy_rows(source, target)
                _resume(target, database)
                for folder in (layout.reports, layout.received, layout.private):
                    for each in (staged / folder.name).glob("*"):
                        each.replace(folder / each.name)
                    sync(folder)
    return manifest


def _copy_rows(source: Session, target: Session) -> None:
    for table in Base.metadata.sorted_tables:
        rows = source.execute(select(table).execution_options(yield_per=ROWS_AT_ONCE))
        for batch in rows.mappings().partitions():
            target.execute(table.insert(), [dict(row) for row in batch])


def _resume(session: Session, database: Database) -> None:
    """A delivery that was pending may since have arrived, and a session may since have ended."""
    pending = update(Parcel).filter_by(state=Delivery.PENDING)
    session.execute(pending.values(attempts=Parcel.attempts + 1))
    session.execute(delete(Token).where(Token.is_session))
    if not database.is_sqlite:
        session.execute(text("SELECT setval('runs_id_seq', max(id)) FROM runs"))


def _counted(session: Session) -> Manifest:
    slides, versions, entries = (
        session.scalars(select(func.count()).select_from(table)).one()
        for table in (SlideRecord, Version, AuditEntry)
    )
    return Manifest(slides=slides, versions=versions, audit_entries=entries)


def _files(site: Site, session: Session, with_slides: bool) -> Iterator[tuple[str, Path]]:
    layout, models = site.layout, site.settings.models
    done = select(SlideRecord.id).where(SlideRecord.state.in_(DONE_WITH))
    passed_over = {".spool", *(() if with_slides else session.scalars(done))}
    received = [folder for folder in layout.received.iterdir() if folder.name not in passed_over]
    paths = [*layout.private.glob(KEY_FILE), *(f for folder in received for f in folder.glob("*"))]
    for path in (*paths, *_report_files(layout.reports, session)):
        yield str(path.relative_to(layout.root)), path
    for path in filter(Path.is_file, models.rglob("*")):
        yield f"{MODELS}/{path.relative_to(models)}", path


def _report_files(reports: Path, session: Session) -> Iterator[Path]:
    """Of every analysis and version that the store knows, and of none that came after."""
    versions = set(session.scalars(select(Version.folder)))
    current = set(
        session.scalars(select(SlideRecord.report).where(SlideRecord.report.is_not(None)))
    )
    if lost := [name for name in (*current, *versions) if not (reports / str(name)).is_dir()]:
        raise InputError(f"{len(lost)} report folders are missing, such as {lost[0]}.")
    slides = session.execute(select(SlideRecord.id, SlideRecord.generation))
    earlier = {f"{key}-{number}" for key, generation in slides for number in range(generation)}
    for analysis in (
        each for each in reports.iterdir() if each.name in current or each.name in earlier
    ):
        for part in analysis.iterdir():
            if not part.name.startswith("version-") or f"{analysis.name}/{part.name}" in versions:
                yield from filter(Path.is_file, (part, *part.rglob("*")))


def _unpack(file: Path, folder: Path) -> Manifest:
    try:
        with zipfile.ZipFile(file) as archive:
            archive.extractall(folder)  # It checks each file against its checksum.
        return Manifest.model_validate_json((folder / MANIFEST).read_bytes())
    except (zipfile.BadZipFile, EOFError, FileNotFoundError, ValidationError) as error:
        raise InputError(f"{file} is damaged, or no backup that this version can read.") from error
