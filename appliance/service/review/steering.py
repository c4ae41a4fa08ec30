"""What people do to the queue: try again, analyse anyway, go first."""

from sqlalchemy import select

from appliance.service.access.audit import Action
from appliance.service.access.roles import Permission, Principal
from appliance.service.database import now
from appliance.service.errors import ConflictError
from appliance.service.intake.admission import ask_for_order
from appliance.service.lifecycle import TROUBLED, UNDER_WAY, Delivery, Match, State
from appliance.service.queue import requeue
from appliance.service.site import Site
from appliance.service.tables import Parcel, SlideRecord


def retry(site: Site, slide_id: str, who: Principal) -> None:
    """Whatever is stuck: its analysis, the search for its order, or a delivery."""
    who.require(Permission.STEER)
    stuck = Parcel.state.in_((Delivery.PENDING, Delivery.REJECTED))
    with site.database.writing() as session:
        slide = SlideRecord.get(session, slide_id, lock=True)
        parcels = session.scalars(select(Parcel).filter_by(slide_id=slide_id).where(stuck)).all()
        for parcel in parcels:
            parcel.state, parcel.due_at = Delivery.PENDING, now()
        if slide.state in (*TROUBLED, State.SKIPPED):
            requeue(slide)
            ask_for_order(slide, site)
        elif slide.match in (Match.CONFLICT, Match.UNKNOWN):
            ask_for_order(slide, site)
        elif not parcels:
            raise ConflictError("Nothing about this slide is stuck.")
        site.audit.add(session, who.name, Action.RETRY, slide_id)


def hurry(site: Site, slide_id: str, who: Principal) -> None:
    who.require(Permission.STEER)
    with site.database.writing() as session:
        slide = SlideRecord.get(session, slide_id, lock=True)
        if slide.state not in UNDER_WAY:
            raise ConflictError(f"The slide is {slide.state}, and not in the queue.")
        slide.urgent = True
        site.audit.add(session, who.name, Action.EDIT, slide_id, "urgent")
