"""The summary of a case with several slides."""

from collections.abc import Sequence
from dataclasses import dataclass

from appliance.domain.edition import ReportStatus
from appliance.domain.measurements import Absent, Measurement
from appliance.service.lifecycle import State
from appliance.service.tables import SlideRecord

POOLED_OVER = {
    "til_density": "tumour_area",
    "intraepithelial_til_density": "epithelium_area",
    "stromal_til_density": "stroma_area",
}
NONE = Absent("No slide of the case has it.")


@dataclass(frozen=True)
class CaseSummary:
    slides: Sequence[SlideRecord]
    """Those that count: analysed, not withdrawn, and of each glass only the latest scan."""

    @classmethod
    def of(cls, slides: Sequence[SlideRecord]) -> "CaseSummary":
        usable = (
            s for s in slides if s.state == State.ANALYSED and s.status != ReportStatus.WITHDRAWN
        )
        by_glass = {s.label: s for s in sorted(usable, key=lambda slide: slide.received_at)}
        return cls(list(by_glass.values()))

    def pooled(self) -> list[Measurement]:
        """All the lymphocytes over all the area, so that a large section counts for more."""
        return [Measurement.of(name, self._mean(name, area)) for name, area in POOLED_OVER.items()]

    def highest_tls_density(self) -> Measurement:
        """As van Rijthoven (2024) scored a patient with several slides."""
        densities = (slide.headlines.get("tls_density") for slide in self.slides)
        return Measurement.of(
            "tls_density", max((d for d in densities if d is not None), default=NONE)
        )

    def _mean(self, name: str, area: str) -> float | Absent:
        pairs = [(slide.headlines.get(name), slide.headlines.get(area)) for slide in self.slides]
        weighted = [(density, mm2) for density, mm2 in pairs if density is not None and mm2]
        total = sum(mm2 for _, mm2 in weighted)
        return sum(density * mm2 for density, mm2 in weighted) / total if total else NONE
