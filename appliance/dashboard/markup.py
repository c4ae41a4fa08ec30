"""The HTML that the pages share. Every value passes through `Markup.format`, which escapes it."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime

from markupsafe import Markup

from appliance.domain.edition import ReportStatus
from appliance.domain.measurements import Measurement
from appliance.service.lifecycle import SIGNED, TROUBLED, Delivery, Match, State
from appliance.service.tables import Parcel, SlideRecord


def each(template: str, items: Iterable[object]) -> Markup:
    return Markup().join(Markup(template).format(item) for item in items)


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], style: str = "") -> Markup:
    head = Markup("<thead><tr>{}</tr></thead>").format(each("<th>{}</th>", headings))
    body = each("<tr>{}</tr>", (each("<td>{}</td>", row) for row in rows))
    return Markup('<table class="ll {}">{}<tbody>{}</tbody></table>').format(
        style, head if headings else "", body
    )


def noted(text: object, note: object) -> Markup:
    return Markup("{}<small>{}</small>").format(text, note or "")


def notice(text: str) -> Markup:
    return Markup('<div class="ll-notice" role="status">{}</div>').format(text)


def empty(text: str) -> Markup:
    return Markup('<div class="ll-empty">{}</div>').format(text)


def title(text: str, lead: str = "") -> Markup:
    return Markup('<div class="ll-title">{}</div><p>{}</p>').format(text, lead)


def links(targets: Mapping[str, str]) -> Markup:
    anchors = (
        Markup('<a href="{}" download>{}</a>').format(to, text) for text, to in targets.items()
    )
    return Markup('<div class="ll-links">{}</div>').format(Markup().join(anchors))


def slide_link(slide: SlideRecord, is_current: bool = False) -> Markup:
    return Markup(
        '<a href="/case?slide={0}" data-action="open" data-slide="{0}" aria-current="{1}">{2}</a>'
    ).format(slide.id, str(is_current).lower(), slide.label)


def tiles(figures: Iterable[tuple[str, object, object]]) -> Markup:
    """Each has a label, a value and a note."""
    tile = Markup('<div class="ll-tile"><span>{}</span><b>{}</b><small>{}</small></div>')
    inner = Markup().join(tile.format(label, value, note or "") for label, value, note in figures)
    return Markup('<div class="ll-tiles">{}</div>').format(inner)


def value(measurement: Measurement) -> Markup:
    if measurement.value is None:
        absent = Markup('<i class="ll-absent" title="{}">not measured</i>')
        return absent.format(measurement.absent_reason)
    return Markup("{}").format(str(measurement))


def local(moment: datetime) -> str:
    return f"{moment.replace(tzinfo=UTC).astimezone():%Y-%m-%d %H:%M}"


def duration(seconds: float) -> str:
    for unit, length in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} s"


def badge(text: str, tone: str = "") -> Markup:
    return Markup('<span class="ll-badge ll-{}">{}</span>').format(
        tone, text[:1].upper() + text[1:]
    )


def badges(slide: SlideRecord, parcels: Iterable[Parcel]) -> Markup:
    """Where the slide and its report stand."""
    is_analysed, states = slide.state == State.ANALYSED, {parcel.state for parcel in parcels}
    is_signed, is_held = slide.status in SIGNED, is_analysed and slide.match == Match.CONFLICT
    tone = "bad" if slide.state in (State.FAILED, State.REFUSED) else "warn"
    shown = (
        (not is_analysed, slide.state, tone if slide.state in TROUBLED else ""),
        (is_held, "report held", "warn"),
        (
            is_analysed and not is_held and slide.status == ReportStatus.PRELIMINARY,
            "to review",
            "open",
        ),
        (is_signed, "signed" if slide.status == ReportStatus.FINAL else slide.status, "good"),
        (slide.status == ReportStatus.WITHDRAWN, "withdrawn", ""),
        (slide.status != ReportStatus.PRELIMINARY and slide.is_changed, "changed since", "warn"),
        (Delivery.PENDING in states, "sending", ""),
        (Delivery.REJECTED in states, "delivery rejected", "bad"),
        (slide.urgent and not is_signed, "urgent", "bad"),
        *((True, flag, "flag") for flag in slide.flags),
    )
    return Markup().join(badge(text, tone) for applies, text, tone in shown if applies)
