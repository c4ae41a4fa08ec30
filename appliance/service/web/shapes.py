"""The JSON that the API takes and gives."""

from datetime import UTC, datetime
from typing import Annotated, Any, TypeAlias

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from appliance.domain.corrections import Corrections, Edit, Text
from appliance.domain.edition import ReportStatus
from appliance.reports.summary import Summary
from appliance.service.lifecycle import Delivery, Destination, Match, State
from appliance.service.worklist import Stage

Moment: TypeAlias = Annotated[datetime, AfterValidator(lambda naive: naive.replace(tzinfo=UTC))]


class _Asked(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Paging(_Asked):
    stage: Stage = Stage.ALL
    limit: Annotated[int, Field(ge=1, le=500)] = 50
    offset: Annotated[int, Field(ge=0, le=10**8)] = 0


class Search(Paging):
    text: Annotated[str, Field(max_length=200)] = ""
    accession: Annotated[str, Field(max_length=256)] | None = None


class Seen(_Asked):
    revision: int


class Correction(Seen):
    edit: Edit


class Signature(Seen):
    release: Annotated[list[str], Field(max_length=10)] = []


class Withdrawal(Seen):
    reason: Text


class Amendment(Signature, Withdrawal):
    pass


class _Stored(BaseModel):
    model_config = ConfigDict(from_attributes=True)


class SlideRow(_Stored):
    id: str
    accession: str
    patient_id: str
    patient_name: str
    label: str
    received_at: Moment
    state: State
    cause: str
    message: str
    urgent: bool
    match: Match
    status: ReportStatus
    is_changed: bool
    revision: int
    flags: list[str]
    measurements: dict[str, Any] = Field(validation_alias="headlines")


class VersionRow(_Stored):
    number: int
    status: ReportStatus
    issued_at: Moment
    signer: str
    reason: str
    released: list[str] = Field(validation_alias="ticked")
    digest: str


class DeliveryRow(_Stored):
    number: int
    destination: Destination
    state: Delivery
    attempts: int
    message: str


class SlideDetail(BaseModel):
    slide: SlideRow
    hold: str | None
    result: Summary | None
    corrections: Corrections
    versions: list[VersionRow]
    deliveries: list[DeliveryRow]
