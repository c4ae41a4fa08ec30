"""A table of features joined to a table of outcomes, with one row per patient."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from appliance.cohort.columns import FACTS, PATIENT, clinical_facts
from appliance.domain.choices import Histology, SpecimenType
from appliance.domain.errors import InputError
from appliance.domain.feature_options import FeatureOptions
from appliance.domain.measurements import CATALOGUE
from appliance.domain.pooling import WEIGHTS, pooled
from appliance.tables.reading import Table, key, read_table
from appliance.tables.values import numbers

MOST_PATIENTS = 20_000
PFS_YEARS = 1.0

HELP = {
    "os_years": "survival time, such as os_months; its heading must give the unit",
    "os_event": "vital status, such as os_event",
    "pfs_years": "progression-free time, such as pfs_months; its heading must give the unit",
    "pfs_event": "progression status, such as pfs_event",
    "pdl1_high": "PD-L1 score, such as pdl1_tps",
}


@dataclass(frozen=True)
class Selection:
    """Which rows and columns to use. Histology and specimen stand in where no table has them."""

    inputs: Sequence[str] = ()
    where: Sequence[str] = ()
    """Each is `column=value`."""
    histology: Histology | None = None
    specimen: SpecimenType | None = None


@dataclass(frozen=True, eq=False)
class Cohort:
    """A patient's slides are pooled before anything else, so they can never straddle a fold."""

    inputs: pd.DataFrame
    facts: pd.DataFrame
    left_out: tuple[tuple[str, str], ...] = ()
    """Who, or which line, and why."""
    measured_with: str | None = None
    """None unless LymphLens made the table."""
    options: FeatureOptions = FeatureOptions()  # noqa: RUF009 - it is frozen

    def __len__(self) -> int:
        return len(self.facts)

    def only(self, keep: pd.Series, otherwise: str | None) -> "Cohort":
        """`otherwise` is the reason to list for the rest."""
        dropped = (
            tuple((patient, otherwise) for patient in self.facts.index[~keep]) if otherwise else ()
        )
        return replace(
            self, inputs=self.inputs[keep], facts=self.facts[keep], left_out=self.left_out + dropped
        )

    def having(self, *facts: str) -> "Cohort":
        cohort = self
        for fact in facts:
            if self.facts[fact].isna().all():
                raise InputError(f"No patient has a {HELP[fact]}.")
            cohort = cohort.only(cohort.facts[fact].notna(), f"no {HELP[fact].split(',')[0]}")
        return cohort

    def followed(self, min_days: float = 0, max_years: float = np.inf) -> "Cohort":
        """For survival: without shorter follow-ups, and with longer ones censored."""
        cohort = self.having("os_years", "os_event")
        years = cohort.facts.os_years
        cohort = cohort.only((years > 0) & (years * 365.25 >= min_days), "too short a follow-up")
        years = cohort.facts.os_years
        event = cohort.facts.os_event
        facts = cohort.facts.assign(
            os_years=years.clip(upper=max_years), os_event=event * (years <= max_years)
        )
        return replace(cohort, facts=facts)

    def progression_free(self) -> tuple["Cohort", pd.Series]:
        cohort = self.having("pfs_years", "pfs_event")
        cohort = cohort.only(cohort.facts.pfs_years >= 0, "a negative progression-free time")
        known = (cohort.facts.pfs_years > PFS_YEARS) | (cohort.facts.pfs_event == 1)
        cohort = cohort.only(known, "censored within 12 months")
        return cohort, cohort.facts.pfs_years > PFS_YEARS

    def by_histology(self) -> Iterator["Cohort"]:
        """All together only where no histology is known."""
        if self.facts.histology.isna().all():
            yield self
            return
        known = self.only(
            self.facts.histology.isin(set(Histology) - {Histology.OTHER}),
            "other or unknown histology",
        )
        for histology in sorted(set(known.facts.histology)):
            yield known.only(known.facts.histology == histology, None)


