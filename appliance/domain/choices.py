"""The options that users choose between. It imports nothing, so that `--help` is quick."""

from enum import StrEnum


class Device(StrEnum):
    AUTO = "auto"
    CUDA = "cuda"
    CPU = "cpu"


class Histology(StrEnum):
    LUAD = "luad"
    LUSC = "lusc"


class SpecimenType(StrEnum):
    RESECTION = "resection"
    BIOPSY = "biopsy"
    METASTASIS = "metastasis"
