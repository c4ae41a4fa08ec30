"""One slide: its overview, its measurements and its files."""

from collections.abc import Collection, Sequence
from pathlib import Path

import streamlit as st
from markupsafe import Markup

from appliance.dashboard.markup import badge, noted, notice, table
from appliance.domain.measurements import HEADLINES, Measurement
from appliance.domain.predictions import Prediction
from appliance.domain.regions import RegionKind
from appliance.domain.result import Result, Status
from appliance.reports import folder as files
from appliance.reports.colours import COLOURS
from appliance.reports.picture import (
    FILLED,
    HOTTEST_PER_MM2,
    OUTLINED,
    Layer,
    all_regions,
    draw_overview,
    heat_colours,
)
from appliance.service.running import Service
from appliance.service.tables import SlideRecord

FILLS = (Layer.HEAT, Layer.COMPARTMENTS, Layer.PHENOTYPE)
DOWNLOADS = (files.FHIR, files.SUMMARY, files.REGIONS, files.CELLS)


def show_slide(service: Service, slide_id: str) -> None:
    st.button("← Worklist", on_click=st.query_params.clear, type="tertiary")
    slide = service.store.slide(slide_id)
    if slide is None:
        st.info("There is no such slide.")
        return
    st.html(_heading(slide))
    if slide.report is None:
        _await_report(service, slide_id)
        return
    folder = service.layout.reports / slide.report
    result = _result(folder)
    if result.slide.synthetic:
        st.html(
            notice("This is a synthetic slide. It shows that the appliance works, not how well.")
        )
    if result.status == Status.HELD:
        st.html(notice(slide.message))
        _overview(result, [Layer.LEFT_OUT])
        return
    for column, name in zip(st.columns(len(HEADLINES)), HEADLINES, strict=True):
        headline = result.measurements[name]
        shown = "—" if headline.value is None else str(headline)
        column.metric(headline.definition.label, shown, help=headline.absent_reason, border=True)
    left, right = st.columns([3, 2], gap="large")
    with left:
        _overview(result, _chosen_layers())
    with right:
        _details(result, folder)


@st.fragment(run_every=2)
def _await_report(service: Service, slide_id: str) -> None:
    slide = service.store.slide(slide_id)
    if slide is None or slide.report:
        st.rerun()
    st.html(notice(slide.message or "The slide is in the queue."))


@st.cache_resource(max_entries=4, show_spinner=False)
def _result(folder: Path) -> Result:
    """A report's folder never changes once the store names it."""
    return files.read_result(folder)


def _heading(slide: SlideRecord) -> Markup:
    facts = " · ".join(filter(None, (slide.patient_name, slide.patient_id, slide.accession)))
    return Markup('<h2 style="margin:0">{}</h2><span class="ll-quiet">{}</span> {}').format(
        slide.label, facts, badge(slide.state)
    )


def _chosen_layers() -> list[Layer]:
    with st.container(horizontal=True, vertical_alignment="center"):
        fill = st.segmented_control(
            "Overlay", FILLS, default=Layer.HEAT, label_visibility="collapsed"
        )
        others = [layer for layer in (Layer.OUTLINES, Layer.LEFT_OUT) if st.toggle(layer, True)]
    return [Layer(fill), *others] if fill else others


def _overview(result: Result, layers: Collection[Layer]) -> None:
    st.html(_legend(result, layers))
    st.image(
        draw_overview(result, layers),
        width="stretch" if result.status == Status.ANALYSED else 700,
        output_format="JPEG",
    )


