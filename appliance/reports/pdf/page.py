"""The layout. A long comment shrinks the page's content, and never spills onto a second."""

import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from PIL.Image import Image as Picture
from reportlab import rl_config
from reportlab.lib.pagesizes import A4
from reportlab.platypus import Flowable, Image, KeepInFrame, SimpleDocTemplate, Spacer, Table

import appliance
from appliance.analysis.exhibits import GALLERY_SIZE, gallery
from appliance.analysis.tils import HOTTEST_PER_MM2
from appliance.domain.edition import Edition
from appliance.domain.measurements import HEADLINES
from appliance.domain.predictions import Prediction
from appliance.domain.result import DISCLAIMER, Result
from appliance.reports import wording
from appliance.reports.colours import COLOURS
from appliance.reports.pdf.lettering import QUIET, paragraph
from appliance.reports.picture import OUTLINED, all_regions, draw_close_up, draw_overview

MARGIN = 30
WIDTH, HEIGHT = A4[0] - 2 * MARGIN - 12, A4[1] - 2 * MARGIN - 12
PICTURE_WIDTH, PICTURE_HEIGHT = 305, 270
BRAND, WARNING, ESTIMATE, RULE = "#0f6e84", "#9a4a00", "#6b5b9e", "#d9dee3"
SIDES = ("LEFT", "RIGHT", "TOP", "BOTTOM")
TITLE = "Immune response on H&E"


