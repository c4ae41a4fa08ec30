"""The log. An error is told by its kind and place, since its text may quote a patient."""

import json
import logging
import sys
import traceback
from datetime import UTC, datetime
from pathlib import Path

MUTED = ("pydicom", "pynetdicom", "highdicom", "python_multipart", "py.warnings")
"""Their complaints quote the values that they dislike."""


def describe(error: BaseException) -> str:
    what = error.strerror if isinstance(error, OSError) else None
    places = [
        f"{Path(f.filename).name}:{f.lineno}" for f in traceback.extract_tb(error.__traceback__)
    ]
    return f"{what or type(error).__name__} at {' < '.join(places[:-5:-1])}"


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "message": record.getMessage().strip(),
        }
        if record.exc_info and (error := record.exc_info[1]):
            fields["error"] = describe(error)
        if self._as_json:
            return json.dumps(fields)
        return " ".join(text for name, text in fields.items() if name != "logger")


def start_logging(log_format: str) -> None:
    handler = logging.StreamHandler()
    is_json = log_format == "json" or (log_format == "auto" and not sys.stderr.isatty())
    handler.setFormatter(_Formatter(is_json))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    logging.getLogger("appliance").setLevel(logging.INFO)
    for name in MUTED:
        logging.getLogger(name).setLevel(logging.CRITICAL)
