"""Run the workbench's commands on the public cohorts, whatever they show."""

import subprocess
import sys

import numpy as np
import pandas as pd

from validation.data import BUILD, DATA
from validation.predictors import tcga_table

COHORTS, OUT = DATA / "cohorts", BUILD / "workbench"


def lymphlens(words, *paths):
    """Each `{}` among the words stands for the next path."""
    remaining = iter(paths)
    arguments = [str(next(remaining)) if word == "{}" else word for word in words.split()]
    print("$ lymphlens", *arguments, flush=True)
    subprocess.run([sys.executable, "-m", "appliance", *arguments], check=True)


def full_grid(features):
    """Real features with made-up PD-L1 scores: first planted in one feature, then shuffled."""
    table, random = pd.read_csv(features), np.random.default_rng(0)
    planted = table["cd8_dentil.lymphocyte_share.mean"].rank(pct=True) + random.normal(
        0, 0.15, len(table)
    )
    for name, score in (("planted", planted), ("shuffled", random.permutation(planted))):
        outcomes = OUT / f"{name}.csv"
        pd.DataFrame({"patient": table.patient, "tps": np.where(score > 0.65, 70, 10)}).to_csv(
            outcomes, index=False
        )
        lymphlens(
            "cohort fit {} {} --endpoint pdl1 --group cd8_dentil --group cd4_dentil --out {}",
            features,
            outcomes,
            OUT / name,
        )


def main():
    lymphlens(
        "cohort evaluate {} --score tls_per_cm2 --cut 6.78 --histology lusc --where slide_set=test"
        " --min-days 14 --max-years 10 --out {}",
        COHORTS / "hooknet_tls.csv",
        OUT / "hooknet.html",
    )
    for histology in ("luad", "lusc"):
        lymphlens(
            f"cohort associate {{}} --pack survival_risk-{histology} --histology {histology}"
            " --immune-scores {} --expression {} --gene-sets {} --out {}",
            tcga_table(),
            *(
                COHORTS / name
                for name in ("immune_scores.csv", f"expression_{histology}.csv.gz", "reactome.gmt")
            ),
            OUT / f"biology-{histology}.html",
        )
    features = OUT / "multiplex.csv"
    lymphlens(
        "features {} --marker cd4 --marker cd8 --marker cd19 --out {}",
        COHORTS / "multiplex_cells.csv.gz",
        features,
    )
    lymphlens(
        "cohort fit {} {} --out {}", features, COHORTS / "multiplex_patients.csv", OUT / "multiplex"
    )
    full_grid(features)


if __name__ == "__main__":
    main()
