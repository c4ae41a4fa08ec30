"""From files at rest to queued slides."""

import logging
import os
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from datetime import timedelta
from heapq import nlargest
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

from sqlalchemy import delete, exists, select, update
from sqlalchemy.orm import Session

from appliance.domain.slide import Identity, opaque_id
from appliance.domain.text import plain
from appliance.service import tallies
from appliance.service.database import insert_into, now
from appliance.service.intake.inbox import Inbox, Stamp
from appliance.service.intake.parts import Part, read_part
from appliance.service.lifecycle import Match, State
from appliance.service.queue import requeue
from appliance.service.site import Site
from appliance.service.tables import SlideFile, SlideRecord, Version

TICK_S = 0.5
LOOK_DUTY = 0.03
"""The share of the time that looking may take, unless `rescan_seconds` asks for more."""
BATCH_FILES = 500
"""A backlog is taken in batches, newest first, so that it does not hold up today's slides."""
LOOK_UP_HEAD_START = timedelta(seconds=10)
"""Analysis waits this long for the order, which may bring the histology and the priority."""
LONGEST_FIELD = 256
SKIPPED = "The routing rules pass it over."

log = logging.getLogger(__name__)


class Intake:
    def __init__(self, site: Site, arriving: Callable[[], Collection[str]] = tuple) -> None:
        """`arriving` gives the slides that are still coming over the network."""
        self._site, self._arriving, self._next_look = site, arriving, 0.0
        with site.database.reading() as session:
            known = session.execute(select(SlideFile.path, SlideFile.size, SlideFile.modified_ns))
            handled = {_decoded(path, site): Stamp(size, ns) for path, size, ns in known}
        roots = (str(site.layout.inbox), str(site.layout.received))
        self._inbox = Inbox(roots, handled, site.settings.settle_seconds)

    def step(self, clock: float | None = None) -> float:
        """Queue each slide whose files are at rest."""
        started = time.monotonic()
        clock = started if clock is None else clock
        if clock >= self._next_look:
            self._inbox.look(clock)
            rest = (time.monotonic() - started) / LOOK_DUTY
            self._next_look = clock + min(rest, self._site.settings.rescan_seconds)
        self._inbox.settle(clock)
        if not self._inbox.settled:
            return TICK_S
        parts = {path: self._part(path) for path in self._batch()}
        busy = {*self._arriving(), *(self._part(p).slide_id for p in self._inbox.changing)} - {None}
        slides: dict[str | None, dict[str, Part]] = defaultdict(dict)
        for path, part in parts.items():
            if part.slide_id not in busy:
                slides[part.slide_id][path] = part
        for slide_id, own in slides.items():
            self._admit(slide_id, own)
        return 0.0 if slides and self._inbox.settled else TICK_S

    def _part(self, path: str) -> Part:
        return read_part(path, self._site.settings.routing)

    def _batch(self) -> list[str]:
        settled = self._inbox.settled
        return nlargest(BATCH_FILES, settled, key=lambda path: settled[path].modified_ns)

    def _admit(self, slide_id: str | None, parts: Mapping[str, Part]) -> None:
        stamps = {path: self._inbox.settled[path] for path in parts}
        with self._site.database.writing() as session:
            _record(session, [self._row(path, stamps[path], parts[path]) for path in parts])
            slide = self._arrive(session, slide_id, parts) if slide_id else None
        if slide:
            log.info("Slide %s-%s is %s.", slide.id, slide.generation, slide.state)
        self._inbox.mark_handled(stamps, watched=slide_id is not None)

    def _arrive(
        self, session: Session, slide_id: str, parts: Mapping[str, Part]
    ) -> SlideRecord | None:
        """None if the slide already has the very result that its files would now give."""
        fingerprint = _fingerprint(
            session.scalars(select(SlideFile).filter_by(slide_id=slide_id)).all()
        )
        slide = session.get(SlideRecord, slide_id, with_for_update=True) or _new(session, slide_id)
        if slide.report and slide.fingerprint == fingerprint:
            return None
        path, finest = max(parts.items(), key=lambda item: item[1].level_width)
        if finest.level_width or not slide.fingerprint:
            _identify(slide, finest.identity, os.fsencode(Path(path).name).decode(errors="replace"))
        slide.fingerprint, verdicts = fingerprint, [part.verdict for part in parts.values()]
        slide.urgent |= any(verdict.urgent for verdict in verdicts)
        wanted = any(v.wanted for v in verdicts) and not any(v.unwanted for v in verdicts)
        if wanted or slide.state != State.SKIPPED:
            requeue(slide)
            ask_for_order(slide, self._site)
        session.flush()
        case = update(SlideRecord).filter_by(case_id=slide.case_id)
        session.execute(case.values(case_at=now()))
        if slide.state == State.SKIPPED:
            tallies.add(session, "slides", State.SKIPPED, "")
        return slide

    def _row(self, path: str, stamp: Stamp, part: Part) -> dict[str, object]:
        who = part.identity
        stated = (who.patient_id, who.patient_name, who.accession, str(who.birth_date))
        return stamp._asdict() | {
            "path": quote(os.fsencode(path.removeprefix(f"{self._site.layout.root}/"))),
            "slide_id": part.slide_id,
            "level_width": part.level_width,
            "content": opaque_id(part.content),
            "patient": opaque_id(*stated) if who.patient_id else "",
        }


