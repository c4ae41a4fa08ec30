"""Parts of a report that both fitting and evaluating write."""

import pandas as pd
from scipy.stats import false_discovery_control

from appliance.cohort.patients import Cohort
from appliance.cohort.plots import kaplan_meier, roc
from appliance.cohort.report import Report
from appliance.cohort.statistics import Survival, auc_interval, mann_whitney
from appliance.domain.geometry import Mask
from appliance.features.statistics import Floats

FEWEST_PER_GROUP = 5
FEWEST_DEATHS = 10


def compare_groups(report: Report, survival: Survival, high: Mask, names: tuple[str, str]) -> None:
    ratio = survival.hazard_ratio(high) or "not estimable"
    report.find(
        f"{names[1]} against {names[0].lower()}: n = {len(high)}, {survival.died.sum()} deaths,"
        f" hazard ratio {ratio}, log-rank p = {survival.log_rank(high)[0]:.2g}."
    )
    report.plot(kaplan_meier(survival, high, names))


def clinical_context(report: Report, cohort: Cohort, name: str, score: Floats) -> None:
    """Each part appears where the table has the columns for it."""
    _cox_tables(report, cohort, name, score)
    _response(report, cohort.facts.response, name, score)
    _stages(report, cohort)


def _cox_tables(report: Report, cohort: Cohort, name: str, score: Floats) -> None:
    facts = cohort.facts
    terms = {name: pd.DataFrame({name: score}, index=facts.index), "age": facts[["age"]]}
    for fact in ("sex", "stage"):
        terms[fact] = _against_first(facts[fact])
    if "tls_density" in cohort.inputs:
        terms["tls_density"] = cohort.inputs[["tls_density"]]
    terms = {key: term for key, term in terms.items() if len(term.dropna().drop_duplicates()) > 1}
    models = {
        "Univariate": list(terms.values()),
        "Multivariate": [pd.concat(terms.values(), axis=1)] if terms else [],
    }
    rows = []
    for kind, covariates in (
        (kind, each.dropna()) for kind, tables in models.items() for each in tables
    ):
        survival = Survival.of(facts.loc[covariates.index])
        table = survival.cox(covariates) if survival.died.sum() >= FEWEST_DEATHS else None
        for term in covariates.columns:
            figures = ["not estimable", "", "", ""] if table is None else table.loc[term].tolist()
            rows.append([kind, term, len(covariates), *figures])
    report.heading("Cox regression")
    report.table(
        pd.DataFrame(rows, columns=["Model", "Term", "n", "Hazard ratio", "From", "To", "p"])
    )


def _against_first(values: pd.Series) -> pd.DataFrame:
    levels = sorted(values.dropna().unique())
    shown = [f"{level:g}" if isinstance(level, float) else level for level in levels]
    columns = {
        f"{values.name} {label} against {shown[0]}": (values == level)
        .astype(float)
        .where(values.notna())
        for level, label in zip(levels[1:], shown[1:], strict=True)
    }
    return pd.DataFrame(columns, index=values.index)


def _response(report: Report, response: pd.Series, name: str, score: Floats) -> None:
    known = response.notna().to_numpy()
    failed = (response == 0).to_numpy()[known]
    if min(failed.sum(), (~failed).sum()) >= FEWEST_PER_GROUP:
        report.heading("Response to treatment")
        interval = auc_interval(failed, score[known])
        report.find(
            f"A higher {name} marks non-responders with AUC {interval} in {known.sum()} patients."
        )
        report.plot(roc(failed, score[known]))


def _stages(report: Report, cohort: Cohort) -> None:
    early, late = (
        cohort.inputs[rows] for rows in (cohort.facts.stage <= 2, cohort.facts.stage >= 3)
    )
    usable = (
        (early.count() >= FEWEST_PER_GROUP)
        & (late.count() >= FEWEST_PER_GROUP)
        & (cohort.inputs.nunique() > 1)
    )
    if usable.any():
        early = early.loc[:, usable]
        late = late.loc[:, usable]
        p = mann_whitney(early, late)
        columns = {
            "Input": early.columns,
            "Median, I and II": early.median(),
            "Median, III and IV": late.median(),
        }
        report.heading("Early against late stage")
        report.say("Mann-Whitney tests, with Benjamini and Hochberg's false discovery rate.")
        report.table(
            pd.DataFrame(columns | {"p": p, "FDR": false_discovery_control(p)}).sort_values("p"), 15
        )