def load_cohort(features: Path, outcomes: Path | None, selection: Selection) -> Cohort:
    table = patient_table(features)
    tables = [table, *([patient_table(outcomes)] if outcomes else [])]
    for condition in selection.where:
        if "=" not in condition or not any(each.find(condition.split("=")[0]) for each in tables):
            raise InputError(f"--where {condition} is not COLUMN=VALUE with a column that exists.")
    left_out: list[tuple[str, str]] = []
    slides = _rows(table, selection, left_out)
    if table.find("slide_id"):  # The same slide may have been given as itself and as its result.
        ids = pd.Series(table.column("slide_id"))[slides.index]
        slides = slides[~ids.duplicated() | (ids == "")]
    inputs = _inputs(table, slides, selection.inputs)
    facts = _facts(table, slides, left_out)
    if outcomes:
        stated = _facts(tables[1], _rows(tables[1], selection, left_out), left_out)
        left_out += [
            (patient, f"not in {tables[1].name}")
            for patient in facts.index.difference(stated.index)
        ]
        left_out += [
            (patient, f"not in {table.name}") for patient in stated.index.difference(facts.index)
        ]
        facts = stated.combine_first(facts).loc[facts.index.intersection(stated.index)]
    options, measured_with = (
        _single(table, slides, column) for column in ("options", "measured_with")
    )
    cohort = Cohort(
        inputs.loc[facts.index],
        facts.reindex(columns=FACTS),
        tuple(reversed(dict(reversed(left_out)).items())),  # Each once, for the first reason.
        measured_with,
        FeatureOptions.model_validate_json(options or "{}"),
    )
    return _narrowed(cohort, selection)


def patient_table(path: Path) -> Table:
    table = read_table(
        path, lambda keys: bool(keys & set(PATIENT)) and len(keys - {""}) > 1, "a column patient"
    )
    if len(table.rows) > MOST_PATIENTS:
        raise InputError(f"{table.name} has more rows than the limit of {MOST_PATIENTS:,}.")
    return table


def patient_ids(table: Table) -> pd.Series:
    """Letter case is ignored and nothing else, so an id that lost its zeros is not guessed at."""
    return pd.Series(
        [text.upper() for text in table.column(table.find(*PATIENT) or "")], dtype=object
    )


def _rows(table: Table, selection: Selection, left_out: list[tuple[str, str]]) -> pd.Series:
    """The patient of each row that is used."""
    patients = patient_ids(table)
    for column, _, value in (condition.partition("=") for condition in selection.where):
        if table.find(column):
            patients = patients[
                [key(table.column(column)[row]) == key(value) for row in patients.index]
            ]
    problems = table.column("problem") if table.find("measured_with") else [""] * len(table.rows)
    reasons = {
        row: problems[row] if patient else "no patient id" for row, patient in patients.items()
    }
    left_out += [
        (f"{table.name}, line {table.lines[row]}", why) for row, why in reasons.items() if why
    ]
    return patients.loc[[row for row, why in reasons.items() if not why]]


def _inputs(table: Table, slides: pd.Series, named: Sequence[str]) -> pd.DataFrame:
    """Unless named, only measurements and features: an outcome must never become an input."""
    own = [name for name in map(key, table.headings) if name in CATALOGUE or name.count(".") == 2]
    names = list(
        dict.fromkeys([*map(key, named), *(n for n in own if not named or n in CATALOGUE)])
    )
    frame = pd.DataFrame(
        {name: numbers(table, name) for name in names}, index=range(len(table.rows))
    )
    weights = [name for name in {"tumour_area", *WEIGHTS.values()} - {*names} if table.find(name)]
    frame = frame.assign(**{name: numbers(table, name) for name in weights})
    patients = frame.loc[slides.index].groupby(slides)
    result = patients.first()[names].astype(float)
    for patient, own in patients:
        if len(own) > 1:
            rows = own.to_dict("records")
            result.loc[patient] = np.array([pooled(name, rows) for name in names], float)
    return result


def _facts(table: Table, rows: pd.Series, left_out: list[tuple[str, str]]) -> pd.DataFrame:
    patients = clinical_facts(table).loc[rows.index].assign(patient=rows).groupby("patient")
    conflicts = patients.nunique() > 1
    torn = conflicts.any(axis=1)
    left_out += [
        (p, f"rows disagree on {conflicts.loc[p].idxmax()}") for p in conflicts.index[torn]
    ]
    return patients.first()[~torn]


def _single(table: Table, slides: pd.Series, column: str) -> str | None:
    values = (
        set(pd.Series(table.column(column))[slides.index]) if table.find("measured_with") else set()
    )
    if len(values) > 1:
        raise InputError(f"The rows of {table.name} differ in {column}; measure all slides alike.")
    return values.pop() if values else None


def _narrowed(cohort: Cohort, selection: Selection) -> Cohort:
    for fact, wanted in (("histology", selection.histology), ("specimen", selection.specimen)):
        if wanted and cohort.facts[fact].isna().all():
            cohort = replace(cohort, facts=cohort.facts.assign(**{fact: wanted}))
        elif wanted:
            cohort = cohort.only(
                cohort.facts[fact].isin(list(type(wanted))), f"other or unknown {fact}"
            )
            cohort = cohort.only(cohort.facts[fact] == wanted, None)
    if not len(cohort):
        raise InputError("No patient is left: check that the tables use the same patient ids.")
    return cohort
