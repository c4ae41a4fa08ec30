"""The controls that correct, sign, amend and withdraw. Each quotes the revision that was shown."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

import streamlit as st
from markupsafe import Markup
from pydantic import TypeAdapter

from appliance.dashboard import details, markup
from appliance.dashboard.visit import Visit, answering
from appliance.dashboard.worklist import trouble
from appliance.domain.choices import Histology, SpecimenType
from appliance.domain.corrections import LONGEST_TEXT, Edit
from appliance.domain.edition import Edition, ReportStatus
from appliance.domain.errors import LymphLensError
from appliance.reports.summary import Summary
from appliance.reports.wording import HISTOLOGIES, clinical_line
from appliance.service.access.roles import Permission
from appliance.service.lifecycle import NEXT_STATUS, Delivery, Match, State
from appliance.service.review.drafts import corrections_of
from appliance.service.tables import Parcel, SlideRecord

EDITS = TypeAdapter[Edit](Edit)


def save(visit: Visit, slide_id: str, revision: int, edit: Any) -> None:
    with answering():
        who = visit.who(is_active=True)
        visit.service.drafts.edit(slide_id, revision, EDITS.validate_python(edit), who)


def show_actions(visit: Visit, slide: SlideRecord, parcels: Sequence[Parcel]) -> None:
    who, is_analysed = visit.who(), slide.state == State.ANALYSED
    is_stuck = trouble(slide) or any(parcel.state == Delivery.REJECTED for parcel in parcels)
    label = "Analyse anyway" if slide.state == State.SKIPPED else "Try again"
    if is_stuck and who.may(Permission.STEER) and st.button(label):
        visit.follow(("retry", slide.id))
    if not who.may(Permission.REVIEW):
        return
    is_unsigned = slide.status == ReportStatus.PRELIMINARY
    has_report = is_analysed or visit.service.worklist.versions(slide.id)
    if has_report and ReportStatus.WITHDRAWN in NEXT_STATUS[slide.status] and st.button("Withdraw"):
        _withdraw(visit, slide)
    if is_analysed and st.button(
        "Sign" if is_unsigned else "Amend",
        type="primary" if is_unsigned or slide.is_changed else "secondary",
        disabled=bool(visit.service.signing.obstacle(slide)),
        width=96,
    ):
        _sign(visit, slide)


def show_form(visit: Visit, slide: SlideRecord, summary: Summary) -> None:
    corrections, clinical = corrections_of(slide), summary.clinical
    found = len(visit.service.drafts.evidence(slide).summary.tls)
    locked = not visit.who().may(Permission.REVIEW)

    def saving(action: str, **keys: str) -> Callable[[], None]:
        def on_change() -> None:
            values = {name: st.session_state[key] for name, key in keys.items()}
            save(visit, slide.id, slide.revision, {"action": action, **values})

        return on_change

    # A widget starts afresh when its key changes. Half a comment outlasts other changes.
    keys = {name: f"{name} {slide.id} {slide.revision}" for name in asdict(clinical)}
    shared: dict[str, Any] = {"on_change": saving("clinical", **keys), "disabled": locked}
    st.segmented_control(
        "Histology",
        list(Histology),
        default=clinical.histology,
        format_func=HISTOLOGIES.__getitem__,
        key=keys["histology"],
        **shared,
    )
    st.segmented_control(
        "Specimen",
        list(SpecimenType),
        default=clinical.specimen,
        format_func=str.capitalize,
        key=keys["specimen"],
        **shared,
    )
    st.checkbox("Treated before sampling", clinical.pretreated, key=keys["pretreated"], **shared)
    key = f"comment {slide.id} {corrections.comment}"
    st.text_area(
        "Comment",
        corrections.comment,
        height=68,
        max_chars=LONGEST_TEXT,
        key=key,
        placeholder="It goes into the report.",
        on_change=saving("comment", text=key),
        disabled=locked,
    )
    if words := corrections.in_words(found):
        st.html(markup.title("Corrections", f"{'; '.join(words)}."))
    if slide.match == Match.UNKNOWN:
        st.caption("The FHIR server does not know this patient. The report will name them by id.")
    if slide.corrections and slide.is_changed and not locked:
        st.button("Discard unsigned changes", on_click=_revert, args=(visit, slide))


def _revert(visit: Visit, slide: SlideRecord) -> None:
    with answering():
        visit.service.drafts.revert(slide.id, slide.revision, visit.who(is_active=True))


@st.dialog("Sign the report", width="medium")
def _sign(visit: Visit, slide: SlideRecord) -> None:
    who, service, corrections = visit.who(is_active=True), visit.service, corrections_of(slide)
    machine, summary = (
        service.drafts.evidence(slide).summary,
        service.drafts.summary(slide, corrections),
    )
    edition = Edition(
        comment=corrections.comment, corrections=corrections.in_words(len(machine.tls))
    )
    st.html(
        markup.title(
            " · ".join(filter(None, (slide.label, slide.patient_name, slide.patient_id))),
            f"{clinical_line(summary.clinical)}.",
        )
    )
    st.html(details.headlines(summary, machine) + markup.each("<div>{}</div>", edition.remarks))
    with st.form("signature", border=False):
        versions = service.worklist.versions(slide.id)
        ticked = [
            name
            for name, each in summary.predictions.items()
            if each.value is not None
            and st.checkbox(
                f"Release the estimate: {each.label}, {each} ({each.evidence} evidence)",
                edition.releases(each) or bool(versions and name in versions[-1].ticked),
                disabled=edition.releases(each),
            )
        ]
        is_first = slide.status == ReportStatus.PRELIMINARY
        reason = (
            "" if is_first else st.text_input("Reason for the amendment", max_chars=LONGEST_TEXT)
        )
        st.html(Markup('<span class="ll-quiet">You sign as {}.</span>').format(who.full_name))
        if st.form_submit_button("Sign and release", type="primary"):
            _issue(lambda: service.signing.sign(slide.id, slide.revision, who, ticked, reason))


@st.dialog("Withdraw the report")
def _withdraw(visit: Visit, slide: SlideRecord) -> None:
    who = visit.who(is_active=True)
    st.html(
        markup.title(slide.label, "Wherever the report went, it is marked as entered in error.")
    )
    with st.form("withdrawal", border=False):
        reason = st.text_input("Reason", max_chars=LONGEST_TEXT)
        if st.form_submit_button("Withdraw the report", type="primary"):
            _issue(lambda: visit.service.signing.withdraw(slide.id, slide.revision, who, reason))


def _issue(act: Callable[[], object]) -> None:
    try:
        with st.spinner("Writing the report"):
            act()
    except LymphLensError as error:
        st.html(markup.notice(str(error)))
    else:
        st.rerun()
