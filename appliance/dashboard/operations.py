"""How the appliance is doing: queue, workers, deliveries, models and the audit trail."""

from datetime import timedelta

import numpy as np
import streamlit as st
from markupsafe import Markup

from appliance.dashboard import markup
from appliance.dashboard.components import clickable
from appliance.dashboard.context import PageContext, pending_problem
from appliance.inference.packs import CARD
from appliance.inference.registry import Registry
from appliance.service.access.roles import Permission
from appliance.service.monitoring.status import SiteStatus, disk_bytes
from appliance.service.queries.statistics import Statistics
from appliance.service.store.database import now
from appliance.service.store.lifecycle import Delivery, State
from appliance.service.store.site import Site

REFRESH_S = 5
ROWS_SHOWN = 25


def show_operations(context: PageContext) -> None:
    if problem := pending_problem():
        st.html(markup.notice(problem))
    _live(context)
    _models(Registry(context.service.site.settings.models))
    if context.who().may(Permission.ADMINISTER):
        _audit(context.service.site)


@st.fragment(run_every=REFRESH_S)
def _live(context: PageContext) -> None:
    who = context.who()
    site = context.service.site
    status = SiteStatus.of(site)
    statistics = Statistics(site.database, now() - timedelta(days=1))
    st.html(markup.title("Queue and turnaround") + _figures(status, statistics, site))
    left, right = st.columns(2, gap="large")
    left.html(markup.title("Workers") + _workers(status))
    with right:
        st.html(markup.title("Deliveries") + _outboxes(status))
        if stuck := _undelivered(statistics, who.may(Permission.STEER)):
            context.follow(clickable(stuck, "undelivered"))


def _figures(status: SiteStatus, statistics: Statistics, site: Site) -> Markup:
    runs = statistics.runs()
    (free, total) = disk_bytes(site)
    waits = [run.turnaround_s for run in runs if run.turnaround_s is not None]
    median, slow = map(markup.duration, np.percentile(waits, (50, 95))) if waits else ("—", "—")
    speed = (
        f"{sum(r.tissue_mm2 for r in runs) / sum(r.seconds for r in runs):.1f} mm²/s"
        if runs
        else "—"
    )
    queued = status.states[State.QUEUED]
    return markup.tiles(
        (
            (
                "Queued",
                f"{queued:,}",
                queued and f"The oldest for {markup.duration(status.queue_age_s)}",
            ),
            ("Analysing", status.states[State.ANALYSING], ""),
            ("Failed", f"{status.states[State.FAILED]:,}", ""),
            ("Turnaround, median", median, "Last 24 hours"),
            ("Turnaround, 95th percentile", slow, "Last 24 hours"),
            ("Speed", speed, "Of one worker"),
            (
                "Disk free",
                f"{free / 1e9:,.0f} GB",
                f"Of {total / 1e9:,.0f} GB" if site.layout.has_room else "Intake has stopped",
            ),
        )
    )


def _workers(status: SiteStatus) -> Markup:
    rows = []
    for worker in status.workers:
        models = worker.facts["models"]
        gpus = worker.facts["gpus"]
        providers = ", ".join(sorted({model["provider"] for model in models}))
        loads = "; ".join(
            f"{gpu['name']}: {gpu['load']:.0%} busy, {gpu['used_bytes'] / 1e9:.1f} GB"
            for gpu in gpus
        )
        packs = ", ".join(f"{model['task']} {model['version']}" for model in models)
        rows.append((worker.name, markup.noted(providers, loads or "No GPU"), packs))
    if not rows:
        return markup.notice("No worker is alive, so no slide is analysed.")
    return markup.table(["Worker", "Device", "Models"], rows)


def _outboxes(status: SiteStatus) -> Markup:
    if not status.outboxes:
        return markup.empty("No FHIR server or PACS is configured, so reports stay here.")
    delivered = status.counters["deliveries"]
    rows = (
        (
            to.upper(),
            f"{delivered.get((to, Delivery.DELIVERED), 0):,.0f}",
            f"{delivered.get((to, Delivery.UNMATCHED), 0):,.0f}",
            box.pending,
            box.rejected,
        )
        for to, box in status.outboxes.items()
    )
    return markup.table(["Destination", "Delivered", "On no chart", "Pending", "Rejected"], rows)


def _undelivered(statistics: Statistics, may_steer: bool) -> Markup:
    button = Markup('<button data-action="retry" data-case="{}">Try again</button>')
    rows = [
        (
            markup.noted(
                markup.case_link(case, case.accession or "Case"),
                f"Version {p.number} to {p.destination.upper()}",
            ),
            markup.badge(p.state, "bad" if p.state == Delivery.REJECTED else ""),
            (button.format(case.id) if may_steer else Markup()) + p.message,
        )
        for p, case in statistics.undelivered(ROWS_SHOWN)
    ]
    return markup.table([], rows) if rows else Markup()


def _models(registry: Registry) -> None:
    st.html(markup.title("Models in use"))
    active = registry.active()
    packs = {pack.id: pack for pack in registry.packs() if pack.id in active}
    if chosen := st.pills("Model card", packs, label_visibility="collapsed"):
        card = packs[chosen].folder / CARD
        with st.container(border=True):
            st.markdown(
                card.read_text("utf-8") if card.exists() else "This pack has no card.",
                anchors=False,
            )


def _audit(site: Site) -> None:
    st.html(markup.title("Audit trail", f"The latest {ROWS_SHOWN} entries."))
    with st.container(horizontal=True):
        is_asked = st.button("Verify the whole trail")
        st.link_button("As FHIR AuditEvent", "/fhir/AuditEvent", icon=":material/download:")
    if is_asked:
        st.html(markup.notice(str(site.audit.verify())))
    link = Markup('<a href="/case?id={0}">{0:.8}</a>')
    rows = (
        (
            e.number,
            markup.local(e.at),
            e.account,
            e.action,
            e.slide_id and link.format(e.slide_id),
            e.detail[:80],
        )
        for e in site.audit.latest(ROWS_SHOWN)
    )
    st.html(markup.table(["Entry", "Time", "Account", "Action", "Slide or case", "Detail"], rows))
