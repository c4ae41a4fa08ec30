"""Outcome tables as clinicians save them give one result, or a message that names the cause."""

from datetime import date

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from appliance.cohort.extraction import write_rows
from appliance.cohort.patients import Selection, load_cohort
from appliance.domain.errors import InputError
from appliance.tables.reading import read_table

CLEAN = """patient,histology,stage,os_months,os_event,pdl1_tps,til_density
A1,luad,1,12.5,1,0,1234.5
B2,lusc,3,30,0,60,7
"""


def cohort_of(tmp_path, text, outcomes=None, **selection):
    (tmp_path / "features.csv").write_text(text, "utf-8", newline="")
    if outcomes:
        (tmp_path / "outcomes.csv").write_text(outcomes)
    return load_cohort(
        tmp_path / "features.csv", outcomes and tmp_path / "outcomes.csv", Selection(**selection)
    )


def assert_clean(tmp_path, found):
    expected = cohort_of(tmp_path, CLEAN)
    assert expected.facts.os_years.tolist() == [12.5 / 12, 2.5]
    pd.testing.assert_frame_equal(found.facts, expected.facts)
    pd.testing.assert_frame_equal(found.inputs, expected.inputs)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234").replace("\n", "\r\n"),
        "\ufeffLung cohort\n\n" + CLEAN.replace(",", "\t") + "\t\t\n\n",
        "Patient ID, Histology, Stage, OS (months), Vital status, PD-L1 TPS, TIL density\n"
        'a1 , Adenocarcinoma, Stage IA2, 12.5, Dead, <1%, "1,234.5"\n,,\n'
        "b2, Squamous cell carcinoma, IIIB, 30, alive, 50-60 %, 7\n",
    ],
    ids=["continental", "titled", "in words"],
)
def test_other_spellings(tmp_path, text):
    assert_clean(tmp_path, cohort_of(tmp_path, text))


def test_a_workbook_with_a_cover_sheet_and_percentage_cells(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet()
    for row in (
        ["Title"],
        CLEAN.split()[0].split(","),
        ["A1", "luad", 1, 12.5, True, 0, 1234.5],
        ["B2", "lusc", 3, 30, False, 0.6, 7],
    ):
        sheet.append(row)
    sheet["F3"].number_format = sheet["F4"].number_format = "0%"
    book.save(tmp_path / "cohort.xlsx")
    assert_clean(tmp_path, load_cohort(tmp_path / "cohort.xlsx", None, Selection()))


@pytest.mark.parametrize(
    "form",
    ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y", "%Y-%m-%d 00:00:00"],
)
def test_survival_from_dates(tmp_path, form):
    start, death, seen = (
        f"{day:{form}}" for day in (date(2020, 2, 3), date(2021, 2, 2), date(2020, 2, 13))
    )
    text = (
        f"patient;Surgery date;Death date;Last follow-up\nA;{start};{death};\nB;{start};;{seen}\n"
    )
    facts = cohort_of(tmp_path, text).facts
    assert ((facts.os_years * 365.25).round().tolist(), facts.os_event.tolist()) == (
        [365, 10],
        [1, 0],
    )


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("patient;os_days;os_event\nA;1.234;1\n", "line 2, column os_days.*thousands"),
        ("patient,os_days,os_event\nA,12,2\n", "line 2, column os_event: '2'"),
        ("patient,os_days,os_event\nA,soon,1\n", "'soon' is not a number"),
        ("patient,os,os_event\nA,12,1\n", "must give the unit"),
        ("patient,os_days,OS days,os_event\nA,1,2,1\n", "more than one column"),
        ("patient,os_days,os_event\nA,12,5,1\n", "more cells than the header"),
        ("patient,tps\nA,40-60\n", "one side of 50"),
        ("patient,tps\nA,0.6\nB,0.05\n", "per cent"),
        ("patient,start_date,death_date,last_contact\nA,01/02/2020,03/04/2021,\n", "could be two"),
        ("name,os_days\nA,1\n", "no header"),
    ],
)
def test_what_is_ambiguous_is_named(tmp_path, text, named):
    with pytest.raises(InputError, match=named):
        cohort_of(tmp_path, text).followed()


def test_slides_are_pooled_and_everyone_left_out_is_listed(tmp_path):
    features = (
        "patient,til_density,tls_density\nA,100,2\nA,300,8\n007,1,1\nC,1,1\nD,1,1\nE,1,1\n,1,1\n"
    )
    outcomes = "patient,pfs_months,pfs_event\nA,20,0\n7,5,1\nC,5,1\nC,9,1\nD,6,0\nE,6,1\n"
    cohort, free = cohort_of(tmp_path, features, outcomes).progression_free()
    assert cohort.inputs.loc["A"].tolist() == [200, 8]
    assert free.to_dict() == {"A": True, "E": False}
    assert dict(cohort.left_out) == {
        "features.csv, line 8": "no patient id",
        "007": "not in outcomes.csv",
        "7": "not in features.csv",
        "C": "rows disagree on pfs_years",
        "D": "censored within 12 months",
    }


@given(st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1, max_size=6))
def test_text_that_we_write_is_no_formula_and_reads_back(tmp_path_factory, text):
    path = tmp_path_factory.mktemp("table") / "table.csv"
    write_rows([{"patient": text, "x": -1.5}], ["patient", "x"], path)
    assert path.read_text("utf-8").splitlines()[1].lstrip('"')[0] not in "=+-@"
    assert read_table(path, {"x"}.issubset, "x").rows == [[text, "-1.5"]]