@dataclass(frozen=True)
class Page:
    result: Result
    edition: Edition

    def render(self, shown: Callable[[Prediction], bool]) -> bytes:
        """`shown` says which estimates this copy may carry."""
        rl_config.useA85 = 0  # Without its C extension, it takes longer than all else.
        file = io.BytesIO()
        margins: dict[str, Any] = {f"{side.lower()}Margin": MARGIN for side in SIDES}
        document = SimpleDocTemplate(file, pagesize=A4, title=TITLE, author="LymphLens", **margins)
        story = [
            *self._heading(),
            self._headlines(),
            Spacer(0, 8),
            _row([self._overview(), self._measurements()], [PICTURE_WIDTH + 12, None]),
            *self._gallery(),
            *self._estimates(shown),
            *self._closing(),
        ]
        document.build([KeepInFrame(WIDTH, HEIGHT, story, mode="shrink", fakeWidth=False)])
        return file.getvalue()

    def _heading(self) -> list[Flowable]:
        slide, edition = self.result.slide, self.edition
        who, issued = slide.identity, edition.issued_at or self.result.analysed_at
        status = f"{edition.status.capitalize()}, version {edition.number}"
        stamp = [
            paragraph(status, 11, True, BRAND, right=True)
            if edition.is_signed
            else paragraph("Preliminary: not signed", 11, True, WARNING, right=True),
            paragraph(
                f"{f'Signed by {edition.signer}, ' if edition.signer else ''}"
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
            "Slide": who.container_id,
        }
        cells = [
            [paragraph(name, 6.5, colour=QUIET), paragraph(value[:300] or "Not stated", 9, True)]
            for name, value in facts.items()
        ]
        return [
            _row([paragraph(TITLE, 17, True), stamp], [290, None]),
            Spacer(0, 6),
            _row(cells, [140, 100, 75, 100, None], ("LINEABOVE", (0, 0), (-1, 0), 1.2, BRAND)),
            paragraph(f"{wording.clinical_line(self.result.clinical)}.", 8),
            *([paragraph(wording.SYNTHETIC, 8, True, WARNING)] if slide.synthetic else []),
            Spacer(0, 7),
        ]

    def _headlines(self) -> Flowable:
        cells = [
            [
                paragraph(each.definition.label, 7, colour=QUIET),
                paragraph(str(each), 11, each.value is not None),
            ]
            for each in (self.result.measurements[name] for name in HEADLINES)
        ]
        return _row(
            cells,
            [WIDTH / len(cells)] * len(cells),
            ("BACKGROUND", (0, 0), (-1, 0), "#eef4f6"),
            ("LEFTPADDING", (0, 0), (-1, 0), 6),
            ("BOTTOMPADDING", (0, 0), (-1, 0), 5),
        )

    def _overview(self) -> list[Flowable]:
        jpeg, (width, height) = self._overview_jpeg
        scale = min(PICTURE_WIDTH / width, PICTURE_HEIGHT / height)
        present = {region.kind for region in all_regions(self.result)}
        kinds = [kind for kind in OUTLINED if kind in present]
        keys = [part for kind in kinds for part in (Spacer(0, 0), paragraph(kind.value, 6.5))]
        swatches = [
            ("BACKGROUND", (2 * n, 0), (2 * n, 0), [c / 255 for c in COLOURS[kind]])
            for n, kind in enumerate(kinds)
        ]
        indent = ("LEFTPADDING", (0, 0), (-1, 0), 2)
        widths = [width for kind in kinds for width in (12, 12 + 3.1 * len(kind))]
        return [
            Image(io.BytesIO(jpeg), width * scale, height * scale, hAlign="LEFT"),
            Spacer(0, 3),
            *([_row(keys, widths, *swatches, indent)] if kinds else []),
            paragraph(
                f"Lymphocytes from none (violet) to {HOTTEST_PER_MM2:,} per mm² (yellow)."
                " Grey is left out.",
                6.5,
                colour=QUIET,
            ),
        ]

    def _measurements(self) -> Flowable:
        rows = [
            [
                paragraph(each.definition.label),
                paragraph(str(each), bold=each.value is not None, right=True),
            ]
            for name, each in self.result.measurements.items()
            if name not in HEADLINES
        ]
        style = [*_tight(2.6), ("LINEBELOW", (0, 0), (-1, -1), 0.4, RULE)]
        return Table(rows, [WIDTH - PICTURE_WIDTH - 96, 84], style=style)

    def _gallery(self) -> list[Flowable]:
        shown, total = gallery(self.result.tls), len(self.result.tls)
        if not shown:
            return []
        side = WIDTH / GALLERY_SIZE
        cells = [
            [
                Image(io.BytesIO(jpeg), side - 5, side - 5, hAlign="LEFT"),
                paragraph(f"TLS {tls.number}: {tls.area_um2 / 1e6:.3f} mm²", 6.5, True),
                paragraph(", ".join(filter(None, (tls.maturity, tls.location))), 6.5, colour=QUIET),
            ]
            for tls, jpeg in zip(shown, self._close_up_jpegs, strict=True)
        ]
        which = f": the {len(shown)} largest of {total}" if total > len(shown) else ""
        return [*_section(f"Tertiary lymphoid structures{which}"), _row(cells, [side] * len(cells))]

    def _estimates(self, shown: Callable[[Prediction], bool]) -> list[Flowable]:
        cards = [
            [
                paragraph(f"{each.label}: {each}", 8, True, ESTIMATE),
                paragraph(" ".join(wording.estimate_lines(each)), 6.5, colour=QUIET),
            ]
            if shown(each) or each.value is None
            else [paragraph(f"{each.label}: not released", 8, True, ESTIMATE)]
            for each in self.result.predictions.values()
        ]
        if not cards:
            return []
        frame = ("BOX", (0, 0), (-1, 0), 0.8, ESTIMATE, None, (3, 2))
        padding = [(f"{side}PADDING", (0, 0), (-1, 0), 5) for side in SIDES]
        return [
            *_section("Estimates, not measurements"),
            _row(cards, [WIDTH / len(cards)] * len(cards), frame, *padding),
        ]

    def _closing(self) -> list[Flowable]:
        result, remarks = self.result, self.edition.remarks
        checks = wording.quality_rows(result.quality, result.slide)
        reasons = dict.fromkeys(each.absent_reason for each in result.measurements.values())
        models = ", ".join(f"{m.task} {m.version} ({m.sha256[:8]})" for m in result.models)
        providers = ", ".join(sorted({model.provider for model in result.models}))
        return [
            *(_section("Pathologist") if remarks else []),
            *(paragraph(remark, 8) for remark in remarks),
            *_section("Quality"),
            paragraph(" ".join(f"{name}: {finding}." for name, finding in checks.items())),
            *(paragraph(f"Not measured: {reason}") for reason in reasons if reason),
            Spacer(0, 8),
            paragraph(
                f"LymphLens {appliance.__version__} on {providers}. Models: {models}."
                f" Report {result.slide.id}.",
                6.5,
                colour=QUIET,
            ),
            paragraph(DISCLAIMER, 7.5, True),
        ]

    @cached_property
    def _overview_jpeg(self) -> tuple[bytes, tuple[int, int]]:
        picture = draw_overview(self.result)
        return _jpeg(picture), picture.size

    @cached_property
    def _close_up_jpegs(self) -> list[bytes]:
        return [_jpeg(draw_close_up(self.result, tls)) for tls in gallery(self.result.tls)]


def _section(title: str) -> list[Flowable]:
    return [Spacer(0, 8), paragraph(title, 9, True, BRAND), Spacer(0, 2)]


def _row(cells: list[Any], widths: Sequence[float | None], *style: Any) -> Table:
    """A width of None takes what is left of the page."""
    rest = WIDTH - sum(filter(None, widths))
    return Table([cells], [w or rest for w in widths], style=[*_tight(2), *style], hAlign="LEFT")


def _tight(padding: float) -> list[Any]:
    sides = {"LEFT": 0, "RIGHT": 0, "TOP": padding, "BOTTOM": padding}
    paddings = [(f"{side}PADDING", (0, 0), (-1, -1), amount) for side, amount in sides.items()]
    return [("VALIGN", (0, 0), (-1, -1), "TOP"), *paddings]


def _jpeg(picture: Picture) -> bytes:
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=82)
    return file.getvalue()
