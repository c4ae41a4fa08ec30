"""The PDF of one slide. A long comment shrinks its content, and never makes a second page."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from reportlab.platypus import Flowable, Image, KeepInFrame, Spacer

from appliance.analysis.close_ups import GALLERY_SIZE, gallery
from appliance.analysis.tils import HOTTEST_PER_MM2
from appliance.domain.measurements import HEADLINES
from appliance.domain.predictions import Prediction
from appliance.domain.result import Result
from appliance.domain.version import VersionInfo
from appliance.reports import wording
from appliance.reports.pdf import parts
from appliance.reports.pdf.fonts import QUIET, paragraph
from appliance.reports.pdf.parts import HEIGHT, WIDTH, as_jpeg, row, section
from appliance.reports.picture import OUTLINED, all_regions, draw_close_up, draw_overview
from appliance.results.colours import COLOURS

PICTURE_WIDTH = 305
PICTURE_HEIGHT = 270


@dataclass(frozen=True)
class Page:
    """The one page of a slide's report."""

    result: Result
    version: VersionInfo

    def render(self, shown: Callable[[Prediction], bool]) -> bytes:
        """`shown` says which estimates this copy may carry."""
        result = self.result
        who = result.slide.identity
        checks = wording.quality_rows(result.quality, result.slide)
        others = [each for name, each in result.measurements.items() if name not in HEADLINES]
        table = parts.measurement_table(others, WIDTH - PICTURE_WIDTH - 12)
        story = [
            *parts.heading(who, ("Slide", who.container_id), self.version, result.analysed_at),
            *parts.facts(result.clinical, result.slide.synthetic),
            parts.headlines(result.measurements),
            Spacer(0, 8),
            row([self._overview(), table], [PICTURE_WIDTH + 12, None]),
            *self._gallery(),
            *parts.estimates(result.predictions, shown),
            *parts.remarks(self.version),
            *section("Quality"),
            paragraph(" ".join(f"{name}: {finding}." for name, finding in checks.items())),
            *parts.closing(result.measurements, result.models, f"Slide {result.slide.id}"),
        ]
        return parts.document([KeepInFrame(WIDTH, HEIGHT, story, mode="shrink", fakeWidth=False)])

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
            *([row(keys, widths, *swatches, indent)] if kinds else []),
            paragraph(
                f"Lymphocytes from none (violet) to {HOTTEST_PER_MM2:,} per mm² (yellow)."
                " Grey is left out.",
                6.5,
                colour=QUIET,
            ),
        ]

    def _gallery(self) -> list[Flowable]:
        shown = gallery(self.result.tls)
        total = len(self.result.tls)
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
        return [*section(f"Tertiary lymphoid structures{which}"), row(cells, [side] * len(cells))]

    @cached_property
    def _overview_jpeg(self) -> tuple[bytes, tuple[int, int]]:
        picture = draw_overview(self.result)
        return as_jpeg(picture), picture.size

    @cached_property
    def _close_up_jpegs(self) -> list[bytes]:
        return [as_jpeg(draw_close_up(self.result, tls)) for tls in gallery(self.result.tls)]
