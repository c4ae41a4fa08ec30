"""The image that the objects are about, and what they all say of their origin."""

import uuid
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import highdicom as hd
from pydicom import Dataset
from pydicom.sr.coding import Code

import appliance
from appliance.domain.edition import Edition
from appliance.domain.result import Result
from appliance.domain.slide import opaque_id
from appliance.inference.manifests import Task

MAKER = "LymphLens"
UTF8 = "ISO_IR 192"
AI = Code("123110", "DCM", "Artificial Intelligence")
MAY_BE_EMPTY = (
    "PatientID",
    "PatientName",
    "PatientBirthDate",
    "PatientSex",
    "AccessionNumber",
    "StudyID",
    "StudyDate",
    "StudyTime",
    "ReferringPhysicianName",
)
"""The standard asks for each, if only empty, and scanners leave them out."""
NAMING = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SOPClassUID")


def derived_uid(*parts: str) -> str:
    return f"2.25.{uuid.UUID(opaque_id(*parts)).int}"


@dataclass(frozen=True)
class Source:
    result: Result
    edition: Edition

    @cached_property
    def image(self) -> Dataset:
        image = Dataset.from_json(self.result.source or "{}")
        image.SpecificCharacterSet = UTF8
        for keyword in (keyword for keyword in MAY_BE_EMPTY if keyword not in image):
            setattr(image, keyword, "")
        if image.PatientSex not in ("M", "F", "O"):
            image.PatientSex = ""
        if not image.get("FrameOfReferenceUID"):
            image.FrameOfReferenceUID = self.uid("frame of reference")
        return image

    @property
    def can_be_cited(self) -> bool:
        return all(self.image.get(keyword) for keyword in NAMING)

    @property
    def is_placed(self) -> bool:
        """Whether the image states where on the glass it lies, and at the scale that was used."""
        stated = Dataset.from_json(self.result.source or "{}")
        needed = ("FrameOfReferenceUID", "ImageOrientationSlide", "TotalPixelMatrixOriginSequence")
        return self.result.slide.spacing_source == "header" and all(map(stated.get, needed))

    def uid(self, name: str) -> str:
        """The same in every edition of one analysis."""
        return derived_uid(self.result.slide.id, self.result.analysed_at.isoformat(), name)

    def instance(self, name: str, series_number: int, revisable: bool = True) -> dict[str, Any]:
        """A series per kind of object, and in it an instance per edition."""
        number = self.edition.number if revisable else 0
        content = f"{number} {self.result.clinical}" if revisable else ""
        return {
            "series_instance_uid": self.uid(name),
            "series_number": series_number,
            "series_description": f"{MAKER} {name}",
            "sop_instance_uid": self.uid(f"{name} {content}"),
            "instance_number": number + 1,
            "manufacturer": MAKER,
            "manufacturer_model_name": MAKER,
            "software_versions": appliance.__version__,
            "device_serial_number": "none",
        }

    def algorithm(self, task: Task) -> hd.AlgorithmIdentificationSequence:
        model = next(model for model in self.result.models if model.task == task)
        return hd.AlgorithmIdentificationSequence(f"{MAKER} {task}", AI, model.version)