def _legend(result: Result, layers: Collection[Layer]) -> Markup:
    shown: list[RegionKind] = [kind for layer in layers for kind in FILLED.get(layer, ())]
    shown += OUTLINED if Layer.OUTLINES in layers else ()
    present = {region.kind for region in all_regions(result)}
    key = Markup('<span class="ll-key"><i style="background:rgb{}"></i>{}</span>')
    keys = [key.format(COLOURS[kind], kind.value) for kind in shown if kind in present]
    if Layer.HEAT in layers:
        stops = ",".join(f"rgb{tuple(colour)}" for colour in heat_colours()[::51].tolist())
        scale = Markup(
            '<span class="ll-key">0<i style="width:8em;background:linear-gradient(90deg,{})"></i>'
            "{:,} lymphocytes/mm²</span>"
        )
        keys.insert(0, scale.format(stops, HOTTEST_PER_MM2))
    return Markup("<div>{}</div>").format(Markup(" ").join(keys))


def _details(result: Result, folder: Path) -> None:
    measurements, tls, estimates, about = st.tabs(
        ["Measurements", f"TLS ({len(result.tls)})", "Estimates", "Quality and files"]
    )
    measurements.html(
        table(["Measurement", "Value"], map(_measurement_row, result.measurements.values()))
    )
    if result.tls:
        tls.html(table(["TLS", "Area", "Lymphocytes", "Location", "Confidence"], _tls_rows(result)))
    else:
        tls.caption("No TLS was found.")
    estimates.html(Markup().join(map(_estimate, result.predictions.values())))
    about.html(table(["Check", "Finding"], _quality_rows(result)))
    with about.container(horizontal=True):
        for name in DOWNLOADS:
            st.download_button(name, (folder / name).read_bytes, name, on_click="ignore")


def _measurement_row(measurement: Measurement) -> Sequence[object]:
    style = "ll-quiet" if measurement.value is None else "ll-value"
    value = Markup('<span class="{}" style="white-space:nowrap">{}</span>').format(
        style, str(measurement)
    )
    definition = measurement.definition
    return noted(definition.label, measurement.absent_reason or definition.meaning), value


def _estimate(prediction: Prediction) -> Markup:
    """A dashed card, never a row of the measurements' table."""
    lines = [prediction.absent_reason or f"It estimates {prediction.predicts}."]
    if prediction.value is not None and prediction.evidence:
        if prediction.hazard_ratio:
            lines.append(f"Hazard ratio of high against low risk: {prediction.hazard_ratio}.")
        lines += [
            f"Evidence: {prediction.evidence}. {prediction.evidence.meaning}",
            f"{prediction.validation}.",
            *map(str, prediction.drivers),
        ]
    body = Markup().join(Markup("<p>{}</p>").format(line) for line in lines)
    card = Markup('<div class="ll-estimate">{}: <b>{}</b>{}</div>')
    return card.format(prediction.label, str(prediction), body)


def _tls_rows(result: Result) -> list[Sequence[object]]:
    return [
        (
            noted(number, tls.maturity),
            f"{tls.area_um2 / 1e6:.3f} mm²",
            noted(f"{tls.lymphocyte_count:,}", f"{tls.lymphocytes_per_mm2:,.0f} /mm²"),
            noted(tls.location, f"{tls.distance_to_tumour_um:,} µm")
            if tls.location
            else "No tumour",
            f"{tls.aggregate.confidence:.2f}",
        )
        for number, tls in enumerate(result.tls, start=1)
    ]


def _quality_rows(result: Result) -> list[Sequence[object]]:
    quality, slide = result.quality, result.slide
    lost = [
        f"{kind} {area:.2f} mm²" for kind, area in quality.artefact_mm2.items() if area >= 0.005
    ]
    return [
        ("Scan", f"{slide.spacing.x_um:.3f} µm per pixel, {slide.scanner or slide.format}"),
        ("Focal plane", f"{slide.focal_plane} of {slide.focal_planes}"),
        ("Tissue with H&E colours", f"{quality.he_share:.0%}"),
        ("Median nucleus", f"{quality.nucleus_diameter_um:.1f} µm wide"),
        ("Left out", ", ".join(lost) or "Nothing"),
        *(
            (f"Model: {model.task}", noted(model.version, model.provider))
            for model in result.models
        ),
        ("Analysis time", f"{sum(result.timings.values()):.1f} s"),
    ]
