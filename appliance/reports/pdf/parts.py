"""The parts that the PDF of a slide and that of a case share."""

import io
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import Any

from PIL.Image import Image as Picture
from reportlab.lib.pagesizes import A4
from reportlab.platypus import Flowable, SimpleDocTemplate, Spacer, Table

import appliance
from appliance.domain.measurements import HEADLINES, Measurement
from appliance.domain.predictions import Prediction
from appliance.domain.result import DISCLAIMER, ModelUsed
from appliance.domain.slide import Clinical, Identity
from appliance.domain.version import VersionInfo
from appliance.reports import wording
from appliance.reports.pdf.fonts import QUIET, paragraph
from appliance.slides.libraries import configure_libraries

MARGIN = 30
WIDTH = A4[0] - 2 * MARGIN - 12
HEIGHT = A4[1] - 2 * MARGIN - 12
BRAND = "#0f6e84"
WARNING = "#9a4a00"
ESTIMATE = "#6b5b9e"
RULE = "#d9dee3"
SIDES = ("LEFT", "RIGHT", "TOP", "BOTTOM")
TITLE = "Immune response on H&E"


def document(story: list[Flowable], footer: str = "") -> bytes:
    """The PDF. With a footer, each page has it and its number."""

    def sign_page(canvas: Any, _: object) -> None:
        if footer:
            line = paragraph(f"{footer} Page {canvas.getPageNumber()}.", 6.5, colour=QUIET)
            line.wrapOn(canvas, WIDTH, MARGIN)
            line.drawOn(canvas, MARGIN + 6, MARGIN / 2)

    configure_libraries()
    file = io.BytesIO()
    margins: dict[str, Any] = {f"{side.lower()}Margin": MARGIN for side in SIDES}
    template = SimpleDocTemplate(file, pagesize=A4, title=TITLE, author="LymphLens", **margins)
    template.build(story, onFirstPage=sign_page, onLaterPages=sign_page)
    return file.getvalue()


def heading(
    who: Identity, last: tuple[str, str], version: VersionInfo, analysed_at: datetime
) -> list[Flowable]:
    """The title, the status and the patient. `last` is one more label with its text."""
    issued = version.issued_at or analysed_at
    status = f"{version.status.capitalize()}, version {version.number}"
    stamp = [
        paragraph(status, 11, True, BRAND, right=True)
        if version.is_signed
        else paragraph("Preliminary: not signed", 11, True, WARNING, right=True),
        paragraph(
            f"{f'Signed by {version.signer}, ' if version.signer else ''}"
            f"{issued:%Y-%m-%d %H:%M} UTC",
            colour=QUIET,
            right=True,
        ),
    ]
    born = ", ".join(filter(None, (str(who.birth_date or ""), who.sex)))
    facts = {
        "Patient": who.display_name,
        "Patient id": who.patient_id,
        "Born, sex": born,
        "Accession": who.accession,
        last[0]: last[1],
    }
    cells = [
        [paragraph(name, 6.5, colour=QUIET), paragraph(value[:300] or "Not stated", 9, True)]
        for name, value in facts.items()
    ]
    return [
        row([paragraph(TITLE, 17, True), stamp], [290, None]),
        Spacer(0, 6),
        row(cells, [140, 100, 75, 100, None], ("LINEABOVE", (0, 0), (-1, 0), 1.2, BRAND)),
    ]


def facts(clinical: Clinical, synthetic: bool) -> list[Flowable]:
    return [
        paragraph(f"{wording.clinical_line(clinical)}.", 8),
        *([paragraph(wording.SYNTHETIC, 8, True, WARNING)] if synthetic else []),
        Spacer(0, 7),
    ]


def headlines(measurements: Mapping[str, Measurement]) -> Flowable:
    cells = [
        [
            paragraph(each.definition.label, 7, colour=QUIET),
            paragraph(str(each), 11, each.value is not None),
        ]
        for each in (measurements[name] for name in HEADLINES)
    ]
    return row(
        cells,
        [WIDTH / len(cells)] * len(cells),
        ("BACKGROUND", (0, 0), (-1, 0), "#eef4f6"),
        ("LEFTPADDING", (0, 0), (-1, 0), 6),
        ("BOTTOMPADDING", (0, 0), (-1, 0), 5),
    )


def measurement_table(measurements: Sequence[Measurement], width: float) -> Flowable:
    rows = [
        [
            paragraph(each.definition.label),
            paragraph(str(each), bold=each.value is not None, right=True),
        ]
        for each in measurements
    ]
    style = [*tight(2.6), ("LINEBELOW", (0, 0), (-1, -1), 0.4, RULE)]
    return Table(rows, [width - 84, 84], style=style)


def estimates(
    predictions: Mapping[str, Prediction], shown: Callable[[Prediction], bool]
) -> list[Flowable]:
    cards = [
        [
            paragraph(f"{each.label}: {each}", 8, True, ESTIMATE),
            paragraph(" ".join(wording.estimate_lines(each)), 6.5, colour=QUIET),
        ]
        if shown(each) or each.value is None
        else [paragraph(f"{each.label}: not released", 8, True, ESTIMATE)]
        for each in predictions.values()
    ]
    if not cards:
        return []
    frame = ("BOX", (0, 0), (-1, 0), 0.8, ESTIMATE, None, (3, 2))
    padding = [(f"{side}PADDING", (0, 0), (-1, 0), 5) for side in SIDES]
    return [
        *section("Estimates, not measurements"),
        row(cards, [WIDTH / len(cards)] * len(cards), frame, *padding),
    ]


def remarks(version: VersionInfo) -> list[Flowable]:
    lines = [paragraph(remark, 8) for remark in version.remarks]
    return [*section("Pathologist"), *lines] if lines else []


def closing(
    measurements: Mapping[str, Measurement], used: Sequence[ModelUsed], about: str
) -> list[Flowable]:
    """Why values are absent, what made the report, and its id, which `about` gives."""
    reasons = dict.fromkeys(each.absent_reason for each in measurements.values())
    models = ", ".join(f"{m.task} {m.version} ({m.sha256[:8]})" for m in used)
    providers = ", ".join(sorted({model.provider for model in used}))
    origin = f"LymphLens {appliance.__version__} on {providers}. Models: {models}. {about}."
    return [
        *(paragraph(f"Not measured: {reason}") for reason in reasons if reason),
        Spacer(0, 8),
        paragraph(origin, 6.5, colour=QUIET),
        paragraph(DISCLAIMER, 7.5, True),
    ]


def section(title: str) -> list[Flowable]:
    return [Spacer(0, 8), paragraph(title, 9, True, BRAND), Spacer(0, 2)]


def row(cells: list[Any], widths: Sequence[float | None], *style: Any) -> Table:
    """A width of None takes what is left of the page."""
    rest = WIDTH - sum(filter(None, widths))
    return Table([cells], [w or rest for w in widths], style=[*tight(2), *style], hAlign="LEFT")


def tight(padding: float) -> list[Any]:
    sides = {"LEFT": 0, "RIGHT": 0, "TOP": padding, "BOTTOM": padding}
    paddings = [(f"{side}PADDING", (0, 0), (-1, -1), amount) for side, amount in sides.items()]
    return [("VALIGN", (0, 0), (-1, -1), "TOP"), *paddings]


def as_jpeg(picture: Picture) -> bytes:
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=82)
    return file.getvalue()
