"""Instances that come over the network: to disk as they come, and kept only when whole."""

import threading
import uuid
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from appliance.domain.errors import Cause, LymphLensError, SlideRefusedError
from appliance.domain.slide import opaque_id
from appliance.results.durable import sync
from appliance.service.errors import DiskFullError
from appliance.service.intake.parts import pixels_of, series_of
from appliance.service.store.folders import DataFolder
from appliance.slides.dicom.header import Header, read_header

CHECK_EVERY_BYTES = 4 << 20


class Spool:
    """A file being received. A failed write is remembered, so that the sender can be answered."""

    def __init__(self, layout: DataFolder, limit_bytes: float) -> None:
        self._layout = layout
        self._limit_bytes = limit_bytes
        self.path = layout.spool / uuid.uuid4().hex
        self.failure: LymphLensError | None = None
        self._written = 0
        self._next_check = 0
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
    """Where each way in hands over its instances."""

    def __init__(self, layout: DataFolder, max_instance_gb: float) -> None:
        self._layout = layout
        self._limit_bytes = max_instance_gb * 1e9
        self._sending: dict[Hashable, str] = {}
        self._lock = threading.Lock()

    def spool(self) -> Spool:
        return Spool(self._layout, self._limit_bytes)

    def keep(self, spool: Spool, sender: Hashable, study_uid: str | None = None) -> Header:
        """On return it will survive a power cut. Its slide waits until `sender` has `left`."""
        try:
            header = _slide_header(spool.finish(), study_uid)
            series = series_of(header)
            # Other pixels or another patient under the same UID must not take a file's place.
            variant = opaque_id(
                repr(header.identity), pixels_of(header) if header.is_volume else ""
            )
            name = f"{opaque_id(header.instance_uid)}-{variant}.dcm"
            target = self._layout.received / series / name
            with self._lock:
                self._sending[sender] = series
            target.parent.mkdir(exist_ok=True)
            spool.path.replace(target)
            for folder in (target.parent, self._layout.received):
                sync(folder)
        except OSError as error:
            raise DiskFullError from error
        finally:
            spool.discard()
        return header

    def has(self, series: str, instance_uid: str) -> bool:
        return any((self._layout.received / series).glob(f"{opaque_id(instance_uid)}*.dcm"))

    @contextmanager
    def expecting(self, series: str) -> Iterator[None]:
        """Holds the series back from intake meanwhile."""
        with self._lock:
            self._sending[series] = series
        try:
            yield
        finally:
            self.left(series)

    def left(self, sender: Hashable) -> None:
        with self._lock:
            self._sending.pop(sender, None)

    def arriving(self) -> set[str]:
        with self._lock:
            return set(self._sending.values())


def _slide_header(path: Path, study_uid: str | None) -> Header:
    header = read_header(path)
    if not header.is_slide or not header.instance_uid:
        problem = "The instance is no whole-slide image"
        raise SlideRefusedError(Cause.NOT_A_SLIDE, problem, "send the scan of an H&E section")
    if study_uid not in (None, header.identity.study_uid):
        problem = "The instance is of another study"
        raise SlideRefusedError(Cause.IDENTITY_CONFLICT, problem, "send it to its own")
    return header
