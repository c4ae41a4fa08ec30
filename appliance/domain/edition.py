"""What distinguishes one version of a report from the next."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from appliance.domain.predictions import Evidence, Prediction


class ReportStatus(StrEnum):
    PRELIMINARY = "preliminary"
    FINAL = "final"
    AMENDED = "amended"
    WITHDRAWN = "withdrawn"


@dataclass(frozen=True)
class Edition:
    """By default, the machine's own report, which nobody has seen."""

    status: ReportStatus = ReportStatus.PRELIMINARY
    number: int = 0
    issued_at: datetime | None = None
    signer: str = ""
    reason: str = ""
    """Why it was amended or withdrawn."""
    comment: str = ""
    corrections: tuple[str, ...] = ()
    """What the pathologist changed, in words."""
    ticked: tuple[str, ...] = ()
    patient: str | None = None
    """Like `request`, a reference to a resource on the hospital's FHIR server."""
    request: str | None = None

    @property
    def is_signed(self) -> bool:
        return self.status != ReportStatus.PRELIMINARY

    def releases(self, prediction: Prediction) -> bool:
        """Only an estimate validated at this site leaves the appliance without a signer's tick."""
        allowed = prediction.evidence == Evidence.SITE or prediction.name in self.ticked
        return allowed and prediction.value is not None

    @property
    def remarks(self) -> list[str]:
        """The people's part of the report, as sentences."""
        parts = {
            f"Reason why {self.status}": self.reason,
            "Corrected": "; ".join(self.corrections),
            "Comment": self.comment,
        }
        return [f"{name}: {text.rstrip('.')}." for name, text in parts.items() if text]
