"""What a pathologist has changed in a result, and the edits that build it up."""

from typing import Annotated, Literal, Self, TypeAlias

import shapely
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from appliance.domain.choices import Histology, SpecimenType
from appliance.domain.errors import InputError
from appliance.domain.slide import Clinical

MOST_OUTLINES, MOST_POINTS, LONGEST_TEXT = 500, 5000, 2000
SMALLEST_OUTLINE_UM2 = 400

Point: TypeAlias = tuple[
    Annotated[float, Field(ge=-1e6, le=1e6)], Annotated[float, Field(ge=-1e6, le=1e6)]
]


def shape_of(points_um: tuple[Point, ...]) -> shapely.Geometry:
    """A hand may cross its own line."""
    polygon = shapely.Polygon(points_um)
    return shapely.make_valid(polygon, method="structure", keep_collapsed=False)


def _encloses_something(points_um: tuple[Point, ...]) -> tuple[Point, ...]:
    if shape_of(points_um).area < SMALLEST_OUTLINE_UM2:
        raise ValueError("the outline encloses next to nothing")
    return points_um


Outline: TypeAlias = Annotated[
    tuple[Point, ...],
    Field(min_length=3, max_length=MOST_POINTS),
    AfterValidator(_encloses_something),
]
Text: TypeAlias = Annotated[str, Field(max_length=LONGEST_TEXT, pattern=r"^[^\x00]*$")]


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class JudgeTls(_Frozen):
    """Reject a TLS or restore it, or state its maturity."""

    action: Literal["reject", "restore", "mature", "immature"]
    number: int


class Draw(_Frozen):
    action: Literal["draw"]
    kind: Literal["tls", "tumour", "left_out"]
    outline_um: Outline


class Erase(_Frozen):
    action: Literal["erase"]
    kind: Literal["tumour", "left_out"]
    index: Annotated[int, Field(ge=0)]


class SetClinical(_Frozen):
    action: Literal["clinical"]
    histology: Histology | None = None
    specimen: SpecimenType | None = None
    pretreated: bool = False


class Comment(_Frozen):
    action: Literal["comment"]
    text: Text


Edit: TypeAlias = Annotated[
    JudgeTls | Draw | Erase | SetClinical | Comment, Field(discriminator="action")
]


class Corrections(_Frozen):
    """A TLS keeps its number for good. Drawn ones are numbered on from the machine's."""

    rejected: frozenset[int] = frozenset()
    mature: frozenset[int] = frozenset()
    immature: frozenset[int] = frozenset()
    tls: tuple[Outline, ...] = ()
    tumour: tuple[Outline, ...] = ()
    """Together they replace the machine's tumour bed."""
    left_out: tuple[Outline, ...] = ()
    clinical: Clinical | None = None
    """Replaces all that the header and the order say."""
    comment: str = ""

    @property
    def findings(self) -> "Corrections":
        """Only those that change what is measured."""
        return self.model_copy(update={"clinical": None, "comment": ""})

    def after(self, edit: Edit, found: int) -> Self:
        """`found` is the number of TLS that the machine found."""
        change: dict[str, object]
        match edit:
            case JudgeTls(number=number) if not 1 <= number <= found + len(self.tls):
                raise InputError(f"There is no TLS {number}.")
            case JudgeTls():
                change = self._judged(edit)
            case Draw(kind=kind):
                if len(getattr(self, kind)) >= MOST_OUTLINES:
                    raise InputError(f"A slide holds at most {MOST_OUTLINES} outlines of a kind.")
                change = {kind: (*getattr(self, kind), edit.outline_um)}
            case Erase(kind=kind, index=index):
                if index >= len(drawn := getattr(self, kind)):
                    raise InputError("There is no such outline.")
                change = {kind: drawn[:index] + drawn[index + 1 :]}
            case SetClinical():
                change = {"clinical": Clinical(edit.histology, edit.specimen, edit.pretreated)}
            case Comment():
                change = {"comment": edit.text.strip()}
        return self.model_copy(update=change)

    def in_words(self, found: int) -> tuple[str, ...]:
        added = set(range(found + 1, found + len(self.tls) + 1))
        numbered = {
            "rejected": self.rejected - added,
            "added": added - self.rejected,
            "called mature": self.mature - self.rejected,
            "called immature": self.immature - self.rejected,
        }
        words = [
            f"TLS {', '.join(map(str, sorted(numbers)))} {verb}"
            for verb, numbers in numbered.items()
            if numbers
        ]
        drawn = {"tumour area drawn": self.tumour, "tissue left out": self.left_out}
        return (*words, *(phrase for phrase, outlines in drawn.items() if outlines))

    def _judged(self, edit: JudgeTls) -> dict[str, object]:
        one = {edit.number}
        changes: dict[str, dict[str, object]] = {
            "reject": {"rejected": self.rejected | one},
            "restore": {"rejected": self.rejected - one},
            "mature": {"mature": self.mature | one, "immature": self.immature - one},
            "immature": {"mature": self.mature - one, "immature": self.immature | one},
        }
        return changes[edit.action]
