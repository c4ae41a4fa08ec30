"""Which files in the inbox are new, and which of those have stopped changing."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class Stamp(NamedTuple):
    size: int
    modified_ns: int

    @classmethod
    def of(cls, status: os.stat_result) -> "Stamp":
        return cls(status.st_size, status.st_mtime_ns)


class Inbox:
    """It only ever reads. Time is passed in, as seconds on any steady clock."""

    def __init__(self, root: Path, handled: Mapping[str, Stamp], settle_seconds: float) -> None:
        self._root, self._handled, self._settle_seconds = root, dict(handled), settle_seconds
        self._new: dict[str, tuple[Stamp, float]] = {}

    def look(self, now: float, paths: Iterable[str] | None = None) -> None:
        """At some files and folders, or by default at everything; always at what is new."""
        starts = [str(self._root)] if paths is None else paths
        found = dict(item for start in (*starts, *self._new) for item in _walk(start))
        self._new = {
            path: (stamp, self._since(path, stamp, now))
            for path, stamp in found.items()
            if stamp != self._handled.get(path)
        }

    def settled(self, now: float) -> dict[Path, Stamp]:
        return {
            Path(path): stamp
            for path, (stamp, since) in self._new.items()
            if now - since >= self._settle_seconds
        }

    def changing(self, now: float) -> list[Path]:
        return sorted({Path(path) for path in self._new} - self.settled(now).keys())

    def mark_handled(self, files: Mapping[Path, Stamp]) -> None:
        for path, stamp in files.items():
            self._handled[str(path)] = stamp
            del self._new[str(path)]

    def _since(self, path: str, stamp: Stamp, now: float) -> float:
        before, since = self._new.get(path, (None, now))
        return since if before == stamp else now


def _walk(path: str) -> Iterator[tuple[str, Stamp]]:
    """Hidden names are a copy's temporary files. What vanishes meanwhile is simply not found."""
    with suppress(OSError):
        if os.path.isfile(path):
            yield path, Stamp.of(os.stat(path))
            return
        with os.scandir(path) as entries:
            for entry in (entry for entry in entries if not entry.name.startswith(".")):
                if entry.is_dir(follow_symlinks=False):
                    yield from _walk(entry.path)
                elif entry.is_file():
                    with suppress(OSError):
                        yield entry.path, Stamp.of(entry.stat())
