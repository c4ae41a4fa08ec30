"""Whole slides. Most real ones helped to train the shipped packs, so these guard against
regression; `validation/` has the figures on slides that were left out."""

from functools import cache

import cv2
import numpy as np
import pytest
import shapely

import appliance
from appliance.analysis.shapes import grown
from appliance.domain.cells import TIL_KINDS
from appliance.domain.geometry import Spacing
from appliance.domain.maps import Artefact, Compartment, values_at
from appliance.slides.synthetic.writing import write_series

LUNG = ["lung-squamous-20x", "lung-squamous-40x", "lung-squamous-cores"]


@pytest.fixture(scope="module")
def sample(data):
    return cache(lambda name: appliance.analyze(data / "slides" / name))


def values(result):
    return {name: each.value for name, each in result.measurements.items()}


def test_the_synthetic_slide_gives_its_known_contents(drawing, synthetic_result):
    found = values(synthetic_result)
    assert found["tissue_area"] == pytest.approx(drawing.section.area / 4e6, rel=0.02)
    assert found["cell_count"] == pytest.approx(len(drawing.xy), rel=0.05)
    assert found["lymphocyte_count"] == pytest.approx(
        (drawing.kind == "lymphocyte").sum(), rel=0.15
    )
    (tls,) = synthetic_result.tls
    follicle = shapely.transform(drawing.follicle, lambda xy: xy / 2)
    assert (tls.aggregate.outline_um ^ follicle).area < 0.25 * follicle.area
    assert found["stromal_til_density"] > 3 * found["intraepithelial_til_density"]


def test_the_scan_at_40x_gives_the_counts_of_the_scan_at_20x(tmp_path, small_rgb):
    doubled = cv2.resize(small_rgb, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)
    counts = []
    for rgb, um in ((small_rgb, 0.5), (doubled, 0.25)):
        write_series(rgb, Spacing.square(um), tmp_path / str(um))
        counts.append(values(appliance.analyze(tmp_path / str(um)))["lymphocyte_count"])
    assert counts[1] == pytest.approx(counts[0], rel=0.05)


def test_the_number_of_threads_changes_nothing(synthetic_slide, synthetic_result):
    alone = appliance.analyze(synthetic_slide, settings=appliance.Settings(threads=1))
    assert values(alone) == values(synthetic_result)
    assert np.array_equal(alone.cells.xy, synthetic_result.cells.xy)


def test_the_follicle_is_found_with_its_germinal_centre(sample):
    result = sample("colon-follicle")
    follicle, centre = shapely.points(result.slide.spacing.to_um([(10700, 5700), (10650, 6250)]))
    (tls,) = (each.aggregate for each in result.tls if each.aggregate.outline_um.contains(follicle))
    assert any(outline.contains(centre) for outline in tls.germinal_centres_um)
    assert len(result.tls) <= 3
    assert values(result)["tumour_area"] is None


@pytest.mark.parametrize("name", LUNG)
def test_lung_biopsies_have_tumour_and_at_most_one_tls(sample, name):
    found = values(sample(name))
    assert found["tls_count"] <= 1
    assert found["epithelium_area"] > 0.5
    assert found["intraepithelial_til_density"] < found["stromal_til_density"] / 2


@pytest.mark.parametrize("name", ["lymph-node", "lymph-node-carbon"])
def test_lymph_nodes_give_no_tls_and_no_til_score(sample, name):
    result = sample(name)
    assert values(result)["tls_count"] == 0
    assert "lymph node" in result.measurements["til_density"].absent_reason
    assert (result.cells.kind == "epithelial").mean() < 0.05


@pytest.mark.parametrize("name", ["colon-follicle", "colon-aggregates", "kidney-aggregates"])
def test_benign_slides_have_no_tumour(sample, name):
    assert sample(name).measurements["tumour_area"].absent_reason == "No tumour was found."


@pytest.mark.parametrize("name", LUNG)
def test_few_nuclei_deep_in_a_tumour_are_called_tils(sample, name):
    result = sample(name)
    deep = values_at(
        ~grown(result.maps.compartment != Compartment.EPITHELIUM, 24), result.cells.xy_um
    )
    assert deep.sum() > 500
    assert result.cells.are(*TIL_KINDS)[deep].mean() < 0.02


def test_stroma_full_of_plasma_cells_is_scored_as_such(sample):
    found = values(sample("lung-squamous-20x"))
    assert found["plasma_cell_density"] > 30
    assert found["stromal_til_percentage"] > 15
    assert found["necrosis_area"] > 0.4 * found["tissue_area"]


def test_carbon_is_left_out(sample):
    result = sample("lymph-node-carbon")
    assert result.quality.artefact_mm2["pigment"] > 0.1
    assert Artefact.PIGMENT in values_at(
        result.maps.artefact, np.mgrid[2000:2300:8, 2050:2250:8].reshape(2, -1).T
    )


def test_the_immunostain_is_held(sample):
    assert sample("not-he-immunostain").quality.hold.cause == "not_he"
