"""Annotated slides as the TLS network sees them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import NDArray

from appliance.analysis.pipeline import Stopwatch, take_census
from appliance.analysis.shapes import filled
from appliance.analysis.tiling import Crew
from appliance.analysis.tls.confidence import GRID_UM, Zone, cell_planes
from appliance.analysis.tls.objects import Lymphocytes
from appliance.domain.errors import InputError
from appliance.domain.geometry import Mask
from appliance.domain.progress import Progress, no_progress
from appliance.domain.regions import Region, RegionKind
from appliance.domain.settings import Settings
from appliance.inference.manifests import Task
from appliance.inference.network import Network
from appliance.inference.registry import Registry
from appliance.training.annotations import AnnotatedSlide


@dataclass(frozen=True, eq=False)
class Example:
    name: str
    group: str
    planes: NDArray[np.uint8]
    lymphocytes: Lymphocytes
    regions: Sequence[Region]

    def drawn(self, kind: RegionKind) -> list[shapely.Geometry]:
        """Each connected outline by itself, even where QuPath merged several into one object."""
        shapes = [region.outline_um for region in self.regions if region.kind == kind]
        return [part for part in shapely.get_parts(shapes) if part.area]

    def mask(self, kind: RegionKind) -> Mask:
        return filled(self.drawn(kind), self.planes.shape, GRID_UM)

    def zones(self) -> Mask:
        return np.dstack([self.mask(RegionKind[zone.name]) for zone in Zone])


def load_examples(
    slides: Sequence[AnnotatedSlide], settings: Settings, progress: Progress = no_progress
) -> list[Example]:
    network = Network.load(Registry(settings.models).network(Task.CELLS), settings.device)
    examples = []
    for annotated in slides:
        with annotated.open() as slide:
            regions, crew = annotated.regions(slide.info.spacing), Crew(settings.threads)
            census = take_census(slide, network, settings.thresholds, crew, Stopwatch())
        if hold := census.quality.hold:
            raise InputError(f"{annotated.path.name}: {hold.message}")
        planes = cell_planes(census.cells, census.maps.tissue)
        lymphocytes = Lymphocytes.of(census.cells, census.maps)
        examples.append(Example(annotated.path.name, annotated.group, planes, lymphocytes, regions))
        progress("Reading slides", len(examples), len(slides))
    return examples
