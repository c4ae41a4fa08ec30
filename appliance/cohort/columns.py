"""The clinical columns of a table, under the names and in the words that clinicians use."""

import re
from collections.abc import Mapping
from typing import Any

import pandas as pd

from appliance.domain.choices import Histology, SpecimenType
from appliance.domain.errors import InputError
from appliance.features.statistics import Floats
from appliance.tables.reading import Table, key
from appliance.tables.values import dates, numbers, parsed, words

PATIENT = ("patient", "patient_id", "patientid", "mrn", "subject_id", "id")
PER_YEAR = {"days": 365.25, "weeks": 365.25 / 7, "months": 12.0, "years": 1.0}
HIGH_TPS = 50


def _meanings(groups: Mapping[Any, str]) -> dict[str, Any]:
    return {word: meaning for meaning, spelled in groups.items() for word in spelled.split()}


YES_NO = _meanings({1.0: "1 yes y true", 0.0: "0 no n false"})
DEAD = YES_NO | _meanings(
    {1.0: "dead deceased died 1_deceased", 0.0: "alive living censored 0_living"}
)
PROGRESSED = YES_NO | _meanings(
    {1.0: "progressed progression dead 1_progression", 0.0: "censored 0_censored"}
)
RESPONDED = YES_NO | _meanings({1.0: "responder cr pr", 0.0: "non_responder nonresponder sd pd"})
SEXES = _meanings({"female": "f female woman", "male": "m male man", None: "other o u"})
SPECIMENS = {specimen.value: specimen for specimen in SpecimenType}
HISTOLOGIES = _meanings(
    {
        Histology.LUAD: "luad adenocarcinoma adeno adc lung_adenocarcinoma",
        Histology.LUSC: "lusc squamous scc sqcc squamous_carcinoma squamous_cell_carcinoma",
    }
)
WORDED = {
    "os_event": (
        (
            "os_event",
            "os_status",
            "survival_status",
            "vital_status",
            "dead",
            "death",
            "event",
            "status",
        ),
        DEAD,
    ),
    "pfs_event": (
        ("pfs_event", "pfs_status", "pfi_event", "progression", "progressed"),
        PROGRESSED,
    ),
    "response": (("response", "responder", "best_response"), RESPONDED),
    "pretreated": (("pretreated", "neoadjuvant"), YES_NO),
    "sex": (("sex", "gender"), SEXES),
    "specimen": (("specimen", "specimen_type"), SPECIMENS),
}
FACTS = (*WORDED, "histology", "stage", "age", "site", "os_years", "pfs_years", "pdl1_high")


def clinical_facts(table: Table) -> pd.DataFrame:
    """A row for each of the table's, and a column for each fact that it states."""
    facts: dict[str, Any] = {
        fact: words(table, column, meanings)
        for fact, (names, meanings) in WORDED.items()
        if (column := table.find(*names))
    }
    parsers = {
        "histology": (("histology", "cancer"), lambda text: HISTOLOGIES.get(key(text), text), ""),
        "stage": (
            ("stage", "pathologic_stage", "pathological_stage"),
            _stage,
            "is not a stage from I to IV",
        ),
        "site": (("site", "centre", "center", "hospital"), str, ""),
    }
    for fact, (names, parse, problem) in parsers.items():
        if column := table.find(*names):
            facts[fact] = parsed(table, column, parse, problem)
    if column := table.find("age", "age_years", "age_at_diagnosis", "age_at_surgery"):
        facts["age"] = numbers(table, column)
    if column := table.find("pdl1_tps", "pd_l1_tps", "tps", "pd_l1", "pdl1"):
        facts["pdl1_high"] = _high_tps(table, column)
    facts |= _durations(
        table, "os_years", ("os", "overall_survival", "survival", "follow_up", "time")
    )
    facts |= _durations(table, "pfs_years", ("pfs", "progression_free_survival", "pfi"))
    return pd.DataFrame(_from_dates(table) | facts, index=range(len(table.rows)))


def _stage(text: str) -> float:
    found = re.fullmatch(r"(?:stage_?)?p?(iv|i{1,3}|[1-4])_?(?:[abc][1-3]?|[._]0)?", key(text))
    if not found:
        raise ValueError(text)
    return float({"i": 1, "ii": 2, "iii": 3, "iv": 4}.get(found[1], found[1]))


def _durations(table: Table, fact: str, stems: tuple[str, ...]) -> dict[str, Floats]:
    for stem in stems:
        for unit, per_year in PER_YEAR.items():
            if column := table.find(*(f"{stem}{infix}_{unit}" for infix in ("", "_time", "_in"))):
                return {fact: numbers(table, column) / per_year}
    return {}


def _from_dates(table: Table) -> dict[str, list[float | None]]:
    start = table.find(
        "start_date", "surgery_date", "date_of_surgery", "diagnosis_date", "date_of_diagnosis"
    )
    death = table.find("death_date", "date_of_death")
    seen = table.find(
        "last_follow_up", "last_follow_up_date", "last_contact", "date_of_last_follow_up"
    )
    if not (start and death and seen):
        return {}
    rows = [
        (began, died or last, died)
        for began, died, last in zip(*dates(table, start, death, seen), strict=True)
    ]
    return {
        "os_years": [
            (end - began).days / PER_YEAR["days"] if began and end else None
            for began, end, _ in rows
        ],
        "os_event": [float(bool(died)) for _, _, died in rows],
    }


def _high_tps(table: Table, column: str) -> list[float | None]:
    """Pathologists also write `<1%` and `50-60`."""

    def is_high(text: str) -> float:
        if key(text) == "negative":
            return 0.0
        found = re.fullmatch(
            r"([<>≤≥]?=?)([\d.]+)(?:[-–]([\d.]+))?", re.sub(r"[\s%]", "", text).replace(",", ".")
        )
        if not found:
            raise ValueError(text)
        sign = found[1]
        low = float(found[2])
        high = float(found[3] or found[2])
        low, high = (
            (0, high - (sign == "<") / 100)
            if sign[:1] in ("<", "≤")
            else (low, 100 if sign else high)
        )
        if high > 100 or (low >= HIGH_TPS) != (high >= HIGH_TPS):
            raise ValueError(text)
        return float(low >= HIGH_TPS)

    stated = [text for text in table.column(column) if re.match(r"\d", text)]
    if any(stated) and all(re.fullmatch(r"0([.,]\d+)?|1([.,]0+)?", text) for text in stated):
        raise InputError(
            f"{table.name}, column {column}, holds only 0 to 1; give the score in per cent."
        )
    return parsed(table, column, is_high, "is not a percentage on one side of 50")
