"""Several slides give one value by one rule, and coded terms state a case's facts."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from appliance.domain.pooling import pooled, pooled_phenotype
from appliance.domain.terms import Term, histology_of, sampling_of
from appliance.domain.thresholds import Thresholds

LUNG = Term("39607008", "")


@given(st.lists(st.tuples(st.integers(0, 9000), st.floats(0.1, 400)), min_size=1, max_size=6))
def test_cutting_a_tumour_into_slides_changes_neither_its_density_nor_its_area(pieces):
    slides = [{"til_density": cells / mm2, "tumour_area": mm2} for cells, mm2 in pieces]
    cells, mm2 = map(sum, zip(*pieces, strict=True))
    slides.append({"til_density": None, "tumour_area": float("nan")})
    assert pooled("til_density", slides) == pytest.approx(cells / mm2)
    assert pooled("tumour_area", slides) == pytest.approx(mm2)


def test_tls_density_is_the_highest_and_what_no_slide_has_is_absent():
    slides = [
        {"tls_density": 2.0, "tls_count": 1, "tls_mean_area": 0.4},
        {"tls_density": 5.0, "tls_count": 3, "tls_mean_area": 0.2},
    ]
    names = ("tls_density", "tls_count", "tls_mean_area", "til_density")
    assert [pooled(name, slides) for name in names] == [5, 4, pytest.approx(0.25), None]


@pytest.mark.parametrize(("inflamed_mm2", "expected"), [(5, "desert"), (30, "inflamed")])
def test_the_phenotype_agrees_with_the_pooled_share_of_inflamed_tiles(inflamed_mm2, expected):
    slides = [
        {"immune_phenotype": kind, "inflamed_tile_percentage": share, "tumour_area": mm2}
        for kind, share, mm2 in (("inflamed", 80, inflamed_mm2), ("desert", 0, 70))
    ]
    assert pooled_phenotype(slides, Thresholds()) == expected


@pytest.mark.parametrize(
    ("procedure", "sites", "specimen"),
    [
        (Term("173171007", ""), [], "resection"),
        (Term("49795001", ""), [], "resection"),
        (Term("", "Wedge resection of lung"), [], "resection"),
        (Term("", "Segmentectomy"), [LUNG], "resection"),
        (Term("", "Segmentectomy"), [Term("", "Liver")], None),
        (Term("65801008", "Excision"), [], None),
        (Term("14766002", "Aspiration"), [LUNG], "cytology"),
    ],
)
def test_only_an_operation_on_the_lung_is_a_resection(procedure, sites, specimen):
    assert sampling_of([procedure], sites).specimen == specimen


def test_a_subtype_refines_non_small_cell_and_two_subtypes_are_none():
    nos, adeno, squamous = (Term(code, "") for code in ("254637007", "254626006", "254634000"))
    stated = ([nos], [nos, adeno], [adeno, squamous])
    assert list(map(histology_of, stated)) == ["nsclc", "luad", None]
