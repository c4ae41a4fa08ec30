"""The life of a slide, as one table."""

from collections.abc import Mapping
from enum import StrEnum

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


OUTCOMES = (State.ANALYSED, State.HELD, State.WAITING, State.REFUSED, State.FAILED)

NEXT: Mapping[State, tuple[State, ...]] = {
    State.QUEUED: (State.ANALYSING,),
    # Back to the queue at a shutdown; started again after a crash.
    State.ANALYSING: (State.QUEUED, State.ANALYSING, *OUTCOMES),
    **dict.fromkeys(OUTCOMES, ()),
}
"""Within one generation of its files. A late or corrected file starts the next one as queued."""


def sources(state: State) -> list[State]:
    return [source for source, targets in NEXT.items() if state in targets]


def after_refusal(cause: Cause) -> State:
    return State.WAITING if cause in (Cause.INCOMPLETE, Cause.DAMAGED) else State.REFUSED
