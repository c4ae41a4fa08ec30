"""Standard codes where they exist, and the project's own in a private scheme."""

from functools import cache

from highdicom.sr import CodedConcept
from pydicom.sr.coding import Code

from appliance.domain.measurements import Unit
from appliance.reports.fhir.codes import OWN_CONCEPTS

PRIVATE_SCHEME = "99LYMPHLENS"
ANATOMICAL = Code("91723000", "SCT", "Anatomical Structure")
ABNORMAL = Code("49755003", "SCT", "Morphologically Abnormal Structure")
TISSUE = Code("85756007", "SCT", "Tissue")
LYMPHOCYTE = Code("56972008", "SCT", "Lymphocyte")
PLASMA_CELL = Code("113335003", "SCT", "Plasma cell")
CELL = Code("4421005", "SCT", "Cell")
NEOPLASM = Code("108369006", "SCT", "Neoplasm")
CONNECTIVE_TISSUE = Code("21793004", "SCT", "Connective tissue")
NECROSIS = Code("6574001", "SCT", "Necrosis")
SLIDE_MICROSCOPY = Code("SM", "DCM", "Slide Microscopy")


@cache
def own(code: str) -> CodedConcept:
    code = code.replace(" ", "-")
    return CodedConcept(code, PRIVATE_SCHEME, OWN_CONCEPTS[code][0].replace("²", "2"))


def ucum(unit: Unit) -> Code:
    return Code(unit.value, "UCUM", "no units" if unit is Unit.COUNT else unit.value)
