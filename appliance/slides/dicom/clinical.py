"""What a header says of the case, and of the slide's role in it."""

import re
from collections.abc import Iterable
from dataclasses import replace

from pydicom import Dataset

from appliance.domain.choices import SlideRole
from appliance.domain.slide import Clinical
from appliance.domain.terms import Term, histology_of, sampling_of
from appliance.slides.dicom.header import text

ROLE_WORDS = {
    SlideRole.OTHER_STAIN: r"ihc|immunohisto\w*|immunostain\w*|pd ?l1",
    SlideRole.FROZEN: r"frozen|cryo\w*|fs[a-z]?\d*",
    SlideRole.RECUT: r"re ?cut|deeper",
    SlideRole.LYMPH_NODE: r"lymph ?nodes?|ln\d*",
    SlideRole.MARGIN: r"(?<!invasive )margins?",
}


def stated_clinical(dataset: Dataset) -> Clinical:
    """The facts that its codes state. Contradictory codes count as none."""
    sampling = sampling_of(_preparation(dataset), _sites(dataset))
    diagnoses = _terms([dataset], "AdmittingDiagnosesCodeSequence")
    return replace(sampling, histology=histology_of(diagnoses))


def stated_role(dataset: Dataset) -> SlideRole | None:
    """The role that its label, descriptions or codes suggest. A person can overrule it."""
    phrases = [
        *(text(dataset, keyword) for keyword in ("ContainerIdentifier", "SeriesDescription")),
        *(text(each, "SpecimenShortDescription") for each in _specimens(dataset)),
        *(each.meaning for each in _sites(dataset)),
        *(each.meaning for each in _preparation(dataset) if "frozen" in each.meaning.lower()),
    ]
    words = re.sub(r"[\W_]+", " ", " ".join(phrases).lower())
    roles = (role for role, pattern in ROLE_WORDS.items() if re.search(rf"\b({pattern})\b", words))
    return next(roles, None)


def _specimens(dataset: Dataset) -> list[Dataset]:
    return _items([dataset], "SpecimenDescriptionSequence")


def _preparation(dataset: Dataset) -> list[Term]:
    steps = _items(_specimens(dataset), "SpecimenPreparationSequence")
    return _terms(
        _items(steps, "SpecimenPreparationStepContentItemSequence"), "ConceptCodeSequence"
    )


def _sites(dataset: Dataset) -> list[Term]:
    coded = _terms(_specimens(dataset), "PrimaryAnatomicStructureSequence")
    return coded or [Term("", text(dataset, "BodyPartExamined"))]


def _items(datasets: Iterable[Dataset], sequence: str) -> list[Dataset]:
    return [item for dataset in datasets for item in dataset.get(sequence) or ()]


def _terms(datasets: Iterable[Dataset], sequence: str) -> list[Term]:
    return [
        Term(
            text(item, "CodeValue") if text(item, "CodingSchemeDesignator") == "SCT" else "",
            text(item, "CodeMeaning"),
        )
        for item in _items(datasets, sequence)
    ]
