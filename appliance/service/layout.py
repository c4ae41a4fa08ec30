"""What lies where in the data folder."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import URL

from appliance.domain.errors import TryLaterError


@dataclass(frozen=True)
class Layout:
    root: Path

    @property
    def inbox(self) -> Path:
        return self.root / "inbox"

    @property
    def reports(self) -> Path:
        return self.root / "reports"

    @property
    def private(self) -> Path:
        return self.root / "state"

    def database(self, name: str) -> URL:
        return URL.create("sqlite", database=str(self.private.resolve() / f"{name}.sqlite"))

    def create(self) -> None:
        """The scanner must reach the inbox; the rest names patients, and is for our user alone."""
        self.inbox.mkdir(parents=True, exist_ok=True)
        for folder in (self.reports, self.private):
            folder.mkdir(mode=0o700, exist_ok=True)

    @contextmanager
    def locked(self) -> Iterator[None]:
        with (self.private / "lock").open("w") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError as error:
                raise TryLaterError(
                    "Another LymphLens service is using this data folder."
                ) from error
            yield
