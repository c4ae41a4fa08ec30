"""The laboratory's own figures, over its latest slides."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import select

from appliance.service.database import Database
from appliance.service.exports import REPORTED
from appliance.service.lifecycle import SIGNED, Delivery, State
from appliance.service.review.drafts import UNTOUCHED, corrections_of
from appliance.service.tables import Parcel, Run, SlideRecord, Version

LATEST = 5000


@dataclass(frozen=True)
class Statistics:
    database: Database
    since: datetime

    def measurements(self) -> list[dict[str, Any]]:
        query = select(SlideRecord.headlines).where(REPORTED, SlideRecord.received_at >= self.since)
        with self.database.reading() as session:
            return list(
                session.scalars(query.order_by(SlideRecord.received_at.desc()).limit(LATEST))
            )

    def runs(self) -> list[Run]:
        query = select(Run).filter_by(outcome=State.ANALYSED).where(Run.finished_at >= self.since)
        with self.database.reading() as session:
            return list(session.scalars(query.order_by(Run.finished_at.desc()).limit(LATEST)))

    def corrections(self) -> tuple[int, dict[str, int]]:
        """The signed reports, and how many of them have each kind of correction."""
        query = select(Version).where(
            Version.is_latest(), Version.status.in_(SIGNED), Version.issued_at >= self.since
        )
        with self.database.reading() as session:
            signed = session.scalars(query.order_by(Version.issued_at.desc()).limit(LATEST)).all()
        counts = Counter[str]()
        for each in map(corrections_of, signed):
            kinds = {
                "Any correction": each.findings != UNTOUCHED,
                "TLS rejected": each.rejected,
                "TLS added": each.tls,
                "Maturity changed": each.mature | each.immature,
                "Tumour redrawn": each.tumour,
                "Tissue left out": each.left_out,
            }
            counts.update({kind: int(bool(made)) for kind, made in kinds.items()})
        return len(signed), dict(counts)

    def undelivered(self, limit: int) -> list[tuple[Parcel, SlideRecord]]:
        """The rejected first, and of any age."""
        query = select(Parcel, SlideRecord).join(SlideRecord, SlideRecord.id == Parcel.slide_id)
        query = query.where(Parcel.state.in_((Delivery.PENDING, Delivery.REJECTED)))
        with self.database.reading() as session:
            rows = session.execute(
                query.order_by(Parcel.state.desc(), Parcel.created_at).limit(limit)
            )
            return [(parcel, slide) for parcel, slide in rows]
