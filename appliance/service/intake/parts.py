"""What one file says of the slide that it belongs to. Only its leading tags are read."""

import os
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from urllib.parse import quote

from pydicom import Dataset
from pydicom.misc import is_dicom

from appliance.domain.connections import Routing
from appliance.domain.errors import SlideRefusedError
from appliance.domain.slide import Identity, opaque_id
from appliance.service.intake.inbox import Stamp, stamp_of
from appliance.service.intake.routing import Verdict
from appliance.slides.dicom.header import Header, parsing, read_header
from appliance.slides.plain import file_id
from appliance.slides.vendor import SUFFIXES

SLIDE_SUFFIXES = {".dcm", *SUFFIXES}
"""Other files that are not DICOM are the scanner's notes and thumbnails, and are passed over."""
PARTIAL_SUFFIXES = {".part", ".partial", ".filepart", ".tmp", ".crdownload"}
UNJUDGED = Verdict(wanted=True)


@dataclass(frozen=True)
class Part:
    slide_id: str | None
    """None for a file that belongs to no slide."""
    content: str = ""
    identity: Identity = Identity()
    level_width: int = 0
    verdict: Verdict = UNJUDGED


def slide_id_of(header: Header) -> str:
    return opaque_id(header.identity.series_uid or header.instance_uid)


def read_part(name: str, routing: Routing) -> Part:
    path = Path(name)
    if path.suffix.lower() in PARTIAL_SUFFIXES or path.name.upper() == "DICOMDIR":
        return Part(None)
    try:
        return _read(path, stamp, routing) if (stamp := stamp_of(name)) else Part(None)
    except OSError:
        return _unreadable(path) if path.exists() else Part(None)


@lru_cache(4096)
def _read(path: Path, stamp: Stamp, routing: Routing) -> Part:
    if not is_dicom(path):
        if path.suffix.lower() not in SLIDE_SUFFIXES:
            return Part(None)
        return Part(file_id(path), verdict=Verdict.of(Dataset(), routing))
    try:
        header = read_header(path)
        with parsing():
            width = header.bounds.width if header.is_volume else 0
            content = f"{header.instance_uid} {header.spacing if width else ''}"
            verdict = Verdict.of(header.dataset, routing)
    except SlideRefusedError:
        return _unreadable(path)
    return Part(slide_id_of(header), content, header.identity, width, verdict)


def _unreadable(path: Path) -> Part:
    """A slide of its own, so that the worklist shows what is wrong with it."""
    return Part(opaque_id(quote(os.fsencode(path))))
