"""The PDF of a case: the pooled values, the slides that count, and a list of all its slides."""

import io
from collections.abc import Sequence

from reportlab.platypus import Flowable, Image, KeepTogether, Spacer, Table

from appliance.analysis.tils import HOTTEST_PER_MM2
from appliance.domain.case import CaseResult, ListedSlide, SlideFindings
from appliance.domain.measurements import CATALOGUE, HEADLINES, Measurement
from appliance.domain.version import VersionInfo
from appliance.reports import wording
from appliance.reports.pdf import parts
from appliance.reports.pdf.fonts import QUIET, paragraph
from appliance.reports.pdf.parts import RULE, WIDTH, row, section

PICTURES_IN_ROW = 3
PICTURE_HEIGHT = 125
COLUMNS = ("tumour_area", "til_density", "tls_count", "tls_density")


def case_pdf(case: CaseResult, slides: Sequence[SlideFindings], version: VersionInfo) -> bytes:
    who = case.identity
    counted = ("Slides counted", f"{len(case.counted)} of {len(case.slides)}")
    others = [each for name, each in case.measurements.items() if name not in HEADLINES]
    half = (len(others) + 1) // 2
    tables = [parts.measurement_table(own, WIDTH / 2 - 8) for own in (others[:half], others[half:])]
    story = [
        *parts.heading(who, counted, version, case.analysed_at),
        *parts.facts(case.clinical, case.synthetic),
        parts.headlines(case.measurements),
        Spacer(0, 6),
        row(tables, [WIDTH / 2 + 8, None]),
        paragraph(wording.slides_line(case), 6.5, colour=QUIET),
        *parts.estimates(case.predictions, version.releases),
        *parts.remarks(version),
        *_pictures(case, slides),
        *section("Slides"),
        _list(case.slides),
        Spacer(0, 6),
        *parts.closing(case.measurements, case.models, f"Case {case.id}"),
    ]
    named = ", ".join(
        filter(None, (who.display_name[:60], who.patient_id[:40], who.accession[:40]))
    )
    return parts.document(story, f"{named}. Version {version.number}.")


def _pictures(case: CaseResult, slides: Sequence[SlideFindings]) -> list[Flowable]:
    labels = {slide.id: slide.label for slide in case.slides}
    side = WIDTH / PICTURES_IN_ROW
    cells = [
        [
            paragraph(labels[each.info.id][:40], 7, True),
            Image(io.BytesIO(each.overview_jpeg), side - 6, PICTURE_HEIGHT, "bound", hAlign="LEFT"),
        ]
        for each in slides
    ]
    groups = (cells[n : n + PICTURES_IN_ROW] for n in range(0, len(cells), PICTURES_IN_ROW))
    rows = [row(group, [side] * len(group)) for group in groups]
    key = (
        f"Lymphocytes from none (violet) to {HOTTEST_PER_MM2:,} per mm² (yellow). Grey is left out."
    )
    first = [*section("The slides that count"), paragraph(key, 6.5, colour=QUIET), *rows[:1]]
    return [KeepTogether(first), *rows[1:]] if rows else []


def _list(slides: Sequence[ListedSlide]) -> Flowable:
    headings = ("Slide", "Role", *(CATALOGUE[name].label for name in COLUMNS), "")
    rows = [[paragraph(heading, 6.5, colour=QUIET) for heading in headings]]
    for slide in slides:
        values = ((n, None if slide.not_counted else slide.measurements.get(n)) for n in COLUMNS)
        rows.append(
            [
                paragraph(slide.label, bold=not slide.not_counted),
                paragraph(slide.role.label if slide.role else ""),
                *(paragraph("" if v is None else str(Measurement(n, v))) for n, v in values),
                paragraph(slide.standing, 7),
            ]
        )
    widths = [88.0, 50.0, 48.0, 54.0, 24.0, 52.0]
    style = [*parts.tight(2), ("LINEBELOW", (0, 0), (-1, -1), 0.4, RULE)]
    return Table(rows, [*widths, WIDTH - sum(widths)], style=style, repeatRows=1)
