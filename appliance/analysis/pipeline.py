"""The order of the steps: open, quality, cells, compartments, TLS, measurements, predictions."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache

import numpy as np

from appliance.analysis.artefacts import find_artefacts
from appliance.analysis.cells import find_cells
from appliance.analysis.compartments import classify_tissue
from appliance.analysis.detail import Detail
from appliance.analysis.measuring import Findings, artefact_regions, measure
from appliance.analysis.predicting import Predictors
from appliance.analysis.quality import judge_detail, judge_stain
from appliance.analysis.tiling import Crew
from appliance.analysis.tissue import Survey, survey_slide
from appliance.analysis.tls.objects import find_tls
from appliance.domain.cells import Cells
from appliance.domain.maps import Maps
from appliance.domain.progress import Progress, no_progress
from appliance.domain.result import Quality, Result
from appliance.domain.settings import Settings
from appliance.domain.slide import Clinical
from appliance.domain.thresholds import Thresholds
from appliance.inference.manifests import Task
from appliance.inference.network import Network
from appliance.inference.registry import Registry
from appliance.slides.slide import Slide


class Stopwatch:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    @contextmanager
    def __call__(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[stage] = round(self.seconds.get(stage, 0) + time.perf_counter() - start, 3)


@dataclass(frozen=True, eq=False)
class Census:
    """The cells and the tissue that they lie in: what the pass at full resolution gives."""

    survey: Survey
    quality: Quality
    cells: Cells
    maps: Maps


def take_census(
    slide: Slide, network: Network, thresholds: Thresholds, crew: Crew, timed: Stopwatch
) -> Census:
    with timed("tissue"):
        survey = survey_slide(slide, crew)
    with timed("quality"):
        quality = judge_stain(survey, thresholds)
    nothing = np.zeros(survey.tissue.shape, np.uint8)
    if quality.hold:
        no_cells = Cells.join([], slide.info.spacing)
        return Census(survey, quality, no_cells, Maps(survey.tissue, nothing, nothing))
    with timed("cells"):
        detail = Detail(survey.tissue.shape, network.pack.manifest.input.um_per_px)
        cells = find_cells(slide, survey.tissue, network, crew, detail.add)
    with timed("quality"):
        maps = Maps(survey.tissue, find_artefacts(survey, detail, thresholds, crew), nothing)
        return Census(survey, judge_detail(quality, maps, cells, thresholds), cells, maps)


class Analyser:
    """Holds the loaded networks, so that one process can analyse many slides."""

    def __init__(self, settings: Settings) -> None:
        self.settings, registry = settings, Registry(settings.models)
        self.predictors = Predictors(registry)
        self.networks = {
            task: Network.load(registry.network(task), settings.device) for task in Task
        }

    def analyse(self, slide: Slide, clinical: Clinical, progress: Progress = no_progress) -> Result:
        thresholds, timed = self.settings.thresholds, Stopwatch()
        crew = Crew(self.settings.threads, progress)
        census = take_census(slide, self.networks[Task.CELLS], thresholds, crew, timed)
        cells, maps, clinical = census.cells, census.maps, clinical.over(slide.clinical)
        if hold := census.quality.hold:
            findings = Findings.none(hold.message, artefact_regions(maps))
        else:
            # The TLS step keeps to one core, so it runs beside a step that can use the others.
            with timed("regions"), ThreadPoolExecutor(1) as aside:
                lymphoid = aside.submit(find_tls, cells, maps, self.networks[Task.TLS], thresholds)
                network = self.networks[Task.COMPARTMENTS]
                classes = classify_tissue(slide, census.survey, cells, network, crew)
                maps = Maps(maps.tissue, maps.artefact, classes)
                aggregates, nodes = lymphoid.result()
            with timed("measurements"):
                findings = measure(cells, maps, aggregates, nodes, clinical, thresholds)
        result = Result(
            slide=slide.info,
            clinical=clinical,
            analysed_at=datetime.now(UTC).replace(microsecond=0),
            quality=census.quality,
            models=tuple(network.used for network in self.networks.values()),
            thresholds=thresholds,
            timings=timed.seconds,
            measurements=findings.measurements,
            tls=findings.tls,
            regions=findings.regions,
            cells=cells,
            maps=maps,
            overview=slide.for_display(census.survey.rgb),
        )
        with timed("predictions"):
            return self.predictors.applied(result, clinical, crew)


def current_analyser(settings: Settings) -> Analyser:
    """Loaded once, and again when the settings change or a pack is activated or rolled back."""
    return _loaded(settings, Registry(settings.models).history())


@lru_cache(1)
def _loaded(settings: Settings, activated: tuple[str, ...]) -> Analyser:
    return Analyser(settings)
