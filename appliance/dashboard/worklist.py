"""Every slide, newest first."""

from datetime import UTC

import streamlit as st
from markupsafe import Markup

from appliance.dashboard.markup import badge, noted, table
from appliance.domain.measurements import CATALOGUE, HEADLINES, Measurement
from appliance.service.store import Store
from appliance.service.tables import SlideRecord

PAGE_SIZE = 50
REFRESH_S = 3


def show_worklist(store: Store) -> None:
    st.title("LymphLens", anchor=False)
    left, right = st.columns([5, 1])
    search = left.text_input("Search", placeholder="Accession, patient or slide", max_chars=200)
    page = right.number_input("Page", min_value=1, max_value=100_000)

    @st.fragment(run_every=REFRESH_S)
    def rows() -> None:
        counts = store.counts()
        if not any(counts.values()):
            st.info("No slides yet. Copy a slide's files into the inbox, and it will appear here.")
            return
        st.caption(" · ".join(f"{count:,} {state}" for state, count in counts.items() if count))
        if slides := store.worklist(search, PAGE_SIZE, (page - 1) * PAGE_SIZE):
            labels = [CATALOGUE[name].label for name in HEADLINES]
            st.html(
                table(
                    ["Slide", "Patient", "Received", "State", *labels],
                    map(_row, slides),
                    "ll-worklist",
                )
            )
        else:
            st.info("No slide matches.")

    rows()


def _row(slide: SlideRecord) -> list[object]:
    link = Markup('<a href="?slide={}" target="_self">{}</a>').format(slide.id, slide.label)
    received = slide.received_at.replace(tzinfo=UTC).astimezone()
    values = [(name, slide.headlines.get(name)) for name in HEADLINES]
    return [
        noted(link, slide.accession),
        noted(slide.patient_name or "Not stated", slide.patient_id),
        noted(f"{received:%H:%M}", f"{received:%Y-%m-%d}"),
        noted(badge(slide.state), slide.message),
        *("—" if value is None else Measurement(name, value) for name, value in values),
    ]
