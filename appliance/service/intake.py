"""From files in the inbox to queued slides. It reads leading tags only."""

import logging
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

from pydicom.misc import is_dicom

from appliance.domain.errors import SlideRefusedError
from appliance.domain.slide import Identity, opaque_id
from appliance.service.inbox import Inbox, Stamp
from appliance.service.store import Arrival, Job, Store
from appliance.service.tables import InboxFile
from appliance.slides.dicom.header import parsing, read_header
from appliance.slides.plain import file_id
from appliance.slides.vendor import SUFFIXES

SLIDE_SUFFIXES = {".dcm", *SUFFIXES}
"""Other files that are not DICOM are the scanner's notes and thumbnails, and are passed over."""
PARTIAL_SUFFIXES = {".part", ".partial", ".filepart", ".tmp", ".crdownload"}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Part:
    """What one file says of the slide that it belongs to, if it belongs to one."""

    slide_id: str | None
    content: str = ""
    identity: Identity = Identity()
    level_width: int = 0


class Intake:
    def __init__(
        self, root: Path, store: Store, enqueue: Callable[[Job], None], settle_seconds: float
    ) -> None:
        self._root, self._store, self._enqueue = root, store, enqueue
        handled = {str(resolve(root, path)): Stamp(*stamp) for path, *stamp in store.known_files()}
        self._inbox = Inbox(root, handled, settle_seconds)

    def step(self, now: float, paths: Iterable[str] | None = None) -> None:
        """Look at the inbox, or some paths in it, and queue each slide whose files are at rest."""
        self._inbox.look(now, paths)
        if not (settled := self._inbox.settled(now)):
            return
        busy = {_part(path).slide_id for path in self._inbox.changing(now)} - {None}
        slides: dict[str | None, dict[Path, Stamp]] = defaultdict(dict)
        for path, stamp in settled.items():
            slides[_part(path).slide_id][path] = stamp
        for slide_id in (slide_id for slide_id in slides if slide_id not in busy):
            self._admit(slide_id, slides[slide_id])

    def _admit(self, slide_id: str | None, files: Mapping[Path, Stamp]) -> None:
        parts = {path: _part(path) for path in files}
        rows = [self._row(path, files[path], part) for path, part in parts.items()]
        arrival = None
        if slide_id:
            known = {row.path: row for row in (*self._store.files_of(slide_id), *rows)}
            path, finest = max(parts.items(), key=lambda item: item[1].level_width)
            name = os.fsencode(path.name).decode(errors="replace")
            label = finest.identity.container_id or name
            arrival = Arrival(slide_id, _fingerprint(known.values()), finest.identity, label)
        if job := self._store.receive(rows, arrival):
            log.info("Slide %s is queued.", job.name)
            self._enqueue(job)
        self._inbox.mark_handled(files)

    def _row(self, path: Path, stamp: Stamp, part: Part) -> InboxFile:
        who = part.identity
        stated = (who.patient_id, who.patient_name, who.accession, str(who.birth_date))
        return InboxFile(
            path=_encoded(path.relative_to(self._root)),
            size=stamp.size,
            modified_ns=stamp.modified_ns,
            slide_id=part.slide_id,
            level_width=part.level_width,
            content=opaque_id(part.content),
            patient=opaque_id(*stated) if who.patient_id else "",
        )


def resolve(root: Path, encoded: str) -> Path:
    return root / os.fsdecode(unquote_to_bytes(encoded))


def files_of(slide_id: str, root: Path, store: Store) -> list[Path]:
    """Those that are still there."""
    paths = (resolve(root, file.path) for file in store.files_of(slide_id))
    return sorted(path for path in paths if path.is_file())


def _encoded(path: Path) -> str:
    return quote(os.fsencode(path))


def _fingerprint(files: Collection[InboxFile]) -> str:
    """A late label or coarse level changes no result. The finest level does, and so does a name."""
    widest = max(file.level_width for file in files)
    contents = {file.content for file in files if file.level_width == widest}
    return opaque_id(*sorted(contents | {file.patient for file in files if file.patient}))


def _part(path: Path) -> Part:
    if path.suffix.lower() in PARTIAL_SUFFIXES or path.name.upper() == "DICOMDIR":
        return Part(None)
    try:
        return _read_part(path, Stamp.of(path.stat()))
    except OSError:
        return _unreadable(path) if path.exists() else Part(None)


@lru_cache(4096)
def _read_part(path: Path, stamp: Stamp) -> Part:
    if not is_dicom(path):
        is_slide = path.suffix.lower() in SLIDE_SUFFIXES
        return Part(file_id(path) if is_slide else None)
    try:
        header = read_header(path)
        with parsing():
            width = header.bounds.width if header.is_volume else 0
            content = f"{header.instance_uid} {header.spacing if width else ''}"
    except SlideRefusedError:
        return _unreadable(path)
    slide_id = opaque_id(header.identity.series_uid or header.instance_uid)
    return Part(slide_id, content, header.identity, width)


def _unreadable(path: Path) -> Part:
    """A slide of its own, so that the worklist shows what is wrong with it."""
    return Part(opaque_id(_encoded(path)))
