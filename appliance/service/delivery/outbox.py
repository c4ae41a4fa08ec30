"""Each version goes to each destination once, in order, however long that takes."""

import logging
import random
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import TypeAlias

from sqlalchemy import exists, select, update
from sqlalchemy.orm import Session, aliased

from appliance.domain.edition import ReportStatus
from appliance.domain.settings import Settings
from appliance.reports.dicom import CELLS
from appliance.reports.folder import DICOM
from appliance.service import tallies
from appliance.service.access.audit import Action
from appliance.service.database import now
from appliance.service.errors import RejectedError, UnavailableError
from appliance.service.lifecycle import Delivery, Destination
from appliance.service.site import Site
from appliance.service.tables import Parcel, Version

Send: TypeAlias = Callable[[Version, bool], None]
"""Its flag says that an earlier attempt may have arrived."""

IDLE_S = 0.5
FIRST_BACK_OFF_S, LONGEST_BACK_OFF_S = 1.0, 300.0

log = logging.getLogger(__name__)


def destinations(settings: Settings) -> list[Destination]:
    pacs = settings.pacs
    configured = {
        Destination.FHIR: settings.fhir.url,
        Destination.PACS: pacs.send and (pacs.url or pacs.host),
    }
    return [destination for destination, address in configured.items() if address]


def dicom_files(version: Version, reports: Path) -> list[Path]:
    """Its own objects and, unless it is a withdrawal, the cells of its analysis."""
    folder = reports / version.folder
    cells = [] if version.status == ReportStatus.WITHDRAWN else [folder.parent / DICOM / CELLS]
    return [file for file in (*sorted(folder.glob(f"{DICOM}/*.dcm")), *cells) if file.exists()]


def post(session: Session, version: Version, site: Site) -> None:
    """A withdrawal goes only where something went before."""
    own = Parcel.slide_id == version.slide_id
    served = set(session.scalars(select(Parcel.destination).where(own)))
    rejected = update(Parcel).where(own).filter_by(state=Delivery.REJECTED)
    session.execute(rejected.values(state=Delivery.SUPERSEDED))
    is_withdrawal = version.status == ReportStatus.WITHDRAWN
    for destination in served if is_withdrawal else destinations(site.settings):
        session.add(
            Parcel(
                slide_id=version.slide_id,
                number=version.number,
                destination=destination,
                state=Delivery.PENDING,
                created_at=now(),
                due_at=now(),
            )
        )


@dataclass(frozen=True)
class Courier:
    site: Site
    destination: Destination
    send: Send

    def step(self) -> float:
        if (parcel := self._next()) is None:
            return IDLE_S
        with self.site.database.writing() as session:
            session.add(parcel)
            parcel.attempts += 1  # Before it goes, so that a kill in mid-air leaves a trace.
            version = session.get_one(Version, (parcel.slide_id, parcel.number))
        try:
            self.send(version, parcel.attempts > 1)
        except RejectedError as error:
            self._settle(parcel, Delivery.REJECTED, str(error))
        except UnavailableError as error:
            self._settle(parcel, Delivery.PENDING, str(error), error.retry_after_s)
            return max(error.retry_after_s, FIRST_BACK_OFF_S)  # It holds for every parcel.
        else:
            self._settle(parcel, Delivery.DELIVERED)
        return 0.0

    def _next(self) -> Parcel | None:
        before = aliased(Parcel)
        is_blocked = exists().where(
            before.slide_id == Parcel.slide_id,
            before.destination == Parcel.destination,
            before.number < Parcel.number,
            before.state == Delivery.PENDING,
        )
        pending = select(Parcel).filter_by(state=Delivery.PENDING, destination=self.destination)
        with self.site.database.reading() as session:
            due = pending.where(Parcel.due_at <= now(), ~is_blocked)
            return session.scalar(due.order_by(Parcel.due_at).limit(1))

    def _settle(
        self, parcel: Parcel, state: Delivery, message: str = "", wait_s: float = 0
    ) -> None:
        doubled = FIRST_BACK_OFF_S * 2 ** min(parcel.attempts - 1, 20)
        back_off_s = min(doubled, LONGEST_BACK_OFF_S) * random.uniform(0.75, 1)
        later = exists().where(Version.slide_id == parcel.slide_id, Version.number > parcel.number)
        with self.site.database.writing() as session:
            # Retrying it after its successor would put the older version back on the server.
            is_outdated = state == Delivery.REJECTED and session.scalar(select(later))
            session.add(parcel)
            parcel.state, parcel.message = Delivery.SUPERSEDED if is_outdated else state, message
            parcel.due_at = now() + timedelta(seconds=max(back_off_s, wait_s))
            outcome = "deferred" if state == Delivery.PENDING else state
            tallies.add(session, "deliveries", self.destination, outcome)
            if state == Delivery.DELIVERED:
                detail = f"version {parcel.number} to {self.destination}"
                self.site.audit.add(session, "lymphlens", Action.DELIVER, parcel.slide_id, detail)
        level = logging.INFO if state == Delivery.DELIVERED else logging.WARNING
        why = message if state == Delivery.PENDING else ""
        log.log(level, "Report %s to %s is %s. %s", parcel.slide_id, self.destination, outcome, why)
