from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import func, make_url, select

from appliance.domain.slide import Identity
from appliance.service.lifecycle import OUTCOMES, State
from appliance.service.store import Arrival, Outcome, Store
from appliance.service.tables import Base, Run


def test_the_migrations_build_the_tables_that_the_code_uses(store):
    with store.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []


events = st.tuples(st.sampled_from(["arrive", "start", "interrupt", *OUTCOMES]), st.integers(0, 1))


@given(st.lists(events, max_size=25))
def test_in_any_order_of_events_a_job_finishes_once_and_a_stale_one_never(events):
    store, finished = Store(make_url("sqlite://")), []
    jobs = [store.receive([], Arrival("slide", "0", Identity(), ""))]
    for event, choice in events:
        job, before = jobs[max(len(jobs) - 1 - choice, 0)], store.slide("slide").state
        if event == "arrive":
            jobs += filter(None, [store.receive([], Arrival("slide", str(choice), Identity(), ""))])
        elif event in ("start", "interrupt"):
            getattr(store, event)(job)
        elif store.finish(job, Outcome(event), 1.0):
            assert (job, before) == (jobs[-1], State.ANALYSING)
            finished.append(job)
        slide = store.slide("slide")
        assert bool(slide.report) == (slide.state in (State.ANALYSED, State.HELD))
    with store.session() as session:
        assert session.scalar(select(func.count(Run.id))) == len(finished) == len(set(finished))


def test_search_text_is_not_a_pattern(store):
    for number, name in enumerate(["100%", "O'Neil^Ann", "Other"]):
        store.receive([], Arrival(str(number), "", Identity(patient_name=name), ""))
    assert [[s.id for s in store.worklist(text)] for text in ("%", "ann o'n", "_")] == [
        ["0"],
        ["1"],
        [],
    ]
