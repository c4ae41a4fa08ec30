"""One slide of a case: the viewer, and beside it the numbers and the review."""

from collections.abc import Sequence
from functools import partial

import streamlit as st
from markupsafe import Markup

from appliance.dashboard import details, markup, review
from appliance.dashboard.components import clickable
from appliance.dashboard.estimates import estimate_cards
from appliance.dashboard.viewer.component import show_viewer
from appliance.dashboard.visit import Visit, pending_problem
from appliance.dashboard.worklist import case_table, progress, trouble
from appliance.domain.edition import ReportStatus
from appliance.domain.result import DISCLAIMER
from appliance.reports.wording import SYNTHETIC
from appliance.service.access.roles import Permission
from appliance.service.cases import CaseSummary
from appliance.service.lifecycle import UNDER_WAY, Delivery, State
from appliance.service.tables import Parcel, SlideRecord

WATCH_S = 2
MOST_CHOICES = 20


def show_case(visit: Visit) -> None:
    service, who = visit.service, visit.who()
    if "slide" not in st.query_params:
        _choose(visit)
        return
    slide = service.worklist.slide(st.query_params["slide"])
    service.site.audit.visit(who.name, slide.id)
    siblings, parcels = service.worklist.case(slide.case_id), service.worklist.parcels([slide.id])
    with st.container(horizontal=True, vertical_alignment="center"):
        if st.button("Worklist", icon=":material/arrow_back:", type="tertiary"):
            visit.go("worklist")
        st.html(_heading(slide, parcels))
        review.show_actions(visit, slide, parcels)
        following = service.worklist.next_to_review(slide)
        if (
            st.button("Next", disabled=following is None, help="The next slide to review")
            and following
        ):
            visit.go("case", slide=following.id)
    left, right = st.columns([7, 3], gap="small")
    # The viewer goes first, since the numbers may have to wait for the cells to load.
    with left:
        if slide.report:
            editable = who.may(Permission.REVIEW) and slide.state == State.ANALYSED
            evidence = service.drafts.evidence(slide)
            show_viewer(slide, evidence, editable, partial(review.save, visit, slide.id))
        else:
            st.html(markup.empty(trouble(slide) or progress(slide)))
    with right, st.container(key="panel", gap="small"):
        _panel(visit, slide, siblings, parcels)
        st.caption(DISCLAIMER)
        _watch(visit, slide.id, _marks(slide, parcels))


def _choose(visit: Visit) -> None:
    """Where a link by accession found no case, or more than one."""
    worklist = visit.service.worklist
    chosen = map(worklist.slide, st.query_params.get_all("choice")[:MOST_CHOICES])
    if slides := [slide for each in chosen for slide in worklist.case(each.case_id)]:
        visit.service.site.audit.visit(visit.who().name)
        st.html(markup.notice("Several patients have this accession. Choose the right one."))
        visit.follow(clickable(case_table(slides, [], may_steer=False), "choices"))
    else:
        st.html(markup.empty("No slide of this case has arrived."))


def _heading(slide: SlideRecord, parcels: Sequence[Parcel]) -> Markup:
    born = slide.birth_date and f"born {slide.birth_date}"
    facts = " · ".join(filter(None, (slide.patient_id, born, slide.accession)))
    return Markup(
        '<div class="ll-heading"><h2>{}</h2><span><b>{}</b> <span class="ll-quiet">{}</span></span>'
        "<div>{}</div></div>"
    ).format(slide.label, slide.patient_name, facts, markup.badges(slide, parcels))


def _panel(
    visit: Visit, slide: SlideRecord, siblings: Sequence[SlideRecord], parcels: Sequence[Parcel]
) -> None:
    service, versions = visit.service, visit.service.worklist.versions(slide.id)
    if len(siblings) > 1:
        chips = Markup().join(markup.slide_link(each, each.id == slide.id) for each in siblings)
        visit.follow(
            clickable(Markup('<nav class="ll-siblings">{}</nav>').format(chips), "siblings")
        )
    if notices := Markup().join(map(markup.notice, _notices(visit, slide, parcels))):
        st.html(notices)
    if slide.state != State.ANALYSED:
        if slide.report:
            st.html(details.quality(service.drafts.evidence(slide).summary))
        if versions:
            st.html(details.history(slide, versions, parcels))
        return
    machine, summary = service.drafts.evidence(slide).summary, service.drafts.shown(slide)
    st.html(details.headlines(summary, machine))
    names = ["Review", "Numbers", "Estimates", *(["Case"] if len(siblings) > 1 else []), "Record"]
    tabs = dict(zip(names, st.tabs(names), strict=True))
    with tabs["Review"]:
        review.show_form(visit, slide, summary)
    tabs["Numbers"].html(details.measurements(summary, machine) + details.tls(summary))
    tabs["Estimates"].html(estimate_cards(summary, service.site.settings))
    if "Case" in tabs:
        tabs["Case"].html(details.case(CaseSummary.of(siblings)))
    tabs["Record"].html(details.history(slide, versions, parcels) + details.quality(machine))


def _notices(visit: Visit, slide: SlideRecord, parcels: Sequence[Parcel]) -> list[str]:
    is_issued = slide.status != ReportStatus.PRELIMINARY
    notices = [
        pending_problem(),
        slide.state == State.HELD and slide.message,
        slide.state == State.ANALYSED and visit.service.signing.obstacle(slide),
        is_issued
        and slide.is_changed
        and "What you see is not in the issued report until it is amended.",
        *(each.message for each in parcels if each.state in (Delivery.PENDING, Delivery.REJECTED)),
        "synthetic" in slide.flags and SYNTHETIC,
    ]
    return list(dict.fromkeys(notice for notice in notices if notice))


@st.fragment(run_every=WATCH_S)
def _watch(visit: Visit, slide_id: str, shown: object) -> None:
    """Somebody else's correction, a delivery or the analysis's progress shows by itself."""
    visit.who()
    worklist = visit.service.worklist
    if _marks(worklist.slide(slide_id), worklist.parcels([slide_id])) != shown:
        st.rerun()


def _marks(slide: SlideRecord, parcels: Sequence[Parcel]) -> object:
    progressed = slide.message if slide.state in UNDER_WAY else ""
    deliveries = [(parcel.state, parcel.message) for parcel in parcels]
    return slide.revision, slide.state, slide.match, progressed, deliveries
