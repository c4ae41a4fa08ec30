"""Finding slides and cases."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from sqlalchemy import ColumnElement, Select, func, select, true

from appliance.domain.edition import ReportStatus
from appliance.domain.text import plain
from appliance.service.database import Database
from appliance.service.lifecycle import SIGNED, TROUBLED, UNDER_WAY, Delivery, Match, State
from appliance.service.review.drafts import versions_of
from appliance.service.tables import Parcel, SlideRecord, Version

MOST_WORDS = 10


class Stage(StrEnum):
    ALL = "all"
    TO_REVIEW = "to review"
    UNDER_WAY = "under way"
    NEEDS_ATTENTION = "needs attention"
    SIGNED = "signed"


_ORDER = (SlideRecord.case_at.desc(), SlideRecord.case_id.desc(), SlideRecord.label)
_UNSIGNED = SlideRecord.status == ReportStatus.PRELIMINARY
_REJECTED = SlideRecord.id.in_(select(Parcel.slide_id).filter_by(state=Delivery.REJECTED))
_CONDITIONS: Mapping[Stage, ColumnElement[bool]] = {
    Stage.ALL: true(),
    Stage.TO_REVIEW: (SlideRecord.state == State.ANALYSED) & (_UNSIGNED | SlideRecord.is_changed),
    Stage.UNDER_WAY: SlideRecord.state.in_(UNDER_WAY),
    Stage.NEEDS_ATTENTION: (
        SlideRecord.state.in_(TROUBLED)
        | ((SlideRecord.state == State.ANALYSED) & (SlideRecord.match == Match.CONFLICT))
        | _REJECTED
    ),
    Stage.SIGNED: SlideRecord.status.in_(SIGNED),
}


@dataclass(frozen=True)
class Worklist:
    database: Database

    def slide(self, slide_id: str) -> SlideRecord:
        with self.database.reading() as session:
            return SlideRecord.get(session, slide_id)

    def page(
        self, search: str = "", stage: Stage = Stage.ALL, limit: int = 50, offset: int = 0
    ) -> list[SlideRecord]:
        """The newest case first. Each word must occur in an identifier or the name."""
        query = select(SlideRecord).where(_CONDITIONS[stage])
        for word in plain(search).casefold().split()[:MOST_WORDS]:
            query = query.where(SlideRecord.search.contains(word, autoescape=True))
        return self._all(query.order_by(*_ORDER).limit(limit).offset(offset))

    def case(self, case_id: str) -> list[SlideRecord]:
        query = select(SlideRecord).filter_by(case_id=case_id)
        return self._all(query.order_by(SlideRecord.label, SlideRecord.received_at))

    def next_to_review(self, slide: SlideRecord) -> SlideRecord | None:
        """Down the worklist, and then from its top again."""
        waiting = select(SlideRecord).where(_CONDITIONS[Stage.TO_REVIEW])
        own = waiting.filter_by(case_id=slide.case_id).where(SlideRecord.label > slide.label)
        others = waiting.where(SlideRecord.case_id != slide.case_id)
        for query in (own, others.where(SlideRecord.case_at < slide.case_at), others):
            if found := self._all(query.order_by(*_ORDER).limit(1)):
                return found[0]
        return None

    def with_accession(self, accession: str) -> list[SlideRecord]:
        """Two patients may share one by mistake; they are two cases then."""
        query = select(SlideRecord).filter_by(accession=plain(accession))
        return self._all(query.order_by(SlideRecord.label)) if plain(accession) else []

    def counts(self) -> dict[Stage, int]:
        with self.database.reading() as session:
            count = select(func.count()).select_from(SlideRecord)
            return {s: session.scalars(count.where(c)).one() for s, c in _CONDITIONS.items()}

    def states(self) -> dict[State, int]:
        query = select(SlideRecord.state, func.count()).group_by(SlideRecord.state)
        with self.database.reading() as session:
            return dict.fromkeys(State, 0) | {row[0]: row[1] for row in session.execute(query)}

    def versions(self, slide_id: str) -> list[Version]:
        with self.database.reading() as session:
            return versions_of(session, slide_id)

    def parcels(self, slide_ids: Sequence[str]) -> list[Parcel]:
        query = select(Parcel).where(Parcel.slide_id.in_(slide_ids)).order_by(Parcel.number)
        with self.database.reading() as session:
            return list(session.scalars(query))

    def _all(self, query: Select[SlideRecord]) -> list[SlideRecord]:
        with self.database.reading() as session:
            return list(session.scalars(query))
