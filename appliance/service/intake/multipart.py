"""A DICOMweb body of any size, instance by instance: for STOW-RS and for WADO-RS."""

from email.message import Message

from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError

from appliance.domain.errors import InputError, LymphLensError, SlideRefusedError
from appliance.service.errors import DiskFullError
from appliance.service.intake.reception import Reception, Spool
from appliance.slides.dicom.header import Header

MOST_INSTANCES = 10_000


class Unpacker:
    """Use it in a `with`, which lets its slide go and removes an instance that was cut short."""

    def __init__(
        self, content_type: str, reception: Reception, study_uid: str | None = None
    ) -> None:
        header = Message()
        header["Content-Type"] = content_type
        boundary = header.get_boundary()
        inner = str(header.get_param("type", "application/dicom"))
        if header.get_content_type() != "multipart/related" or not boundary:
            raise InputError("The body must be multipart/related, with a boundary.")
        if inner.lower() != "application/dicom":
            raise InputError("The parts must be application/dicom.")
        self._reception = reception
        self._study_uid = study_uid
        self._is_whole = False
        self._spool: Spool | None = None
        self.kept: list[Header] = []
        self.refused: list[LymphLensError] = []
        self._parser = MultipartParser(
            boundary,
            {
                "on_part_begin": self._begin,
                "on_part_data": self._data,
                "on_part_end": self._keep,
                "on_end": self._end,
            },
        )

    def __enter__(self) -> "Unpacker":
        return self

    def __exit__(self, *_: object) -> None:
        self._reception.left(self)
        if self._spool:
            self._spool.discard()

    def write(self, chunk: bytes) -> None:
        try:
            self._parser.write(chunk)
        except FormParserError as error:
            raise InputError("The multipart body is malformed.") from error

    def finish(self) -> None:
        if not self._is_whole:
            raise InputError("The multipart body ends early.")

    def _begin(self) -> None:
        if len(self.kept) + len(self.refused) >= MOST_INSTANCES:
            raise InputError(f"One request may hold at most {MOST_INSTANCES:,} instances.")
        self._spool = self._reception.spool()

    def _data(self, data: bytes, start: int, end: int) -> None:
        assert self._spool
        self._spool.write(data[start:end])

    def _keep(self) -> None:
        assert self._spool
        try:
            self.kept.append(self._reception.keep(self._spool, self, self._study_uid))
        except (DiskFullError, SlideRefusedError) as error:
            self.refused.append(error)

    def _end(self) -> None:
        self._is_whole = True
