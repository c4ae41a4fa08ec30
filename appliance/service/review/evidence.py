"""One stored analysis, read piece by piece and kept in memory while people look at it."""

import threading
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, TypeVar

from cachetools import LRUCache
from pydicom import Dataset

from appliance.analysis.measuring import Findings
from appliance.analysis.revising import revised
from appliance.domain.corrections import Corrections
from appliance.domain.geometry import Box
from appliance.domain.regions import RegionKind, Tls
from appliance.domain.result import Result
from appliance.domain.slide import Clinical
from appliance.reports import folder as files
from appliance.reports.picture import frame_of
from appliance.slides.dicom.clinical import stated_clinical

SHELF_BYTES = 1_000_000_000
BYTES_PER_CELL, BYTES_PER_SLIDE = 150, 20_000_000
"""Roughly, with the maps and masks that go with them."""

Value = TypeVar("Value")


class Evidence:
    """Its folder never changes. Any thread may ask, and each thing is worked out once."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.summary = folder, files.read_summary(folder)
        self._kept: dict[str, tuple[Hashable, Any]] = {}
        self._locks: dict[str, threading.Lock] = {}

    @property
    def weight(self) -> int:
        cells = self.summary.measurements["cell_count"].value or 0
        return min(int(cells) * BYTES_PER_CELL + BYTES_PER_SLIDE, SHELF_BYTES)

    @property
    def tls(self) -> tuple[Tls, ...]:
        return self.kept("tls", lambda: files.read_tls(self.folder, self.summary))

    @property
    def frame(self) -> Box:
        return self.kept("frame", lambda: frame_of(files.read_maps(self.folder).tissue))

    @property
    def stated_clinical(self) -> Clinical:
        """By the slide's header alone."""
        if not (source := self.folder / files.SOURCE).exists():
            return self.summary.clinical
        return self.kept("header", lambda: stated_clinical(Dataset.from_json(source.read_bytes())))

    @property
    def machine(self) -> Result:
        """Without the outlines that `measure` can trace again."""
        kinds = list(RegionKind) if self.summary.earlier else [RegionKind.LYMPH_NODE]
        return self.kept("machine", lambda: files.read_result(self.folder, kinds))

    def revised(self, corrections: Corrections) -> tuple[Result, Findings]:
        findings = corrections.findings
        return self.kept("revised", lambda: revised(self.machine, findings, False), findings)

    def kept(self, name: str, make: Callable[[], Value], key: Hashable = None) -> Value:
        """The latest value under each name."""
        with self._locks.setdefault(name, threading.Lock()):
            if name not in self._kept or self._kept[name][0] != key:
                self._kept[name] = (key, make())
            return self._kept[name][1]


class Shelf:
    def __init__(self, reports: Path) -> None:
        self._reports, self._lock = reports, threading.Lock()
        self._open = LRUCache[str, Evidence](SHELF_BYTES, lambda evidence: evidence.weight)

    def get(self, report: str) -> Evidence:
        with self._lock:
            if report not in self._open:
                self._open[report] = Evidence(self._reports / report)
            return self._open[report]
