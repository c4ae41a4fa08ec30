"""What is known about a slide before any pixel is read."""

import uuid
from dataclasses import dataclass
from datetime import date
from typing import Literal

from appliance.domain.choices import Histology, SpecimenType
from appliance.domain.geometry import Spacing

NAMESPACE = uuid.UUID("6f1d3c0e-5b7a-4c52-9a44-0d8e7c1b2f63")
"""The root of every identifier that LymphLens derives. Changing it would duplicate each report."""


def opaque_id(*parts: str) -> str:
    """A stable identifier that is safe in file names and logs."""
    return str(uuid.uuid5(NAMESPACE, "\0".join(parts)))


@dataclass(frozen=True)
class Identity:
    """Whose slide it is, copied from its own header. What the header omits stays empty."""

    patient_id: str = ""
    patient_id_issuer: str = ""
    patient_name: str = ""
    birth_date: date | None = None
    sex: str = ""
    accession: str = ""
    container_id: str = ""
    study_uid: str = ""
    series_uid: str = ""
    study_date: date | None = None

    @property
    def display_name(self) -> str:
        """From DICOM's `Family^Given^Middle`, in each script that the header gives."""
        scripts = (script.partition("^") for script in self.patient_name.split("="))
        names = (f"{family}, {rest.replace('^', ' ')}".strip(", ") for family, _, rest in scripts)
        return " / ".join(filter(None, names))


@dataclass(frozen=True)
class Clinical:
    """What somebody said about the case. None of it is ever guessed from the pixels."""

    histology: Histology | None = None
    specimen: SpecimenType | None = None
    pretreated: bool = False

    def over(self, weaker: "Clinical") -> "Clinical":
        """With what it leaves open taken from another source."""
        return Clinical(
            self.histology or weaker.histology,
            self.specimen or weaker.specimen,
            self.pretreated or weaker.pretreated,
        )

    def agreed_with(self, other: "Clinical") -> "Clinical":
        """What either says, unless the other contradicts it."""
        one, two = self.over(other), other.over(self)
        return Clinical(
            one.histology if one.histology == two.histology else None,
            one.specimen if one.specimen == two.specimen else None,
            one.pretreated,
        )


@dataclass(frozen=True)
class SlideInfo:
    """Sizes and spacing are those of the finest level."""

    id: str
    format: str
    width_px: int
    height_px: int
    spacing: Spacing
    spacing_source: Literal["header", "given"]
    identity: Identity = Identity()
    scanner: str = ""
    focal_plane: int = 1
    """The plane analysed, counted from 1 in order of height."""
    focal_planes: int = 1
    synthetic: bool = False
