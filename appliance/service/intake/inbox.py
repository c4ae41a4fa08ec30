"""Which files are new, and which of those have stopped changing.

Network shares send no file events, so it looks. A look costs one `stat` per folder, not per file:
only a folder whose own time has changed is listed.
"""

import os
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice

from appliance.service.store.files import Stamp, stamp_of

COARSEST_CLOCK_S = 2.5
"""A folder may change again within one tick of its file system's clock, and keep its time."""
RECENT_FILES = 1000
"""A stalled copy resumes without changing its folder's time, so the latest files are watched."""
SWEPT_PER_LOOK = 500
"""All others are checked in turn, for a file that was rewritten in place."""


UNREADABLE = "A folder of the inbox cannot be read: {}; give the service's user access to it."
LINKED = "A link to a folder is in the inbox, and is not followed; copy or mount the folder there."


@dataclass
class _Folder:
    modified_ns: int = -1
    trusted_from: float = 0.0
    is_trusted: bool = False
    files: set[str] = field(default_factory=set)
    links: set[str] = field(default_factory=set)


class Inbox:
    """A watch on folders, which only reads. Time is passed in, as seconds on any steady clock."""

    def __init__(
        self, roots: Iterable[str], handled: Mapping[str, Stamp], settle_seconds: float
    ) -> None:
        self._roots = set(roots)
        self._handled = dict(handled)
        self._settle_seconds = settle_seconds
        self._folders = {root: _Folder() for root in self._roots}
        newest = sorted(handled, key=lambda path: handled[path].modified_ns)
        self._recent = deque(newest, RECENT_FILES)
        self._sweep: Iterator[str] = iter(())
        self._changing: dict[str, tuple[Stamp, float]] = {}
        self._settled: dict[str, Stamp] = {}
        self.problems: dict[str, str] = {}
        """The folders whose files cannot be seen, each with the cause and the remedy."""

    def look(self, now: float) -> None:
        folders = list(self._folders)
        for path in folders:  # It grows as folders are found.
            folders += self._look_at_folder(path, now)
        self.problems = {
            p: text for p, text in self.problems.items() if text != LINKED or os.path.islink(p)
        }
        for path in (*self._recent, *self._swept()):
            self._look_at_file(path, now)

    def settle(self, now: float) -> None:
        """A cheap look, at only the files that were changing."""
        for path in list(self._changing):
            self._look_at_file(path, now)
            if path in self._changing and now - self._changing[path][1] >= self._settle_seconds:
                self._settled[path] = self._changing.pop(path)[0]

    @property
    def settled(self) -> Mapping[str, Stamp]:
        return self._settled

    @property
    def changing(self) -> Iterable[str]:
        return self._changing.keys()

    def read_again(self, path: str, now: float) -> None:
        """For a file that could not be read, and may be readable later without having changed."""
        self._handled.pop(path, None)
        self._look_at_file(path, now)

    def mark_handled(self, files: Mapping[str, Stamp], watched: bool) -> None:
        self._handled |= files
        for path in files:
            del self._settled[path]
        if watched:
            self._recent.extend(files)

    def _look_at_folder(self, path: str, now: float) -> list[str]:
        """Returns the folders in it that are new. What vanishes meanwhile is simply not found."""
        folder = self._folders[path]
        try:
            modified_ns = os.stat(path).st_mtime_ns
            if modified_ns != folder.modified_ns:
                folder.modified_ns = modified_ns
                folder.trusted_from = now + COARSEST_CLOCK_S
            elif folder.is_trusted:
                return []
            with os.scandir(path) as listing:
                entries = [entry for entry in listing if not entry.name.startswith(".")]
        except OSError as error:
            folder.is_trusted = False
            self.problems[path] = UNREADABLE.format(error.strerror)
            if path not in self._roots and isinstance(
                error, FileNotFoundError | NotADirectoryError
            ):
                del self._folders[path], self.problems[path]
            return []
        links = {
            entry.path for entry in entries if entry.is_symlink() and os.path.isdir(entry.path)
        }
        for solved in {path, *folder.links}:
            self.problems.pop(solved, None)
        self.problems |= dict.fromkeys(links, LINKED)
        folder.links = links
        folder.is_trusted = now >= folder.trusted_from
        inner = {entry.path for entry in entries if entry.is_dir(follow_symlinks=False)}
        files = {entry.path for entry in entries} - inner
        # In a small folder every file is checked, since one may have been replaced by a rename.
        for file in files if len(files) <= SWEPT_PER_LOOK else files - folder.files:
            self._look_at_file(file, now)
        folder.files = files
        found = [each for each in inner if each not in self._folders]
        self._folders |= {each: _Folder() for each in found}
        return found

    def _look_at_file(self, path: str, now: float) -> None:
        stamp = stamp_of(path)
        if stamp is not None and stamp == self._settled.get(path):
            return
        self._settled.pop(path, None)
        if stamp is None or stamp == self._handled.get(path):
            self._changing.pop(path, None)
        elif stamp != self._changing.get(path, (None,))[0]:
            self._changing[path] = (stamp, now)

    def _swept(self) -> list[str]:
        if not (paths := list(islice(self._sweep, SWEPT_PER_LOOK))):
            self._sweep = self._everything()
        return paths or list(islice(self._sweep, SWEPT_PER_LOOK))

    def _everything(self) -> Iterator[str]:
        for folder in list(self._folders.values()):
            yield from folder.files
            folder.is_trusted = False  # For a share that does not keep its folders' times.
