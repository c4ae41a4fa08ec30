"""What lies where in the data folder."""

import fcntl
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from appliance.domain.errors import TryLaterError
from appliance.results.durable import sync


@dataclass(frozen=True)
class DataFolder:
    """The data folder of one site."""

    root: Path
    reserve_gb: float = 0.0

    @property
    def inbox(self) -> Path:
        return self.root / "inbox"

    @property
    def received(self) -> Path:
        """Our own copies, of the slides that came over the network."""
        return self.root / "received"

    @property
    def reports(self) -> Path:
        return self.root / "reports"

    @property
    def private(self) -> Path:
        return self.root / "state"

    @property
    def spool(self) -> Path:
        """Instances on their way in. Beside their final place, so that a rename finishes them."""
        return self.received / ".spool"

    @property
    def staging(self) -> Path:
        return self.private / "staging"

    @property
    def has_room(self) -> bool:
        return self.free_bytes > self.reserve_gb * 1e9

    @property
    def free_bytes(self) -> int:
        return min(shutil.disk_usage(folder).free for folder in (self.received, self.reports))

    def create(self) -> None:
        """The scanner must reach the inbox; the rest names patients, and is for our user alone."""
        self.inbox.mkdir(parents=True, exist_ok=True)
        for folder in (self.received, self.reports, self.private, self.spool, self.staging):
            folder.mkdir(mode=0o700, exist_ok=True)

    @contextmanager
    def staged(self) -> Iterator[Path]:
        """A folder to fill and `publish`. It goes if that never happens."""
        folder = self.staging / uuid.uuid4().hex
        folder.mkdir()
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def publish(self, staged: Path, name: str) -> None:
        """Call it with the case's row locked. It replaces what an uncommitted attempt left."""
        if staged.exists():  # Otherwise this very attempt has moved it, and only its commit failed.
            shutil.rmtree(target := self.reports / name, ignore_errors=True)
            target.parent.mkdir(exist_ok=True)
            staged.rename(target)
            for folder in {target.parent, self.reports}:
                sync(folder)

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
