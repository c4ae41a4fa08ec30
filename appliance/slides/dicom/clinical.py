"""What a header says of the case, in codes. Free text is never interpreted."""

from collections.abc import Iterable

from pydicom import Dataset

from appliance.domain.choices import Histology, SpecimenType
from appliance.domain.slide import Clinical
from appliance.slides.dicom.header import text

HISTOLOGIES = {"254626006": Histology.LUAD, "254634000": Histology.LUSC}
LUNG, EXCISION, BIOPSY = "39607008", "65801008", "86273004"


def stated_clinical(dataset: Dataset) -> Clinical:
    """Contradictory codes count as none."""
    diagnoses = _snomed([dataset], "AdmittingDiagnosesCodeSequence")
    histologies = {HISTOLOGIES[code] for code in diagnoses & HISTOLOGIES.keys()}
    specimens = _items([dataset], "SpecimenDescriptionSequence")
    steps = _items(
        _items(specimens, "SpecimenPreparationSequence"),
        "SpecimenPreparationStepContentItemSequence",
    )
    procedures = _snomed(steps, "ConceptCodeSequence") & {EXCISION, BIOPSY}
    # An excision from anywhere but the lung may be a metastasis.
    from_lung = _snomed(specimens, "PrimaryAnatomicStructureSequence") == {LUNG}
    kinds = {BIOPSY: SpecimenType.BIOPSY, EXCISION: SpecimenType.RESECTION if from_lung else None}
    return Clinical(
        histologies.pop() if len(histologies) == 1 else None,
        kinds[procedures.pop()] if len(procedures) == 1 else None,
    )


def _items(datasets: Iterable[Dataset], sequence: str) -> list[Dataset]:
    return [item for dataset in datasets for item in dataset.get(sequence) or ()]


def _snomed(datasets: Iterable[Dataset], sequence: str) -> set[str]:
    codes = _items(datasets, sequence)
    return {
        text(code, "CodeValue") for code in codes if text(code, "CodingSchemeDesignator") == "SCT"
    }
