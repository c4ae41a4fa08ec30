"""The lives of a slide and of its report, each as one table."""

from collections.abc import Mapping
from enum import StrEnum

from appliance.domain.edition import ReportStatus
from appliance.domain.errors import Cause


class State(StrEnum):
    QUEUED = "queued"
    ANALYSING = "analysing"
    WAITING = "waiting"
    """Some of its files are missing or cut short, and may still be on their way."""
    ANALYSED = "analysed"
    HELD = "held"
    REFUSED = "refused"
    FAILED = "failed"
    SKIPPED = "skipped"
    """The routing rules passed it over."""


UNDER_WAY = (State.QUEUED, State.ANALYSING)
OUTCOMES = (State.ANALYSED, State.HELD, State.WAITING, State.REFUSED, State.FAILED)
TROUBLED = (State.HELD, State.WAITING, State.REFUSED, State.FAILED)

NEXT: Mapping[State, tuple[State, ...]] = {
    State.QUEUED: (State.QUEUED, State.ANALYSING),
    State.ANALYSING: (State.QUEUED, *OUTCOMES),
    **dict.fromkeys(OUTCOMES, (State.QUEUED,)),
    State.SKIPPED: (State.QUEUED,),
}
"""A late or corrected file, or a retry, queues a slide again as its next generation."""

SIGNED = (ReportStatus.FINAL, ReportStatus.AMENDED)

NEXT_STATUS: Mapping[ReportStatus, tuple[ReportStatus, ...]] = {
    ReportStatus.PRELIMINARY: (
        ReportStatus.PRELIMINARY,
        ReportStatus.FINAL,
        ReportStatus.WITHDRAWN,
    ),
    ReportStatus.FINAL: (ReportStatus.AMENDED, ReportStatus.WITHDRAWN),
    ReportStatus.AMENDED: (ReportStatus.AMENDED, ReportStatus.WITHDRAWN),
    ReportStatus.WITHDRAWN: (ReportStatus.AMENDED,),
}
"""Each step is a new version. None changes an earlier one."""


class Match(StrEnum):
    """What the hospital's FHIR server knows of a slide's patient and order."""

    UNASKED = "unasked"
    PENDING = "pending"
    MATCHED = "matched"
    UNKNOWN = "unknown"
    CONFLICT = "conflict"


class Delivery(StrEnum):
    PENDING = "pending"
    DELIVERED = "delivered"
    REJECTED = "rejected"
    SUPERSEDED = "superseded"
    """Rejected, and then replaced by a later version."""


class Destination(StrEnum):
    FHIR = "fhir"
    PACS = "pacs"


def after_refusal(cause: Cause) -> State:
    return State.WAITING if cause in (Cause.INCOMPLETE, Cause.DAMAGED) else State.REFUSED
