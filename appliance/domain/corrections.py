"""What a pathologist has changed in a result, and the edits that build it up."""

from typing import Annotated, Literal, Self, TypeAlias

import shapely
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PlainSerializer

from appliance.domain.choices import Histology, SpecimenType
from appliance.domain.errors import InputError
from appliance.domain.slide import Clinical, organ

MOST_OUTLINES = 500
MOST_POINTS = 5000
LONGEST_TEXT = 2000
SMALLEST_OUTLINE_UM2 = 400

Point: TypeAlias = tuple[
    Annotated[float, Field(ge=-1e6, le=1e6)], Annotated[float, Field(ge=-1e6, le=1e6)]
]


def shape_of(points_um: tuple[Point, ...]) -> shapely.Geometry:
    """The drawn outline as a valid polygon. A freehand line may cross itself."""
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


Numbers: TypeAlias = Annotated[frozenset[int], PlainSerializer(sorted, list[int], "json")]
"""Written in order, so that equal corrections give equal text."""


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
    site: Text | None = None

    @property
    def clinical(self) -> Clinical:
        return Clinical(self.histology, self.specimen, self.pretreated, organ(self.site))


class Comment(_Frozen):
    action: Literal["comment"]
    text: Text


Edit: TypeAlias = Annotated[
    JudgeTls | Draw | Erase | SetClinical | Comment, Field(discriminator="action")
]


class Corrections(_Frozen):
    """A pathologist's changes to one analysis. Drawn TLS are numbered on from the machine's."""

    rejected: Numbers = frozenset()
    mature: Numbers = frozenset()
    immature: Numbers = frozenset()
    tls: tuple[Outline, ...] = ()
    tumour: tuple[Outline, ...] = ()
    """Together they replace the machine's tumour bed."""
    left_out: tuple[Outline, ...] = ()
    clinical: Clinical | None = None
    """The facts of the case as a pathologist stated them, in place of the header and the order."""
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
                change = {"clinical": edit.clinical}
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
