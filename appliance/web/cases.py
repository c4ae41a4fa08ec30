"""`/api/cases`: a case, its pooled result, and the life cycle of its report."""

from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import FileResponse, Response

from appliance.domain.errors import DamagedResultError
from appliance.service.access.roles import Permission
from appliance.service.review import queue_actions
from appliance.web import shapes
from appliance.web.context import Served, Who, needs
from appliance.web.reports import check_signed, delivery_rows, download
from appliance.web.shapes import CaseDetail, CaseRow, SlideRow, VersionRow

REVIEW = needs(Permission.REVIEW)
STEER = needs(Permission.STEER)

router = APIRouter(prefix="/api/cases")


@router.get("")
def cases(paging: Annotated[shapes.Paging, Query()], service: Served, who: Who) -> list[CaseRow]:
    """The newest first."""
    return search_cases(shapes.Search(**paging.model_dump()), service, who)


@router.post("/search")
def search_cases(asked: shapes.Search, service: Served, who: Who) -> list[CaseRow]:
    """By exact accession, or by words. It is a POST so that no address holds an identifier."""
    service.site.audit.visit(who.name)
    if asked.accession is None:
        found = service.worklist.cases(asked.text, asked.stage, asked.limit, asked.offset)
    else:
        found = service.worklist.cases_with_accession(asked.accession)
    return [CaseRow.model_validate(each) for each in found]


@router.get("/{case_id}")
def case(case_id: str, service: Served, who: Who) -> CaseDetail:
    """With its slides, their pooled result, its report's versions and their deliveries."""
    record, slides = service.worklist.case(case_id)
    service.site.audit.visit(who.name, record.id)
    versions = service.worklist.versions(record)
    result = None
    with suppress(DamagedResultError):
        result = service.drafts.shown_case(record, slides, who)
    return CaseDetail(
        **dict(CaseRow.model_validate(record)),
        slides=[SlideRow.model_validate(each) for each in slides],
        hold=service.signing.case_obstacle(record, slides),
        result=result,
        versions=[VersionRow.model_validate(each) for each in versions],
        deliveries=delivery_rows(record.id, versions, service),
    )


@router.get("/{case_id}/files/{name:path}", response_class=FileResponse)
def case_file(
    case_id: str, name: str, service: Served, who: Who, version: int | None = None
) -> Response:
    """A file of a version of the case's report; by default, of the latest."""
    record, _ = service.worklist.case(case_id)
    folders = {each.number: each.folder for each in service.worklist.versions(record)}
    number = len(folders) if version is None else version
    return download(record.id, folders.get(number), name, number, service, who)


@router.post("/{case_id}/corrections", dependencies=REVIEW)
def correct_case(case_id: str, asked: shapes.CaseCorrection, service: Served, who: Who) -> CaseRow:
    """State the clinical facts, or the comment on the whole case."""
    changed = service.editing.edit_case(case_id, asked.revision, asked.edit, who)
    return CaseRow.model_validate(changed)


@router.post("/{case_id}/sign", dependencies=REVIEW)
def sign_case(case_id: str, asked: shapes.Signature, service: Served, who: Who) -> VersionRow:
    """Make the report final, and send it on. `release` names the estimates that go with it."""
    check_signed(service.worklist.case(case_id)[0].status, expected=False)
    version = service.signing.sign_case(case_id, asked.revision, who, asked.release)
    return VersionRow.model_validate(version)


@router.post("/{case_id}/amend", dependencies=REVIEW)
def amend_case(case_id: str, asked: shapes.Amendment, service: Served, who: Who) -> VersionRow:
    """Sign a new version of a signed or withdrawn report."""
    check_signed(service.worklist.case(case_id)[0].status, expected=True)
    version = service.signing.sign_case(case_id, asked.revision, who, asked.release, asked.reason)
    return VersionRow.model_validate(version)


@router.post("/{case_id}/withdraw", dependencies=REVIEW)
def withdraw_case(case_id: str, asked: shapes.Withdrawal, service: Served, who: Who) -> VersionRow:
    """Take the report back, wherever it went."""
    version = service.signing.withdraw_case(case_id, asked.revision, who, asked.reason)
    return VersionRow.model_validate(version)


@router.post("/{case_id}/retry", dependencies=STEER, status_code=204)
def retry_case(case_id: str, service: Served, who: Who) -> None:
    """The search for its order, or a delivery: whichever is stuck."""
    queue_actions.retry_case(service.site, case_id, who)


@router.post("/{case_id}/give-up", dependencies=STEER, status_code=204)
def give_up(case_id: str, asked: shapes.Reason, service: Served, who: Who) -> None:
    """Take its rejected deliveries out of Needs attention. They stay undelivered."""
    queue_actions.give_up(service.site, case_id, asked.reason, who)