def ask_for_order(slide: SlideRecord, site: Site) -> None:
    if site.settings.fhir.looks_up:
        slide.match, slide.look_up_at = Match.PENDING, now()
        if slide.state == State.QUEUED:
            slide.due_at = now() + LOOK_UP_HEAD_START


def files_of(slide_id: str, site: Site) -> list[Path]:
    """Those that are still there."""
    with site.database.reading() as session:
        paths = session.scalars(select(SlideFile.path).filter_by(slide_id=slide_id)).all()
    return sorted(filter(Path.is_file, (Path(_decoded(path, site)) for path in paths)))


def _decoded(path: str, site: Site) -> str:
    return f"{site.layout.root}/{os.fsdecode(unquote_to_bytes(path))}"


def _record(session: Session, rows: list[dict[str, object]]) -> None:
    """A file whose copy stalled was taken for a broken slide of its own; that entry now goes."""
    these = SlideFile.path.in_([row["path"] for row in rows])
    earlier = session.scalars(select(SlideFile.slide_id).where(these)).all()
    insert = insert_into(session, SlideFile)
    columns = {name: insert.excluded[name] for name in rows[0]}
    session.execute(insert.on_conflict_do_update(index_elements=["path"], set_=columns), rows)
    emptied = SlideRecord.id.in_(earlier) & ~exists().where(SlideFile.slide_id == SlideRecord.id)
    unissued = ~exists().where(Version.slide_id == SlideRecord.id)
    session.execute(delete(SlideRecord).filter_by(report=None).where(emptied, unissued))


def _new(session: Session, slide_id: str) -> SlideRecord:
    """Passed over, until a rule wants it."""
    slide = SlideRecord(id=slide_id, state=State.SKIPPED, message=SKIPPED, fingerprint="")
    slide.received_at = slide.queued_at = slide.due_at = slide.case_at = now()
    slide.generation, slide.revision, slide.urgent, slide.corrections = 0, 0, False, {}
    session.add(slide)
    return slide


def _identify(slide: SlideRecord, who: Identity, file_name: str) -> None:
    stated = (who.accession, who.patient_id, who.display_name, who.container_id or file_name)
    fields = [plain(text)[:LONGEST_FIELD] for text in stated]
    if fields[1] != slide.patient_id:
        slide.corrections, slide.order = {}, {}  # They were said of someone else.
    slide.accession, slide.patient_id, slide.patient_name, slide.label = fields
    slide.search, slide.birth_date = " ".join(fields).casefold(), str(who.birth_date or "")
    slide.case_id = opaque_id(slide.accession, slide.patient_id) if slide.accession else slide.id


def _fingerprint(files: Collection[SlideFile]) -> str:
    """A late label or coarse level changes no result. The finest level does, and so does a name."""
    widest = max(file.level_width for file in files)
    contents = {file.content for file in files if file.level_width == widest}
    return opaque_id(*sorted(contents | {file.patient for file in files if file.patient}))
