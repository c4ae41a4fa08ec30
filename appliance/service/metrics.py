"""Prometheus metrics, read from the store at each scrape so that they survive a restart."""

from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, InfoMetricFamily, Metric
from prometheus_client.registry import Collector
from sqlalchemy import func, select

import appliance
from appliance.service.lifecycle import State
from appliance.service.store import Store, now
from appliance.service.tables import Run, SlideRecord


class StoreCollector(Collector):
    def __init__(self, store: Store) -> None:
        self._store = store

    def collect(self) -> Iterator[Metric]:
        yield InfoMetricFamily(
            "lymphlens_build", "The release.", {"version": appliance.__version__}
        )
        yield from self._now()
        yield from self._so_far()

    def _now(self) -> Iterator[Metric]:
        counts = self._store.counts()
        states = GaugeMetricFamily(
            "lymphlens_slides_in_state", "Slides now in each state.", labels=["state"]
        )
        for state, count in counts.items():
            states.add_metric([state], count)
        yield states
        yield GaugeMetricFamily("lymphlens_queue_depth", "Slides queued.", counts[State.QUEUED])
        with self._store.session() as session:
            query = select(func.min(SlideRecord.queued_at)).where(SlideRecord.state == State.QUEUED)
            oldest = session.scalar(query)
        age = (now() - oldest).total_seconds() if oldest else 0
        yield GaugeMetricFamily(
            "lymphlens_queue_age_seconds", "How long the oldest has waited.", age
        )

    def _so_far(self) -> Iterator[Metric]:
        slides = CounterMetricFamily(
            "lymphlens_slides", "Finished runs.", labels=["outcome", "cause"]
        )
        seconds, tissue = (
            CounterMetricFamily(f"lymphlens_{name}", meaning, labels=["provider"])
            for name, meaning in (
                ("analysis_seconds", "Time spent on analysed slides, outputs included."),
                ("tissue_mm2", "Usable tissue on analysed slides."),
            )
        )
        by_outcome = select(Run.outcome, Run.cause, func.count()).group_by(Run.outcome, Run.cause)
        by_provider = select(Run.provider, func.sum(Run.seconds), func.sum(Run.tissue_mm2))
        with self._store.session() as session:
            counts = {(row[0], row[1]): row[2] for row in session.execute(by_outcome)}
            work = session.execute(
                by_provider.where(Run.outcome == State.ANALYSED).group_by(Run.provider)
            ).all()
        # A series that starts at zero lets `increase` see the first slide.
        for labels, count in (
            {(State.ANALYSED, ""): 0, (State.FAILED, "error"): 0} | counts
        ).items():
            slides.add_metric(labels, count)
        for provider, time_spent, area in work:
            seconds.add_metric([provider], time_spent)
            tissue.add_metric([provider], area)
        yield from (slides, seconds, tissue)
