"""`/api`: status, results, and the report's life cycle."""

from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import FileResponse, Response, StreamingResponse

from appliance.domain.edition import ReportStatus
from appliance.reports import folder as files
from appliance.reports.dicom import OBJECTS
from appliance.service import exports
from appliance.service.access.audit import Action
from appliance.service.access.roles import Permission
from appliance.service.errors import ConflictError, NotFoundError
from appliance.service.review import steering
from appliance.service.review.drafts import corrections_of
from appliance.service.running import Service
from appliance.service.web import shapes
from appliance.service.web.context import Served, Viewed, Who, needs
from appliance.service.web.shapes import SlideDetail, SlideRow, VersionRow

DOWNLOADS = {
    files.PDF: "application/pdf",
    files.SUMMARY: "application/json",
    files.FHIR: "application/fhir+json",
    files.REGIONS: "application/geo+json",
    files.CELLS: "application/vnd.apache.parquet",
    **{f"{files.DICOM}/{name}": "application/dicom" for name in OBJECTS},
}
REVIEW, STEER = needs(Permission.REVIEW), needs(Permission.STEER)

router = APIRouter(prefix="/api")


@router.get("/status")
def status(service: Served) -> dict[str, dict[str, int]]:
    """How many slides are in each state, and at each stage of the worklist."""
    return {
        "states": {state.value: n for state, n in service.worklist.states().items()},
        "stages": {stage.value: n for stage, n in service.worklist.counts().items()},
    }


@router.get("/slides")
def slides(paging: Annotated[shapes.Paging, Query()], service: Served, who: Who) -> list[SlideRow]:
    """The newest case first."""
    return search(shapes.Search(**paging.model_dump()), service, who)


@router.post("/slides/search")
def search(asked: shapes.Search, service: Served, who: Who) -> list[SlideRow]:
    """By exact accession, or by words. It is a POST so that no address holds an identifier."""
    service.site.audit.visit(who.name)
    if asked.accession is None:
        found = service.worklist.page(asked.text, asked.stage, asked.limit, asked.offset)
    else:
        found = service.worklist.with_accession(asked.accession)
    return [SlideRow.model_validate(each) for each in found]


@router.get("/slides/{slide_id}")
def slide(slide: Viewed, service: Served, who: Who) -> SlideDetail:
    """With its result as corrected so far, its versions and their deliveries."""
    return SlideDetail(
        slide=SlideRow.model_validate(slide),
        hold=service.signing.obstacle(slide),
        result=service.drafts.shown(slide, not who.may(Permission.REVIEW))
        if slide.report
        else None,
        corrections=corrections_of(slide),
        versions=[VersionRow.model_validate(v) for v in service.worklist.versions(slide.id)],
        deliveries=[
            shapes.DeliveryRow.model_validate(p) for p in service.worklist.parcels([slide.id])
        ],
    )


@router.get("/slides/{slide_id}/files/{name:path}", response_class=FileResponse)
def file(
    slide: Viewed, name: str, service: Served, who: Who, version: int | None = None
) -> Response:
    """A file of the machine's own result, or of a version."""
    folders = {each.number: each.folder for each in service.worklist.versions(slide.id)}
    folder = slide.report if version is None else folders.get(version)
    path = service.site.layout.reports / folder / name if folder and name in DOWNLOADS else None
    if path is None or not path.is_file():
        raise NotFoundError("There is no such file.")
    detail = name if version is None else f"{name} of version {version}"
    service.site.audit.record(who.name, Action.EXPORT, slide.id, detail)
    saved_as = f"{slide.id[:8]}-{f'v{version}-' if version else ''}{path.name}"
    headers = {"Content-Disposition": f'attachment; filename="{saved_as}"'}
    is_restricted = version is None and not who.may(Permission.REVIEW)
    if is_restricted and (content := files.released_copy(path.parent, name)):
        return Response(content, 200, headers, DOWNLOADS[name])
    return FileResponse(path, 200, headers, DOWNLOADS[name])


@router.post("/slides/{slide_id}/corrections", dependencies=REVIEW)
def correct(slide_id: str, asked: shapes.Correction, service: Served, who: Who) -> SlideRow:
    """One edit. The answer has the new numbers and the new revision."""
    return SlideRow.model_validate(service.drafts.edit(slide_id, asked.revision, asked.edit, who))


@router.post("/slides/{slide_id}/revert", dependencies=REVIEW)
def revert(slide_id: str, asked: shapes.Seen, service: Served, who: Who) -> SlideRow:
    """Discard the corrections that no version has."""
    return SlideRow.model_validate(service.drafts.revert(slide_id, asked.revision, who))


@router.post("/slides/{slide_id}/sign", dependencies=REVIEW)
def sign(slide_id: str, asked: shapes.Signature, service: Served, who: Who) -> VersionRow:
    """Make the report final, and send it on. `release` names the estimates that go with it."""
    _check_signed(slide_id, service, expected=False)
    return VersionRow.model_validate(
        service.signing.sign(slide_id, asked.revision, who, asked.release)
    )


@router.post("/slides/{slide_id}/amend", dependencies=REVIEW)
def amend(slide_id: str, asked: shapes.Amendment, service: Served, who: Who) -> VersionRow:
    """Sign a new version of a signed or withdrawn report."""
    _check_signed(slide_id, service, expected=True)
    version = service.signing.sign(slide_id, asked.revision, who, asked.release, asked.reason)
    return VersionRow.model_validate(version)


@router.post("/slides/{slide_id}/withdraw", dependencies=REVIEW)
def withdraw(slide_id: str, asked: shapes.Withdrawal, service: Served, who: Who) -> VersionRow:
    """Take the report back, wherever it went."""
    version = service.signing.withdraw(slide_id, asked.revision, who, asked.reason)
    return VersionRow.model_validate(version)


@router.post("/slides/{slide_id}/retry", dependencies=STEER, status_code=204)
def retry(slide_id: str, service: Served, who: Who) -> None:
    """Its analysis, the search for its order, or its delivery: whichever is stuck."""
    steering.retry(service.site, slide_id, who)


@router.post("/slides/{slide_id}/urgent", dependencies=STEER, status_code=204)
def urgent(slide_id: str, service: Served, who: Who) -> None:
    """Put it at the head of the queue."""
    steering.hurry(service.site, slide_id, who)


@router.get("/exports/cohort.csv", response_class=StreamingResponse)
def cohort(service: Served, who: Who) -> StreamingResponse:
    """Every analysed slide that is not withdrawn, with its measurements as corrected."""
    service.site.audit.record(who.name, Action.EXPORT, detail="cohort.csv")
    headers = {"Content-Disposition": 'attachment; filename="cohort.csv"'}
    return StreamingResponse(exports.cohort_csv(service.site), 200, headers, "text/csv")


@router.get("/exports/annotations.zip", dependencies=STEER, response_class=Response)
def annotations(service: Served, who: Who) -> Response:
    """The outlines of the signed reports that were corrected, for `lymphlens train`."""
    service.site.audit.record(who.name, Action.EXPORT, detail="annotations.zip")
    headers = {"Content-Disposition": 'attachment; filename="annotations.zip"'}
    return Response(exports.annotations_zip(service.site), 200, headers, "application/zip")


def _check_signed(slide_id: str, service: Service, expected: bool) -> None:
    status = service.worklist.slide(slide_id).status
    if (status != ReportStatus.PRELIMINARY) != expected:
        raise ConflictError(
            f"The report is {status}; {'sign' if expected else 'amend'} it instead."
        )
