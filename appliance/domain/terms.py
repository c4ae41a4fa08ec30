"""What coded terms in a header or an order say of a case."""

import re
from collections.abc import Collection
from typing import NamedTuple

from appliance.domain.choices import Histology, SpecimenType
from appliance.domain.slide import LUNG, Clinical, one_histology, organ

HISTOLOGIES = {
    "254626006": Histology.LUAD,
    "254634000": Histology.LUSC,
    "254637007": Histology.NSCLC,
    "128632008": Histology.NSCLC,
    "254632001": Histology.OTHER,  # Small-cell carcinoma of lung.
    "74364000": Histology.OTHER,  # Small-cell carcinoma.
}
LUNG_SITES = {"39607008", "31094006", "45653009", "72481006", "90572001", "955009"}
EXCISION = "65801008"
BIOPSY = "86273004"
ASPIRATION = "14766002"
LUNG_RESECTIONS = {
    "119746007",  # Lung excision.
    "173171007",  # Lobectomy.
    "359623004",  # Total lobectomy.
    "359615001",  # Partial lobectomy.
    "173170008",  # Bilobectomy.
    "49795001",  # Total pneumonectomy.
    "91596000",  # The same, with mediastinal dissection.
}
RESECTION_WORDS = re.compile(
    r"lobectomy|segmentectomy|(wedge|segmental) (resection|excision)|pneumonectomy", re.IGNORECASE
)
"""These operations have many codes, so the meaning that comes with a code is read too."""


class Term(NamedTuple):
    """A coded concept. Its code is empty unless it is one of SNOMED CT."""

    code: str
    meaning: str


def histology_of(diagnoses: Collection[Term]) -> Histology | None:
    return one_histology({HISTOLOGIES[t.code] for t in diagnoses if t.code in HISTOLOGIES})


def sampling_of(procedures: Collection[Term], sites: Collection[Term]) -> Clinical:
    """The specimen type and the organ. Procedures that contradict each other count as none."""
    site = Clinical.agreed([Clinical(site=_organ(each)) for each in sites]).site
    kinds = [Clinical(specimen=_specimen(each, site)) for each in procedures]
    return Clinical(specimen=Clinical.agreed(kinds).specimen, site=site)


def _organ(site: Term) -> str | None:
    if site.code in LUNG_SITES:
        return LUNG
    return organ(site.meaning or (site.code and f"code {site.code}"))


def _specimen(procedure: Term, site: str | None) -> SpecimenType | None:
    """An excision from anywhere but the lung may be a metastasis, so it is left open."""
    is_named = bool(RESECTION_WORDS.search(procedure.meaning))
    names_lung = organ(procedure.meaning) == LUNG or "pneumonectomy" in procedure.meaning.lower()
    if procedure.code in LUNG_RESECTIONS or (is_named and names_lung):
        return SpecimenType.RESECTION
    if (is_named or procedure.code == EXCISION) and site == LUNG:
        return SpecimenType.RESECTION
    return {BIOPSY: SpecimenType.BIOPSY, ASPIRATION: SpecimenType.CYTOLOGY}.get(procedure.code)
