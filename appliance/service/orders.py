"""What the hospital's records say of a slide: its patient, its order and its histology."""

from pydantic import BaseModel

from appliance.domain.slide import Clinical
from appliance.service.tables import SlideRecord


class Order(BaseModel, frozen=True):
    patient: str | None = None
    """Like `request`, a reference such as `Patient/123`."""
    request: str | None = None
    clinical: Clinical = Clinical()
    urgent: bool = False
    problem: str = ""
    """Why the report is held: the cause, then the remedy."""

    @classmethod
    def of(cls, slide: SlideRecord) -> "Order":
        return cls.model_validate(slide.order)
