"""The lives of a slide and of its report, each as one table."""

from collections.abc import Mapping
from enum import StrEnum

from appliance.domain.errors import Cause
from appliance.domain.version import ReportStatus


class State(StrEnum):
    """Where a slide is on its way to a result."""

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
    State.ANALYSED: (State.QUEUED, State.FAILED),
    State.SKIPPED: (State.QUEUED,),
}
"""A late file or a retry queues a slide again. An analysed one fails if its result is damaged."""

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
    """What the hospital's FHIR server knows of a case's patient and order."""

    UNASKED = "unasked"
    PENDING = "pending"
    MATCHED = "matched"
    UNKNOWN = "unknown"
    CONFLICT = "conflict"


class Delivery(StrEnum):
    """Where a version is on its way to one destination."""

    PENDING = "pending"
    DELIVERED = "delivered"
    """The peer has confirmed this very version."""
    UNMATCHED = "unmatched"
    """The FHIR server has confirmed it, but it names no Patient there, and is on no chart."""
    REJECTED = "rejected"
    SUPERSEDED = "superseded"
    """It did not arrive, and a later version has taken its place."""
    ABANDONED = "abandoned"
    """It was rejected, and a person has given it up."""


class Destination(StrEnum):
    """A peer that reports go to."""

    FHIR = "fhir"
    PACS = "pacs"


def after_refusal(cause: Cause) -> State:
    return State.WAITING if cause in (Cause.INCOMPLETE, Cause.DAMAGED) else State.REFUSED
