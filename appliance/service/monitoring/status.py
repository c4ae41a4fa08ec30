"""The state of the appliance at one moment, for the metrics and the operations page alike."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import func, select

from appliance.service import tallies
from appliance.service.database import now
from appliance.service.delivery.outbox import destinations
from appliance.service.lifecycle import Delivery, Destination, Match, State
from appliance.service.monitoring.drift import Scanner, scanners
from appliance.service.site import Site
from appliance.service.tables import Parcel, SlideRecord, WorkerRecord
from appliance.service.worklist import Worklist

WORKER_SILENCE = timedelta(seconds=60)


@dataclass(frozen=True)
class Outbox:
    pending: int
    rejected: int
    age_s: float
    """Of the oldest that is pending."""


@dataclass(frozen=True)
class Status:
    states: Mapping[State, int]
    queue_age_s: float
    look_up_age_s: float
    outboxes: Mapping[Destination, Outbox]
    workers: Sequence[WorkerRecord]
    """Those that are alive."""
    scanners: Sequence[Scanner]
    tallies: Mapping[str, Mapping[tuple[str, ...], float]]

    @classmethod
    def of(cls, site: Site) -> "Status":
        oldest = select(func.min(SlideRecord.queued_at))
        parcels = select(func.count(), func.min(Parcel.created_at))
        alive = select(WorkerRecord).where(WorkerRecord.seen_at > now() - WORKER_SILENCE)
        unanswered = oldest.where(
            SlideRecord.look_up_at.is_not(None), SlideRecord.match == Match.PENDING
        )
        with site.database.reading() as session:
            outboxes = {}
            for destination in destinations(site.settings):
                own = parcels.where(Parcel.destination == destination)
                (pending, since), (rejected, _) = (
                    session.execute(own.where(Parcel.state == state)).one()
                    for state in (Delivery.PENDING, Delivery.REJECTED)
                )
                outboxes[destination] = Outbox(pending, rejected, _age_s(since))
            return cls(
                states=Worklist(site.database).states(),
                queue_age_s=_age_s(session.scalar(oldest.where(SlideRecord.state == State.QUEUED))),
                look_up_age_s=_age_s(session.scalar(unanswered)),
                outboxes=outboxes,
                workers=session.scalars(alive.order_by(WorkerRecord.name)).all(),
                scanners=scanners(session),
                tallies=tallies.read(session),
            )


def disk_bytes(site: Site) -> tuple[int, int]:
    """Free, and in all."""
    return site.layout.free_bytes, shutil.disk_usage(site.layout.reports).total


def _age_s(moment: datetime | None) -> float:
    return (now() - moment).total_seconds() if moment else 0.0
