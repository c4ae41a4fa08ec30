"""A version's DICOM objects to the PACS. Their UIDs are fixed, so a repeat adds nothing."""

import ssl
import uuid
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pydicom.filereader import read_file_meta_info
from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian
from pynetdicom import AE
from pynetdicom.association import Association
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]
from pynetdicom.status import code_to_category

from appliance.domain.settings import Settings
from appliance.service import peers
from appliance.service.delivery.outbox import dicom_files
from appliance.service.errors import RejectedError, UnavailableError
from appliance.service.tables import Version

NAME = "The PACS"
OUT_OF_RESOURCES = range(0xA700, 0xA800)
FAILED_INSTANCES = "00081198"


def send_to_pacs(settings: Settings, reports: Path, version: Version, _: bool) -> None:
    if files := dicom_files(version, reports):
        (_store if settings.pacs.host else _stow)(settings, files)


def check_pacs(settings: Settings) -> None:
    if settings.pacs.host:
        with _associated(settings, []) as association:
            if association.send_c_echo().get("Status") != 0:
                raise UnavailableError(f"{NAME} does not answer C-ECHO.")
    if settings.pacs.url:
        with peers.pacs_client(settings.pacs) as http, peers.reaching(NAME):
            peers.check(http.get("series", params={"Modality": "SM", "limit": 1}), NAME)


def _store(settings: Settings, files: Sequence[Path]) -> None:
    """A PACS too old for bulk annotations still gets the rest."""
    kinds = {file: read_file_meta_info(file).MediaStorageSOPClassUID for file in files}
    refusals = []
    with _associated(settings, set(kinds.values())) as association:
        accepted = {context.abstract_syntax for context in association.accepted_contexts}
        for file, kind in kinds.items():
            if kind not in accepted:
                refusals.append(f"It does not accept {kind.name}.")
                continue
            status = (
                association.send_c_store(file).get("Status") if association.is_established else None
            )
            if status is None or status in OUT_OF_RESOURCES:
                raise UnavailableError(f"{NAME} broke off, or has no room.")
            if code_to_category(status) not in ("Success", "Warning"):
                refusals.append(f"It answered {status:04X} to {kind.name}.")
    if refusals:
        raise RejectedError(" ".join([f"{NAME} lacks some objects.", *dict.fromkeys(refusals)]))


@contextmanager
def _associated(settings: Settings, kinds: Collection[str]) -> Iterator[Association]:
    pacs, entity = settings.pacs, AE(settings.dicom.ae_title)
    assert pacs.host
    entity.connection_timeout, entity.dimse_timeout = 5, 120
    for kind in (Verification, *kinds):
        entity.add_requested_context(kind, [ExplicitVRLittleEndian, ImplicitVRLittleEndian])
    tls: tuple[ssl.SSLContext, str] | None = (peers.trust(pacs), pacs.host) if pacs.ca else None
    if tls and settings.dicom.certificate:
        tls[0].load_cert_chain(settings.dicom.certificate, settings.dicom.key)
    try:
        association = entity.associate(pacs.host, pacs.port, ae_title=pacs.ae_title, tls_args=tls)
    except OSError as error:
        raise UnavailableError(f"{NAME} cannot be reached: {error.strerror}.") from error
    if not association.is_established:
        trouble = "rejects our title" if association.is_rejected else "cannot be reached"
        raise UnavailableError(f"{NAME} {trouble}.")
    try:
        yield association
    finally:
        association.release()


def _stow(settings: Settings, files: Sequence[Path]) -> None:
    boundary = uuid.uuid4().hex
    opening = f"--{boundary}\r\nContent-Type: application/dicom\r\n\r\n".encode()
    body = b"".join(opening + file.read_bytes() + b"\r\n" for file in files)
    headers = {
        "Content-Type": f'multipart/related; type="application/dicom"; boundary={boundary}',
        "Accept": "application/dicom+json",
    }
    with peers.pacs_client(settings.pacs) as http, peers.reaching(NAME):
        response = http.post("studies", content=body + f"--{boundary}--".encode(), headers=headers)
    # In STOW-RS, 409 is a refusal of all instances, and 202 may be of some.
    if response.status_code == 409 or (
        response.status_code == 202 and FAILED_INSTANCES in response.text
    ):
        raise RejectedError(f"{NAME} refused objects: {response.text[: peers.LONGEST_REASON]}")
    peers.check(response, NAME, response.text)
