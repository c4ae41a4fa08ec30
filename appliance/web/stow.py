"""STOW-RS."""

import logging

from anyio import to_thread
from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse
from pydicom import Dataset
from starlette.requests import ClientDisconnect

from appliance.domain.errors import InputError
from appliance.service.errors import DiskFullError
from appliance.service.intake.listener import status_of
from appliance.service.intake.multipart import Unpacker
from appliance.web.context import Served

log = logging.getLogger(__name__)
router = APIRouter(prefix="/dicomweb")


@router.post("/studies")
@router.post("/studies/{study_uid}")
async def store(request: Request, service: Served) -> JSONResponse:
    """200 when all instances are safely stored, 202 when some are, and 409 when none is."""
    if not service.site.layout.has_room:
        raise DiskFullError
    content_type = request.headers.get("content-type", "")
    study = request.path_params.get("study_uid")
    try:
        unpacker = Unpacker(content_type, service.reception, study)
    except InputError as error:
        return JSONResponse({"error": str(error)}, 415)
    with unpacker:
        try:
            async for chunk in request.stream():
                await to_thread.run_sync(unpacker.write, chunk)
        except ClientDisconnect as error:
            raise InputError("The sender broke off.") from error
        unpacker.finish()
    status = (202 if unpacker.refused else 200) if unpacker.kept else 409
    return JSONResponse(
        _receipt(unpacker).to_json_dict(), status, media_type="application/dicom+json"
    )


def _receipt(unpacker: Unpacker) -> Dataset:
    receipt = Dataset()
    stored = []
    failed = []
    for header in unpacker.kept:
        stored.append(item := Dataset())
        item.ReferencedSOPClassUID = header.dataset.get("SOPClassUID")
        item.ReferencedSOPInstanceUID = header.instance_uid
    for refusal in unpacker.refused:
        log.warning("An instance is refused. %s", refusal)
        failed.append(item := Dataset())
        item.FailureReason = status_of(refusal)
        item.ErrorComment = str(refusal)[:64]
    receipt.ReferencedSOPSequence = stored
    if failed:
        receipt.OtherFailuresSequence = failed
    return receipt
