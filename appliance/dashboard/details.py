"""The tables beside the viewer."""

from collections.abc import Sequence

from markupsafe import Markup

from appliance.dashboard import markup
from appliance.domain.edition import ReportStatus
from appliance.domain.measurements import HEADLINES, Measurement
from appliance.reports import folder as files
from appliance.reports.summary import Summary
from appliance.reports.wording import quality_rows
from appliance.service.cases import CaseSummary
from appliance.service.lifecycle import Delivery
from appliance.service.tables import Parcel, SlideRecord, Version

DOWNLOADS = (files.PDF, files.FHIR, files.SUMMARY, files.REGIONS, files.CELLS)
TONES = {Delivery.DELIVERED: "good", Delivery.REJECTED: "bad"}


def headlines(summary: Summary, machine: Summary) -> Markup:
    now, own = summary.as_measurements(), machine.as_measurements()
    return markup.tiles(
        (now[name].definition.label, markup.value(now[name]), _before(now[name], own[name]))
        for name in HEADLINES
    )


def measurements(summary: Summary, machine: Summary) -> Markup:
    own = machine.as_measurements()
    rows = (
        (
            markup.noted(each.definition.label, each.absent_reason or each.definition.meaning),
            markup.noted(markup.value(each), _before(each, own[name])),
        )
        for name, each in summary.as_measurements().items()
    )
    return markup.table([], rows, "ll-figures")


def tls(summary: Summary) -> Markup:
    rows = [
        (
            markup.noted(f"TLS {row.number}", row.maturity),
            markup.noted(f"{row.lymphocyte_count:,}", f"{row.lymphocytes_per_mm2:,.0f} /mm²"),
            markup.noted(row.location, f"{row.distance_to_tumour_um:,.0f} µm")
            if row.location
            else "—",
        )
        for row in summary.tls
    ]
    return markup.table(["Structure", "Lymphocytes", "Location"], rows) if rows else Markup()


def case(summary: CaseSummary) -> Markup:
    highest = summary.highest_tls_density()
    rows = [(f"Pooled {_lowered(m.definition.label)}", markup.value(m)) for m in summary.pooled()]
    rows.append(("Highest TLS density", markup.value(highest)))
    lead = (
        f"Over {', '.join(slide.label for slide in summary.slides) or 'no slide'}, signed or not."
    )
    return markup.title("The whole case", lead) + markup.table([], rows, "ll-figures")


def history(slide: SlideRecord, versions: Sequence[Version], parcels: Sequence[Parcel]) -> Markup:
    address = f"/api/slides/{slide.id}/files"
    rows = []
    for version in reversed(versions):
        told = (version.signer, markup.local(version.issued_at), version.reason)
        heading = Markup("<b>{}. {}</b>").format(version.number, version.status.capitalize())
        sent = Markup().join(
            markup.badge(f"{each.destination.upper()} {each.state}", TONES.get(each.state, ""))
            for each in parcels
            if each.number == version.number
        )
        name, label = (
            (files.FHIR, "FHIR") if version.status == ReportStatus.WITHDRAWN else (files.PDF, "PDF")
        )
        link = markup.links({label: f"{address}/{name}?version={version.number}"})
        rows.append((markup.noted(heading, ", ".join(filter(None, told))) + sent, link))
    issued = markup.title("Versions", "" if rows else "None has been issued.") + markup.table(
        [], rows
    )
    if not slide.report:
        return issued
    own = markup.links({name: f"{address}/{name}" for name in DOWNLOADS})
    return issued + markup.title("The machine's own result") + own


def quality(summary: Summary) -> Markup:
    rows: list[tuple[str, object]] = [
        *quality_rows(summary.quality, summary.slide).items(),
        *((f"Model: {m.task}", markup.noted(m.version, m.provider)) for m in summary.models),
        ("Analysis time", f"{sum(summary.timings.values()):.1f} s"),
    ]
    return markup.title("Quality") + markup.table([], rows)


def _before(now: Measurement, own: Measurement) -> str:
    return f"Machine: {own}" if str(now) != str(own) else ""


def _lowered(label: str) -> str:
    return label if label.startswith("TIL") else label[0].lower() + label[1:]
