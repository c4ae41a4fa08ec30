"""Instances that come over the network: to disk as they come, and kept only when whole."""

import threading
import uuid
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from appliance.domain.errors import Cause, LymphLensError, SlideRefusedError
from appliance.domain.slide import opaque_id
from appliance.reports.durable import sync
from appliance.service.errors import DiskFullError
from appliance.service.intake.parts import slide_id_of
from appliance.service.layout import Layout
from appliance.slides.dicom.frames import index_frames
from appliance.slides.dicom.header import Header, parsing, read_header

CHECK_EVERY_BYTES = 4 << 20


class Spool:
    """A file being received. A failed write is remembered, so that the sender can be answered."""

    def __init__(self, layout: Layout, limit_bytes: float) -> None:
        self._layout, self._limit_bytes = layout, limit_bytes
        self.path = layout.spool / uuid.uuid4().hex
        self.failure: LymphLensError | None = None
        self._written, self._next_check = 0, 0
        try:
            self._file = self.path.open("wb")
        except OSError:
            self.failure = DiskFullError()

    def write(self, data: bytes) -> int:
        if self.failure is None:
            try:
                self._check(len(data))
                self._file.write(data)
            except (OSError, LymphLensError) as error:
                self.discard()
                self.failure = error if isinstance(error, LymphLensError) else DiskFullError()
        return len(data)

    def finish(self) -> Path:
        if self.failure:
            raise self.failure
        self._file.close()
        sync(self.path)
        return self.path

    def discard(self) -> None:
        if self.failure is None:
            with suppress(OSError):
                self._file.close()
            self.path.unlink(missing_ok=True)

    def _check(self, more: int) -> None:
        self._written += more
        if self._written > self._limit_bytes:
            problem = f"The instance is over {self._limit_bytes / 1e9:g} GB"
            raise SlideRefusedError(Cause.TOO_LARGE, problem, "raise `dicom.max_instance_gb`")
        if self._written >= self._next_check:
            self._next_check = self._written + CHECK_EVERY_BYTES
            if not self._layout.has_room:
                raise DiskFullError


class Reception:
    def __init__(self, layout: Layout, max_instance_gb: float) -> None:
        self._layout, self._limit_bytes = layout, max_instance_gb * 1e9
        self._sending: dict[Hashable, str] = {}
        self._lock = threading.Lock()

    def spool(self) -> Spool:
        return Spool(self._layout, self._limit_bytes)

    def keep(self, spool: Spool, sender: Hashable, study_uid: str | None = None) -> Header:
        """On return it will survive a power cut. Its slide waits until `sender` has `left`."""
        try:
            header = _whole_slide(spool.finish(), study_uid)
            target = self.place_of(slide_id := slide_id_of(header), header.instance_uid)
            with self._lock:
                self._sending[sender] = slide_id
            target.parent.mkdir(exist_ok=True)
            spool.path.replace(target)
            for folder in (target.parent, self._layout.received):
                sync(folder)
        except OSError as error:
            raise DiskFullError from error
        finally:
            spool.discard()
        return header

    def place_of(self, slide_id: str, instance_uid: str) -> Path:
        return self._layout.received / slide_id / f"{opaque_id(instance_uid)}.dcm"

    @contextmanager
    def expecting(self, slide_id: str) -> Iterator[None]:
        """The slide waits meanwhile."""
        with self._lock:
            self._sending[slide_id] = slide_id
        try:
            yield
        finally:
            self.left(slide_id)

    def left(self, sender: Hashable) -> None:
        with self._lock:
            self._sending.pop(sender, None)

    def arriving(self) -> set[str]:
        with self._lock:
            return set(self._sending.values())


def _whole_slide(path: Path, study_uid: str | None) -> Header:
    header = read_header(path)
    if not header.is_slide or not header.instance_uid:
        problem = "The instance is no whole-slide image"
        raise SlideRefusedError(Cause.NOT_A_SLIDE, problem, "send the scan of an H&E section")
    if study_uid not in (None, header.identity.study_uid):
        problem = "The instance is of another study"
        raise SlideRefusedError(Cause.IDENTITY_CONFLICT, problem, "send it to its own")
    if header.is_volume:
        with path.open("rb", buffering=0) as file, parsing():
            index_frames(header, file)
    return header
