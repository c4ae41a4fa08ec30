"""The options that users choose between. It imports nothing, so that `--help` is quick."""

from enum import StrEnum
from typing import Self


class _Choice(StrEnum):
    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        return next((choice for choice in cls if choice == str(value).lower()), None)


class Device(_Choice):
    AUTO = "auto"
    CUDA = "cuda"
    CPU = "cpu"


class Histology(_Choice):
    LUAD = "luad"
    LUSC = "lusc"


class SpecimenType(_Choice):
    RESECTION = "resection"
    BIOPSY = "biopsy"
    METASTASIS = "metastasis"


class Outcome(_Choice):
    """What the workbench can fit."""

    SURVIVAL = "survival"
    PDL1 = "pdl1"
    PFS = "pfs"


class Role(_Choice):
    VIEWER = "viewer"
    PATHOLOGIST = "pathologist"
    ADMINISTRATOR = "administrator"
    SCANNER = "scanner"
